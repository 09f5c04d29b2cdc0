"""Synthetic runs, for tests of what reads them."""

from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import ModelInfo, ProviderInfo, Run
from rooflight.records.spec import RunSpec


def kernel(name, op, time_ms=1.0, inputs="x", outputs=None, **fields):
    """Its operands are vectors of 1,000 floats, named in space-separated lists."""
    ins, outs = (tuple(Tensor(n, "float32", (1000,)) for n in names.split()) for names in (inputs, outputs or name))
    return Kernel(name, op, fields.pop("provider", "cpu"), "kernel", (time_ms,), inputs=ins, outputs=outs, **fields)


def structure(*lines):
    """A graph from lines of "name Op inputs... -> output"."""
    nodes = []
    for line in lines:
        name, op, *inputs, _, output = line.split()
        nodes.append(Node(name, op, tuple(inputs), (output,)))
    return Graph(tuple(nodes), ("x",), nodes[-1].outputs)


def synthetic_run(kernels=(), latencies_ms=(1.0,) * 10, provider="cpu", **fields):
    spec = fields.pop("spec", RunSpec("synthetic.onnx", provider))
    return Run(spec, ModelInfo("synthetic"), ProviderInfo(provider, provider), tuple(kernels), latencies_ms, **fields)
