"""The request's model in a line, and the tables that show its inputs and set their sizes."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import streamlit as st

from rooflight import units
from rooflight.api import models
from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts
from rooflight_app.workbench import request
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import ui

_SHAPE, _SIZE = label("--shape"), label("--dim")


def show(model: models.ModelSummary, plans: Sequence[models.InputPlan]) -> None:
    """Shows a plan for each phase. With none, the request was refused, and the tables hold what was typed."""
    ui.panel("section", model.name, _summary(model))
    sizes = request.current().sizes
    shapes, dims = _planned(plans) if plans else _typed(sizes)
    left, right = st.columns([3, 1]) if dims else (st.container(), None)
    if shapes:
        with left:
            _shapes_table(shapes)
    if right:
        with right:
            _dims_table(dims)
    for warning in dict.fromkeys(str(warning) for plan in plans for warning in plan.warnings):
        ui.panel("soft", warning)
    if sizes == request.Sizes():
        ui.panel("soft", "Double-click a shape or a size to change it.")
    else:
        st.button("Reset the sizes", on_click=request.set_sizes, args=(request.Sizes(),), icon=":material/undo:")


def _summary(model: models.ModelSummary) -> str:
    ops = ", ".join(f"{count:,} {op}" for op, count in model.op_counts.most_common(4))
    parts = [f"{units.count(model.op_counts.total(), 'node')} ({ops})", f"{units.size(model.weight_bytes)} of weights"]
    if model.opset is not None:
        parts.append(f"opset {model.opset}")
    return " · ".join([*parts, units.count(model.input_count, "input"), units.count(model.output_count, "output")])


def _planned(plans: Sequence[models.InputPlan]) -> tuple[list[facts.Row], dict[str, int]]:
    """Returns the first plan's rows and dimensions. A later phase adds a column of its shapes."""
    rows = facts.inputs(plans[0].infos)
    for plan in plans[1:]:
        heading = f"In {plan.decoding.phase}" if plan.decoding else "Then"
        shapes = {info.name: facts.shape(info.shape) for info in plan.infos}
        rows = [_beside_shape(row, heading, shapes[row["Input"]]) for row in rows]
    return rows, plans[0].dims


def _beside_shape(row: facts.Row, heading: str, text: str) -> facts.Row:
    cells = list(row.items())
    cells.insert(list(row).index(_SHAPE) + 1, (heading, text))
    return dict(cells)


def _typed(sizes: request.Sizes) -> tuple[list[facts.Row], dict[str, int]]:
    """Returns the model's default rows and dimensions, with what was typed in their place."""
    rows: list[facts.Row] = []
    dims: dict[str, int] = {}
    with suppress(RooflightError):  # The form already says why the model cannot be given inputs.
        rows, dims = _planned([models.plan_inputs(RunSpec(request.current().model))])
    by_input = {row["Input"]: row | {"Values": ""} for row in rows}
    for name, text in sizes.shapes.items():
        by_input[name] = by_input.get(name, {"Input": name}) | {_SHAPE: text, "Origin": "given"}
    return list(by_input.values()), dims | sizes.dims


def _shapes_table(rows: list[facts.Row]) -> None:
    def edited() -> None:
        sizes = request.current().sizes
        typed = {rows[index]["Input"]: cells.get(_SHAPE) or "" for index, cells in _take_edits("shapes").items()}
        shapes = {name: text for name, text in (sizes.shapes | typed).items() if text.strip()}
        request.set_sizes(replace(sizes, shapes=shapes))

    fixed = [heading for heading in rows[0] if heading != _SHAPE]
    st.data_editor(
        rows, key=_key("shapes"), on_change=edited, disabled=fixed, hide_index=True, height=_height(len(rows))
    )


def _dims_table(dims: dict[str, int]) -> None:
    def edited() -> None:
        sizes = request.current().sizes
        typed = {list(dims)[index]: cells.get(_SIZE) for index, cells in _take_edits("dims").items()}
        kept = {name: int(size) for name, size in (sizes.dims | typed).items() if size is not None}
        request.set_sizes(replace(sizes, dims=kept))

    st.data_editor(
        [{"Dimension": name, _SIZE: size} for name, size in dims.items()],
        key=_key("dims"),
        on_change=edited,
        disabled=["Dimension"],
        column_config={_SIZE: st.column_config.NumberColumn(min_value=0, step=1)},
        hide_index=True,
        height=_height(len(dims)),
    )


def _key(table: str) -> str:
    key: str = st.session_state.setdefault(f"{table} table", f"{table} {secrets.token_hex(4)}")
    return key


def _take_edits(table: str) -> dict[int, dict[str, Any]]:
    """Returns a table's edited cells by row, and drops its key, so that it is drawn anew from the request."""
    edits: dict[int, dict[str, Any]] = st.session_state[st.session_state.pop(f"{table} table")]["edited_rows"]
    return edits


def _height(rows: int) -> int | Literal["auto"]:
    return 232 if rows > 6 else "auto"
