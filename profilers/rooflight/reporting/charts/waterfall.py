"""Charts the change in kernel time from one run to another, block by block."""

from dataclasses import dataclass

import plotly.graph_objects as go

from rooflight import units
from rooflight.experiments.compare.results import Block, Comparison
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import BETTER, NEUTRAL, WORSE, faded

TITLE = "Where the difference comes from"
HOW_TO_READ = "Start at the top bar and step down to the bottom one: green steps save time, and pink steps add time."
_MAX_STEPS = 12


@dataclass(frozen=True)
class Step:
    name: str
    start_ms: float
    delta_ms: float
    lines: tuple[str, ...] = ()  # for the hover


def steps(comparison: Comparison, side: int = 1) -> list[Step]:
    """Returns the steps between the two runs' totals, which come first and last.

    Blocks that are small, or unknown in one of the runs, share one step.
    """
    before_ms, after_ms = comparison.analyses[0].kernel_ms, comparison.analyses[side].kernel_ms
    deltas = [(block, delta) for block in comparison.blocks if (delta := block.delta_ms(side))]
    min_delta_ms = sum(abs(delta) for _, delta in deltas) / 100
    largest = sorted((pair for pair in deltas if abs(pair[1]) >= min_delta_ms), key=lambda pair: -abs(pair[1]))[
        :_MAX_STEPS
    ]
    found, at_ms = [Step(comparison.names[0], 0, before_ms)], before_ms
    for block, delta_ms in largest:
        found.append(Step(block.name, at_ms, delta_ms, (_side(block, 0, "Before"), _side(block, side, "After"))))
        at_ms += delta_ms
    if abs(after_ms - at_ms) > 1e-9:
        unknown = any(block.delta_ms(side) is None for block in comparison.blocks)
        found.append(Step("The rest, some of it unknown" if unknown else "The rest", at_ms, after_ms - at_ms))
    return [*found, Step(comparison.names[side], 0, after_ms)]


def draw(comparison: Comparison, side: int = 1) -> go.Figure:
    data = steps(comparison, side)
    totals = (0, len(data) - 1)
    signs = ["+" if i not in totals and step.delta_ms > 0 else "" for i, step in enumerate(data)]
    notes = [sign + units.ms(step.delta_ms) for sign, step in zip(signs, data, strict=True)]
    colours = [faded(NEUTRAL, 0.55) if i in totals else WORSE if s.delta_ms > 0 else BETTER for i, s in enumerate(data)]
    ends = [max(step.start_ms, step.start_ms + step.delta_ms) for step in data]
    hovers = [frame.hover(step.name, note, *step.lines) for step, note in zip(data, notes, strict=True)]
    bars = frame.row_bars([step.delta_ms for step in data], colours, hovers) | {
        "base": [step.start_ms for step in data]
    }
    labels = [frame.escape(step.name, 44) for step in data]
    return frame.figure(
        [bars, frame.row_notes(ends, notes)],
        frame.rows_height(len(data)) - 20,
        showlegend=False,
        bargap=0.3,
        margin={"l": 8, "r": 8, "t": 12, "b": 44},
        xaxis={"title": {"text": "Kernel time per inference (ms)"}, "range": [0, max(ends) * 1.12 or 1]},
        yaxis=frame.rows_axis([f"<b>{label}</b>" if i in totals else label for i, label in enumerate(labels)]),
    )


def _side(block: Block, number: int, name: str) -> str:
    side = block.sides[number]
    if not side.kernels:
        return f"{name}: no kernels"
    ops, dtypes = ", ".join(side.ops[:4]), ", ".join(side.compute_dtypes)
    return f"{name}: {units.ms(side.time_ms)} in {units.count(len(side.kernels), 'kernel')} ({ops}; {dtypes})"
