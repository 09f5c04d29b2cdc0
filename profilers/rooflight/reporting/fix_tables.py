"""Builds the DataFrames of the result of `fix`."""

import pandas as pd

from rooflight.experiments.fix.results import FixReport
from rooflight.reporting.fix_facts import is_pareto_optimal

_LAYER_COLUMNS = {
    "name": "string",
    "module": "string",
    "op": "string",
    "recipe": "string",
    "error": "float64",
    "saved_ms": "float64",
    "chosen": "bool",
}
_CURVE_COLUMNS = {
    "error": "float64",
    "speedup": "float64",
    "budget": "float64",
    "change": "string",
    "pareto_optimal": "bool",
    "chosen": "bool",
}


def layers(report: FixReport) -> pd.DataFrame:
    rows = [[getattr(layer, name) for name in _LAYER_COLUMNS] for layer in report.layers]
    table = pd.DataFrame(rows, columns=list(_LAYER_COLUMNS)).astype(_LAYER_COLUMNS)
    return table.sort_values("error", ascending=False, ignore_index=True)


def curve(report: FixReport) -> pd.DataFrame:
    rows = [
        (point.error, point.speedup, point.budget, point.change, is_pareto_optimal(point, report), point.chosen)
        for point in report.curve
    ]
    return pd.DataFrame(rows, columns=list(_CURVE_COLUMNS)).astype(_CURVE_COLUMNS)
