"""Labels a sweep's cells, and summarises the sweep in words."""

import math
from collections.abc import Iterator
from functools import lru_cache

from rooflight import units
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.experiments.compare.significance import DRIFT
from rooflight.reporting.facts import Row, without_empty_columns
from rooflight.reporting.output_error import error_basis

# One cell uses clearly more CPU than another from this many times as much a call, and this many more cores.
_MUCH_MORE_CPU, _MIN_CORES_APART = 1.5, 0.1


def sizes(cell: Cell) -> dict[str, int]:
    return cell.spec.dims | ({} if cell.spec.tokens is None else {"tokens": cell.spec.tokens})


@lru_cache(maxsize=1)  # Every cell asks.
def swept_sizes(sweep: Sweep) -> list[str]:
    """Returns the names of the dimensions that take more than one size."""
    names = dict.fromkeys(name for cell in sweep.cells for name in sizes(cell))
    return [name for name in names if len({sizes(cell).get(name) for cell in sweep.cells}) > 1]


def size_label(cell: Cell, names: list[str]) -> str:
    return ", ".join(f"{name}={sizes(cell).get(name)}" for name in names)


def settings_label(cell: Cell, *, with_dtype: bool = True) -> str:
    """Labels a cell by its provider, dtype and thread count, leaving out its input size."""
    spec = cell.spec
    parts = [spec.provider, spec.dtype] if with_dtype else [spec.provider]
    if spec.on:
        parts.insert(0, spec.on)
    if spec.threads:
        parts.append(f"threads={spec.threads}")
    return ", ".join(parts)


def has_rivals(sweep: Sweep) -> bool:
    """Tells whether cells differ in anything but their input size."""
    return len({settings_label(cell) for cell in sweep.cells}) > 1


def time_per_item_ms(sweep: Sweep, cell: Cell) -> float | None:
    """Returns a cell's latency over its amount of work, which puts cells of different sizes on one scale.

    The work is a decoder's new tokens, or else the product of the swept sizes. With no size swept, it is 1.
    """
    if cell.analysis is None or not cell.latency_ms:
        return None
    swept, decoding = swept_sizes(sweep), cell.analysis.run.decoding
    items = (
        decoding.batch * decoding.new_tokens
        if swept and decoding
        else math.prod(sizes(cell).get(name, 1) for name in swept)
    )
    return cell.latency_ms / items if items else None


@lru_cache(maxsize=1)  # Every row of a table asks.
def best(sweep: Sweep) -> Cell | None:
    """Returns the cell that takes the least time per item."""
    timed = [(time_ms, cell) for cell in sweep.cells if (time_ms := time_per_item_ms(sweep, cell))]
    return min(timed, key=lambda pair: pair[0])[1] if timed else None


def headline(sweep: Sweep) -> str:
    measured = [cell for cell in sweep.cells if cell.latency_ms]
    text = f"{len(measured)} of {units.count(len(sweep.cells) + sweep.skipped, 'cell')} measured"
    if interval_ms := next((cell.spec.interval_ms for cell in measured), None):
        text += f" at one call every {units.ms(interval_ms)}"
    if sweep.skipped:
        text += " before the sweep was cancelled"
    if resumed := sum(cell.resumed for cell in measured):
        text += f", {resumed} by an earlier sweep"
    sentences = [f"{text}.", *_describe_best(sweep)]
    if disturbed := sum(cell.disturbed for cell in measured):
        sentences.append(f"The machine was busy during {units.count(disturbed, 'cell')}, so the order may be wrong.")
    return " ".join(sentences)


def _describe_best(sweep: Sweep) -> Iterator[str]:
    if (cell := best(sweep)) is None:
        return
    best_ms = time_per_item_ms(sweep, cell) or 0
    figures = f"{units.ms(best_ms)}, with an output error of {units.number(cell.output_error, 2)}"
    if cell.analysis and (accuracy := cell.analysis.run.accuracy) and accuracy.samples and cell.output_error:
        figures += f" ({error_basis(accuracy)})"
    if swept_sizes(sweep):
        yield f"The fastest per {_item(sweep)} is {cell.name}: {figures}."
    else:
        yield f"The fastest is {cell.name}: {figures}."
    close = [
        other
        for other in sweep.cells
        if other is not cell and 0 < (time_per_item_ms(sweep, other) or 0) <= (1 + DRIFT) * best_ms
    ]
    if ties := [other for other in close if not _uses_less_cpu(other, cell) and not _uses_less_cpu(cell, other)]:
        yield f"Drift alone could explain its lead over {units.count(len(ties), 'other cell')}."
    yield from _describe_cpu_use(sweep, cell, close)


def _describe_cpu_use(sweep: Sweep, fastest: Cell, close: list[Cell]) -> Iterator[str]:
    """Cells that are about as fast are no tie if one of them takes far more of the CPU."""
    own = units.cores(_cpu_cores(fastest))
    if cheaper := [other for other in sweep.cells if _uses_less_cpu(other, fastest)]:
        other = min([each for each in cheaper if each in close] or cheaper, key=_cpu_ms_per_call)
        speed = "is as fast, within drift" if other in close else f"takes {units.ms(other.latency_ms)}"
        yield f"But it keeps {own} busy, while {other.name} {speed}, with {units.cores(_cpu_cores(other))}."
    elif dearer := [other for other in close if _uses_less_cpu(fastest, other)]:
        other = max(dearer, key=_cpu_ms_per_call)
        yield f"It keeps {own} busy, while {other.name} is no faster, with {units.cores(_cpu_cores(other))}."


def _cpu_cores(cell: Cell) -> float | None:
    return cell.analysis.run.cpu_cores if cell.analysis else None


def _cpu_ms_per_call(cell: Cell) -> float:
    """Gives 0 if it is unknown. A paced call is charged with the pause that follows it."""
    return (_cpu_cores(cell) or 0) * max(cell.latency_ms or 0, cell.spec.interval_ms or 0)


def _uses_less_cpu(cell: Cell, than: Cell) -> bool:
    is_clear = (_cpu_cores(than) or 0) - (_cpu_cores(cell) or 0) >= _MIN_CORES_APART
    return (
        is_clear
        and sizes(cell) == sizes(than)
        and 0 < _MUCH_MORE_CPU * _cpu_ms_per_call(cell) <= _cpu_ms_per_call(than)
    )


def _item(sweep: Sweep) -> str:
    if any(cell.analysis and cell.analysis.run.decoding for cell in sweep.cells):
        return "token"
    return f"unit of {' × '.join(swept_sizes(sweep))}"


def rows(sweep: Sweep) -> list[Row]:
    """Lists the measured cells. A column that says nothing of this model, or of this sweep, is left out."""
    per_item, rivals = f"Per {_item(sweep)}" if swept_sizes(sweep) else "", has_rivals(sweep)
    has_p99 = any(cell.analysis and cell.analysis.latency.p99 for cell in sweep.cells)
    has_cpu = any(_cpu_cores(cell) is not None for cell in sweep.cells)
    found = []
    for cell in sweep.cells:
        if (analysis := cell.analysis) is None:
            continue
        category, share = max(analysis.category_shares.items(), key=lambda item: item[1], default=("unknown", None))
        rotary = [pattern.total for pattern in analysis.patterns if pattern.kind == "rotary_embedding"]
        notes = {"best": cell is best(sweep), "Pareto-optimal": rivals and cell in sweep.front, "busy": cell.disturbed}
        notes["less CPU"] = (fastest := best(sweep)) is not None and _uses_less_cpu(cell, fastest)
        found.append(
            {
                "Cell": cell.name,
                "Machine": "" if cell.machine == cell.spec.on else cell.machine or "",
                "Latency": units.ms(cell.latency_ms),
                **({per_item: units.ms(time_per_item_ms(sweep, cell))} if per_item else {}),
                "p99": units.ms(analysis.latency.p99) if has_p99 else "",
                "CPU": units.cores(analysis.run.cpu_cores) if has_cpu else "",
                "Output error": units.number(cell.output_error, 2),
                "Peak memory": units.size(analysis.run.peak_memory_bytes),
                "Mostly limited by": f"{category} ({units.percent(share)})",
                "Rotary embedding": ", ".join(f"{t.verdict.category} ({units.percent(t.share)})" for t in rotary),
                "Notes": ", ".join(note for note, applies in notes.items() if applies),
            }
        )
    return without_empty_columns(found)


def legend(sweep: Sweep) -> list[str]:
    """Explains the notes in `rows`."""
    notes = []
    if sweep.front and has_rivals(sweep):
        notes.append("Pareto-optimal: no cell of the same size is both faster and more accurate.")
    if (fastest := best(sweep)) and any(_uses_less_cpu(cell, fastest) for cell in sweep.cells):
        notes.append("Less CPU: a call takes at most two thirds of the CPU time that it takes in the best cell.")
    return notes


def effective_dtypes(sweep: Sweep) -> list[str]:
    """Says what each requested dtype really computed in on each provider, which a cell's name does not tell."""
    found: dict[str, str] = {}
    for cell in sweep.cells:
        if cell.analysis and cell.analysis.dtype_truth:
            found.setdefault(
                ", ".join(filter(None, [cell.spec.on, cell.spec.provider, cell.spec.dtype])), cell.analysis.dtype_truth
            )
    return [f"{name}: {truth}" for name, truth in found.items()]


def failures(sweep: Sweep) -> list[str]:
    return [f"{cell.name}: {cell.error}" for cell in sweep.cells if cell.error]
