"""Runs that the first release stored must open with the figures that it reported for them."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import rooflight
from tests.cli.command import rooflight as command

HERE = Path(__file__).parent
RUNS = HERE / "home" / "runs"
REPORTED = json.loads((HERE / "reported.json").read_text(encoding="utf-8"))


@pytest.fixture(params=["file", "history"])
def load(request, empty_home):
    if request.param == "file":
        return lambda name: rooflight.load(RUNS / f"{name}.rooflight").to_dict()
    shutil.copytree(HERE / "home", empty_home)
    return lambda name: rooflight.load(name).to_dict()


def only(keys, record):
    return record and {key: record[key] for key in keys}


@pytest.mark.parametrize("name", REPORTED)
def test_a_run_keeps_its_kernels(load, name):
    kernels = {kernel["name"]: kernel for kernel in load(name)["kernels"]}
    assert sorted(kernels) == sorted(kernel["name"] for kernel in REPORTED[name]["kernels"])
    for released in REPORTED[name]["kernels"]:
        assert only(released, kernels[released["name"]]) == released | {"time_ms": pytest.approx(released["time_ms"])}


@pytest.mark.parametrize("name", REPORTED)
def test_a_run_keeps_its_settings_and_totals(load, name):
    now, released = load(name), REPORTED[name]
    for key in ("model", "runs", "peak_memory_bytes"):
        assert now[key] == released[key]
    assert only(released["decoding"] or (), now["decoding"]) == released["decoding"]
    for fed_now, fed in zip(now["inputs"], released["inputs"], strict=True):
        assert only(fed, fed_now) == fed
    assert (now["provider"]["used"], now["dtype"]["requested"]) == (released["provider"], released["dtype"])
    assert now["dtype"]["output_error"] == released["output_error"]
    assert now["latency_ms"]["median"] == pytest.approx(released["latency_ms"])


@pytest.mark.parametrize("name", REPORTED)
def test_a_run_keeps_the_warnings_that_were_stored_with_it(load, name):
    """The other warnings are derived on reading, like verdicts, so they may improve."""
    text = gzip.decompress((RUNS / f"{name}.rooflight").read_bytes()).decode()
    stored = [warning for warning in REPORTED[name]["warnings"] if warning in text]
    assert stored
    assert set(stored) <= set(load(name)["warnings"])


def test_a_comparison_repeats_that_the_machine_was_busy():
    comparison = rooflight.compare(RUNS / "cpu.rooflight", RUNS / "cpu-busy.rooflight")
    assert any("The machine was busy" in warning for warning in comparison.to_dict()["warnings"])


@pytest.mark.parametrize("newer", ["*.summary", "*.rooflight"])
def test_the_history_lists_every_run_from_its_summary_or_from_the_run_itself(empty_home, newer):
    shutil.copytree(HERE / "home", empty_home)
    for path in (empty_home / "runs").glob(newer):
        path.touch()
    entries = {entry["id"]: entry for entry in json.loads(command("history", "--json").stdout)}
    assert sorted(entries) == sorted(REPORTED)
    for name, entry in entries.items():
        released = json.loads((RUNS / f"{name}.summary").read_text(encoding="utf-8"))
        assert only(released, entry) == released and entry["problem"] is None
