"""Recognises the state that a streaming model hands back: an input whose next value is one of the outputs."""

from collections.abc import Callable, Iterable, Iterator

from rooflight.models.inputs.dataflow import MAX_LOOKBACK_NODES, NEARBY_VALUES, DataFlow, Use, operand
from rooflight.records import elements
from rooflight.records.graph import Graph, Node

Shapes = dict[str, tuple[int, ...]]
_RECURRENT_OPS = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")
_FINAL_STATE = {5: 1, 6: 2}  # from the operands initial_h and initial_c to the outputs that follow them
_GATE_OPS = ("Sigmoid", "HardSigmoid", "Exp")


def find_states(graph: Graph, shapes: Shapes) -> dict[str, str]:
    """Pairs each state input with its output. `shapes` are the inputs'.

    An output of an input's shape proves nothing, as a denoiser has one too. So the graph must also update the
    input as a recurrence does, with what comes from the model's first input, which is taken to be the stream.
    """
    fitting = {name: outputs for name in graph.inputs if (outputs := _fitting_outputs(graph, name, shapes[name]))}
    if not fitting or len(graph.inputs) < 2:
        return {}
    flow, states = DataFlow(graph), dict[str, str]()
    stream = next((name for name in graph.inputs if shapes[name]), graph.inputs[0])
    from_stream = _reached_from(flow, stream)
    scalars = {copy for name in graph.inputs if not shapes[name] for copy in flow.derived_values(name, NEARBY_VALUES)}

    def pair(updates: Callable[[DataFlow, str], Iterable[str]], names: Iterable[str]) -> None:
        for name in names:
            free = [] if name in states else [each for each in fitting[name] if each not in states.values()]
            copies = (copy for value in updates(flow, name) for copy in _copies(flow, value, scalars))
            if free and (output := next((copy for copy in copies if copy in free), None)):
                states[name] = output

    pair(_through_recurrent_op, fitting)
    fitting = {name: [each for each in outputs if each in from_stream] for name, outputs in fitting.items()}
    for updates in (_through_window, _through_gate, _through_tanh):
        pair(updates, [name for name in fitting if name != stream])
    return {name: states[name] for name in graph.inputs if name in states}


def _fitting_outputs(graph: Graph, name: str, shape: tuple[int, ...]) -> list[str]:
    """Returns the outputs that may have this input's type and shape.

    Integers are left out: a counter that is fed back for thousands of calls may run past the end of a table.
    """
    given = graph.value(name)

    def fits(output: str) -> bool:
        value = graph.value(output)
        dims = shape if value.shape is None else value.shape
        if (value.kind, value.dtype, len(dims)) != ("tensor", given.dtype, len(shape)):
            return False
        return all(dim == size or not isinstance(dim, int) or dim < 0 for dim, size in zip(dims, shape, strict=True))

    return list(filter(fits, graph.outputs)) if given.kind == "tensor" and elements.is_float(given.dtype) else []


def _copies(flow: DataFlow, name: str, scalars: set[str]) -> list[str]:
    """Returns a value's moved copies. An export may add `0 * rate` to one, so that an unused input is not dropped."""
    shifted = _results((use for use in flow.uses(name, NEARBY_VALUES) if use.other in scalars), "Add")
    return [copy for value in (name, *shifted) for copy in flow.derived_values(value, NEARBY_VALUES)]


def _through_recurrent_op(flow: DataFlow, name: str) -> Iterator[str]:
    for node, index, _ in flow.uses(name, NEARBY_VALUES):
        if node.op in _RECURRENT_OPS and index in _FINAL_STATE:
            yield from filter(None, node.outputs[_FINAL_STATE[index] :][:1])


def _through_window(flow: DataFlow, name: str) -> Iterator[str]:
    """Finds `concat(state, new)[-n:]`, the cache of a causal convolution."""
    for use in flow.uses(name, NEARBY_VALUES):
        if use.node.op == "Concat":
            yield from _results(flow.uses(use.node.outputs[0], NEARBY_VALUES), "Slice")


def _through_gate(flow: DataFlow, name: str) -> Iterator[str]:
    """Finds `gate * state + new`: an LSTM's c, a GRU's h, a state space model's state or a moving average."""
    uses = flow.uses(name, NEARBY_VALUES)
    yield from _results((use for use in uses if 0 < use.transform.scale < 1), "Add")
    # PyTorch writes a GRU's update as (h - n) * z + n.
    uses += [use for difference in _results(uses, "Sub") for use in flow.uses(difference, NEARBY_VALUES)]
    for kept in _results((use for use in uses if _is_gate(flow, use.other)), "Mul"):
        yield from _results(flow.uses(kept, NEARBY_VALUES), "Add")


def _through_tanh(flow: DataFlow, name: str) -> Iterator[str]:
    """Finds `tanh(state @ w + new)`, a plain RNN's h, and `gate(state @ w + new) * tanh(c)`, an LSTM's."""
    products = _results(flow.uses(name, NEARBY_VALUES), "MatMul", "Gemm", "Conv")
    sums = list(products)
    for value in sums:  # The list grows by the additions of the new input's product and of the biases.
        added = _results(flow.uses(value, NEARBY_VALUES), "Add")
        sums += [each for each in added if each not in sums and len(sums) < MAX_LOOKBACK_NODES]
    uses = [use for value in sums for use in flow.uses(value, NEARBY_VALUES)]
    yield from _results(uses, "Tanh")
    for gate in _results(uses, *_GATE_OPS):
        gated = (use for use in flow.uses(gate, NEARBY_VALUES) if _is_made_by(flow, use.other, "Tanh"))
        yield from _results(gated, "Mul")


def _results(uses: Iterable[Use], *ops: str) -> list[str]:
    return [use.node.outputs[0] for use in uses if use.node.op in ops]


def _is_made_by(flow: DataFlow, name: str, *ops: str) -> bool:
    node = _producer(flow, name)
    return node is not None and node.op in ops


def _is_gate(flow: DataFlow, name: str) -> bool:
    """Tells whether a value is a gate, a part of several gates, or one minus a gate."""
    node = _producer(flow, name)
    if node and node.op == "Sub" and flow.data(operand(node, 0)) == (1,):
        node = _producer(flow, operand(node, 1))
    if node and node.op in ("Split", "Slice"):
        node = _producer(flow, operand(node, 0))
    return node is not None and node.op in _GATE_OPS


def _producer(flow: DataFlow, name: str) -> Node | None:
    return flow.graph.producers.get(flow.origin(name))


def _reached_from(flow: DataFlow, name: str) -> set[str]:
    reached, pending = {name}, [name]
    while pending:
        current = pending.pop()
        made = [output for node in flow.graph.consumers.get(current, ()) for output in node.outputs if output]
        new = {*made, *flow.aliases.get(current, ())} - reached
        reached |= new
        pending += new
    return reached
