from rooflight.analysis.attribution import attribute_sources
from tests.runs import kernel, structure


def mapped(graph, *kernels):
    return [each.added or " ".join(each.source_nodes) for each in attribute_sources(kernels, graph)]


def test_a_fused_kernel_takes_the_nodes_that_only_it_reads():
    graph = structure("mm MatMul x -> a", "sig Sigmoid a -> b", "mul Mul a b -> y")
    assert mapped(graph, kernel("mm", "MatMul", outputs="a"), kernel("new", "Swish", 1, "a", "y")) == ["mm", "sig mul"]


def test_a_convolution_keeps_its_sum_and_activation_from_the_next_one():
    graph = structure("c1 Conv x -> a", "add Add a x -> b", "relu Relu b -> c", "c2 Conv c -> y")
    assert mapped(
        graph,
        kernel("ReorderInput", "ReorderInput", 1, "x", "t0"),
        kernel("a_nchwc", "Conv", 1, "t0 w bias t0", "t1", attributes={"activation": "Relu"}),
        kernel("anonymous", "Conv", 1, "t1", "t2"),
        kernel("ReorderOutput", "ReorderOutput", 1, "t2", "y"),
    ) == ["layout", "c1 add relu", "c2", "layout"]


def test_the_models_own_cast_is_not_an_added_one():
    graph = structure("own Cast x -> a", "neg Neg a -> y")
    kernels = kernel("own", "Cast", 1, "x", "a"), kernel("neg", "Neg", 1, "a", "t"), kernel("new", "Cast", 1, "t", "y")
    assert mapped(graph, *kernels) == ["own", "neg", "cast"]


def test_a_lowered_node_is_the_source_of_all_its_kernels():
    graph = structure("mish Mish x -> y")
    assert mapped(graph, kernel("k1", "Softplus", 1, "x", "t"), kernel("k2", "Mul", 1, "x t", "y")) == ["mish", "mish"]


def test_a_kernel_that_nothing_explains_has_no_source():
    graph = structure("neg Neg x -> y")
    assert mapped(graph, kernel("k", "Erf", 1, "x", "t"), kernel("neg", "Neg", 1, "t", "y")) == ["", "neg"]


def test_shape_arithmetic_that_was_folded_belongs_to_no_kernel():
    graph = structure("shape Shape x -> s", "reshape Reshape x s -> y")
    assert mapped(graph, kernel("reshape", "Reshape", outputs="y")) == ["reshape"]
