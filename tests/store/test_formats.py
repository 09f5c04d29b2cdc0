"""What was stored in each format since the first must open whole. The fixtures are real measurements of samples."""

import gzip
import json
import shutil
import zipfile
from pathlib import Path

import msgspec
import pytest

import rooflight
from rooflight.api import exporting, results
from rooflight.store import runs

HERE = Path(__file__).parent
RESULTS = sorted((HERE / "result-format-1").iterdir())


def holds(read, stored):
    """Tells whether all that was stored was read. A later version may have added fields."""
    if isinstance(stored, dict):
        return all(name in read and holds(read[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def as_json(record):
    return json.loads(msgspec.json.encode(record))


def test_a_run_of_format_2_opens_whole():
    """The fixture is `sample:llama-decoder` in fp16, whose four layers each rotate a query and a key."""
    path = HERE / "format-2.rooflight"
    stored = json.loads(gzip.decompress(path.read_bytes()))
    assert stored["rooflight_format"] == 2
    assert holds(as_json(runs.load(path)), stored["run"])
    assert rooflight.load(path).patterns.query("kind == 'rotary_embedding'")["count"].tolist() == [4 * 2]


@pytest.mark.parametrize("path", RESULTS, ids=lambda path: path.stem.partition("-")[0])
def test_a_result_of_format_1_opens_whole(path, empty_home):
    (empty_home / "results").mkdir(parents=True)
    shutil.copy(path, empty_home / "results")
    with zipfile.ZipFile(path) as archive:
        envelope, body = (json.loads(archive.read(name)) for name in ("entry.json", "body.json"))
    opened = results.open_result(path.stem)
    assert envelope["rooflight_result_format"] == 1
    assert holds(as_json(opened.entry), envelope["entry"]) and holds(as_json(opened.body), body)
    assert [each.run.id for each in opened.runs] == envelope["entry"].get("run_ids", [])
    assert path.stem in exporting.encode(opened, ".md").decode()
