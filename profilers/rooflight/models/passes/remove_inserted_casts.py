"""Removes the Casts that a runtime put around the ops that it runs in a wider type."""

import onnx_ir as ir


class RemoveInsertedCastsPass(ir.passes.InPlacePass):
    """Removes the Casts whose names start with `prefix`, and takes it off the names of the values between them."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        casts = [node for node in model.graph.all_nodes() if (node.name or "").startswith(self._prefix)]
        for cast in casts:
            source = cast.inputs[0]
            assert source is not None and cast.graph is not None
            cast.outputs[0].replace_all_uses_with(source, replace_graph_outputs=True)
            cast.graph.remove(cast, safe=True)
        for node in model.graph.all_nodes():
            for value in node.outputs:
                if value.name and value.name.startswith(self._prefix):
                    value.name = value.name.removeprefix(self._prefix)
                    value.type = None  # It was the wider type.
        return ir.passes.PassResult(model, modified=bool(casts))
