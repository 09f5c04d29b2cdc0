import errno
import gzip
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import rooflight
from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.reporting.report import Report
from rooflight.store import cache, history, runs
from rooflight.store.home import scratch
from tests.runs import kernel, synthetic_run

pytestmark = pytest.mark.usefixtures("empty_home")
FORMAT_1 = Path(__file__).with_name("format-1.rooflight")
RUN = synthetic_run([kernel("第二", "Relu")])


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_run_of_format_1_opens_whole():
    """The fixture is `sample:llama-decoder` in fp16. Nothing in it may be dropped on the way in."""
    stored = json.loads(gzip.decompress(FORMAT_1.read_bytes()))
    assert stored["rooflight_format"] == 1
    run = runs.load(FORMAT_1)
    assert list(map(str, run.warnings)) == stored["run"].pop("warnings", [])
    assert json.loads(gzip.decompress(runs.encode(replace(run, warnings=()))))["run"] == stored["run"]
    report = rooflight.load(FORMAT_1).to_dict()
    assert len(report["kernels"]) == len(stored["run"]["kernels"])
    assert [p["count"] for p in report["patterns"] if p["kind"] == "rotary_embedding"] == [4 * 2]


def test_the_sentences_of_format_1_become_codes_and_lists():
    stored = json.loads(gzip.decompress(FORMAT_1.read_bytes()))
    stored["run"]["warnings"] = ["The machine was busy: {so} it goes.", "Another."]
    stored["run"]["kernels"][0]["partition"] = "P0 or P1"
    run = runs.decode(json.dumps(stored).encode(), "run")
    assert list(map(str, run.warnings)) == stored["run"]["warnings"]
    assert [warning.code == "machine-busy" for warning in run.warnings] == [True, False]
    assert (run.kernels[0].partition, run.kernels[0].partitions) == (None, ("P0", "P1"))


def test_an_unzipped_run_opens_too():
    assert runs.decode(b"\xef\xbb\xbf" + gzip.decompress(runs.encode(RUN)), "run") == RUN


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a Rooflight run"),
        (b'[{"cat": "Node"}]', "rooflight import"),
        (runs.encode(RUN)[:-20], "damaged"),
        (b'{"rooflight_format": 1, "run": {}}', "damaged"),
        (b'{"rooflight_format": 99, "run": "whatever comes"}', "Upgrade Rooflight"),
    ],
)
def test_what_is_not_a_run_is_named(data, message):
    with pytest.raises(RooflightError, match=message):
        runs.decode(data, "file")


def test_a_run_that_unzips_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "RUN_BYTES", 1 << 20)
    with pytest.raises(RooflightError, match="1 MiB limit"):
        runs.decode(gzip.compress(bytes(2 << 20)), "file")


@settings(max_examples=60)
@given(st.data())
def test_a_mutated_run_is_read_or_refused(data):
    envelope = json.loads(gzip.decompress(FORMAT_1.read_bytes()))
    parent, key = envelope, "run"
    while isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 9)):
        parent = parent[key]
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
    parent[key] = data.draw(st.sampled_from([None, 0, -1, 1e308, 2**62, "", "x", [], {}]))
    try:
        run = runs.decode(json.dumps(envelope).encode(), "file")
    except RooflightError as error:
        assert "damaged" in str(error)
    else:
        assert len(Report(run).to_dict()["kernels"]) == len(run.kernels)


def test_a_full_disk_keeps_the_old_file_and_the_new_measurement(tmp_path, monkeypatch):
    runs.save(RUN, tmp_path / "out/run")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(RooflightError, match="No space left"):
        runs.save(synthetic_run(), tmp_path / "out/run")
    assert runs.load(tmp_path / "out/run") == RUN
    assert os.listdir(tmp_path / "out") == ["run"]  # noqa: PTH208
    kept = history.try_to_keep(RUN)
    assert kept.kernels == RUN.kernels
    assert kept.warnings[0].code == "not-in-history"


def test_a_kill_during_a_write_keeps_the_old_run():
    history.keep(RUN)
    code = (
        "import os, sys; from rooflight.store import history; os.fsync = os._exit; history.rename(sys.argv[1], 'new')"
    )
    assert subprocess.run([sys.executable, "-c", code, RUN.id]).returncode != 0
    assert history.get(RUN.id) == RUN
    assert [(entry.id, entry.label) for entry in history.entries()] == [(RUN.id, "")]


def test_a_damaged_run_is_listed_as_such_beside_the_rest():
    good, bad = synthetic_run(), synthetic_run()
    history.keep(good).with_suffix(".summary").write_bytes(b"\0")
    history.keep(bad).write_bytes(b"\x1f\x8b")
    assert {entry.id: bool(entry.problem) for entry in history.entries()} == {good.id: False, bad.id: True}


def test_many_writers_lose_nothing():
    made = [synthetic_run() for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(history.keep, made))
        folders = set(pool.map(lambda _: cache.entry("k", "key", lambda f: (f / "a").write_text("1")), range(8)))
    assert {entry.id for entry in history.entries()} == {run.id for run in made}
    assert [(folder / "a").read_text() for folder in folders] == ["1"]


def test_rename_and_delete():
    history.keep(RUN)
    history.rename(RUN.id, "before")
    assert [entry.label for entry in history.entries()] == ["before"]
    history.delete(RUN.id)
    assert history.entries() == []


def test_an_id_cannot_lead_out_of_the_history():
    with pytest.raises(RooflightError, match="is not an id"):
        history.keep(replace(RUN, id="../elsewhere"))


def test_a_cache_entry_is_built_once_and_again_when_damaged():
    builds = []

    def build(folder):
        builds.append((folder / "a").write_text("whole"))

    cache.entry("kind", "key", build)
    (cache.entry("kind", "key", build) / "a").write_text("cut")
    assert len(builds) == 1
    assert (cache.entry("kind", "key", build) / "a").read_text() == "whole"


def test_a_failed_build_leaves_no_entry():
    with pytest.raises(RooflightError, match="No space left"):
        cache.entry("kind", "key", full_disk)
    assert cache.peek("kind", "key") is None


def test_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(limits, "CACHE_BYTES", 2500)
    for key, used in (("newer", 2000), ("oldest", 1000), ("newest", 3000)):
        folder = cache.entry("kind", key, lambda folder: (folder / "a").write_bytes(bytes(1000)))
        os.utime(folder / ".manifest.json", (used, used))
    assert [key for key in ("oldest", "newer", "newest") if cache.peek("kind", key)] == ["newer", "newest"]


def test_what_a_dead_process_left_is_swept_up(empty_home):
    killed = "import os; from rooflight.store.home import scratch\nwith scratch(): os._exit(0)"
    subprocess.run([sys.executable, "-c", killed], check=True)
    assert len(list((empty_home / "tmp").iterdir())) == 1
    with scratch() as mine, scratch() as other:
        assert set((empty_home / "tmp").iterdir()) == {mine, other}
