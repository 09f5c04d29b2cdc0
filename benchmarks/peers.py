"""Rooflight beside the tools that people use today: `uv run --with onnx-tool python -m benchmarks.peers MODELS_DIR`.

Each tool is tried with no flags, and then given the input shapes that it needs. The raw profile is a script that one
must write, inputs included (floor.py). onnx-tool runs nothing, and its "Memory" is a node's outputs and weights,
which it does not offer as traffic. benchmark_app gives no sizes at all.
"""

import csv
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.commands import ROOFLIGHT, floor, run, save_inputs
from benchmarks.common import MODELS, model_path, print_table
from rooflight import units
from rooflight.store.home import scratch

RUNS = 5
# From the models' architectures: operands read once, and results written once, at 4 bytes an element.
MINILM_LAYER = 4 * (2 * 128 * 384 + 384**2) + 2 * (128 * (384 + 1536) + 384 * 1536) + 2 * 12 * 128 * (2 * 32 + 128)
SMOLLM2_PRODUCTS = [(576, 960), (576, 576), (576, 1536), (576, 1536), (1536, 576)] * 30 + [(576, 49152)]
KNOWN = {
    ("MiniLM", "MatMul"): 4 * 6 * MINILM_LAYER,
    ("SmolLM2 genai", "MatMul"): 4 * sum(k + k * n + n for k, n in SMOLLM2_PRODUCTS),
    ("SmolLM2 genai", "Gather"): 4 * 2 * 576,
}


def rooflight(model, inputs):
    done = run(ROOFLIGHT, "profile", model, "--runs", RUNS, "--json")
    kernels = json.loads(done.output)["kernels"] if done.ok else []
    return done.ok, done, [(kernel["op"], kernel["bytes"] or 0) for kernel in kernels]


def raw_profile(model, inputs):
    done = floor(model, inputs, RUNS)
    return False, done, json.loads(done.output).items() if done.ok else []


def onnx_tool(model, inputs):
    table = inputs.with_name("table.csv")
    command = (sys.executable, "-m", "onnx_tool", "-i", model, "-f", table)
    shapes = [
        f"{name}:{a.dtype}:{'x'.join(map(str, a.shape))}".replace("float", "f") for name, a in np.load(inputs).items()
    ]
    done = run(*command, "-d", *shapes)
    rows = csv.DictReader(table.read_text(encoding="utf-8").splitlines()) if done.ok else []
    return run(*command).ok, done, [(row["Type"], int(row["Memory"])) for row in rows]


def benchmark_app(model, inputs):
    command = (Path(sys.executable).with_name("benchmark_app"), "-m", model, "-pc", "-hint", "latency", "-niter", RUNS)
    shapes = ",".join(f"{name}{list(a.shape)}".replace(" ", "") for name, a in np.load(inputs).items())
    return run(*command).ok, run(*command, "-data_shape", shapes), []


TOOLS = {"Rooflight": rooflight, "raw profile": raw_profile, "onnx-tool": onnx_tool, "benchmark_app": benchmark_app}


def outcomes(moved):
    run(ROOFLIGHT, "profile", model_path("MiniLM q8"), "--runs", 1)  # measures the ceilings, if they are not cached
    for name in MODELS:
        cells = []
        with scratch() as folder:
            inputs = save_inputs(model_path(name), folder)
            for tool, ask in TOOLS.items():
                unaided, done, sizes = ask(model_path(name), inputs)
                for op, nbytes in sizes:
                    moved[tool, name, op.removeprefix("Fused")] += nbytes
                how = "no flags" if unaided else "given inputs"
                cells.append(f"{how}: {done.seconds:.1f} s, {units.size(done.peak_bytes)}" if done.ok else "fails")
        yield name, *cells


def errors(moved):
    for (name, op), truth in KNOWN.items():
        told = (moved.get((tool, name, op)) for tool in TOOLS)
        yield f"{name}: {op}", units.size(truth), *(f"{units.number(n / truth)}×" if n else "none" for n in told)


if __name__ == "__main__":
    moved = Counter()
    print_table("What works, and the time and memory to an answer", ("model", *TOOLS), outcomes(moved))
    print_table("Bytes told, over the true traffic", ("ops", "truth", *TOOLS), errors(moved))
