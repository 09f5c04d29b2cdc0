"""Compares runs that have been measured."""

from collections.abc import Callable, Iterator, Sequence
from string import ascii_uppercase

from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.experiments.compare.align import align
from rooflight.experiments.compare.results import Block, Change, Comparison
from rooflight.experiments.compare.significance import between_runs
from rooflight.records.run import Run

_NOTABLE_SHARE = 0.02  # of a run's kernel time: smaller blocks' changes of dtype are noise
_DISAGREEMENT = 0.2


def _shapes(run: Run) -> str:
    return ", ".join(dict.fromkeys("x".join(map(str, info.shape)) or "scalar" for info in run.inputs))


# What a user may set out to compare, and so names a run by.
_SUBJECTS: tuple[Callable[[Run], str], ...] = (
    lambda run: run.label,
    lambda run: run.model.name,
    lambda run: run.provider.used,
    lambda run: run.spec.dtype,
)
_CONDITIONS: dict[str, Callable[[Run], object]] = {
    "machines": lambda run: run.environment and f"{run.environment.cpu} ({run.environment.system})",
    "devices": lambda run: run.provider.device,
    "runtimes": lambda run: run.provider.runtime,
    "thread counts": lambda run: run.spec.threads or "default",
    "input shapes": _shapes,
    "optimisation levels": lambda run: run.spec.optimization,
    "provider options": lambda run: run.spec.options or "none",
}


def compare_runs(analyses: Sequence[Analysis], raced: Sequence[Change] | None = None) -> Comparison:
    """The first run is the baseline. `raced` takes the place of the runs' own latencies."""
    check_count(len(analyses))
    names = _names([analysis.run for analysis in analyses])
    changes = raced or [between_runs(analyses[0].latency, other.latency) for other in analyses[1:]]
    blocks = align(analyses)
    differences = tuple(_differences(blocks, analyses))
    warnings = (*_unlike(analyses), *_contradictions(analyses, changes))
    return Comparison(tuple(analyses), names, tuple(changes), bool(raced), blocks, differences, warnings)


def check_count(count: int) -> None:
    if not 2 <= count <= len(ascii_uppercase):
        raise RooflightError(f"A comparison takes 2 to {len(ascii_uppercase)} runs or models, and has {count}.")


def _names(runs: Sequence[Run]) -> tuple[str, ...]:
    telling = [subject for subject in _SUBJECTS if len(set(map(subject, runs))) > 1]
    words = (", ".join(filter(None, (subject(run) for subject in telling))) for run in runs)
    return tuple(f"{letter} ({text})" if text else letter for letter, text in zip(ascii_uppercase, words, strict=False))


def _differences(blocks: Sequence[Block], analyses: Sequence[Analysis]) -> Iterator[str]:
    for block in blocks:
        first = block.sides[0]
        notable = any(
            (s.time_ms or 0) >= _NOTABLE_SHARE * a.kernel_ms for s, a in zip(block.sides, analyses, strict=True)
        )
        for letter, side, analysis in zip(ascii_uppercase[1:], block.sides[1:], analyses[1:], strict=False):
            if not (first.kernels and side.kernels):
                continue
            if notable and side.compute_dtypes != first.compute_dtypes:
                before, after = (" and ".join(each.compute_dtypes) for each in (first, side))
                yield f"{block.name} computes in {before} in A, and in {after} in {letter}."
            as_asked = (first.providers, side.providers) == (
                (analyses[0].run.provider.used,),
                (analysis.run.provider.used,),
            )
            if side.providers != first.providers and not as_asked:
                before, after = (" and ".join(each.providers) for each in (first, side))
                yield f"{block.name} runs on {before} in A, and on {after} in {letter}."


def _contradictions(analyses: Sequence[Analysis], changes: Sequence[Change]) -> Iterator[str]:
    """The blocks come from traced runs and the verdict from untraced ones, and a machine can drift between them."""
    for letter, analysis, change in zip(ascii_uppercase[1:], analyses[1:], changes, strict=False):
        if change.ratio and analysis.kernel_ms and analyses[0].kernel_ms:
            ratio = analysis.kernel_ms / analyses[0].kernel_ms
            if max(ratio / change.ratio, change.ratio / ratio) > 1 + _DISAGREEMENT:
                yield (
                    f"{letter}'s kernel times differ from A's by {ratio - 1:+.0%}, and its latency by "
                    f"{change.ratio - 1:+.0%}. The blocks explain only the former."
                )


def _unlike(analyses: Sequence[Analysis]) -> Iterator[str]:
    runs = [analysis.run for analysis in analyses]
    for what, condition in _CONDITIONS.items():
        found = [str(condition(run) or "unknown") for run in runs]
        if len(set(found)) > 1:
            yield f"Unlike {what}: {'; '.join(f'{a} {text}' for a, text in zip(ascii_uppercase, found, strict=False))}."
    for letter, run in zip(ascii_uppercase, runs, strict=False):
        yield from (
            f"{letter}: {warning}" for warning in run.warnings if str(warning).startswith("The machine was busy")
        )
        yield from (f"{letter}: {caveat}." for caveat in run.provider.caveats)
