"""Finds the longest sequence that a model can take, from the table that holds a row for each position.

It explains a runtime's refusal, and never causes one: a model may well cope with a table that runs out.
"""

from collections.abc import Iterator

from rooflight.models.inputs.dataflow import DataFlow, Use, operand
from rooflight.models.inputs.plan import InputPlan
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.graph import Graph, Node

_COSINES_OPERAND = 7  # of GroupQueryAttention


def explain_too_long(graph: Graph, plan: InputPlan) -> Diagnostic | None:
    """Says so if the plan has a sequence that is longer than a table of positions."""
    exceeded = [(rows, length, table) for length, table, rows in _tables(DataFlow(graph), plan) if length > rows]
    if not exceeded:
        return None
    limit, length, table = min(exceeded)
    return diagnostic(
        "sequence-too-long",
        "A sequence of {length} is too long: this model's limit is {limit}, the number of positions in its table "
        "'{table}'. " + _next_step(plan),
        length=length,
        limit=limit,
        table=table,
    )


def _next_step(plan: InputPlan) -> str:
    if plan.has_given_values:
        return "Give shorter ones in {--inputs}."
    return "Choose fewer with {--tokens}." if plan.decoding else "Set a shorter one with {--dim} or {--shape}."


def _tables(flow: DataFlow, plan: InputPlan) -> Iterator[tuple[int, str, int]]:
    """Yields a length, a constant table that is read up to that length, and how many positions the table covers."""
    for info in plan.infos:
        for axis, length_value in _sizes_read(flow, info.name, len(info.shape)):
            for use in flow.uses(length_value):
                yield from ((info.shape[axis], *table) for table in _read_up_to(flow, use))
    if plan.decoding:
        tokens = plan.decoding.cached_tokens + plan.decoding.new_tokens
        for node in flow.graph.nodes:
            cosines = operand(node, _COSINES_OPERAND) if node.op == "GroupQueryAttention" else ""
            if cosines and (rows := flow.size(cosines, 0)):
                yield tokens, cosines, rows


def _sizes_read(flow: DataFlow, name: str, rank: int) -> Iterator[tuple[int, str]]:
    """Yields an axis of an input, and a value in which the graph holds its size."""
    for use in flow.uses(name):
        if use.node.op != "Shape" or use.transform.rearranged:
            continue
        axes = range(rank)[use.node.attributes.get("start") : use.node.attributes.get("end")]
        shape = use.node.outputs[0]
        if len(axes) == 1:
            yield axes[0], shape
            continue
        for reader in flow.graph.consumers.get(shape, ()):
            if len(picked := _picked(flow, reader, axes)) == 1:
                yield picked[0], reader.outputs[0]


def _picked(flow: DataFlow, reader: Node, axes: range) -> list[int]:
    """Returns the axes whose sizes a Gather or a Slice takes out of a shape."""
    first, second = ([int(each) for each in flow.data(operand(reader, index))] for index in (1, 2))
    if reader.op == "Gather":
        return [axes[index] for index in first if -len(axes) <= index < len(axes)]
    return list(axes[first[0] : second[0]]) if reader.op == "Slice" and first and second else []


def _read_up_to(flow: DataFlow, use: Use) -> Iterator[tuple[str, int]]:
    """Finds `table[:length]` and `table[arange(length)]`."""
    if use.transform.scale != 1:
        return
    node, offset = use.node, int(use.transform.offset)
    if use.slot == ("Range", 1):
        yield from ((table, rows - offset) for table, rows in _gathered_by(flow, node.outputs[0]))
    elif use.slot == ("Slice", 2) and len(flow.data(operand(node, 1))) == 1:
        (axis, *_) = flow.data(operand(node, 3)) or (0,)
        if rows := _constant_rows(flow, node.inputs[0], int(axis)):
            yield flow.origin(node.inputs[0]), rows - offset


def _gathered_by(flow: DataFlow, positions: str) -> Iterator[tuple[str, int]]:
    """Finds the tables that positions counted from 0 are looked up in. Some models skip a table's first rows."""
    for use in flow.uses(positions):
        if use.slot == ("Gather", 1) and use.transform.scale == 1:
            table = use.node.inputs[0]
            if rows := _constant_rows(flow, table, use.node.attributes.get("axis", 0)):
                yield flow.origin(table), rows - int(use.transform.offset)


def _constant_rows(flow: DataFlow, table: str, axis: int) -> int | None:
    return flow.size(table, axis) if flow.graph.value(flow.origin(table)).constant else None
