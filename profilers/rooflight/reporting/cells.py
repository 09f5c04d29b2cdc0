"""Labels a sweep's cells, and summarises the sweep in words."""

from rooflight import units
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.experiments.compare.significance import DRIFT


def sizes(cell: Cell) -> dict[str, int]:
    return cell.spec.dims | ({} if cell.spec.tokens is None else {"tokens": cell.spec.tokens})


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
    if spec.threads:
        parts.append(f"threads={spec.threads}")
    return ", ".join(parts)


def headline(sweep: Sweep) -> str:
    measured = sorted((cell for cell in sweep.cells if cell.latency_ms), key=lambda cell: cell.latency_ms or 0)
    text = f"{len(measured)} of {units.count(len(sweep.cells) + sweep.skipped, 'cell')} measured"
    if sweep.skipped:
        text += " before the sweep was cancelled"
    if resumed := sum(cell.resumed for cell in measured):
        text += f", {resumed} by an earlier sweep"
    if not measured or swept_sizes(sweep):
        return f"{text}."
    best, *others = measured
    error = units.number(best.output_error, 2)
    text += f". The fastest is {best.name}: {units.ms(best.latency_ms)}, with an output error of {error}."
    if close := [cell for cell in others if (cell.latency_ms or 0) <= (1 + DRIFT) * (best.latency_ms or 0)]:
        text += f" Drift alone could explain its lead over {units.count(len(close), 'other cell')}."
    return text


def truths(sweep: Sweep) -> list[str]:
    """Says what each requested dtype really computed in on each provider, which a cell's name does not tell."""
    found: dict[str, str] = {}
    for cell in sweep.cells:
        if cell.analysis and cell.analysis.dtype_truth:
            found.setdefault(f"{cell.spec.provider}, {cell.spec.dtype}", cell.analysis.dtype_truth)
    return [f"{name}: {truth}" for name, truth in found.items()]


def failures(sweep: Sweep) -> list[str]:
    return [f"{cell.name}: {cell.error}" for cell in sweep.cells if cell.error]
