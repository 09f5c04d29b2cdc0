"""Writes a graph several times into one model."""

from copy import copy as copy_object

import onnx_ir as ir


class RepeatGraphPass(ir.passes.InPlacePass):
    """Makes the graph hold `times` copies of itself.

    With `own_inputs` each copy has inputs of its own, and with `own_weights` large weights of its own. The doc string
    of an added input or output is the name of the original.
    """

    def __init__(self, times: int, own_inputs: bool, own_weights: bool = False) -> None:
        super().__init__()
        self._times, self._own_inputs, self._own_weights = times, own_inputs, own_weights

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        copies = [model.graph.clone() for _ in range(1, self._times)]
        for number, copy in enumerate(copies, start=1):
            self._merge(model.graph, copy, f"#{number}")
        return ir.passes.PassResult(model, modified=bool(copies))

    def _merge(self, graph: ir.Graph, copy: ir.Graph, suffix: str) -> None:
        nodes, inputs = list(copy), list(copy.inputs)
        outputs = [value for value in copy.outputs if value.producer() is not None]
        copy.inputs.clear()
        copy.outputs.clear()
        copy.remove(nodes)
        for name, weight in list(copy.initializers.items()):
            if self._own_weights and isinstance(weight.const_value, ir.ExternalTensor):
                twin = ir.val(f"{name}{suffix}", const_value=copy_object(weight.const_value))
                graph.register_initializer(twin)
                weight.replace_all_uses_with(twin)
            else:
                weight.replace_all_uses_with(graph.initializers[name])
        for value, original in zip(inputs, list(graph.inputs), strict=False):
            if self._own_inputs:
                value.name, value.doc_string = f"{value.name}{suffix}", value.name
                graph.inputs.append(value)
            else:
                value.replace_all_uses_with(original)
        for value in outputs:
            value.doc_string = value.name
        for node in nodes:
            node.name = f"{node.name or node.outputs[0].name}{suffix}"
            for value in node.outputs:
                if value.name:
                    value.name += suffix
        graph.extend(nodes)
        graph.outputs.extend(outputs)
