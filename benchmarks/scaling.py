"""How Rooflight's own CPU time grows with a graph: `python -m benchmarks.scaling [--nodes 3000] [CASE ...]`.

Each command runs on a synthetic graph and on one ten times as large, and may take at most 12 times as long. Its own
time is that of the command and its workers, libraries such as onnx-ir included, without the runtime's and without
imports. The sampler that tells them apart needs Linux or macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.common import print_table

WIDTH = 16
GROWTH = 10
MAX_RATIO = 12
# Given ceilings and a count of runs leave only work that depends on the graph. With one thread, two cases run at once.
QUICK = ["--threads", "1", "--runs", "3", "--dram-gbps", "20", "--gflops", "100"]
COMMANDS = {
    "fix": ["fix", "model.onnx", "--out", "fixed.onnx", "--error-budget", "0.5", "--time-budget", "3600", *QUICK],
    "int8": ["profile", "model.onnx", "--dtype", "int8", *QUICK],
    "profile": ["profile", "model.onnx", *QUICK],
    "import": ["import", "trace.json", "--model", "model.onnx"],
}


def node(op: str, inputs: list[str], output: str, **attributes: int) -> onnx.NodeProto:
    return helper.make_node(op, inputs, [output], f"{op}_{output}", **attributes)


def block(source: str, name: str) -> list[onnx.NodeProto]:
    """Returns ten nodes: a layer with its own weights, and element-wise ops that the runtime leaves unfused."""
    nodes = [node("MatMul", [source, f"{name}.weight"], f"{name}.0")]
    for step, op in enumerate(["Tanh", "Neg", "Abs", "Sin", "Neg", "Softsign", "Cos", "Neg"], start=1):
        nodes.append(node(op, [f"{name}.{step - 1}"], f"{name}.{step}"))
    return [*nodes, node("Add", [f"{name}.8", source], name)]


def deep(size: int) -> list[onnx.NodeProto]:
    names = ["x", *(f"layer{index}" for index in range(size // 10))]
    return [each for source, name in pairwise(names) for each in block(source, name)]


def wide(size: int) -> list[onnx.NodeProto]:
    names = [f"branch{index}" for index in range(size // 10)]
    return [*(each for name in names for each in block("x", name)), node("Concat", names, "y", axis=1)]


def many_inputs(size: int) -> list[onnx.NodeProto]:
    """Has an input for every third node. With more, the runtime's own time would outlast the rest of the benchmark."""
    count = size // 3
    steps = (("Neg", "x", "a"), ("Abs", "a", "b"), ("Sin", "b", "c"))
    nodes = [
        node(op, [f"{source}{index}"], f"{result}{index}") for index in range(count) for op, source, result in steps
    ]
    return [*nodes, node("Concat", [f"c{index}" for index in range(count)], "all", axis=0), *block("all", "y")]


GRAPHS = {"deep": deep, "wide": wide, "many-input": many_inputs}


def write_model(nodes: list[onnx.NodeProto], folder: Path) -> None:
    rng, written = np.random.default_rng(0), {each.output[0] for each in nodes}
    inputs, weights = [], []
    for name in dict.fromkeys(name for each in nodes for name in each.input if name not in written):
        if name.endswith(".weight"):
            weights.append(numpy_helper.from_array(rng.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH, name))
        else:
            inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", WIDTH]))
    output = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, [None, None])
    graph = helper.make_graph(nodes, "synthetic", inputs, [output], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "model.onnx"
    )


def write_trace(nodes: list[onnx.NodeProto], folder: Path) -> None:
    """Writes a synthetic trace in which only the last kernel bears a node's name."""
    shape = [{"float": [1, WIDTH]}]
    events = [{"cat": "Session", "name": "model_run", "ts": 0, "dur": 10 * len(nodes), "args": {}}]
    for index, each in enumerate(nodes):
        name = each.name if each is nodes[-1] else f"kernel{index}"
        arguments = {"op_name": each.op_type, "provider": "CPUExecutionProvider", "node_index": str(index)}
        arguments |= {"input_type_shape": shape * len(each.input), "output_type_shape": shape}
        events.append({"cat": "Node", "name": f"{name}_kernel_time", "ts": 10 * index, "dur": 5, "args": arguments})
    (folder / "trace.json").write_text(json.dumps(events))


def cpu_seconds(graph: str, command: str, size: int, home: str) -> Counter[str]:
    """Runs a command, and returns the CPU time of "runtime", of "imports" and of each of our functions."""
    with tempfile.TemporaryDirectory() as name:
        folder, nodes = Path(name), GRAPHS[graph](size)
        write_model(nodes, folder)
        write_trace(nodes, folder)
        paths = [str(Path(__file__).resolve().with_name("cpu_sampler")), *filter(None, [os.getenv("PYTHONPATH")])]
        variables = {"PYTHONPATH": os.pathsep.join(paths), "CPU_SAMPLES": name, "ROOFLIGHT_HOME": home}
        variables["TMPDIR"] = name  # The lock that makes measurements take turns is there.
        arguments = [Path(sys.executable).with_name("rooflight"), *COMMANDS[command]]
        subprocess.run(arguments, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=True)
        seconds: Counter[str] = Counter()
        for line in (line for log in folder.glob("*.tsv") for line in log.read_text().splitlines()):
            payer, time_s = line.split("\t")
            seconds[payer] += float(time_s)
        return seconds


def row(case: str, size: int, listed: int, home: str) -> list[str]:
    graph, command = case.split(":")
    try:
        small, large = (cpu_seconds(graph, command, each, home) for each in (size, GROWTH * size))
    except subprocess.CalledProcessError as error:
        return [graph, command, "unknown", "unknown", "NO", "unknown", " ".join(error.stderr.split())[-300:]]
    runtime = f"{small.pop('runtime', 0):.1f} and {large.pop('runtime', 0):.1f}"
    del small["imports"], large["imports"]
    ratio = large.total() / small.total()
    heaviest = "<br>".join(f"{name}: {small[name]:.2f}, {time_s:.2f}" for name, time_s in large.most_common(listed))
    own = f"{small.total():.2f} and {large.total():.2f}"
    return [graph, command, own, f"{ratio:.1f}", "yes" if ratio <= MAX_RATIO else "NO", runtime, heaviest]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="such as deep:int8; by default, all")
    parser.add_argument("--nodes", type=int, default=3000, help="of the smaller graph")
    parser.add_argument("--functions", type=int, default=1, help="how many of the heaviest to list")
    options = parser.parse_args()
    cases = options.cases or [f"{graph}:{command}" for command in COMMANDS for graph in GRAPHS]
    header = [
        "graph",
        "command",
        "own CPU s",
        "ratio",
        f"at most {MAX_RATIO}",
        "runtime's CPU s",
        "heaviest, s",
    ]
    title = f"{options.nodes:,} and {GROWTH * options.nodes:,} nodes"
    with tempfile.TemporaryDirectory() as home:
        cpu_seconds("deep", "profile", 20, home)  # Measuring the machine once keeps that fixed cost out of the ratios.
        with ThreadPoolExecutor(2) as pool:
            print_table(title, header, pool.map(lambda case: row(case, options.nodes, options.functions, home), cases))
