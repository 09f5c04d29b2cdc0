"""Compares runs that have been measured."""

from collections.abc import Callable, Iterator, Sequence
from string import ascii_uppercase

from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.experiments.compare.align import align, is_bare_trace
from rooflight.experiments.compare.drift import unchanged_kernels_ratio
from rooflight.experiments.compare.results import Block, Change, Comparison, FailedSide
from rooflight.experiments.compare.run_warnings import warnings_of_runs
from rooflight.experiments.compare.significance import between_kernel_times, between_runs
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import Run

_MIN_BLOCK_SHARE = 0.02  # a change of dtype is not worth listing in a block with less of a run's kernel time
_MAX_DISAGREEMENT = 0.2  # how far the ratio of kernel times may be from the ratio of latencies without a warning


def _shapes(run: Run) -> str:
    return ", ".join(dict.fromkeys("x".join(map(str, info.shape)) or "scalar" for info in run.inputs))


def _machine(run: Run) -> str | None:
    hardware = f"{run.environment.cpu} ({run.environment.system})" if run.environment else None
    return f"{run.spec.on}, {hardware}" if run.spec.on else hardware


# What a user may be comparing on purpose. A run is named after those of these that differ.
_NAME_PARTS: tuple[Callable[[Run], str], ...] = (
    lambda run: run.label,
    lambda run: run.imported_from or run.model.name,
    lambda run: run.spec.on or ("" if run.imported_from else "local"),
    lambda run: run.provider.used,
    lambda run: run.spec.dtype,
    lambda run: run.decoding.phase if run.decoding else "",
)
# What should be the same in every run for the comparison to be fair. A trace does not say what was requested.
_CONDITIONS: dict[str, Callable[[Run], object]] = {
    "machines": _machine,
    "devices": lambda run: run.provider.device,
    "runtimes": lambda run: None if run.imported_from else run.provider.runtime,
    "thread counts": lambda run: None if run.imported_from else run.spec.threads or "default",
    "intervals": lambda run: None if run.imported_from else f"{run.spec.interval_ms:g} ms" if run.pacing else "none",
    "input shapes": _shapes,
    "optimisation levels": lambda run: None if run.imported_from else run.spec.optimization,
    "provider options": lambda run: None if run.imported_from else run.spec.options or "none",
}


def compare_runs(
    analyses: Sequence[Analysis], interleaved: Sequence[Change] = (), failures: Sequence[FailedSide] = ()
) -> Comparison:
    """Compares each run with the first. Changes from an `interleaved` benchmark replace the runs' own latencies."""
    check_count(len(analyses))
    names = _names([analysis.run for analysis in analyses])
    changes = interleaved or _changes(analyses)
    blocks = align(analyses)
    differences = tuple(_differences(blocks, analyses))
    left_out = (
        diagnostic("side-failed", "{side} could not be measured, and is left out. {cause}", side=f.name, cause=f.error)
        for f in failures
    )
    drift = () if interleaved else _drift_warnings(analyses, changes)
    warnings = (
        *left_out,
        *_machine_warnings(analyses),
        *drift,
        *_condition_warnings(analyses),
        *_disagreement_warnings(analyses, changes),
    )
    return Comparison(
        tuple(analyses), names, tuple(changes), bool(interleaved), blocks, differences, warnings, tuple(failures)
    )


def check_count(count: int) -> None:
    if not 2 <= count <= len(ascii_uppercase):
        raise RooflightError(
            "comparison-size",
            "A comparison takes 2 to {limit} runs or models, but was given {count}.",
            limit=len(ascii_uppercase),
            count=count,
        )


def _changes(analyses: Sequence[Analysis]) -> list[Change]:
    baseline, *others = analyses
    if all(analysis.latency.median for analysis in analyses):
        return [between_runs(baseline.latency, other.latency) for other in others]
    return [between_kernel_times(baseline, other) for other in others]


def _names(runs: Sequence[Run]) -> tuple[str, ...]:
    differing = [subject for subject in _NAME_PARTS if len(set(map(subject, runs))) > 1]
    words = (", ".join(filter(None, (subject(run) for subject in differing))) for run in runs)
    return tuple(f"{letter} ({text})" if text else letter for letter, text in zip(ascii_uppercase, words, strict=False))


def _differences(blocks: Sequence[Block], analyses: Sequence[Analysis]) -> Iterator[str]:
    for block in blocks:
        first = block.sides[0]
        notable = any(
            (s.time_ms or 0) >= _MIN_BLOCK_SHARE * a.kernel_ms for s, a in zip(block.sides, analyses, strict=True)
        )
        for letter, side, analysis in zip(ascii_uppercase[1:], block.sides[1:], analyses[1:], strict=False):
            if not (first.kernels and side.kernels):
                continue
            # Without its model, a trace lacks the weights and attributes from which a compute dtype is told.
            are_alike = is_bare_trace(analysis.run) == is_bare_trace(analyses[0].run)
            if notable and are_alike and side.compute_dtypes != first.compute_dtypes:
                before, after = (" and ".join(each.compute_dtypes) for each in (first, side))
                yield f"{block.name} computes in {before} in A, and in {after} in {letter}."
            as_asked = (first.providers, side.providers) == (
                (analyses[0].run.provider.used,),
                (analysis.run.provider.used,),
            )
            if side.providers != first.providers and not as_asked:
                before, after = (" and ".join(each.providers) for each in (first, side))
                yield f"{block.name} runs on {before} in A, and on {after} in {letter}."


def _machine_warnings(analyses: Sequence[Analysis]) -> Iterator[Diagnostic]:
    if len({analysis.run.spec.on for analysis in analyses}) > 1:
        yield diagnostic(
            "not-interleaved",
            "The sides ran on different machines, and were not interleaved. A difference includes the machines' own.",
        )


def _drift_warnings(analyses: Sequence[Analysis], changes: Sequence[Change]) -> Iterator[Diagnostic]:
    """Warns of a difference that the kernels which did not change show too."""
    for letter, analysis, change in zip(ascii_uppercase[1:], analyses[1:], changes, strict=False):
        ratio = unchanged_kernels_ratio(analyses[0], analysis)
        if ratio and change.ratio and change.verdict != "no clear difference":
            rest = change.ratio / ratio
            if max(rest, 1 / rest) <= 1 + change.allowance:
                yield diagnostic(
                    "unchanged-kernels-differ",
                    "Kernels that do the same work in both runs took {ratio:number}× as long in {side} as in A, so the "
                    "difference may come from the machine, and not from the model.",
                    ratio=ratio,
                    side=letter,
                )


def _disagreement_warnings(analyses: Sequence[Analysis], changes: Sequence[Change]) -> Iterator[Diagnostic]:
    """Warns when kernel times and latencies disagree, as they can if the machine drifts between traced and untraced
    runs.
    """
    for letter, analysis, change in zip(ascii_uppercase[1:], analyses[1:], changes, strict=False):
        if change.ratio and analysis.kernel_ms and analyses[0].kernel_ms:
            ratio = analysis.kernel_ms / analyses[0].kernel_ms
            if max(ratio / change.ratio, change.ratio / ratio) > 1 + _MAX_DISAGREEMENT:
                yield diagnostic(
                    "kernel-times-disagree",
                    "{side}'s kernel times differ from A's by {kernel_change}, but its latency differs by "
                    "{latency_change}. The breakdown by block explains only the change in kernel times.",
                    side=letter,
                    kernel_change=f"{ratio - 1:+.0%}",
                    latency_change=f"{change.ratio - 1:+.0%}",
                )


def _condition_warnings(analyses: Sequence[Analysis]) -> Iterator[Diagnostic]:
    runs = dict(zip(ascii_uppercase, (analysis.run for analysis in analyses), strict=False))
    for condition, read in _CONDITIONS.items():
        values = {letter: str(value) for letter, run in runs.items() if (value := read(run))}
        if len(set(values.values())) > 1:
            yield diagnostic(
                "different-conditions",
                "The runs used different {condition}: {values}.",
                condition=condition,
                values="; ".join(f"{letter} {value}" for letter, value in values.items()),
            )
    if len({bool(run.imported_from) for run in runs.values()}) > 1:
        yield diagnostic(
            "trace-against-run",
            "A trace's times include the profiler's overhead, which a run measured here has had taken off. "
            "The trace may also come from another machine.",
        )
    yield from warnings_of_runs(runs, "Every run")
    for letter, run in runs.items():
        for caveat in run.provider.caveats:
            yield diagnostic("provider-caveat", "{side}: {caveat}.", side=letter, caveat=caveat)
