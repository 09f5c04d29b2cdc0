"""Outlines the marks of a drawn chart that hold selected kernels."""

from collections.abc import Collection

import plotly.graph_objects as go

from rooflight.reporting.blocks import View
from rooflight.reporting.charts import treemap
from rooflight.reporting.palette import ACCENT

_WIDTH_PX = 3


def selected(figure: go.Figure, view: View, kernels: Collection[int], grouped: bool) -> None:
    """Outlines the marks in place.

    Args:
        figure: A chart of `view`.
        view: The run, with its grouping and filters.
        kernels: The indices of the selected kernels.
        grouped: Whether each mark stands for a block, which its first kernel names, or for one kernel.
    """
    targets = set(kernels)
    if grouped:
        targets = {block.members[0].index for block in view.blocks if not targets.isdisjoint(block.group.kernels)}
    for trace in figure.data:
        if trace.type == "treemap":
            marked = [tile.leaf and not targets.isdisjoint(tile.block.group.kernels) for tile in treemap.tiles(view)]
        else:
            marked = [kernel in targets for kernel in trace.customdata or ()]
        if any(marked):
            trace.marker.line = {"color": ACCENT, "width": [_WIDTH_PX if each else 0 for each in marked]}
