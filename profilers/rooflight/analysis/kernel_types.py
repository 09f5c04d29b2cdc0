"""Says which of a model's nodes each type of kernel can come from. A mapping that contradicts it has failed."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rooflight.records import ops
from rooflight.records.graph import Node
from rooflight.records.kernel import Kernel


class KernelType(NamedTuple):
    main_ops: frozenset[str]  # the kernel is normally made from a node of one of these types
    other_ops: frozenset[str] = frozenset()  # a runtime may also rewrite these to it, or fuse them into it
    epilogue_ops: frozenset[str] = frozenset()  # the nodes after the main one that it may have taken in


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MATMULS = ops.LINEAR_OPS | ops.BATCHED_MATMUL_OPS | ops.QUANTIZED_MATMUL_OPS
_CONVS = ops.CONV_OPS | ops.QUANTIZED_CONV_OPS
_RECURRENT = {"LSTM": _names("LSTM DynamicQuantizeLSTM"), "GRU": _names("GRU"), "RNN": _names("RNN")}
ANY_RECURRENT_OPS = frozenset[str]().union(*_RECURRENT.values())
_ARITHMETIC = _names("Add Sub Mul Div Neg Pow Sqrt Reciprocal Erf Exp Max Min Sum") | ops.ACTIVATION_OPS
_MOVEMENT = ops.FOLDABLE_OPS | _names("Concat Split Slice Gather Pad Expand")
_AFFINE = _names("Add Mul BatchNormalization")
_QUANTIZED_EPILOGUE = _names("Relu Clip QuantizeLinear")
_OPENVINO_EPILOGUE = _AFFINE | ops.ACTIVATION_OPS | _names("Div Erf Gelu Elu PRelu Mish")

# No runtime lowers one of these to a kernel of another type. Any other node, such as an Attention, may become anything.
_PRIMITIVE_OPS = _ARITHMETIC | _MOVEMENT | ops.POOL_OPS | ops.CONV_OPS | {"MatMul"}
_HEAVY_OPS = ops.LINEAR_OPS | ops.QUANTIZED_MATMUL_OPS | _CONVS | ANY_RECURRENT_OPS
_KERNELS_WITHOUT_PRODUCTS = _MOVEMENT | _names("Eltwise Reorder Concatenation StridedSlice")

_TYPES: dict[str, KernelType] = {
    **{op: KernelType(frozenset({op}), _ARITHMETIC) for op in _ARITHMETIC},
    **dict.fromkeys((*ops.POOL_OPS, "Pooling"), KernelType(ops.POOL_OPS)),
    "Softmax": KernelType(_names("Softmax"), _names("Exp")),
    **dict.fromkeys(ops.FLOAT_MATMUL_KERNELS, KernelType(_MATMULS)),
    "FusedMatMul": KernelType(_MATMULS, epilogue_ops=_names("Mul Div")),
    "Gemm": KernelType(_MATMULS, epilogue_ops=_names("Add BatchNormalization")),
    "FusedGemm": KernelType(_MATMULS, epilogue_ops=ops.ACTIVATION_OPS | {"Add"}),
    **dict.fromkeys(ops.DYNAMIC_INTEGER_KERNELS, KernelType(_MATMULS, epilogue_ops=_names("Cast Mul Add"))),
    **dict.fromkeys(("QGemm", "QLinearMatMul"), KernelType(_MATMULS, epilogue_ops=_QUANTIZED_EPILOGUE)),
    "FullyConnected": KernelType(_MATMULS, _CONVS, _OPENVINO_EPILOGUE),
    # In its blocked layout, ONNX Runtime scales channels with a depthwise convolution.
    "Conv": KernelType(_CONVS, _names("BatchNormalization Mul"), _names("BatchNormalization")),
    "ConvTranspose": KernelType(_CONVS),
    **dict.fromkeys(("FusedConv", "NhwcFusedConv"), KernelType(_CONVS, epilogue_ops=_AFFINE | ops.ACTIVATION_OPS)),
    "QLinearConv": KernelType(_CONVS, epilogue_ops=_QUANTIZED_EPILOGUE),
    **dict.fromkeys(
        _names("Convolution GroupConvolution Deconvolution ConvolutionBackpropData"),
        KernelType(_CONVS, _MATMULS, _OPENVINO_EPILOGUE),
    ),
    **dict.fromkeys(
        _names("Gelu BiasGelu FastGelu"),
        KernelType(_names("Erf Tanh Gelu BiasGelu FastGelu"), epilogue_ops=_names("Add Mul")),
    ),
    "QuickGelu": KernelType(_names("Sigmoid QuickGelu"), epilogue_ops=_names("Mul")),
    **dict.fromkeys(
        _names("""
            LayerNormalization SimplifiedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization
            EmbedLayerNormalization
        """),
        KernelType(
            _names("Sqrt LayerNormalization SimplifiedLayerNormalization RMSNormalization"),
            epilogue_ops=_names("Div Reciprocal Mul Add"),
        ),
    ),
    "Attention": KernelType(ops.ATTENTION_OPS | {"Softmax"}, _MATMULS, _names("MatMul Transpose Reshape")),
}
_RECURRENT_LAYER = re.compile(r"(LSTM|GRU|RNN)(Sequence|Cell)")


def type_of(kernel: Kernel) -> KernelType | None:
    """Returns None for a kernel that may be made from anything, such as generated code."""
    if kernel.op in ("RNNSeq", "RNNCell", "TensorIterator") or _RECURRENT_LAYER.fullmatch(kernel.op):
        # OpenVINO runs all three recurrent ops with one layer type, and tells them apart only in the layer's name.
        if found := _RECURRENT_LAYER.match(kernel.name):
            return KernelType(_RECURRENT[found[1]], ops.LINEAR_OPS)
        return None if kernel.op == "TensorIterator" else KernelType(ANY_RECURRENT_OPS, ops.LINEAR_OPS)
    if kernel.op in ANY_RECURRENT_OPS:
        return KernelType(frozenset({kernel.op}))
    return _TYPES.get(kernel.op)


def is_recurrent(kernel_type: KernelType) -> bool:
    return kernel_type.main_ops <= ANY_RECURRENT_OPS


def can_come_from(kernel: Kernel, nodes: Iterable[Node]) -> bool:
    """Tells whether one of the nodes can account for the kernel's work."""
    kernel_type = type_of(kernel)
    if kernel_type is None:
        return True
    possible = kernel_type.main_ops | kernel_type.other_ops | {kernel.op}
    if is_recurrent(kernel_type):
        return any(node.op in possible or node.bodies for node in nodes)
    return any(node.op in possible or node.op not in _PRIMITIVE_OPS for node in nodes)


def can_absorb(kernel: Kernel, node: Node) -> bool:
    """Tells whether the kernel may have done the node's work. A product is never a side job of another type."""
    if node.op not in _HEAVY_OPS or node.op == kernel.op:
        return True
    if kernel_type := type_of(kernel):
        return node.op in kernel_type.main_ops or node.op in kernel_type.other_ops
    return kernel.op not in _KERNELS_WITHOUT_PRODUCTS
