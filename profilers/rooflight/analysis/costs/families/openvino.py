"""Cost rules for OpenVINO's layers. A layer with the name and meaning of an ONNX op uses that op's rule.

A layer does not say what was fused into it, so the steps beyond its main one are counted from its source nodes.
"""

import math
from collections import Counter
from dataclasses import replace
from functools import partial

from rooflight.analysis.costs.families import (
    convolution,
    indexing,
    matmul,
    movement,
    normalization,
    reduction,
    sampling,
)
from rooflight.analysis.costs.families.attention import attention_work, visible_pairs
from rooflight.analysis.costs.families.elementwise import one_operation
from rooflight.analysis.costs.families.recurrent import recurrent_work
from rooflight.analysis.costs.families.rotary import ROTARY_STEPS
from rooflight.analysis.costs.rule import RULES, Call, UnknownCostError, Work, divide, dot_products, per_element, rule
from rooflight.records import elements
from rooflight.records.kernel import OPENVINO_DOMAIN
from rooflight.records.ops import CONV_OPS, FOLDABLE_OPS, LINEAR_OPS, RECURRENT_OPS

layer = partial(rule, domain=OPENVINO_DOMAIN)

layer("Reorder Concatenation Broadcast VariadicSplit ShuffleChannels Roll BatchToSpace SpaceToBatch Eye")(movement.copy)
layer("StridedSlice")(movement.slice_or_pad)
layer("ShapeOf")(movement.metadata)
layer("Convert Math")(one_operation)
layer("Reshape")(movement.alias)  # OpenVINO does not copy even when the result is a model output
layer("Reduce")(reduction.one_pass)
layer("Pooling AdaptivePooling")(reduction.pool)
layer("Interpolate")(sampling.resize)
layer("ROIAlign")(sampling.regions)
layer("ROIPooling")(sampling.region_maxima)
layer("RMS")(normalization.rms_norm)
layer("NormalizeL2")(normalization.lp_norm)
layer("Lrn")(normalization.local_response_norm)

_ONE_FLOP_OPS = {op for (_, op), function in RULES.items() if function is one_operation} - FOLDABLE_OPS
_ONE_FLOP_OPS |= {"Sum", "Max", "Min", "QuantizeLinear", "DequantizeLinear"}


def _fused_steps(call: Call) -> int:
    return sum(node.op in _ONE_FLOP_OPS for node in call.context.sources(call.kernel))


def _steps_after_product(call: Call) -> int:
    """Counts the steps fused after a product. A bias may be part of the main node, or a node of its own."""
    sources = call.context.sources(call.kernel)
    own_bias = any(node.op in CONV_OPS | LINEAR_OPS and any(node.inputs[2:]) for node in sources)
    return max(_lists_bias(call), own_bias + _fused_steps(call))


def _lists_bias(call: Call) -> bool:
    """Input 2 is a deformable convolution's weights, and may be the output shape of a transposed one."""
    third = call.input(2)
    if third is None or call.kernel.op == "DeformableConvolution":
        return False
    return call.has(2) and (call.kernel.op != "Deconvolution" or elements.is_float(third.dtype))


@layer("Eltwise")
def elementwise(call: Call) -> Work:
    results = max(call.out_size(i) for i in range(len(call.kernel.outputs)))
    return per_element(max(1, len(call.kernel.inputs) - 1, _fused_steps(call)), results, "its fused steps")


@layer("FakeQuantize FakeConvert")
def fake_quantize(call: Call) -> Work:
    return per_element(2, call.out_size(), "scale, shift")


@layer("MVN")
def mean_variance(call: Call) -> Work:
    return per_element(5, call.size(), "mean, subtract, square, sum, divide")


@layer("FullyConnected MatMul")
def product(call: Call) -> Work:
    """A FullyConnected's weights are [N, K], whatever shape its activations have."""
    weights = call.kernel.op == "FullyConnected" and len(call.shape(1)) == 2
    return dot_products(
        call.out_size(), call.shape(1)[1] if weights else matmul.inner_dimension(call), _steps_after_product(call)
    )


@layer("LLMMLP QKVProjection")
def projections(call: Call) -> Work:
    rows = divide(call.size(), call.shape()[-1])
    weights = sum(t.size or 0 for t in call.kernel.inputs[1:] if t and t.constant and len(t.shape or ()) == 2)
    return Work(2 * rows * weights, f"2 × {rows:,} rows × {weights:,} weights")


@layer("Convolution DeformableConvolution")
def convolve(call: Call) -> Work:
    """OpenVINO reports shapes channels first, whatever the layout in memory. Grouped weights have one more axis."""
    weights = call.size(2 if call.kernel.op.startswith("Deformable") else 1)
    return convolution.convolve(call, divide(weights, call.out_shape()[1]), _steps_after_product(call))


@layer("Deconvolution")
def deconvolve(call: Call) -> Work:
    return convolution.convolve_transposed(call, divide(call.size(1), call.shape()[1]), _steps_after_product(call))


@layer("RNNSeq RNNCell")
def recurrent(call: Call) -> Work:
    """The last three inputs are W, R and the bias."""
    last, width = len(call.kernel.inputs) - 1, call.shape()[-1]
    input_weights, recurrent_weights = call.size(last - 2), call.size(last - 1)
    return recurrent_work(divide(call.size(), width), input_weights + recurrent_weights, divide(input_weights, width))


@layer("TensorIterator Loop If")
def subgraph_layer(call: Call) -> Work:
    """Its time includes its body's layers, which are not listed. Only a recurrent node's body is known."""
    nodes = [node for node in call.context.sources(call.kernel) if node.op in RECURRENT_OPS]
    if len(nodes) != 1:
        raise UnknownCostError("OpenVINO does not list the layers in its body")
    weights = [call.context.tensor(name) for name in nodes[0].inputs[1:3]]
    if not all(tensor.shape and tensor.nbytes for tensor in weights):
        raise UnknownCostError("the shapes of its weights are not known")
    directions, gate_units, width = weights[0].shape or ()
    one_direction = sum(tensor.size or 0 for tensor in weights) // directions
    return replace(
        recurrent_work(divide(call.size(), width), one_direction, gate_units),
        inner_bytes=sum(tensor.nbytes or 0 for tensor in weights) // directions,
    )


@layer("Gather")
def gather(call: Call) -> Work:
    """A compressed table has scales and zero points, of which the same fraction is read as of the table."""
    work = indexing.gather(call)
    taken = work.reads[0] or 0
    scales = {i: divide(call.size(i) * taken, call.size()) for i in range(3, len(call.kernel.inputs)) if call.has(i)}
    return replace(work, reads={**work.reads, **scales})


@layer("ScatterUpdate ScatterNDUpdate ScatterElementsUpdate")
def scatter(call: Call) -> Work:
    how = "the indices, and the updates read and written: a lower bound, as it works in place where it can"
    return replace(indexing.scatter(call), how_bytes=how, reads={0: 0}, writes={0: call.size(2)}, aliases=((0, 0),))


@layer("RoPE")
def rotary(call: Call) -> Work:
    """The input may be a packed QKV tensor, of which the layer reads only its own part."""
    results = call.out_size()
    reads = {i: min(call.size(i), results) for i in range(3) if call.has(i)}
    if call.has(3):  # positions pick rows of the tables
        reads |= {i: min(call.size(i), call.size(3) * call.shape(i)[-1]) for i in (1, 2)}
    work = per_element(ROTARY_STEPS, results, "a multiply and a multiply-add")
    return replace(work, reads=reads, how_bytes="the data read and written once, and the rows of cos and sin used")


@layer("ScaledDotProductAttention")
def attention(call: Call) -> Work:
    query, value = call.shape(0), call.shape(2)
    causal = any(call.attribute(name, 0) for name in ("is_causal", "unidirectional"))
    pairs = visible_pairs(query[-2], value[-2], causal)
    return attention_work(math.prod(query[:-2]), pairs, query[-1] + value[-1])


@layer("Subgraph")
def snippet(call: Call) -> Work:
    """A Subgraph layer is code generated for a chain of element-wise steps, a small MLP, or a whole attention."""
    ops = Counter(node.op for node in call.context.sources(call.kernel))
    last = len(call.kernel.inputs) - 1
    if last >= 2 and all(len(call.shape(i)) >= 3 for i in (0, 1, last)):
        elementwise_shapes = all(_broadcasts(call.shape(i), call.out_shape()) for i in (0, 1, last))
        if ops["MatMul"] >= 2 or not elementwise_shapes:
            width = call.out_shape()[-1]
            return attention_work(
                1, divide(call.out_size(), width) * _key_count(call, ops["Transpose"]), call.shape()[-1] + width
            )
    if not LINEAR_OPS.isdisjoint(ops) and (work := projections(call)).flops:
        return work
    if ops["Softmax"]:
        return per_element(normalization.SOFTMAX_STEPS + _fused_steps(call), call.out_size(), "softmax and fused steps")
    return elementwise(call)


def _key_count(call: Call, transposes: int) -> int:
    """Infers the number of keys. Q, K and V may each have heads or tokens first, and the layer does not say which."""
    last = len(call.kernel.inputs) - 1
    query, key, value, out = call.shape(0), call.shape(1), call.shape(last), call.out_shape()
    if key[-1] != query[-1]:  # already transposed
        return key[-1]
    masks = [call.shape(i)[-1] for i in range(2, last) if call.size(i) > 1 and call.shape(i)[-1] in value[:-1]]
    sizes_not_in_output = list(Counter(value[:-1]) - Counter(out[:-1]))
    tokens_first = len(key) == 4 and transposes > 2
    return max(masks or sizes_not_in_output or [key[1] if tokens_first else key[-2]])


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return all(size in (1, full) for size, full in zip(reversed(shape), reversed(to), strict=False))
