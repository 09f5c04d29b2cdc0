"""Fills in from the model what ONNX Runtime's trace leaves out: names, attributes, and weights that were pre-packed."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import Kernel, Tensor

# Where the ops that the optimiser makes have the weights that they may pre-pack.
_PACKED = dict.fromkeys(("MatMul", "Gemm", "FusedMatMul", "FusedGemm", "MatMulInteger", "MatMulNBits"), 1)
_PACKED |= dict.fromkeys(("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "Attention", "QAttention"), 1)
_PACKED |= dict.fromkeys(("Conv", "FusedConv", "NhwcFusedConv", "ConvTranspose", "ConvInteger"), 1)
_PACKED |= dict.fromkeys(("QGemm", "QLinearMatMul", "QLinearConv", "QLinearConvTranspose"), 3)
_COPIES = ("DequantizeLinear", "Cast", "Identity", "Transpose")


class Restorer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._matrices: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        for tensor in (self._tensor(name) for name, value in graph.values.items() if value.constant):
            if tensor.shape and len(tensor.shape) == 2:
                self._matrices[tuple(sorted(tensor.shape))].append(tensor)

    def restore(self, kernel: Kernel) -> Kernel:
        """The kernel must have its source nodes already."""
        nodes = [self._graph.by_name[name] for name in kernel.source_nodes]
        same = [node for node in nodes if node.op == kernel.op]
        if same and (restored := self._as_node(kernel, same[-1])):
            return restored
        if kernel.operands_complete or not kernel.outputs:
            return kernel
        main = next((node for node in (*same, *nodes) if node.op in _PACKED or node.op == kernel.op), None)
        kernel = replace(kernel, attributes=main.attributes if main else {})
        if kernel.op not in _PACKED:
            return replace(kernel, operands_complete=True)
        inputs = self._with_weights(kernel, main)
        return replace(kernel, inputs=inputs, operands_complete=True) if inputs else kernel

    def _as_node(self, kernel: Kernel, node: Node) -> Kernel | None:
        if kernel.operands_complete:  # the device's own list, in its own order
            return replace(kernel, attributes=node.attributes)
        inputs, outputs = self._align(node.inputs, kernel.inputs), self._align(node.outputs, kernel.outputs)
        if inputs is None or outputs is None:
            return None
        ends = {"inputs": inputs, "outputs": outputs}
        return replace(kernel, domain=node.domain, attributes=node.attributes, operands_complete=True, **ends)

    def _align(self, names: Sequence[str], listed: Sequence[Tensor | None]) -> tuple[Tensor | None, ...] | None:
        """Puts the listed tensors in the node's places, and the model's own where the trace has none."""
        pending = [tensor for tensor in listed if tensor]
        unlisted = sum(map(bool, names)) - len(pending)
        aligned: list[Tensor | None] = []
        for name in names:
            own = self._tensor(name) if name else None
            hidden = own and (own.constant or self._graph.value(name).kind != "tensor")
            if own and pending and not (unlisted > 0 and hidden and own.shape != pending[0].shape):
                own = replace(own, dtype=pending[0].dtype, shape=pending.pop(0).shape)
            elif own:
                unlisted -= 1
            aligned.append(own)
        return None if pending else tuple(aligned)

    def _with_weights(self, kernel: Kernel, main: Node | None) -> tuple[Tensor | None, ...] | None:
        position, inputs = _PACKED[kernel.op], kernel.inputs
        if len(inputs) > position and (listed := inputs[position]) and len(listed.shape or ()) >= 2:
            return inputs
        weights = self._weights_of(main) or self._weights_by_shape(kernel)
        if weights is None or kernel.op.endswith(("Attention", "NBits")):  # those are laid out anew
            return None
        return (*inputs[:position], weights, *inputs[position:])

    def _weights_of(self, node: Node | None) -> Tensor | None:
        if node is None or len(node.inputs) <= _PACKED[node.op]:
            return None
        weights = self._tensor(name := node.inputs[_PACKED[node.op]])
        quantised = (source := self._graph.producers.get(name)) and source.op == "DequantizeLinear" and source.inputs
        return (self._tensor(quantised[0]) if quantised else weights) if weights.constant else None

    def _weights_by_shape(self, kernel: Kernel) -> Tensor | None:
        """A product's operand and result tell the shape of its weights, and the model their type."""
        first, result = (
            tensors[0].shape if tensors and tensors[0] else None for tensors in (kernel.inputs, kernel.outputs)
        )
        if not first or not result or "Conv" in kernel.op:
            return None
        shape = (first[-1], result[-1])
        dtypes = {tensor.dtype for tensor in self._matrices.get(tuple(sorted(shape)), ())}
        return Tensor("", dtypes.pop(), shape, constant=True) if len(dtypes) == 1 else None

    def _tensor(self, name: str) -> Tensor:
        value = self._graph.value(name)
        sizes = tuple(size for size in value.shape or () if isinstance(size, int))
        source = self._graph.producers.get(name)
        folded = (
            source is not None and source.op in _COPIES and all(self._graph.value(n).constant for n in source.inputs)
        )
        return Tensor(name, value.dtype, sizes if sizes == value.shape else None, value.constant or folded, value.data)
