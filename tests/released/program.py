"""A user's program that uses all of the released interface and nothing else.

`python -m tests.released.program FOLDER` works in that folder, and writes what it saw to FOLDER/interface.json.
"""

import csv
import io
import json
import os
import re
import shutil
import sys
import traceback
import zipfile
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import onnx

import rooflight
from tests.released.models import synthetic_partition_trace, write_models

STORED_HOME = Path(__file__).resolve().parent / "home"
COMMANDS = ["", "profile", "show", "export", "import", "compare", "sweep", "fix", "confirm", "providers"]
COMMANDS += ["providers install", "samples", "history", "cache"]
FIGURES = {
    "report": ["time", "bandwidth", "roofline", "modules", "timeline", "latency", "memory"],
    "comparison": ["standings", "waterfall"],
    "sweep": ["matrix", "front", "curves"],
}
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
# The keys of these objects are data, such as the names of a model's dimensions, and no part of the interface.
MAPPINGS = ("gflops_by_dtype", "dims")
QUICK = {"runs": 6, "dram_gbps": 20, "gflops": 100, "progress": False}
QUICK_FLAGS = "--runs 6 --dram-gbps 20 --gflops 100"
ROTARY = "sample:rope-decomposed"

seen = {"json": defaultdict(dict), "columns": {}, "flags": {}}


def note_json(output, value, path="$"):
    """Notes the path and type of every value in an output, and returns the value. Null has no type of its own."""
    types = seen["json"][output]
    known = set(filter(None, types.get(path, "").split("|")))
    types[path] = "|".join(sorted(known if value is None else known | {JSON_TYPES[type(value)]}))
    if isinstance(value, dict):
        for key, item in value.items():
            note_json(output, item, f"{path}.{'*' if path.rpartition('.')[2] in MAPPINGS else key}")
    elif isinstance(value, list):
        for item in value:
            note_json(output, item, f"{path}[]")
    return value


def note_result(name, result, tables=()):
    """Uses the `to_dict`, the DataFrames and the figures of what a function returned."""
    for table in tables:
        seen["columns"][f"{name}.{table}"] = list(getattr(result, table).columns)
    for figure in FIGURES.get(name, ()):
        assert result.figure(figure).to_json()
    return note_json(f"{name}.to_dict()", json.loads(json.dumps(result.to_dict())))


def error_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except rooflight.RooflightError as error:
        return str(error)
    raise AssertionError(f"{function.__name__} raised no RooflightError")


def call_command(arguments, stdout):
    """Calls the command's entry point in this process, which saves a second of imports each time."""
    (script,) = entry_points(group="console_scripts", name="rooflight")
    sys.argv, stderr, status = ["rooflight", *arguments], io.StringIO(), 0
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            script.load()()
        except SystemExit as stop:
            status = stop.code or 0
        except Exception:
            traceback.print_exc()  # as the interpreter would
            status = 1
    return status, stderr.getvalue()


def command(line, *more, status=0):
    """Returns the command's stdout, or its stderr if it is expected to fail."""
    stdout = io.StringIO()
    actual, stderr = call_command([*line.split(), *more], stdout)
    assert actual == status, f"rooflight {line} exited with {actual}: {stderr}"
    return stderr if status == 2 else stdout.getvalue()


def json_command(line, *more, status=0):
    return note_json(f"{line.split()[0]} --json", json.loads(command(line, *more, "--json", status=status)))


def use_profile():
    limits = {"timeout_s": 200, "memory_limit_gb": 8}
    runtime = {"threads": 1, "optimization": "basic", "python": sys.executable, "options": {}}
    report = rooflight.profile("dense.onnx", "cpu", "as-is", dims={"batch": 2}, seed=1, **runtime, **limits, **QUICK)
    result = note_result("report", report, ("kernels", "patterns", "findings"))
    assert (result["inputs"][0]["shape"], result["runs"], result["provider"]["threads"]) == ([2, 256], 6, 1)
    assert (result["ceilings"]["dram_gbps"], result["ceilings"]["gflops"]) == (20, 100)
    report.save("saved.rooflight")
    assert rooflight.load(path="saved.rooflight").to_dict()["id"] == rooflight.load(result["id"]).to_dict()["id"]
    assert (Path(os.environ["ROOFLIGHT_HOME"]) / "runs" / f"{result['id']}.rooflight").exists()
    report.export("exported.html")
    assert "<html" in Path("exported.html").read_text(encoding="utf-8")

    given = {"inputs": {"x": np.ones((3, 256), np.float32)}, "shapes": {"x": (3, 256)}, "device": "CPU"}
    on_openvino = rooflight.profile(
        model=onnx.load("dense.onnx"), provider="openvino", dtype="fp32", options={"NUM_STREAMS": 1}, **given, **QUICK
    )
    assert note_result("report", on_openvino)["provider"]["used"] == "openvino"
    decoder = rooflight.profile(Path("decoder.onnx").read_bytes(), phase="decode", tokens=5, share_kv=True, **QUICK)
    assert note_result("report", decoder)["decoding"]["cached_tokens"] == 5
    assert "absent.so" in error_of(rooflight.profile, "dense.onnx", custom_ops="absent.so", inputs="x.npy", **QUICK)
    return report


def use_functions():
    report = use_profile()
    stored = {path.stem: rooflight.load(path) for path in sorted(STORED_HOME.glob("runs/*.rooflight"))}
    for each in stored.values():
        note_json("report.to_dict()", json.loads(json.dumps(each.to_dict())))
    imported = rooflight.import_trace(trace="trace.json", model="dense.onnx", dram_gbps=20, gflops=100)
    assert "project" in {node for kernel in imported.to_dict()["kernels"] for node in kernel["source_nodes"]}

    assert len(rooflight.compare(stored["cpu"], stored["int8"], report).reports) == 3
    comparison = rooflight.compare("dense.onnx", "dense.onnx", provider="cpu", dtype=["as-is", "fp16"], **QUICK)
    note_result("comparison", comparison, ("blocks",))
    assert [each.to_dict()["dtype"]["requested"] for each in comparison.reports] == ["as-is", "fp16"]

    sweep = rooflight.sweep("decoder.onnx", "cpu", "as-is", dims={}, threads=[1], tokens=[2, 4], fresh=True, **QUICK)
    note_result("sweep", sweep, ("cells",))
    assert len(sweep.cells) == 2

    fixed = rooflight.fix("dense.onnx", "fixed.onnx", "cpu", "as-is", only="fix-dims", error_budget=0.1, **QUICK)
    note_result("fix", fixed)
    assert isinstance(fixed.headline, str) and onnx.load("fixed.onnx").graph.node

    experiment = rooflight.confirm(report, kernel="activate", pattern=None, progress=False)
    assert {experiment.confirmed, experiment.supports_verdict} <= {True, False, None} and experiment.text
    assert error_of(rooflight.confirm, report=report, pattern="rotary_embedding")  # this model has none


def use_measuring_commands():
    result = json_command(
        "profile dense.onnx --provider cpu --dtype int8 --shape x=4x256 --inputs x=x.npy --seed 1 --threads 1 "
        f"--optimization all --timeout 200 --memory-limit 8 --save int8.rooflight --save-model int8.onnx {QUICK_FLAGS}",
        *("--python", sys.executable),
    )
    assert result["dtype"]["converted_nodes"] and onnx.load("int8.onnx").graph.node and Path("int8.rooflight").exists()
    with zipfile.ZipFile("decoder.zip", "w") as archive:
        archive.write("decoder.onnx")
    result = json_command(f"profile decoder.zip --phase prefill --tokens 3 --share-kv {QUICK_FLAGS}")
    assert result["decoding"]["new_tokens"] == 3
    assert "absent.so" in command(f"profile dense.onnx --custom-ops absent.so {QUICK_FLAGS}", status=2)

    Path("folder").mkdir()
    shutil.copy("dense.onnx", "folder")
    axes = "--provider openvino --device CPU --option NUM_STREAMS=1 --dtype as-is --dim batch=1,2 --threads 1"
    assert len(json_command(f"sweep folder {axes} --fresh {QUICK_FLAGS}")["cells"]) == 2

    rotary = f"{ROTARY} --dim sequence_length=8 {QUICK_FLAGS}"
    json_command(f"fix {rotary} --out fused.onnx --only fuse-rotary --error-budget 0.01")
    assert "RotaryEmbedding" in {node.op_type for node in onnx.load("fused.onnx").graph.node}
    json_command(f"profile {rotary} --save rotary.rooflight")
    json_command("confirm rotary.rooflight --pattern rotary_embedding --save-model pattern.onnx")
    assert onnx.load("pattern.onnx").graph.node
    assert "absent" in command("confirm rotary.rooflight --kernel absent", status=2)


def use_commands_on_stored_runs():
    for path in sorted(STORED_HOME.glob("runs/*.rooflight")):
        json_command(f"show {path.stem}")
    for grouping in ("op", "pattern", "module", "kernel"):
        assert "dense.onnx" in command(f"show cpu --by {grouping} --top 3")
    for suffix in ("html", "csv", "json"):
        command(f"export cpu --to cpu.{suffix}")
    with Path("cpu.csv").open(encoding="utf-8-sig", newline="") as file:
        seen["columns"]["export --to FILE.csv"] = next(csv.reader(file))
    note_json("export --to FILE.json", json.loads(Path("cpu.json").read_text(encoding="utf-8")))
    json_command("import trace.json --model dense.onnx --dram-gbps 20 --gflops 100 --save imported.rooflight")
    assert Path("imported.rooflight").exists()
    Path("partition.json").write_text(json.dumps(synthetic_partition_trace()), encoding="utf-8")
    assert json_command("import partition.json")["partitions"]

    assert json_command("compare cpu-busy cpu --fail-over 10")["gate_tripped"] is False
    assert json_command("compare cpu cpu-busy --fail-over 10", status=1)["gate_tripped"] is True
    assert "absent" in command("show absent", status=2)


class FaultyStream(io.StringIO):
    def write(self, text):
        raise ZeroDivisionError("a synthetic fault")


def use_other_commands():
    for name in COMMANDS:
        seen["flags"][name] = re.findall(r"^ {2}(?:-\w, )?(--[a-z-]+)", command(f"{name} --help"), re.MULTILINE)
    assert command("--version").startswith("rooflight ")
    seen["choices"] = {
        "providers": [provider["name"] for provider in json_command("providers")],
        "samples": [sample["name"] for sample in json_command("samples")],
    }
    assert "cpu" in command("providers install cpu", status=2)  # it is built in, so nothing is downloaded
    for dtype in ("as-is", "fp32", "fp16", "bf16", "fp8", "fp8-e5m2", "int8", "int8-dynamic", "int4"):
        # The dtype is checked first, so an error about the model shows that it was accepted.
        assert "absent.onnx" in command(f"profile absent.onnx --dtype {dtype}", status=2)
    assert "absent.onnx" not in command("profile absent.onnx --dtype fp7", status=2)
    assert os.environ["ROOFLIGHT_HOME"] in command("cache").replace("\n", "")
    command("cache --clear")
    assert "cpu" in [entry["id"] for entry in json_command("history")]

    status, stderr = call_command(["samples", "--json"], FaultyStream())
    assert status == 2 and "Traceback" not in stderr
    os.environ["ROOFLIGHT_DEBUG"] = "1"
    assert "Traceback" in call_command(["samples", "--json"], FaultyStream())[1]


def main(folder):
    os.chdir(folder)
    os.environ["ROOFLIGHT_HOME"] = str(shutil.copytree(STORED_HOME, folder / "home"))
    os.environ.pop("ROOFLIGHT_DEBUG", None)
    write_models(folder)
    use_functions()
    use_measuring_commands()
    use_commands_on_stored_runs()
    use_other_commands()
    Path("interface.json").write_text(json.dumps(seen, indent=1, sort_keys=True) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
