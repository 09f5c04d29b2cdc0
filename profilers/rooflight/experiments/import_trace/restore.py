"""Fills in from the model what ONNX Runtime's trace leaves out: names, attributes, and weights that were pre-packed."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.records import elements, ops
from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import Kernel, Tensor

_FLOAT_PRODUCTS = ops.FLOAT_MATMUL_KERNELS | ops.FLOAT_CONV_KERNELS
# Maps each op that may pre-pack its weights to the index of that operand.
_PREPACKED_OPERAND = {
    op: 3 if op in ops.QLINEAR_PRODUCT_KERNELS else 1
    for op in _FLOAT_PRODUCTS | ops.INTEGER_PRODUCT_KERNELS | {"MatMulNBits", "Attention"}
}
# The runtime folds these ops into a constant when all of their inputs are constant.
_FOLDED_OPS = ("DequantizeLinear", "Cast", "Identity", "Transpose")


class Restorer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._matrices: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for tensor in (self._model_tensor(name) for name, value in graph.values.items() if value.constant):
            if tensor.shape and len(tensor.shape) == 2:
                self._matrices[tuple(sorted(tensor.shape))].append(tensor)

    def restore(self, kernel: Kernel) -> Kernel:
        """Returns the kernel with the operands and attributes that the model supplies. It needs its source nodes."""
        if kernel.domain in (ops.PARTITION_DOMAIN, ops.LAYER_DOMAIN):
            return kernel
        nodes = [self._graph.by_name[name] for name in kernel.source_nodes]
        same_op = [node for node in nodes if node.op == kernel.op]
        if same_op and (restored := self._restore_from_node(kernel, same_op[-1])):
            return _with_fused_activation(_with_weights_as_computed(restored), nodes)
        if kernel.operands_complete or not kernel.outputs:
            return kernel
        main_node = next(
            (node for node in (*same_op, *nodes) if node.op in _PREPACKED_OPERAND or node.op == kernel.op), None
        )
        kernel = replace(kernel, attributes=main_node.attributes if main_node else {})
        if kernel.op not in _PREPACKED_OPERAND:
            return replace(kernel, operands_complete=True)
        kernel = _with_fused_activation(kernel, nodes)
        inputs = self._inputs_with_weights(kernel, main_node, nodes)
        return _with_weights_as_computed(replace(kernel, inputs=inputs, operands_complete=True)) if inputs else kernel

    def _restore_from_node(self, kernel: Kernel, node: Node) -> Kernel | None:
        if kernel.operands_complete:  # the device listed them, in an order that may differ from the node's
            return replace(kernel, attributes=node.attributes | kernel.attributes)
        inputs, outputs = (
            self._align_operands(node.inputs, kernel.inputs),
            self._align_operands(node.outputs, kernel.outputs),
        )
        if inputs is None or outputs is None:
            return None
        return replace(
            kernel,
            domain=node.domain,
            attributes=node.attributes,
            operands_complete=True,
            inputs=inputs,
            outputs=outputs,
        )

    def _align_operands(
        self, names: Sequence[str], listed: Sequence[Tensor | None]
    ) -> tuple[Tensor | None, ...] | None:
        """Puts the trace's tensors in the node's operand order, and fills the gaps with the model's tensors."""
        pending = [tensor for tensor in listed if tensor]
        unlisted = sum(map(bool, names)) - len(pending)
        aligned: list[Tensor | None] = []
        for name in names:
            tensor_in_model = self._model_tensor(name) if name else None
            may_be_unlisted = tensor_in_model and (tensor_in_model.constant or self._graph.value(name).kind != "tensor")
            if (
                tensor_in_model
                and pending
                and not (unlisted > 0 and may_be_unlisted and tensor_in_model.shape != pending[0].shape)
            ):
                tensor_in_model = replace(tensor_in_model, dtype=pending[0].dtype, shape=pending.pop(0).shape)
            elif tensor_in_model:
                unlisted -= 1
            aligned.append(tensor_in_model)
        return None if pending else tuple(aligned)

    def _inputs_with_weights(
        self, kernel: Kernel, main_node: Node | None, nodes: Sequence[Node]
    ) -> tuple[Tensor | None, ...] | None:
        position, inputs = _PREPACKED_OPERAND[kernel.op], kernel.inputs
        weights = self._weights_of(main_node)
        if _lists_weights(kernel, weights, nodes):
            return inputs
        weights = weights or self._weights_by_shape(kernel)
        if weights is None or kernel.op.endswith(("Attention", "NBits", "LSTM")):  # these change their weights' layout
            return None
        return (*inputs[:position], weights, *inputs[position:])

    def _weights_of(self, node: Node | None) -> Tensor | None:
        if node is None or len(node.inputs) <= _PREPACKED_OPERAND[node.op]:
            return None
        name = node.inputs[_PREPACKED_OPERAND[node.op]]
        weights = self._model_tensor(name)
        if not weights.constant:
            return None
        source = self._graph.producers.get(name)
        if source and source.op == "DequantizeLinear" and source.inputs:
            return self._model_tensor(source.inputs[0])  # the kernel reads the quantized weights
        return weights

    def _weights_by_shape(self, kernel: Kernel) -> Tensor | None:
        """Infers the shape of a matrix product's weights from its input and output, and their type from the model."""
        first, result = (
            tensors[0].shape if tensors and tensors[0] else None for tensors in (kernel.inputs, kernel.outputs)
        )
        if not first or not result or "Conv" in kernel.op:
            return None
        shape = (first[-1], result[-1])
        dtypes = {tensor.dtype for tensor in self._matrices.get(tuple(sorted(shape)), ())}
        return Tensor("", dtypes.pop(), shape, constant=True) if len(dtypes) == 1 else None

    def _model_tensor(self, name: str) -> Tensor:
        value = self._graph.value(name)
        sizes = tuple(size for size in value.shape or () if isinstance(size, int))
        source = self._graph.producers.get(name)
        folded = (
            source is not None
            and source.op in _FOLDED_OPS
            and all(self._graph.value(n).constant for n in source.inputs)
        )
        return Tensor(name, value.dtype, sizes if sizes == value.shape else None, value.constant or folded, value.data)


def _lists_weights(kernel: Kernel, weights: Tensor | None, nodes: Sequence[Node]) -> bool:
    """Tells whether the operand in the weights' place is the weights, and not the addend or scale that follows them."""
    position = _PREPACKED_OPERAND[kernel.op]
    listed = kernel.inputs[position] if position < len(kernel.inputs) else None
    if not listed or not listed.shape or len(listed.shape) < 2:
        return False
    if kernel.op in ("Gemm", "FusedGemm") and len(kernel.inputs) == 2:
        has_addend = any(node.op == "Add" or (node.op == "Gemm" and any(node.inputs[2:])) for node in nodes)
        if has_addend:
            return False
    if "Conv" in kernel.op or kernel.op.endswith(("Attention", "NBits")):
        return True
    if weights:
        return listed.size == weights.size
    first = kernel.inputs[0].shape if kernel.inputs[0] else None
    return bool(nodes) or not first or first[-1] in listed.shape[-2:]


def _with_weights_as_computed(kernel: Kernel) -> Kernel:
    """A float product's weights are converted to its dtype at load time, whatever the model stores."""
    if kernel.op not in _FLOAT_PRODUCTS or len(kernel.inputs) < 2:
        return kernel
    data, weights, *others = kernel.inputs
    if not data or not weights or not weights.constant or not elements.is_float(data.dtype):
        return kernel
    return replace(kernel, inputs=(data, replace(weights, dtype=data.dtype), *others))


def _with_fused_activation(kernel: Kernel, nodes: Sequence[Node]) -> Kernel:
    if kernel.op not in _FLOAT_PRODUCTS or not nodes or nodes[-1].op not in ops.ACTIVATION_OPS:
        return kernel
    return replace(kernel, attributes={**kernel.attributes, "activation": nodes[-1].op})
