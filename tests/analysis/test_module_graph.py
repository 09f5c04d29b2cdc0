"""Synthetic runs, folded by module."""

import pytest

from rooflight.analysis.module_graph import INPUT, MAX_CHILDREN, OUTPUT, module_graph
from tests.analysis.machine import analysed
from tests.runs import kernel


def chain(*steps):
    """Each step is a kernel's name and op. It reads what the step before it wrote."""
    names = ["x", *(name for name, _ in steps)]
    return [kernel(name, op, inputs=before) for before, (name, op) in zip(names, steps, strict=False)]


def synthetic_decoder(layers):
    kernels, hidden = [kernel("/embed/Gather", "Gather")], "/embed/Gather"
    for number in range(layers):
        up, act, add = (f"/layers.{number}/{name}" for name in ("mlp/up/MatMul", "mlp/Relu", "Add"))
        kernels += [
            kernel(up, "MatMul", 2, hidden),
            kernel(act, "Relu", 1, up),
            kernel(add, "Add", 1, f"{hidden} {act}"),
        ]
        hidden = add
    return [*kernels, kernel("/head/MatMul", "MatMul", 3, hidden)]


def labels(node):
    return [child.label for child in node.children]


def flow(node):
    names = {INPUT: "in", OUTPUT: "out", **dict(enumerate(labels(node)))}
    return {(names[edge.source], names[edge.target]) for edge in node.edges}


def walk(node):
    yield node
    for child in node.children:
        yield from walk(child)


def leaf_kernels(root):
    return sorted(result.index for node in walk(root) if not node.children for result in node.members)


def test_repeated_layers_are_one_node_with_the_data_flow_of_one_layer():
    root = module_graph(analysed(*synthetic_decoder(12)))
    assert labels(root) == ["embed", "layers.0–11", "head"]
    assert flow(root) == {("in", "embed"), ("embed", "layers.0–11"), ("layers.0–11", "head")}
    layers = root.children[1]
    assert (layers.repeats, len(layers.members)) == (12, 36)
    assert flow(layers) == {("in", "mlp"), ("in", "Add"), ("mlp", "Add"), ("Add", "out")}
    mlp = layers.children[0]
    assert [(child.label, len(child.members)) for child in mlp.children] == [("up", 12), ("Relu", 12)]
    assert leaf_kernels(root) == list(range(38))


def test_numbered_modules_that_differ_are_not_folded():
    steps = [("/0/Conv", "Conv"), ("/1/Relu", "Relu"), ("/2/Gemm", "Gemm"), ("/3/Gemm", "Gemm")]
    assert labels(module_graph(analysed(*chain(*steps)))) == ["0", "1", "2–3"]


def test_a_module_with_one_child_is_merged_with_it():
    steps = [("/net/body/a/Relu", "Relu"), ("/net/body/b/Relu", "Relu"), ("/Neg", "Neg")]
    root = module_graph(analysed(*chain(*steps)))
    assert (labels(root), labels(root.children[0])) == (["net.body", "Neg"], ["a", "b"])


def test_connected_kernels_that_take_no_time_are_gathered():
    mask = [kernel("a", "Not", 0.001), kernel("b", "Cast", 0.001, "a"), kernel("c", "Mul", 0.001, "b")]
    root = module_graph(analysed(*mask, kernel("d", "Softmax", 100, "c"), kernel("e", "Neg", 0.001, "d")))
    assert flow(root) == {("in", "Small ops"), ("Small ops", "Softmax"), ("Softmax", "Neg")}
    assert labels(root.children[0]) == ["Not", "Cast", "Mul"]


@pytest.mark.parametrize(("count", "name"), [(300, "/branch_{}/Relu"), (1500, "n{}")])
def test_many_siblings_are_divided_into_stretches(count, name):
    root = module_graph(analysed(*chain(*((name.format(number), "Relu") for number in range(count)))))
    assert max(len(node.children) for node in walk(root)) <= MAX_CHILDREN
    assert leaf_kernels(root) == list(range(count))
    assert labels(root)[0].startswith("Steps 1–")
    assert labels(root)[-1].endswith(f"–{count:,}")
    assert flow(root) >= set(zip(labels(root), labels(root)[1:], strict=False))
