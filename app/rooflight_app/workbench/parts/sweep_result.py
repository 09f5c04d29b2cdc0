"""A sweep, laid out on a page."""

import streamlit as st

from rooflight.api.types import Sweep
from rooflight.reporting import cells
from rooflight.reporting.charts import curves, front, matrix
from rooflight_app.workbench import routes
from rooflight_app.workbench.parts import ui


def show(result: Sweep) -> None:
    ui.panel("headline", cells.headline(result))
    ui.chart(matrix, matrix.draw(result), "matrix")
    ui.panel("remarks", cells.effective_dtypes(result), cells.failures(result))
    if result.warnings:
        ui.panel("warnings", result.warnings)
    if choices := list(curves.series(result)):
        which = routes.one_of("curves", choices, choices[0])
        if len(choices) > 1:
            st.selectbox("Curves for", choices, width=400, **routes.bind("curves", which, choices[0]))
        ui.chart(curves, curves.draw(result, which), "curves")
    if cells.has_rivals(result):
        ui.chart(front, front.draw(result), "front")
    if rows := cells.rows(result):
        ui.panel("section", "Cells", " ".join(cells.legend(result)))
        links = [f"results?run={cell.analysis.run.id}" for cell in result.cells if cell.analysis]
        table = [row | {"Run": link} for row, link in zip(rows, links, strict=True)]
        st.dataframe(table, hide_index=True, column_config={"Run": st.column_config.LinkColumn(display_text="Open")})
