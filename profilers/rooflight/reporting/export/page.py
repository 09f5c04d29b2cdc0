"""Exports a whole report as one HTML file that opens offline."""

import json

from markupsafe import Markup
from plotly.offline import get_plotlyjs

from rooflight.analysis.advice.rules import advise
from rooflight.analysis.results import Analysis
from rooflight.reporting import facts, graph_view, panels, reproduce, source_view, tables
from rooflight.reporting.blocks import Lens, View
from rooflight.reporting.charts.catalogue import RUN_CHARTS
from rooflight.reporting.charts.frame import CONFIG
from rooflight.reporting.memory_view import memory_panel


def encode(analysis: Analysis) -> bytes:
    run, view = analysis.run, View(analysis)
    charts = [
        {"title": chart.TITLE, "how_to_read": chart.HOW_TO_READ, "figure": json.loads(chart.draw(view).to_json())}
        for chart in RUN_CHARTS.values()
    ]
    return (
        panels.template("report.html")
        .render(
            title=facts.title(run),
            style=panels.style(),
            plotly=Markup(get_plotlyjs()),
            config=CONFIG,
            panel=panels.panel,
            overview=panels.overview(analysis, advise(analysis)),
            charts=charts,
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
                "Modules": tables.formatted(View(analysis, Lens(by="module")).blocks),
                "Kernels": tables.formatted(View(analysis, Lens(by="kernel")).blocks),
            },
        )
        .encode()
    )
