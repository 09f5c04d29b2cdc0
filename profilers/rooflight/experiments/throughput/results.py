"""The outcome of a throughput search."""

from collections.abc import Iterable

from rooflight.records.base import Record
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.run import Environment, InputInfo
from rooflight.records.serving import LoadCell, Setting, Variant

PYTHON_BOUND_SHARE = 0.2
CLOSE = 0.05  # Rates that are nearer than this may change places in another search.


class Unmeasured(Record, frozen=True):
    setting: Setting
    why: Diagnostic


class Throughput(Record, frozen=True):
    variants: tuple[Variant, ...]  # one for each dtype that was measured
    inputs: tuple[InputInfo, ...]  # at the best batch, or else at the first
    cells: tuple[LoadCell, ...]
    environment: Environment
    max_p99_ms: float | None = None
    has_streams: bool = False  # Each caller has a stream of the one session.
    skipped: tuple[Unmeasured, ...] = ()  # because they could not win
    failed: tuple[Unmeasured, ...] = ()
    code: str = ""  # for the best
    interrupted: bool = False  # by the user
    warnings: tuple[Diagnostic, ...] = ()
    id: str = ""

    @property
    def best(self) -> LoadCell | None:
        return best_of(self.cells, self.max_p99_ms)


def best_of(cells: Iterable[LoadCell], max_p99_ms: float | None) -> LoadCell | None:
    return max((cell for cell in cells if cell.meets(max_p99_ms)), key=lambda cell: cell.items_per_s, default=None)


def label(setting: Setting, has_streams: bool) -> str:
    """Returns "batch 4, 2 callers with a session each, 1 thread a call", after the dtype if it is converted."""
    parts = [] if setting.dtype == "as-is" else [setting.dtype]
    parts += [f"batch {setting.batch:,}", layout_label(setting, has_streams)]
    return ", ".join(parts)


def layout_label(setting: Setting, has_streams: bool) -> str:
    shares_pool = setting.concurrency > 1 and setting.sessions == 1 and not has_streams
    callers = "1 caller"
    if setting.concurrency > 1:
        how = "on one session" if shares_pool else f"with a {'stream' if has_streams else 'session'} each"
        callers = f"{setting.concurrency} callers {how}"
    if setting.threads is None:
        return callers
    return f"{callers}, {setting.threads} thread{'' if setting.threads == 1 else 's'} a call"
