"""Every awkward case gives its outcome through the command line."""

import json
import subprocess
import sys

import pytest

from tests.awkward.cases import CASES

LIMITS = {"endless_loop": ["--timeout", "3"], "huge_tensor": ["--memory-limit", "1"]}


def profile(name, folder):
    command = [sys.executable, "-c", "from rooflight_app.cli.main import main; main()", "profile"]
    arguments = [CASES[name].write(folder), "--runs", "2", "--json", *LIMITS.get(name, ())]
    return subprocess.run([*command, *arguments], capture_output=True, encoding="utf-8", timeout=300, check=False)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.cause])
def test_a_valid_model_profiles(name, tmp_path):
    done = profile(name, tmp_path)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["latency_ms"]["median"] > 0
    assert any(kernel["source_nodes"] for kernel in report["kernels"])
    if name == "flops_batched_matmul":
        assert [kernel["flops"] for kernel in report["kernels"]] == [2 * 131_072]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.cause])
def test_anything_else_is_refused_with_its_cause(name, tmp_path):
    done = profile(name, tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert CASES[name].cause in " ".join(done.stderr.replace(str(tmp_path), "").lower().split())
    assert "Traceback" not in done.stderr
