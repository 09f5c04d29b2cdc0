"""A chosen model's summary, and the tables in which its input sizes are set."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import streamlit as st
from msgspec.structs import replace

from rooflight import units
from rooflight.errors import RooflightError
from rooflight.models.file import ModelFile
from rooflight.models.inputs.plan import InputPlan, plan_inputs
from rooflight.models.weights import weight_bytes
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts
from rooflight_app.workbench.parts import ui


@dataclass
class Edits:
    """What the user typed into the tables, for one model."""

    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, str] = field(default_factory=dict)
    count: int = 0  # goes into the tables' keys, so that they start afresh from the new plan

    def reset(self) -> None:
        self.dims, self.shapes, self.count = {}, {}, self.count + 1


def sized(spec: RunSpec) -> RunSpec:
    edits = _edits(spec.model)
    return replace(spec, dims=dict(edits.dims), shapes={name: parse_shape(text) for name, text in edits.shapes.items()})


def parse_shape(text: str) -> tuple[int, ...]:
    sizes = re.split(r"[\s,x×]+", text.strip("[]() "))
    if not all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes):
        raise RooflightError(f"'{text}' is not a shape. Write it like 1x3x224x224.")
    return tuple(map(int, sizes))


def show(model: ModelFile, spec: RunSpec) -> None:
    edits = _edits(spec.model)
    ui.panel("section", model.name, _summary(model))
    with ui.failures():
        plan = next(plan_inputs(model, sized(spec)))
        left, right = st.columns([3, 1]) if plan.dims else (st.container(), None)
        with left:
            _shapes(plan, edits)
        if right:
            with right:
                _dims(plan, edits)
        for warning in plan.warnings:
            ui.panel("soft", warning)
    if edits.dims or edits.shapes:
        st.button("Reset the sizes", on_click=edits.reset, icon=":material/undo:")
    else:
        ui.panel("soft", "Double-click a shape or a size to change it.")


def _edits(source: str) -> Edits:
    edits: Edits = st.session_state.setdefault("edits", {}).setdefault(source, Edits())
    return edits


def _summary(model: ModelFile) -> str:
    graph = model.graph
    ops = ", ".join(f"{count:,} {op}" for op, count in Counter(node.op for node in graph.nodes).most_common(4))
    parts = [f"{units.count(len(graph.nodes), 'node')} ({ops})", f"{units.size(weight_bytes(model.proto))} of weights"]
    parts += [f"opset {graph.opsets['']}"] if "" in graph.opsets else []
    return " · ".join([*parts, units.count(len(graph.inputs), "input"), units.count(len(graph.outputs), "output")])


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
            edits.dims.pop(name, None)
            edits.dims |= {} if cells.get("Size") is None else {name: int(cells["Size"])}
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
