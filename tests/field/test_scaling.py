"""Work grows in step with a graph's size. It is counted in lines of Python run, which no busy machine changes."""

import sys
from functools import partial

import numpy as np
import pytest
from onnx import TensorProto as T

from rooflight.analysis.attribution import attribute_sources
from rooflight.models.describe import describe
from rooflight.models.file import open_model
from rooflight.models.inputs.plan import plan_inputs
from rooflight.models.ir import to_ir
from rooflight.models.passes.names import UniqueNames
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.spec import RunSpec
from tests.graphs import const, dense, model, node, saved, value, weight
from tests.models.dtypes import bench


def lines_run(work):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


def assert_linear(work_at):
    """Three times the size would take nine times the lines if the work were quadratic."""
    assert lines_run(work_at(360)) < 3.5 * lines_run(work_at(120))


def chain(op, first, size, operand=""):
    return [node(op, f"{f'link{i - 1}' if i else first} {operand}", f"link{i}") for i in range(size)]


def wide(size):
    parts = [node("Add", "x one", f"p{i}") for i in range(size)]
    nodes = [*parts, node("Concat", " ".join(f"p{i}" for i in range(size)), "y", axis=1)]
    return model(nodes, [value("x", ["batch", 4])], [value("y")], [const("one", 1, "float32")])


def deep_mask(size):
    nodes = chain("Add", "mask", size, "one")
    return model(nodes, [value("mask", ["batch", 8])], [value(f"link{size - 1}")], [const("one", 1, "float32")])


def many_inputs(size):
    nodes = [node("Concat", " ".join(f"x{i}" for i in range(size)), "all", axis=1), *chain("Identity", "all", size)]
    return model(nodes, [value(f"x{i}", [f"n{i}", 4], T.INT64) for i in range(size)], [value(f"link{size - 1}")])


@pytest.mark.parametrize("build", [wide, deep_mask, many_inputs])
def test_planning_inputs(tmp_path, build):
    def work_at(size):
        opened = open_model(saved(build(size), tmp_path))
        dims = {opened.graph.value(name).shape[0]: 1 for name in opened.graph.inputs}
        return lambda: next(plan_inputs(opened, RunSpec("", dims=dims)))

    assert_linear(work_at)


def test_attributing_nameless_kernels_that_feed_one_concat():
    def work_at(size):
        graph, tensor = describe(wide(size)), Tensor("", "float32", (1, 4))
        kernels = [Kernel(f"k{i}", "Add", "cpu", "kernel", (1,), outputs=(tensor,)) for i in range(size)]
        kernels.append(Kernel("Concat_y", "Concat", "cpu", "kernel", (1,), inputs=(tensor,) * size, outputs=(tensor,)))
        assert all(kernel.source_nodes for kernel in attribute_sources(kernels, graph))
        return partial(attribute_sources, kernels, graph)

    assert_linear(work_at)


def test_naming_many_nodes_alike(tmp_path):
    def work_at(size):
        names = UniqueNames(to_ir(dense(), tmp_path))
        return lambda: [names.new("Attention") for _ in range(size)]

    assert_linear(work_at)


@pytest.mark.parametrize("dtype", ["int8", "int8-dynamic"])
def test_quantizing_layers_that_share_an_input(tmp_path, dtype):
    def work_at(size):
        names = [f"p{i}" for i in range(size // 4)]
        nodes = [*(node("MatMul", f"x w{name}", name) for name in names), node("Concat", " ".join(names), "y", axis=1)]
        weights = [weight(f"w{name}", 32, 32) for name in names]
        proto, folder = model(nodes, [value("x", [1, 32])], [value("y", [1, None])], weights), tmp_path / str(size)
        folder.mkdir()
        return partial(bench.apply, proto, dtype, folder, [{"x": np.ones((1, 32), np.float32)}])

    work_at(8)()  # The first conversion imports modules.
    assert_linear(work_at)
