"""Reads a size from the input of a Transpose, so that the Transpose can go if nothing needs its elements."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from rooflight.models.passes.builder import NodeBuilder
from rooflight.models.passes.names import UniqueNames
from rooflight.models.passes.queries import constant_array, operand, producer


class ReadSizesBeforeTransposesPass(ir.passes.InPlacePass):
    """Turns Gather(Shape(Transpose(x)), axes) into Gather(Shape(x), the same axes of x)."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names, modified = UniqueNames(model), False
        for graph in list(model.graphs()):
            builder = NodeBuilder(model, graph, names, "/sizes")
            for gather in [node for node in graph if node.op_type == "Gather"]:
                shape = producer(gather.inputs[0], "Shape")
                transpose = producer(shape.inputs[0], "Transpose") if shape and not shape.attributes else None
                order = transpose.attributes.get_ints("perm") if transpose else None
                if transpose and order and (axes := constant_array(gather.inputs[1])) is not None:
                    source_axes = builder.constant(np.asarray(np.array(order, np.int64)[axes]))
                    sizes = builder.op("Shape", operand(transpose, 0))
                    builder.replace(gather.outputs[0], builder.op("Gather", sizes, source_axes, name="/sizes/Gather"))
                    modified = True
        RemoveUnusedNodesPass()(model)
        return ir.passes.PassResult(model, modified)
