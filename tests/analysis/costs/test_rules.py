"""Each family against figures worked out by hand."""

import pytest

from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.precision import compute_dtype, conversion_step, stored_dtype
from rooflight.analysis.costs.rules import cost_of
from rooflight.records.graph import Graph, Node, Value
from rooflight.records.kernel import Tensor
from rooflight.records.run import Decoding, Environment, InputInfo
from rooflight.records.spec import RunSpec
from tests.analysis.costs.kernels import ints, op, t, w
from tests.runs import structure, synthetic_run

MS, U8 = {"domain": "com.microsoft"}, {"dtype": "uint8"}
CASES = {
    "broadcast operand counts once": (op("Add", [t(8, 16), t(16)], [t(8, 16)]), 4 * (128 + 16 + 128), 128),
    "one tensor twice": (op("Mul", [t(10, name="x"), t(10, name="x")], [t(10)]), 80, 10),
    "narrow elements": (op("Cast", [t(10, dtype="int4")], [t(10, dtype="float16")]), 5 + 20, 10),
    "matmul": (op("MatMul", [t(2, 3, 5), w(5, 7)], [t(2, 3, 7)]), 4 * (30 + 35 + 42), 2 * 2 * 3 * 5 * 7),
    "matrix by vector": (op("MatMul", [t(3, 5), t(5)], [t(3)]), 4 * 23, 30),
    "transposed gemm": (op("Gemm", [t(5, 3), w(5, 7), w(7)], [t(3, 7)]), 4 * (15 + 35 + 7 + 21), 210 + 21),
    "packed weights": (
        op("MatMulNBits", [t(1, 64), w(8, 2, 16, **U8), w(16)], [t(1, 8)], **MS),
        256 + 256 + 64 + 32,
        2 * 64 * 8,
    ),
    "einsum": (
        op("Einsum", [t(2, 3, 5), t(2, 5, 7)], [t(2, 3, 7)], attributes={"equation": "...ij, ...jk -> ...ik"}),
        4 * (30 + 70 + 42),
        420,
    ),
    "outer product": (op("Einsum", [t(3), t(5)], [t(3, 5)], attributes={"equation": "i,j"}), 4 * 23, 15),
    "grouped conv": (op("Conv", [t(1, 8, 6, 6), w(8, 2, 3, 3)], [t(1, 8, 4, 4)]), 4 * (288 + 144 + 128), 2 * 128 * 18),
    "stride skips input": (
        op(
            "Conv",
            [t(1, 4, 8, 8), w(2, 4, 1, 1)],
            [t(1, 2, 4, 4)],
            attributes={"kernel_shape": [1, 1], "strides": [2, 2]},
        ),
        4 * (64 + 8 + 32),
        2 * 32 * 4,
    ),
    "transposed conv": (op("ConvTranspose", [t(1, 4, 5), w(4, 3, 2)], [t(1, 3, 10)]), 4 * 74, 2 * 4 * 5 * 3 * 2),
    "fused conv": (
        op("DmlFusedConv", [t(1, 1, 3, 3), w(1, 1, 3, 3), w(1)], [t(1, 1, 1, 1)], domain="com.microsoft.dml"),
        4 * 20,
        18 + 2,
    ),
    "gather reads rows": (op("Gather", [w(50_000, 576), ints(1)], [t(1, 576)]), 2 * 2304 + 8, 0),
    "quantised gather": (
        op("GatherBlockQuantized", [w(100, 32, **U8), ints(2), w(100, 2)], [t(2, 64)], **MS),
        64 + 16 + 16 + 512,
        128,
    ),
    "slice": (op("Slice", [t(100, 10), ints(1), ints(1)], [t(2, 10)]), 80 + 16 + 80, 0),
    "view": (op("Reshape", [t(1 << 24), ints(2)], [t(1 << 12, 1 << 12)]), 0, 0),
    "shape": (op("Shape", [t(1 << 24)], [ints(1)]), 8, 0),
    "loop": (op("Loop", [ints(), None, t(1000)], [t(1000)]), 0, 0),
    "upper triangle": (op("Trilu", [t(3, 4)], [t(3, 4)]), 4 * (9 + 12), 0),
    "pool": (op("MaxPool", [t(1, 2, 4, 4)], [t(1, 2, 2, 2)], attributes={"kernel_shape": [3, 3]}), 160, 72),
    "nearest resize": (op("Resize", [t(1, 1, 8, 8)], [t(1, 1, 2, 2)]), 32, 0),
    "linear resize": (op("Resize", [t(1, 1, 2, 2)], [t(1, 1, 4, 4)], attributes={"mode": "linear"}), 80, 16 * 8),
    "lstm": (
        op("LSTM", [t(5, 2, 3), w(1, 16, 3), w(1, 16, 4)], [t(5, 1, 2, 4)]),
        4 * (30 + 48 + 64 + 40),
        10 * (2 * 16 * 7 + 3 * 16),
    ),
    "rotary reads its rows": (
        op("RotaryEmbedding", [t(1, 2, 3, 8), ints(1, 3), w(4096, 4), w(4096, 4)], [t(1, 2, 3, 8)], **MS),
        2 * 192 + 24 + 2 * 48,
        3 * 48,
    ),
    "standard rotary, partial": (
        op(
            "RotaryEmbedding",
            [t(1, 2, 3, 8), w(99, 2), w(99, 2), ints(1, 3)],
            [t(1, 2, 3, 8)],
            attributes={"rotary_embedding_dim": 4},
        ),
        2 * 192 + 24 + 2 * 24,
        3 * 24,
    ),
    "causal attention": (
        op("Attention", [t(1, 2, 4, 8)] * 3, [t(1, 2, 4, 8)], attributes={"is_causal": 1}),
        4 * 4 * 64,
        2 * (1 + 2 + 3 + 4) * (32 + 6),
    ),
    "cross attention": (
        op(
            "MultiHeadAttention",
            [t(1, 3, 16), t(1, 5, 16), t(1, 5, 16)],
            [t(1, 3, 16)],
            attributes={"num_heads": 2},
            **MS,
        ),
        4 * (48 + 80 + 80 + 48),
        2 * 15 * (32 + 6),
    ),
    "weights in attributes": (
        op("LinearRegressor", [t(2, 100)], [t(2, 1)], attributes={"coefficients.length": 100}, domain="ai.onnx.ml"),
        800 + 400 + 8,
        400,
    ),
    "openvino grouped conv": (
        op("Convolution", [t(1, 8, 6, 6), w(4, 2, 2, 3, 3)], [t(1, 8, 4, 4)], domain="openvino"),
        4 * (288 + 144 + 128),
        2 * 128 * 18,
    ),
    "openvino empty bias": (
        op("FullyConnected", [t(1, 3, 5), w(7, 5), w(0, dtype=None)], [t(1, 3, 7)], domain="openvino"),
        4 * (15 + 35 + 21),
        210,
    ),
    "openvino attention snippet": (
        op("Subgraph", [t(1, 5, 2, 8), t(1, 2, 8, 7), t(1, 7, 2, 8)], [t(1, 5, 2, 8)], domain="openvino"),
        4 * (80 + 112 + 112 + 80),
        2 * 5 * 7 * (32 + 6),
    ),
    "openvino element-wise snippet": (op("Subgraph", [t(2, 5, 8)] * 3, [t(2, 5, 8)], domain="openvino"), 1280, 160),
    "ascend tiled matmul": (
        op("MatMulV2", [t(4, 2, 16, 16), w(3, 4, 16, 16)], [t(3, 2, 16, 16)], domain="ascend"),
        4 * 256 * (8 + 12 + 6),
        2 * 32 * 64 * 48,
    ),
    "no rule": (op("Mystery", [t(10)], [t(10)]), 80, None),
    "somebody's own op": (op("MatMul", [t(2, 2), t(2, 2)], [t(2, 2)], domain="my.ops"), 48, None),
    "weight omitted": (op("MatMul", [t(3, 5)], [t(3, 7)], operands_complete=False), None, 210),
    "bias but no weight": (op("Gemm", [t(3, 5), t(7)], [t(3, 7)], operands_complete=False), None, 231),
    "conv without weight": (op("Conv", [t(1, 4, 8, 8), t(2)], [t(1, 2, 8, 8)], operands_complete=False), None, None),
    "nothing omitted": (op("MatMul", [t(3, 5), t(5, 7)], [t(3, 7)], operands_complete=False), 284, 210),
    "no operands": (op("Relu", [], []), None, None),
    "no shape": (op("Relu", [Tensor("x", "float32")], [Tensor("y", "float32")]), None, None),
    "strings": (op("Concat", [t(2, dtype="string")], [t(2, dtype="string")]), None, 0),
}


@pytest.mark.parametrize(("kernel", "nbytes", "flops"), CASES.values(), ids=CASES)
def test_cost(kernel, nbytes, flops):
    cost = cost_of(kernel)
    assert (cost.bytes, cost.flops) == (nbytes, flops)
    assert cost.how_bytes.startswith("unknown") == (nbytes is None)
    assert cost.how_flops.startswith("unknown") == (flops is None)


def test_a_view_copies_into_a_model_output():
    run = synthetic_run(graph=structure("r Reshape x -> y"))
    assert cost_of(op("Reshape", [t(100), ints(2)], [t(10, 10, name="y")]), Context(run)).bytes == 800


def grouped_attention(past, present, new=1, **attributes):
    """9 query heads and 3 key heads of 64, packed, with rotary tables."""
    caches, lengths = [t(1, 3, past, 64)] * 2, [t(1, dtype="int32")] * 2
    inputs = [t(1, new, 960), None, None, *caches, *lengths, w(8192, 32), w(8192, 32)]
    return op("GroupQueryAttention", inputs, [t(1, new, 576), *[t(1, 3, present, 64)] * 2], attributes=attributes, **MS)


ROW, REST = 2 * 3 * 64 * 4, 4 * (960 + 576 + 2 + 64)  # a token's keys and values; a decode step's other operands


def test_an_unshared_cache_is_read_and_rewritten():
    cost = cost_of(grouped_attention(512, 513))
    assert cost.bytes == (512 + 513) * ROW + REST
    assert cost.flops == 9 * 513 * (4 * 64 + 6) + 3 * 12 * 64


@pytest.mark.parametrize(("window", "rows"), [(-1, 512), (100, 100)])
def test_a_shared_cache_counts_its_filled_rows(window, rows):
    run = synthetic_run(spec=RunSpec("synthetic.onnx", share_kv=True), decoding=Decoding("decode", 1, 512))
    cost = cost_of(grouped_attention(2048, 2048, local_window_size=window), Context(run))
    assert cost.bytes == (rows + 1) * ROW + REST
    assert cost.aliases == ((1, 3), (2, 4))


def test_a_fixed_size_cache_of_unknown_filling_has_no_cost():
    assert cost_of(grouped_attention(2048, 2048)).flops is None


def test_a_prefill_skips_masked_pairs():
    assert cost_of(grouped_attention(0, 4, new=4)).flops == 9 * 10 * (4 * 64 + 6) + 4 * 3 * 12 * 64


def test_openvino_counts_the_steps_fused_into_a_layer():
    run = synthetic_run(graph=structure("m MatMul x w -> a", "b Add a c -> d", "r Relu d -> e", "v Reshape e -> y"))
    layer = op("FullyConnected", [t(3, 5), w(7, 5), w(7)], [t(3, 7)], domain="openvino", source_nodes=tuple("mbrv"))
    assert cost_of(layer, Context(run)).flops == 210 + 2 * 21


@pytest.mark.parametrize(("hidden", "flops"), [(("n", 7), 210 + 21), (None, None)])
def test_a_partition_counts_its_boundary_and_its_weights(hidden, flops):
    nodes = (Node("m", "MatMul", ("x", "w"), ("h",)), Node("r", "Relu", ("h",), ("y",)))
    values = {
        "x": Value("float32", ("n", 5)),
        "w": Value("float32", (5, 7), constant=True),
        "h": Value("float32", hidden),
    }
    fused = op("Fused_0", [t(3, 5, name="x")], [t(3, 7, name="y")], timing="partition", source_nodes=("m", "r"))
    inputs = (InputInfo("x", "float32", (3, 5), "given"),)
    cost = cost_of(fused, Context(synthetic_run([fused], graph=Graph(nodes, ("x",), ("y",), values), inputs=inputs)))
    assert (cost.bytes, cost.flops) == (4 * (15 + 35 + 21), flops)


HALF = {"dtype": "float16"}
NORM = ([t(4, 8, **HALF), w(8, **HALF)], [t(4, 8, **HALF)])
PACKED = ([t(1, 64), w(8, 2, 16, **U8), w(16)], [t(1, 8)])


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (op("DynamicQuantizeMatMul", [t(3, 5), w(5, 7, dtype="int8")], [t(3, 7)]), "int8"),
        (op("MatMulNBits", *PACKED), "fp32"),
        (op("MatMulNBits", *PACKED, attributes={"accuracy_level": 4}), "int8"),
        (op("LayerNormalization", *NORM), "fp32"),
        (op("LayerNormalization", *NORM, provider="directml"), "fp16"),
        (op("Transpose", [t(4, 8, **HALF)], [t(8, 4, **HALF)]), "fp16"),
        (op("Where", [t(4, dtype="bool"), t(4), t(4)], [t(4)]), "fp32"),
        (op("Shape", [t(4)], [ints(1)]), "int64"),
        (op("FullyConnected", [t(3, 5), w(7, 5)], [t(3, 7)], domain="openvino", compute_dtype="bf16"), "bf16"),
        (op("Subgraph", [t(4), t(4, **U8)], [t(4)], domain="openvino", compute_dtype="int8"), "fp32"),
    ],
)
def test_compute_dtype(kernel, expected):
    assert compute_dtype(kernel, cost_of(kernel), Context()) == expected


def test_arm_computes_in_fp16():
    run = synthetic_run(environment=Environment("macOS 15 arm64", "", 8, 0, "", ""))
    kernel = op("MatMul", [t(2, 2, **HALF)] * 2, [t(2, 2, **HALF)])
    assert compute_dtype(kernel, cost_of(kernel), Context(run)) == "fp16"


def test_packed_weights_are_stored_at_their_own_width():
    assert stored_dtype(op("MatMulNBits", *PACKED, attributes={"bits": 4})) == "uint4"


def test_only_casts_between_floats_are_conversions():
    assert conversion_step(op("Cast", [t(4, **HALF)], [t(4)])) == "cast"
    assert conversion_step(op("Cast", [ints(4)], [t(4)])) is None
