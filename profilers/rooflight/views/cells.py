"""What is said of a sweep, and what sets its cells apart."""

from rooflight import units
from rooflight.comparing.results import Cell, Sweep
from rooflight.views.facts import count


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
    measured = [cell for cell in sweep.cells if cell.analysis]
    resumed = sum(cell.resumed for cell in measured)
    text = f"{len(measured)} of {count(len(sweep.cells), 'cell')} measured" + f", {resumed} by an earlier sweep" * bool(
        resumed
    )
    if not measured or swept_sizes(sweep):
        return f"{text}."
    best = min(measured, key=lambda cell: cell.latency_ms or float("inf"))
    error = units.number(best.output_error, 2)
    return f"{text}. The fastest is {best.name}: {units.ms(best.latency_ms)}, with an output error of {error}."


def failures(sweep: Sweep) -> list[str]:
    return [f"{cell.name}: {cell.error}" for cell in sweep.cells if cell.error]
