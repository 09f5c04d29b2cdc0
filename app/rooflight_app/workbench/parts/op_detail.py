"""The drawer that opens on a selected kernel or block."""

import streamlit as st

from rooflight import units
from rooflight.api.runs import OpenedRun, describe_group
from rooflight.reporting import detail
from rooflight.reporting.blocks import Block, View
from rooflight.reporting.charts import neighbourhood
from rooflight_app.workbench import selection
from rooflight_app.workbench.parts import experiment, findings, ui
from rooflight_app.workbench.selection import Selection

MAX_KERNELS_LISTED = 200
_MEMBER_KEY = "member"


def show_if_open(opened: OpenedRun) -> None:
    selected = selection.current(opened.analysis)
    if selected and selected.shows_detail:
        _drawer(opened)


@st.dialog("Op detail", width=720, position="right", on_dismiss=selection.close_detail)
def _drawer(opened: OpenedRun) -> None:
    analysis = opened.analysis
    selected = selection.current(analysis)  # A click in the drawer reruns only the drawer, and may have changed it.
    if selected is None:
        return
    with ui.failures():
        _choose_member(selected)
        result = selected.member
        block = selected.block if selected.whole else View(analysis).alone(result.index)
        ui.panel("verdict", block.category, describe_group(block.group))
        ui.panel("tiles", detail.tiles(block))
        with st.container(gap="xsmall"):
            ui.panel("bars", detail.limits(block))
            ui.panel("soft", detail.HOW_TO_READ_LIMITS)
        together, subject = detail.subject(analysis, block, result)
        with st.container(gap="xsmall"):
            experiment.show(opened, together, subject)
        _fixes(opened, block)
        ui.panel("facts", detail.kernel_facts(result))
        ui.panel("table", detail.operands(result))
        if result.stack:
            ui.panel("table", detail.stack(result))
        sources = [name for each in together for name in each.kernel.source_nodes]
        ui.chart(neighbourhood, neighbourhood.draw(opened.run.graph, sources, result.verdict.category), "neighbourhood")


def _fixes(opened: OpenedRun, block: Block) -> None:
    kernels = set(block.group.kernels)
    fixable = [finding for finding in opened.findings if finding.fix and not kernels.isdisjoint(finding.kernels)]
    for finding in fixable:
        findings.card(opened, finding, "drawer")
    if fixable:
        findings.trial(opened, "drawer")


def _choose_member(selected: Selection) -> None:
    block = selected.block
    if len(block.members) == 1:
        return
    slowest = sorted(block.members, key=lambda result: -(result.time_ms or 0))[:MAX_KERNELS_LISTED]
    whole = f"{block.group.name}: all {len(block.members):,} kernels"
    names = {each.index: f"{units.ms(each.time_ms)} · {each.label}" for each in (*slowest, selected.member)}
    choices: dict[str, int | None] = {whole: None} | {name: index for index, name in names.items()}
    st.session_state[_MEMBER_KEY] = whole if selected.whole else names[selected.member.index]
    st.selectbox(
        "All of them, or one kernel",
        list(choices),
        key=_MEMBER_KEY,
        on_change=lambda: selection.select_member(choices[st.session_state[_MEMBER_KEY]]),
    )
