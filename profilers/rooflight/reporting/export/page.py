"""Exports a whole report as one HTML file that opens offline."""

import json
from collections.abc import Sequence

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from rooflight.analysis.advice.rules import advise
from rooflight.analysis.results import Analysis
from rooflight.reporting import facts, graph_view, panels, reproduce, source_view, tables
from rooflight.reporting.blocks import DisplayOptions, View
from rooflight.reporting.charts.catalogue import charts_of
from rooflight.reporting.charts.frame import CONFIG
from rooflight.reporting.export.document import Document
from rooflight.reporting.memory_view import memory_panel


def encode(analysis: Analysis) -> bytes:
    run, view = analysis.run, View(analysis)
    return _render(
        "report.html",
        facts.title(run),
        [chart.draw(view) for chart in charts_of(run).values()],
        overview=panels.overview(analysis, advise(analysis)),
        charts=charts_of(run).values(),
        memory=memory_panel(analysis),
        views=[
            (source_view.TITLE, source_view.HOW_TO_READ, source_view.source_panel(analysis)),
            (graph_view.TITLE, graph_view.HOW_TO_READ, graph_view.graph_html(analysis)),
        ],
        sections=facts.sections(analysis),
        command=reproduce.command(run),
        python_call=reproduce.python_call(run),
        tables={
            "Inputs": facts.inputs(run.inputs),
            "Outputs": facts.outputs(analysis),
            "Copies and CPU fallbacks": facts.off_device(analysis),
            "Patterns and op types": tables.formatted(view.blocks),
            "Modules": tables.formatted(View(analysis, DisplayOptions(by="module")).blocks),
            "Kernels": tables.formatted(View(analysis, DisplayOptions(by="kernel")).blocks),
        },
    )


def encode_document(document: Document) -> bytes:
    figures = [section.draw() for section in document.sections if section.draw]
    return _render("document.html", document.title, figures, document=document)


def _render(template: str, title: str, figures: Sequence[go.Figure], **parts: object) -> bytes:
    page = panels.template(template).render(
        title=title,
        style=panels.style(),
        plotly=Markup(get_plotlyjs()),
        config=CONFIG,
        panel=panels.panel,
        figures=[json.loads(figure.to_json()) for figure in figures],
        **parts,
    )
    return page.encode(errors="replace")
