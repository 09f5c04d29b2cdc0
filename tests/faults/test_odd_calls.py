"""Every public function accepts an argument that has one meaning, and otherwise raises an error that names it."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import rooflight
from rooflight.api.arguments import make_spec
from rooflight.execution.local import LocalExecutor
from rooflight.records.spec import RunSpec
from rooflight.reporting.report import Report
from tests.graphs import model, node, saved, value
from tests.runs import kernel, synthetic_run

TRACE = Path(__file__).parents[1] / "backends/importing/recorded/webgpu_device_times.json"
OPTIONS = " ".join(name for name in RunSpec.__struct_fields__ if name != "model")
ARGUMENTS = {
    "profile": f"model progress {OPTIONS}",
    "sweep": "model provider dtype dims threads tokens fresh progress",
    "fix": "model out provider dtype only error_budget time_budget keep metric progress",
    "compare": "provider dtype progress model fail_over max_error metric",
    "load": "path",
    "import_trace": "trace model dram_gbps gflops",
    "confirm": "report kernel pattern",
    "export": "source to",
    "report.figure": "name by rows depth",
    "report.save": "path",
    "report.export": "path",
}
ODD = [None, True, 0, -1, 1.5, math.nan, math.inf, 10**30, np.int64(2), np.array([1, 2]), b"x", object(), int]
ODD += ["", "x", "~no-such-user/x", "a\0b", "n" * 5000, "\udcff", [], [None], [[1]], {}, {1: 2}, {"n": None}]


class Accepted(BaseException):
    """Stops a call where it would start a worker."""


@pytest.fixture
def call(tmp_path, monkeypatch, empty_home):
    """Calls a public function or method with good arguments, and with the given ones in their place."""

    def start(*_):
        raise Accepted

    monkeypatch.setattr(LocalExecutor, "start", start)
    monkeypatch.chdir(tmp_path)
    path = saved(model([node("Relu", "x", "y")], [value("x", ["n", 4])], [value("y", ["n", 4])]), tmp_path)
    report = Report(synthetic_run([kernel("a", "Relu")]))
    report.save("run")
    good = {
        "profile": {"model": path},
        "sweep": {"model": path},
        "fix": {"model": path, "out": "out.onnx"},
        "import_trace": {"trace": TRACE},
        "confirm": {"report": report, "kernel": "a"},
        "export": {"source": "run", "to": "out.json"},
        "report.figure": {"name": "time"},
    }

    def call(function, /, **arguments):
        sides = [path, path] if function == "compare" else []
        owner = report if function.startswith("report.") else rooflight
        return getattr(owner, function.removeprefix("report."))(*sides, **good.get(function, {}) | arguments)

    return call


@pytest.mark.parametrize("function", ARGUMENTS)
def test_no_odd_value_raises_a_raw_exception(call, function):
    raw = []
    for name in ARGUMENTS[function].split():
        for odd in ODD:
            try:
                call(function, **{name: odd})
            except (Accepted, rooflight.RooflightError):
                pass
            except Exception as error:
                raw.append(f"{name}={odd!r:.30}: {error!r:.100}")
    assert not raw


@pytest.mark.parametrize(
    ("function", "name", "odd"),
    [
        ("profile", "dims", {"n": 1.5}),
        ("profile", "dims", {"n": True}),
        ("profile", "dims", [1]),
        ("profile", "shapes", {"x": (1.5, 4)}),
        ("profile", "threads", True),
        ("profile", "threads", [1, 2]),
        ("profile", "runs", math.nan),
        ("profile", "timeout_s", math.nan),
        ("profile", "inputs", [1, 2]),
        ("profile", "share_kv", "no"),
        ("sweep", "dims", {"n": [1, 1.5]}),
        ("sweep", "threads", [1, None]),
        ("sweep", "tokens", 2.5),
        ("fix", "out", None),
        ("fix", "only", 3),
        ("fix", "error_budget", True),
        ("fix", "error_budget", math.nan),
        ("fix", "time_budget", "soon"),
        ("compare", "dtype", 16),
        ("load", "path", None),
        ("import_trace", "gflops", True),
        ("confirm", "report", None),
        ("confirm", "kernel", 0),
        ("report.figure", "rows", 2.5),
        ("report.save", "path", None),
        ("export", "to", None),
        ("compare", "fail_over", "much"),
    ],
)
def test_a_value_with_no_clear_meaning_is_refused_by_name(call, function, name, odd):
    with pytest.raises(rooflight.RooflightError, match=rf"\b{re.escape(name)}\b"):
        call(function, **{name: odd})


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("sweep", {"provider": None, "dtype": None, "threads": None, "tokens": None, "dims": {"n": None}}),
        ("sweep", {"threads": np.arange(1, 3), "dims": {"n": np.int64(2)}}),
        ("fix", {"only": None, "keep": None, "provider": None, "error_budget": np.float32(0.5)}),
        ("compare", {"provider": None, "dtype": None}),
        ("profile", {"inputs": np.ones((2, 4), np.float32)}),
    ],
)
def test_a_value_with_one_meaning_reaches_the_measuring(call, function, arguments):
    with pytest.raises(Accepted):
        call(function, **arguments)


def test_options_become_plain_values():
    given = {
        "dims": {"a": 8.0, "b": np.int64(2), "c": "3"},
        "shapes": {"x": np.array([1, 3]), "y": "2x5", "z": 7},
        "inputs": {"x": Path("x.npy")},
        "device": 1,
        "options": {"set": 4, "unset": None},
        "custom_ops": Path("ops.so"),
        "share_kv": np.True_,
        "timeout_s": np.float32(2.5),
    }
    expected = RunSpec(
        "m.onnx",
        dims={"a": 8, "b": 2, "c": 3},
        shapes={"x": (1, 3), "y": (2, 5), "z": (7,)},
        inputs=("x=x.npy",),
        device="1",
        options={"set": "4"},
        custom_ops=("ops.so",),
        share_kv=True,
        timeout_s=2.5,
    )
    assert repr(make_spec(Path("m.onnx"), given)) == repr(expected)


def test_compare_takes_its_sides_as_a_list_too(empty_home):
    sides = [Report(synthetic_run([kernel("a", "Relu")], (latency_ms,) * 10)) for latency_ms in (1.0, 2.0)]
    assert rooflight.compare(sides).to_dict()["changes"][0]["ratio"] == 2
