"""Whatever the first release offered must still be there. Additions are allowed."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "interface.json").read_text(encoding="utf-8"))
# In a new measurement these lists may be empty, depending on the machine. Outputs of stored runs must have their items.
VARYING_LIST = re.compile(r"\.(findings|warnings|caveats|levels|notes|differences)\[\]")
OUTPUTS_OF_STORED_RUNS = ("show --json", "report.to_dict()")
PROGRAM_WITH_BRIEF_PROBES = """
import runpy
from tests.brief_probes import brief_trials, memory
memory.memory_trials = brief_trials
runpy.run_module("tests.released.program", run_name="__main__")
"""


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    command = [sys.executable, "-c", PROGRAM_WITH_BRIEF_PROBES, str(folder)]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, encoding="utf-8", errors="replace")
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "interface.json").read_text(encoding="utf-8"))


def is_in_empty_list(path, output, paths):
    varying = VARYING_LIST.search(path)
    return varying and output not in OUTPUTS_OF_STORED_RUNS and path[: varying.end()] not in paths


@pytest.mark.parametrize("output", RELEASED["json"])
def test_every_json_key_is_still_there_with_its_type(current, output):
    released, now = RELEASED["json"][output], current["json"][output]
    assert [path for path in released if path not in now and not is_in_empty_list(path, output, now)] == []
    # A value that was null every time has no type, and any value may be null when it is unknown.
    changed = {
        path: f"{types} became {now[path]}"
        for path, types in released.items()
        if types and now.get(path) and not set(now[path].split("|")) <= set(types.split("|"))
    }
    assert changed == {}


@pytest.mark.parametrize(
    ("kind", "owner"), [(kind, owner) for kind in ("columns", "flags", "choices") for owner in RELEASED[kind]]
)
def test_every_name_is_still_there(current, kind, owner):
    assert [name for name in RELEASED[kind][owner] if name not in current[kind][owner]] == []
