"""The drawer that opens on a selected kernel or block."""

from collections.abc import Sequence

import streamlit as st

from rooflight import units
from rooflight.api.runs import OpenedRun, describe_group
from rooflight.api.types import KernelResult
from rooflight.reporting import detail
from rooflight.reporting.blocks import Block, View
from rooflight.reporting.charts import neighbourhood
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import experiment, findings, ui

MAX_KERNELS_LISTED = 200


def select(view: View, block: Block | None) -> None:
    if block:
        st.session_state["selected"] = (view.analysis.run.id, block)
        st.query_params["op"] = str(max(block.members, key=lambda result: result.time_ms or 0).index)
        if detail.pattern_shown_by(view.analysis, block):
            st.query_params["selected"] = "pattern"
        else:
            st.query_params.pop("selected", None)


def select_kernels(opened: OpenedRun, name: str, indices: Sequence[int]) -> None:
    """Selects one kernel, or several under a name, such as those of a module or a line."""
    view = View(opened.analysis)
    if len(indices) == 1:
        select(view, view.alone(indices[0]))
    elif indices:
        select(view, view.together(name, indices))


def selected_kernels(opened: OpenedRun) -> tuple[int, ...]:
    """Returns the indices of the selected kernels, or none."""
    block = _selected_block(opened)
    return block.group.kernels if block else ()


def selection_number() -> int:
    """Returns a number for charts' and tables' keys. A new key clears a selection, so an op can be clicked again."""
    return int(st.session_state.get("round", 0))


def show_if_selected(opened: OpenedRun) -> None:
    if block := _selected_block(opened):
        _drawer(opened, block)


def _selected_block(opened: OpenedRun) -> Block | None:
    """The URL names a block's slowest kernel, so a reload selects that one or its pattern, with the experiment."""
    asked = st.query_params.get("op")
    result = next((each for each in opened.analysis.kernels if str(each.index) == asked), None)
    if result is None:
        return None
    selected: tuple[str, Block] | None = st.session_state.get("selected")
    if selected and selected[0] == opened.run.id:
        return selected[1]
    view = View(opened.analysis)
    for pattern in opened.analysis.patterns if st.query_params.get("selected") == "pattern" else ():
        if not pattern.estimate and result.index in pattern.total.kernels:
            return view.block(pattern.total)
    return view.alone(result.index)


def _close() -> None:
    st.session_state.pop("selected", None)
    st.query_params.pop("op", None)
    st.query_params.pop("selected", None)
    st.session_state["round"] = selection_number() + 1


@st.dialog("Op detail", width=720, position="right", on_dismiss=_close)
def _drawer(opened: OpenedRun, block: Block) -> None:
    with ui.failures():
        ui.panel("verdict", block.category, describe_group(block.group))
        ui.panel("tiles", detail.tiles(block))
        with st.container(gap="xsmall"):
            ui.panel("bars", detail.limits(block))
            ui.panel("soft", detail.HOW_TO_READ_LIMITS)
        for finding in opened.findings:
            if finding.fix and not set(block.group.kernels).isdisjoint(finding.kernels):
                findings.card(opened, finding, "drawer")
        findings.trial(opened, "drawer")
        result = _member(block)
        together, subject = detail.subject(opened.analysis, block, result)
        with st.container(gap="xsmall"):
            if not access.why_not_rerun(opened.run):
                ui.panel("soft", f"Confirm and Save act on {subject}.")
            experiment.show(opened, together)
        ui.panel("facts", detail.kernel_facts(result))
        ui.panel("table", detail.operands(result))
        if result.stack:
            ui.panel("table", detail.stack(result))
        sources = [name for each in together for name in each.kernel.source_nodes]
        ui.chart(neighbourhood, neighbourhood.draw(opened.run.graph, sources, result.verdict.category), "neighbourhood")


def _member(block: Block) -> KernelResult:
    slowest = sorted(block.members, key=lambda result: -(result.time_ms or 0))[:MAX_KERNELS_LISTED]
    if len(slowest) == 1:
        return slowest[0]
    names = {f"{units.ms(each.time_ms)} · {each.label}": each for each in slowest}
    return names[st.selectbox("Its kernels, slowest first", list(names), key=f"member {selection_number()}")]
