"""Synthetic runs whose figures are easy to work out by hand: 10 GB/s, 100 GFLOP/s, and 1 µs a dispatch."""

from rooflight.analysis.analyse import analyse
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.records.ceilings import Ceilings, MemoryLevel
from rooflight.records.diagnostics import diagnostic
from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import Accuracy, InputInfo, ModelInfo, ProviderInfo, Run
from rooflight.records.spec import RunSpec
from rooflight.reporting.blocks import DisplayOptions, View

CEILINGS = Ceilings((MemoryLevel("DRAM", 10.0),), {"fp32": 100.0}, 0.001)
HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "</script><b>bold</b>",
    "![a](/fetched.png)",
    "=SUM(A1,2)",
    "a_b*c* $x^2$ &amp;",
    "%{x} #000001",
    "模型 модель مرحبا",
]


def op(name, kind, time_ms, *shapes, timing="kernel", provider="cpu", **fields):
    """The last shape is its output's. With no time, its time is unknown."""
    *ins, out = (Tensor(f"{name}:{place}", "float32", shape) for place, shape in enumerate(shapes))
    samples = () if time_ms is None else (time_ms,)
    return Kernel(
        name, kind, provider, timing, samples, inputs=tuple(ins), outputs=(out,), source_nodes=(name,), **fields
    )


def add(name="add", time_ms=2.0, size=1_000_000, **fields):
    """12 MB and 1 MFLOP: at least 1.2 ms."""
    return op(name, "Add", time_ms, (size,), (size,), (size,), **fields)


def matmul(name="matmul", time_ms=5.0, **fields):
    """3 MB and 250 MFLOP: at least 2.5 ms."""
    return op(name, "MatMul", time_ms, (500, 500), (500, 500), (500, 500), **fields)


def rope(name="rope", time_ms=0.01, size=16):
    return op(name, "RotaryEmbedding", time_ms, (1, 1, size, 64), (1, size, 32), (1, size, 32), (1, 1, size, 64))


def run_of(kernels, name="synthetic", **fields):
    """The graph is a chain of one node for each kernel."""
    nodes = tuple(
        Node(k.name, k.op, (f"v{i}", "w", "w")[: len(k.inputs)], (f"v{i + 1}",)) for i, k in enumerate(kernels)
    )
    defaults = {
        "spec": RunSpec(f"{name}.onnx"),
        "provider": ProviderInfo("cpu", "cpu"),
        "latencies_ms": tuple(7 + step / 10 for step in range(9)),
        "graph": Graph(nodes, ("v0",), (f"v{len(nodes)}",), opsets={"": 23}),
        "ceilings": CEILINGS,
    }
    return Run(model=ModelInfo(name), kernels=tuple(kernels), **defaults | fields)


def view_of(kernels, **display_options):
    return View(analyse(run_of(kernels)), DisplayOptions(**display_options))


def hostile_run(text):
    """With `text` wherever a model, a trace or a user can put text."""
    return run_of(
        [add(text), matmul(f"/{text}/inner"), op("custom", text, 1.0, (8,), (8,), provider=text, note=text)],
        name=text,
        provider=ProviderInfo("cpu", "cpu", device=text, caveats=(text,)),
        inputs=(InputInfo(text, "float32", (1,), "guessed", text),),
        warnings=(diagnostic("synthetic", "{text}", text=text),),
    )


def cell(dtype="as-is", latency_ms=10.0, error=0.0, kernels=None, **dims):
    spec = RunSpec("synthetic.onnx", dtype=dtype, dims=dims)
    run = run_of(kernels or [add()], spec=spec, latencies_ms=(latency_ms,), accuracy=Accuracy(error))
    return Cell(spec, ", ".join(["cpu", dtype, *(f"{name}={size}" for name, size in dims.items())]), analyse(run))


def sweep_of(*cells):
    return Sweep(cells)
