"""Fuses a residual Add, and a bias before it, into the norm that follows."""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from rooflight.models.passes.builder import MICROSOFT_DOMAIN
from rooflight.models.passes.fuse_norms import LAYER_NORM, RMS_NORM
from rooflight.models.passes.names import UniqueNames, name_beside
from rooflight.models.passes.queries import both_orders, dims, is_last_axis, only_consumer, operand, producer

DEFAULT_EPSILON = 1e-5
_DTYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16)
_SKIP_OPS = {
    LAYER_NORM: "SkipLayerNormalization",
    RMS_NORM: "SkipSimplifiedLayerNormalization",
    "RMSNormalization": "SkipSimplifiedLayerNormalization",
}


class FuseSkipNormsPass(ir.passes.InPlacePass):
    """Fuses each norm of a sum of two tensors of one shape, and counts them. It needs shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.fused = 0

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names = UniqueNames(model)
        for norm in [node for node in model.graph.all_nodes() if node.op_type in _SKIP_OPS and not node.domain]:
            if add := _residual_add(norm):
                _fuse(add, norm, names)
                model.opset_imports.setdefault(MICROSOFT_DOMAIN, 1)
                self.fused += 1
        RemoveUnusedNodesPass()(model)
        return ir.passes.PassResult(model, modified=self.fused > 0)


def _residual_add(norm: ir.Node) -> ir.Node | None:
    total = operand(norm, 0)
    add = producer(total, "Add")
    if not add or add.graph is not norm.graph or len(norm.outputs) > 1 or total.dtype not in _DTYPES:
        return None
    shape = dims(operand(add, 0))
    if (
        len(shape) != 3
        or shape != dims(operand(add, 1))
        or not is_last_axis(norm.attributes.get_int("axis", -1), total)
    ):
        return None
    # The fused node stands in the Add's place, so its other operands must exist by then.
    vectors = [each for each in norm.inputs[1:] if each is not None]
    return add if all(dims(each) == shape[2:] and each.is_initializer() for each in vectors) else None


def _fuse(add: ir.Node, norm: ir.Node, names: UniqueNames) -> None:
    op_type, total, graph = _SKIP_OPS[norm.op_type], add.outputs[0], norm.graph
    assert graph is not None
    branch, skip, bias = _split_bias(add)
    vectors = [*norm.inputs[1:], None][: 2 if norm.op_type == LAYER_NORM else 1]
    old = {0: norm.outputs[0]}
    if not only_consumer(total, norm.op_type):
        old[3] = total
    fused = ir.node(
        op_type,
        [branch, skip, *vectors, bias],
        {"epsilon": norm.attributes.get_float("epsilon", DEFAULT_EPSILON)},
        domain=MICROSOFT_DOMAIN,
        outputs=[ir.Value(name="") for _ in range(max(old) + 1)],
        name=names.new(name_beside(norm, op_type)),
        metadata_props=dict(norm.metadata_props),
    )
    new = [fused.outputs[index] for index in old]
    ir.convenience.replace_nodes_and_values(graph, add, [add, norm], [fused], list(old.values()), new)
    for index, output in enumerate(fused.outputs):
        if index not in old:
            output.name = ""  # The graph named it, and the op need not compute it.


def _split_bias(add: ir.Node) -> tuple[ir.Value, ir.Value, ir.Value | None]:
    """Returns the two addends, and the bias that was added to the first of them, if there was one."""
    for branch, skip in both_orders(add):
        bias_add = producer(branch, "Add") if only_consumer(branch, "Add") else None
        for product, bias in both_orders(bias_add) if bias_add else ():
            if bias.is_initializer() and dims(bias) == dims(skip)[2:] and dims(product) == dims(skip):
                return product, skip, bias
    return operand(add, 0), operand(add, 1), None
