"""A report's parts, laid out on a page."""

import streamlit as st

from rooflight.reporting.charts.frame import CONFIG
from rooflight.reporting.export.document import Document, Section
from rooflight_app.workbench.parts import ui


def show(document: Document) -> None:
    """Leaves out the title, which the page's own heading has."""
    for headline in document.headlines:
        ui.panel("headline", headline)
    if document.warnings:
        ui.panel("warnings", document.warnings)
    for index, section in enumerate(document.sections):
        if not section.is_empty:
            with st.container(gap="xsmall"):
                _section(section, f"section {index}")


def _section(section: Section, key: str) -> None:
    if section.title:
        ui.panel("section", section.title)
    for note in section.notes:
        ui.panel("soft", note)
    if section.tiles:
        ui.panel("tiles", section.tiles)
    if section.facts:
        ui.panel("facts", section.facts)
    if section.rows:
        ui.panel("table", section.rows)
    if section.code:
        st.code(section.code, "python")
    if section.draw:
        st.plotly_chart(section.draw(), key=key, config=CONFIG, alt=section.title)
