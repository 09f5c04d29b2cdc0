"""From a request to a finished search."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from rooflight.errors import Cancelled, RooflightError
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.execution.worker.concurrent_calls import Window
from rooflight.experiments.throughput.grid import Axes, layouts, usable_cores
from rooflight.experiments.throughput.results import PYTHON_BOUND_SHARE, Throughput, best_of, label
from rooflight.experiments.throughput.search import Search
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.measure.prepare import open_context
from rooflight.measure.serving.load import LoadTest
from rooflight.measure.serving.request import check_counts, check_served
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.serving import LoadCell, Setting
from rooflight.records.spec import RunSpec

MAX_BATCH, MAX_THREADS, MAX_CALLERS = 1_000_000, 1024, 1024


def search_throughput(
    spec: RunSpec, axes: Axes, max_p99_ms: float | None, control: Control, function: MetricFunction | None = None
) -> Throughput:
    """After a Cancel, a Ctrl-C or the time limit it returns the finished cells, if there are any."""
    specs = [replace(spec, dtype=dtype) for dtype in dict.fromkeys(axes.dtypes or [spec.dtype])]
    axes = Axes(axes.dtypes, axes.batches, axes.threads or ([spec.threads] if spec.threads else []), axes.concurrency)
    _check(specs, axes, max_p99_ms)
    deadline = time.monotonic() + (spec.timeout_s or math.inf)
    tests: dict[str, LoadTest] = {}
    errors: dict[str, RooflightError] = {}
    stop: BaseException | None = None

    def measure(setting: Setting, window: Window) -> LoadCell:
        test = tests[setting.dtype]
        stage = label(setting, test.has_streams) + (", again" if setting in search.cells else "")
        return test.measure(setting, window, stage[0].upper() + stage[1:])

    search = Search(measure, axes, max_p99_ms, spec.runs)
    with exclusive(control, spec.timeout_s), ExitStack() as contexts:
        try:
            for each in specs:
                try:
                    with ExitStack() as one:  # The context words a provider's failure as the block ends.
                        test = LoadTest(one.enter_context(open_context(each, control, deadline)), function)
                        contexts.push(one.pop_all())
                except RooflightError as error:
                    errors[each.dtype] = error
                    continue
                tests[each.dtype] = test
                found = layouts(axes, usable_cores(), test.on_cpu, test.has_streams)
                search.walk(each.dtype, found, _batches(test, axes))
            search.look_again()
        except (Cancelled, KeyboardInterrupt, RooflightError) as error:
            if not search.cells:
                raise
            stop = error
        if not search.cells:
            raise RooflightError(search.failed[0].why) if search.failed else next(iter(errors.values()))
        result = _result(search, tests, max_p99_ms, list(_failure_warnings(errors, stop)))
    return replace(result, interrupted=isinstance(stop, Cancelled | KeyboardInterrupt))


def _check(specs: Sequence[RunSpec], axes: Axes, max_p99_ms: float | None) -> None:
    for spec in specs:
        check_served(spec, "A throughput search")
    check_counts("--batch", axes.batches, MAX_BATCH)
    check_counts("--threads", axes.threads, MAX_THREADS)
    check_counts("--concurrency", axes.concurrency, MAX_CALLERS)
    if max_p99_ms is not None and not 0 < max_p99_ms < math.inf:
        template = "{--max-p99} must be above zero, and is {value}. Leave it out for no limit."
        raise RooflightError("not-positive", template, value=str(max_p99_ms))


def _batches(test: LoadTest, axes: Axes) -> Sequence[int]:
    """Returns none if the search may choose."""
    fixed = test.batching.size
    if fixed is None:
        return axes.batches
    if set(axes.batches) - {fixed}:
        if test.batching.axes:
            template = "{--dim} sets the batch to {size}, and {--batch} asks for others. Give only one of them."
        else:
            template = "The model's batch is fixed at {size}. Leave out {--batch}, or export it with a dynamic batch."
        raise RooflightError("batch-is-fixed", template, size=fixed)
    return [fixed]


def _result(
    search: Search, tests: dict[str, LoadTest], max_p99_ms: float | None, warnings: list[Diagnostic]
) -> Throughput:
    cells = tuple(search.cells.values())
    best = best_of(cells, max_p99_ms)
    shown = (best or cells[0]).setting
    test = tests[shown.dtype]
    warnings += [warning for each in tests.values() for warning in each.warnings()]
    warnings += next(filter(None, (each.busy_warnings() for each in tests.values())), ())
    if best and best.python_share >= PYTHON_BOUND_SHARE:
        warnings.append(_python_warning(best))
    return Throughput(
        tuple(filter(None, (each.variant() for each in tests.values()))),
        test.batching.at(test.prepared.plan.infos, shown.batch),
        cells,
        machine.environment(),
        max_p99_ms,
        test.has_streams,
        tuple(search.skipped),
        tuple(search.failed),
        test.code(shown) if best else "",
        warnings=tuple({str(warning): warning for warning in warnings}.values()),
    )


def _failure_warnings(errors: dict[str, RooflightError], stop: BaseException | None) -> Iterator[Diagnostic]:
    if stop is not None:
        template = "The search stopped early, so a setting that it did not reach may be better. {cause}"
        cause = stop if isinstance(stop, RooflightError) else "It was interrupted."
        yield diagnostic("search-cut-short", template, cause=cause)
    for dtype, error in errors.items():
        yield diagnostic("dtype-failed", "{dtype} could not be measured. {cause}", dtype=dtype, cause=error)


def _python_warning(best: LoadCell) -> Diagnostic:
    return diagnostic(
        "python-limits-throughput",
        "Python limits this rate: making the calls takes at least {share:percent} of the time, and only one thread "
        "at a time can do that. A larger batch, a process for each caller or a native caller would give more.",
        share=best.python_share,
    )
