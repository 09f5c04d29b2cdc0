"""The type that a kernel really computes in, which its operands' types do not always tell."""

from typing import Literal

from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.cost import Cost
from rooflight.backends.registry import is_fallback_provider
from rooflight.records import elements
from rooflight.records.kernel import OPENVINO_DOMAIN, ComputeDtype, Kernel, Tensor
from rooflight.records.ops import INTEGER_PRODUCT_KERNELS

_BY_ELEMENT: dict[str | None, ComputeDtype] = {
    "float64": "fp64",
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    **dict.fromkeys(("int8", "uint8"), "int8"),
    **dict.fromkeys(("int32", "uint32"), "int32"),
    **dict.fromkeys(("int64", "uint64"), "int64"),
    **{name: "fp8" for name in elements.ELEMENTS if name.startswith("float8")},
}
_CASTS = {"Cast", "CastLike", "Convert", "Reorder"}
_QUANTIZERS = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "FakeQuantize", "FakeConvert"}
_INT8_ACCURACY_LEVEL = 4  # MatMulNBits then quantizes its activations too


def compute_dtype(kernel: Kernel, cost: Cost, context: Context) -> ComputeDtype:
    """For a kernel that only moves data, the type that it moves."""
    if kernel.compute_dtype and not _misreported(kernel):
        return kernel.compute_dtype
    on_cpu = is_fallback_provider(kernel.provider)
    if kernel.op in INTEGER_PRODUCT_KERNELS:  # they may take or give floats
        return "int8"
    if kernel.op == "MatMulNBits" and on_cpu and kernel.attributes.get("accuracy_level") == _INT8_ACCURACY_LEVEL:
        return "int8"
    dtype = _operand_dtype(kernel)
    # ONNX Runtime's CPU kernels widen narrow floats as they load them. Only on Arm do they have fp16 arithmetic.
    widened = dtype in ("bf16", "fp8") or (dtype == "fp16" and not context.on_arm)
    return "fp32" if on_cpu and widened and cost.flops != 0 else dtype


def stored_dtype(kernel: Kernel) -> str | None:
    """The element type of the kernel's largest weight, or else of its largest input."""
    inputs = [tensor for tensor in kernel.inputs if tensor and tensor.dtype]
    weights = [tensor for tensor in inputs if tensor.constant and tensor.data is None]
    largest = max(weights or inputs, key=lambda tensor: tensor.size or 0, default=None)
    if kernel.op in ("MatMulNBits", "GatherBlockQuantized") and largest and largest.dtype == "uint8":
        return f"uint{kernel.attributes.get('bits', 4)}"  # packed into bytes
    return largest.dtype if largest else None


def conversion_step(kernel: Kernel) -> Literal["cast", "quantize"] | None:
    """Whether the kernel only changes its data's type. Casts between integers and masks are the model's own logic."""
    if kernel.op in _QUANTIZERS or kernel.added == "quantize":
        return "quantize"
    if kernel.op not in _CASTS and kernel.added != "cast":
        return None
    ends = [tensor for tensor in (*kernel.inputs[:1], *kernel.outputs[:1]) if tensor]
    between_floats = all(elements.is_float(end.dtype) for end in ends) and len({end.dtype for end in ends}) == 2
    return "cast" if between_floats else None


def _misreported(kernel: Kernel) -> bool:
    """OpenVINO reports a layer's narrowest input type, even where that input is only a mask, a shape or a weight."""
    if kernel.domain != OPENVINO_DOMAIN or kernel.compute_dtype not in ("int8", "int32", "other"):
        return False
    data = kernel.outputs if kernel.op == "Eltwise" else kernel.inputs
    return any(tensor and elements.is_float(tensor.dtype) for tensor in data[:1])


def _operand_dtype(kernel: Kernel) -> ComputeDtype:
    first, result = (next(filter(None, operands), Tensor("")) for operands in (kernel.inputs, kernel.outputs))
    # Indices and conditions come first in some ops (Where, EmbedLayerNormalization); the floats are what is computed.
    floats = [tensor.dtype for tensor in (first, result) if elements.is_float(tensor.dtype)]
    if floats and kernel.op not in ("Shape", "Size"):
        return _BY_ELEMENT.get(max(floats, key=lambda dtype: elements.bits(dtype) or 0), "other")
    return (_BY_ELEMENT.get(result.dtype) if floats else _BY_ELEMENT.get(first.dtype)) or "other"
