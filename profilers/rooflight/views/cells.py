"""What sets the cells of a sweep apart."""

from rooflight.comparing.results import Cell, Sweep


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
