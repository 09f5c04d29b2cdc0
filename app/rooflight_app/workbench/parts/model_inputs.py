"""A chosen model's summary, and the tables in which its input sizes are set."""

from dataclasses import dataclass, field
from typing import Literal

import streamlit as st
from msgspec.structs import replace

from rooflight import units
from rooflight.api import models
from rooflight.api.parsing import parse_shape
from rooflight.api.types import InputPlan
from rooflight.records.diagnostics import setting_name
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import ui


@dataclass
class Edits:
    """What the user typed into the tables, for one model."""

    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, str] = field(default_factory=dict)
    count: int = 0  # It goes into the tables' keys, so that each edit redraws them from the new plan.

    def reset(self) -> None:
        self.dims, self.shapes, self.count = {}, {}, self.count + 1


def with_edited_sizes(spec: RunSpec) -> RunSpec:
    """Returns the request with the sizes that the user typed for its model."""
    edits = _edits(spec.model)
    shapes = {name: parse_shape(text, setting_name("--shape")) for name, text in edits.shapes.items()}
    return replace(spec, dims=dict(edits.dims), shapes=shapes)


def show(model: models.ModelSummary, spec: RunSpec) -> None:
    edits = _edits(spec.model)
    ui.panel("section", model.name, _summary(model))
    with ui.failures():
        plan = models.plan_inputs(access.permit(with_edited_sizes(spec)))
        left, right = st.columns([3, 1]) if plan.dims else (st.container(), None)
        with left:
            _shapes(plan, edits)
        if right:
            with right:
                _dims(plan, edits)
        for warning in plan.warnings:
            ui.panel("soft", str(warning))
    if edits.dims or edits.shapes:
        st.button("Reset the sizes", on_click=edits.reset, icon=":material/undo:")
    else:
        ui.panel("soft", "Double-click a shape or a size to change it.")


def _edits(source: str) -> Edits:
    edits: Edits = st.session_state.setdefault("edits", {}).setdefault(source, Edits())
    return edits


def _summary(model: models.ModelSummary) -> str:
    ops = ", ".join(f"{count:,} {op}" for op, count in model.op_counts.most_common(4))
    parts = [f"{units.count(model.op_counts.total(), 'node')} ({ops})", f"{units.size(model.weight_bytes)} of weights"]
    if model.opset is not None:
        parts.append(f"opset {model.opset}")
    return " · ".join([*parts, units.count(model.input_count, "input"), units.count(model.output_count, "output")])


def _shapes(plan: InputPlan, edits: Edits) -> None:
    def edited() -> None:
        for row, cells in st.session_state[key]["edited_rows"].items():
            edits.shapes[plan.infos[row].name] = cells.get("Shape") or ""
        edits.shapes = {name: text for name, text in edits.shapes.items() if text.strip()}
        edits.count += 1

    key, fixed = f"shapes {edits.count}", ["Input", "Dtype", "Origin", "Values"]
    st.data_editor(
        facts.inputs(plan.infos),
        key=key,
        on_change=edited,
        disabled=fixed,
        hide_index=True,
        height=_height(len(plan.infos)),
    )


def _dims(plan: InputPlan, edits: Edits) -> None:
    def edited() -> None:
        for row, cells in st.session_state[key]["edited_rows"].items():
            name = list(plan.dims)[row]
            if cells.get("Size") is None:
                edits.dims.pop(name, None)
            else:
                edits.dims[name] = int(cells["Size"])
        edits.count += 1

    key = f"dims {edits.count}"
    st.data_editor(
        [{"Dimension": name, "Size": size} for name, size in plan.dims.items()],
        key=key,
        on_change=edited,
        disabled=["Dimension"],
        column_config={"Size": st.column_config.NumberColumn(min_value=0, step=1)},
        hide_index=True,
        height=_height(len(plan.dims)),
    )


def _height(rows: int) -> int | Literal["auto"]:
    return 232 if rows > 6 else "auto"
