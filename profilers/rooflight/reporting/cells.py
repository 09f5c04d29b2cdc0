"""What is said of a sweep, and what sets its cells apart."""

from rooflight import units
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.experiments.compare.significance import DRIFT


def sizes(cell: Cell) -> dict[str, int]:
    return cell.spec.dims | ({} if cell.spec.tokens is None else {"tokens": cell.spec.tokens})


def swept_sizes(sweep: Sweep) -> list[str]:
    """The dimensions that take more than one size."""
    names = dict.fromkeys(name for cell in sweep.cells for name in sizes(cell))
    return [name for name in names if len({sizes(cell).get(name) for cell in sweep.cells}) > 1]


def size_label(cell: Cell, names: list[str]) -> str:
    return ", ".join(f"{name}={sizes(cell).get(name)}" for name in names)


def setting(cell: Cell, dtype: bool = True) -> str:
    """All but its size."""
    spec = cell.spec
    return ", ".join([spec.provider] + [spec.dtype] * dtype + [f"threads={spec.threads}"] * bool(spec.threads))


def headline(sweep: Sweep) -> str:
    measured = sorted((cell for cell in sweep.cells if cell.latency_ms), key=lambda cell: cell.latency_ms or 0)
    text = f"{len(measured)} of {units.count(len(sweep.cells), 'cell')} measured"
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
    """What each dtype really did on each provider, in its first cell. A cell's name says only what was asked for."""
    found: dict[str, str] = {}
    for cell in sweep.cells:
        if cell.analysis and cell.analysis.dtype_truth:
            found.setdefault(f"{cell.spec.provider}, {cell.spec.dtype}", cell.analysis.dtype_truth)
    return [f"{name}: {truth}" for name, truth in found.items()]


def failures(sweep: Sweep) -> list[str]:
    return [f"{cell.name}: {cell.error}" for cell in sweep.cells if cell.error]
