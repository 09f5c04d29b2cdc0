"""Charts time by module as a treemap, with repeated layers summed."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import plotly.graph_objects as go

from rooflight import units
from rooflight.analysis.groups import group_by, module_tree, total
from rooflight.reporting.blocks import Block, View
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import NEUTRAL, colour_of, faded, text_colour_on

TITLE = "Modules"
HOW_TO_READ = "Area is time, and colour is the verdict. Repeated layers are summed under *. Click a module to zoom in."


@dataclass(frozen=True)
class Tile:
    id: str
    parent: str
    label: str
    block: Block
    leaf: bool


def tiles(view: View) -> list[Tile]:
    """Returns the tiles, parents first.

    A module's leaves are its own patterns and ops, and those of its submodules that are too small to see.
    """
    analysis = view.analysis
    timed = [kernel for kernel in view.kernels if kernel.time_ms]
    if not timed:
        return []
    whole = total(analysis.run.model.name, timed, analysis.kernel_ms)
    min_visible_ms = (whole.time_ms or 0) / view.display_options.marks * 4
    branches = [b for b in module_tree(analysis, whole.kernels) if (b.total.time_ms or 0) >= min_visible_ms]
    modules = {"": Tile("0", "", whole.name, view.block(whole), False)}
    for number, branch in enumerate(branches, 1):
        parent = modules[branch.parent]
        fills_parent = len(branch.total.kernels) == len(parent.block.members)  # then its own frame would add nothing
        modules[branch.total.name] = (
            parent if fills_parent else Tile(str(number), parent.id, branch.label, view.block(branch.total), False)
        )
    frames = list({tile.id: tile for tile in modules.values()}.values())
    return list(_with_leaves(view, frames))


def _with_leaves(view: View, frames: list[Tile]) -> Iterator[Tile]:
    owner = {index: tile.id for tile in frames for index in tile.block.group.kernels}  # the deepest comes last
    own: dict[str, list[int]] = {tile.id: [] for tile in frames}
    for index, tile_id in owner.items():
        own[tile_id].append(index)
    children = Counter(tile.parent for tile in frames)
    for tile in frames:
        groups = group_by(view.analysis, "pattern", own[tile.id])
        if tile.parent and len(groups) == 1 and not children[tile.id]:
            yield Tile(tile.id, tile.parent, f"{tile.label}: {groups[0].name}", tile.block, True)
        else:
            yield tile
            yield from (Tile(f"{tile.id}.{n}", tile.id, g.name, view.block(g), True) for n, g in enumerate(groups))


def draw(view: View) -> go.Figure:
    data = tiles(view)
    if not data:
        return frame.empty("No timed kernels to show.")
    highlight = view.display_options.highlight
    text_colours = [
        text_colour_on(t.block.category) if t.leaf and (t.block.category == "bandwidth" or not highlight) else NEUTRAL
        for t in data
    ]
    trace = {
        "type": "treemap",
        "ids": [tile.id for tile in data],
        "parents": [tile.parent for tile in data],
        "labels": [_label(tile) for tile in data],
        "values": [tile.block.group.time_ms if tile.leaf else 0 for tile in data],
        "marker": {
            "colors": [
                colour_of(tile.block.category, highlight) if tile.leaf else faded(NEUTRAL, 0.04) for tile in data
            ],
            "line": {"width": 0},
            "pad": {"t": 24, "l": 5, "r": 5, "b": 5},
            "cornerradius": 4,
        },
        "textfont": {"size": 13, "color": text_colours},
        "tiling": {"pad": 3},
        "hovertext": [frame.block_hover(tile.block) for tile in data],
        "hoverinfo": "text",
    }
    return frame.figure(
        [trace], 560, margin={"l": 0, "r": 0, "t": 26, "b": 0}, uniformtext={"minsize": 11, "mode": "hide"}
    )


def _label(tile: Tile) -> str:
    share = frame.escape(units.percent(tile.block.group.share))
    if not tile.leaf:
        return f"<b>{frame.escape(tile.label, 44)}</b> · {share}"
    lines = textwrap.wrap(tile.label, 16, break_long_words=False, break_on_hyphens=False)
    return "<br>".join([*(frame.escape(line, 30) for line in lines[:4]), f"<b>{share}</b>"])
