"""Judges measurements against what is known in advance. Nothing here measures."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rooflight import units
from rooflight.analysis.results import ABOVE_PEAK, Analysis, Category, KernelResult
from rooflight.analysis.times import time_of
from rooflight.analysis.warnings import fell_back
from rooflight.execution.worker.values import Value
from rooflight.experiments.doctor.models import BIAS_ADD, LARGE_PRODUCT, LAYER_OPS, SMALL_PRODUCT, TINY_OPS
from rooflight.measure.startup import describe_change
from rooflight.models.metrics import measure_difference
from rooflight.records.kernel import Kernel
from rooflight.records.run import Run

MAX_OUTPUT_ERROR = 0.01  # in relative L2; it allows for a device that computes fp32 models in TF32 or fp16
MAX_TIME_RATIO = 1.5  # between two ways of timing the same work
MIN_GROWTH = 2.5  # for eight times the work; a large GPU is not full at the smaller size
_BEYOND_NOISE_RATIO = 20  # between two best times, which other programs cannot explain
_VERDICT_NAMES: dict[Category, str] = {
    "compute": "compute-bound",
    "bandwidth": "bandwidth-bound",
    "overhead": "overhead-bound",
    "slow": "a slow kernel",
    "unknown": "without a verdict",
}


class Outcome(NamedTuple):
    ok: bool
    detail: str
    is_certain: bool = False  # other programs cannot have caused this failure


def outputs_match(reference: Mapping[str, Value], outputs: Mapping[str, Value]) -> Outcome:
    differences = [measure_difference(expected, outputs.get(name)) for name, expected in reference.items()]
    if any(each.status != "compared" or each.non_finite for each in differences):
        return _certain_failure("An output is missing, has another shape than on the CPU, or holds NaN or Inf.")
    error = max(each.error for each in differences)
    detail = f"The relative error against NumPy on the CPU is {units.number(error, 2)} (limit {MAX_OUTPUT_ERROR})."
    return Outcome(error <= MAX_OUTPUT_ERROR, detail, is_certain=True)


def ran_on_the_device(analysis: Analysis) -> Outcome:
    provider, graph = analysis.run.provider.used, analysis.run.graph
    if on_cpu := [result.kernel.op for result in analysis.kernels if fell_back(analysis, result)]:
        return _certain_failure(f"These fell back to the CPU: {', '.join(dict.fromkeys(on_cpu))}.")
    for node in (node for node in graph.nodes if node.op in LAYER_OPS):
        if reason := _why_untimed(analysis, node.name):
            return _certain_failure(reason)
    return Outcome(True, f"{', '.join(LAYER_OPS)} each ran on {provider} and have a time. Nothing fell back.")


def second_start_matches(run: Run, first: Sequence[Mapping[str, Value]], second: Mapping[str, Value]) -> Outcome:
    """`run` has tried the provider's compile cache, if it has one. A driver may keep one too, so all start twice."""
    for warning in run.warnings:
        if warning.code in ("compile-cache-faulty", "cached-start-unknown"):
            return _certain_failure(str(warning).removesuffix(" This profile did not use it."))
    if describe_change(first[:1], first[1]):
        return _certain_failure("Two runs of one session give different outputs.")
    if change := describe_change(first, second):
        return _certain_failure(f"In a second process, {change}")
    if run.startup.cached_compile_ms is None:
        return Outcome(True, "A second process gives the same outputs. No compile cache was written.")
    cached = units.ms(run.startup.cached_compile_ms)
    return Outcome(True, f"A second process gives the same outputs, also from the compile cache (in {cached}).")


def waits(side: int, queued_ms: float, waited_ms: float) -> Outcome:
    """Both are best times. Queued runs that seem faster than the device can work were not waited for."""
    detail = (
        f"A {side}×{side} product takes {units.ms(queued_ms)} when queued and waited for, "
        f"and {units.ms(waited_ms)} in a loop that reads its outputs."
    )
    return Outcome(_agree(queued_ms, waited_ms), detail, is_certain=waited_ms > _BEYOND_NOISE_RATIO * queued_ms)


def time_grows(analysis: Analysis, side: int) -> Outcome:
    if reason := _why_untimed(analysis, SMALL_PRODUCT) or _why_untimed(analysis, LARGE_PRODUCT):
        return _certain_failure(reason)
    small_ms, large_ms = _time_ms(analysis, SMALL_PRODUCT), _time_ms(analysis, LARGE_PRODUCT)
    detail = (
        f"Products of side {side // 2} and {side}, with 8 times the work, take {units.ms(small_ms)} and "
        f"{units.ms(large_ms)}."
    )
    return Outcome(0 < MIN_GROWTH * small_ms <= large_ms, detail)


def time_matches_loop(analysis: Analysis, side: int, waited_ms: float) -> Outcome:
    if reason := _why_untimed(analysis, LARGE_PRODUCT):
        return _certain_failure(reason)
    time_ms = _time_ms(analysis, LARGE_PRODUCT)
    detail = (
        f"A {side}×{side} product takes {units.ms(time_ms)} in a profile, "
        f"and {units.ms(waited_ms)} in a loop that reads its outputs."
    )
    return Outcome(_agree(time_ms, waited_ms), detail)


def known_verdicts(analysis: Analysis) -> Outcome:
    if reason := _why_untimed(analysis, LARGE_PRODUCT) or _why_untimed(analysis, BIAS_ADD):
        return _certain_failure(reason)
    if unknown := _unknown_ceilings(analysis):
        return _certain_failure(unknown)
    large, add = _main_kernel(analysis, LARGE_PRODUCT), _main_kernel(analysis, BIAS_ADD)
    cases: list[tuple[str, KernelResult, Category]] = [
        ("The large product", large, "compute"),
        (f"A bias add that moves {units.size(add.bytes)}", add, "bandwidth"),
    ]
    # The first tiny op finds the caches cold, and some may be too short to time.
    tiny = [result for name in TINY_OPS for result in _kernels_of(analysis, name) if result.time_ms]
    if tiny:
        median = sorted(tiny, key=lambda result: result.time_ms or 0)[(len(tiny) - 1) // 2]
        cases.append(("A softmax of two numbers", median, "overhead"))
    sentences = [
        f"{subject} is {_VERDICT_NAMES[result.verdict.category]}"
        + (
            "."
            if result.verdict.category == known
            else f", and should be {_VERDICT_NAMES[known]} ({_figures(result)})."
        )
        for subject, result, known in cases
    ]
    if not tiny:
        sentences.append("A softmax of two numbers is too short to time.")
    return Outcome(all(result.verdict.category == known for _, result, known in cases), " ".join(sentences))


def under_the_roof(analysis: Analysis) -> Outcome:
    if unknown := _unknown_ceilings(analysis):
        return _certain_failure(unknown)
    names = (LARGE_PRODUCT, SMALL_PRODUCT, BIAS_ADD)
    if reason := next(filter(None, (_why_untimed(analysis, name) for name in names)), None):
        return _certain_failure(reason)
    large, small, add = (_main_kernel(analysis, name).verdict.efficiency for name in names)
    ceilings, dtype = analysis.run.ceilings, _main_kernel(analysis, LARGE_PRODUCT).compute_dtype
    peak = f"{units.number(ceilings.gflops.get(dtype))} GFLOP/s in {dtype}"
    detail = (
        f"The products reach {units.percent(small)} and {units.percent(large)} of their roofs, and the bias add "
        f"{units.percent(add)} (limit {units.percent(ABOVE_PEAK)}). The ceilings are "
        f"{peak}, and {units.gbps(ceilings.dram_gbps)} from DRAM."
    )
    if large is None or add is None:
        return Outcome(False, detail)
    return Outcome(max(large, small or 0, add) <= ABOVE_PEAK, detail)


def adds_up(kernels: Sequence[Kernel], latency_ms: float, how: str) -> Outcome:
    """`how` says where the kernels' times come from."""
    if untimed := [kernel for kernel in kernels if not kernel.samples_ms]:
        return _certain_failure(f"{untimed[0].op} has no time. {untimed[0].note or ''}".strip())
    total_ms = sum(time_of(kernel).time_ms or 0 for kernel in kernels)
    detail = (
        f"{how}, the ops of an unfused chain add up to {units.ms(total_ms)}, "
        f"{units.percent(total_ms / latency_ms)} of its {units.ms(latency_ms)} latency."
    )
    return Outcome(_agree(total_ms, latency_ms), detail)


def _certain_failure(detail: str) -> Outcome:
    return Outcome(False, detail, is_certain=True)


def _agree(first_ms: float, second_ms: float) -> bool:
    return 0 < max(first_ms, second_ms) <= MAX_TIME_RATIO * min(first_ms, second_ms)


def _kernels_of(analysis: Analysis, node: str) -> list[KernelResult]:
    """Leaves out what the runtime added around the node, such as a copy or a change of layout."""
    results = (result for result in analysis.kernels if result.counted and not result.kernel.added)
    return [result for result in results if node in result.kernel.source_nodes]


def _main_kernel(analysis: Analysis, node: str) -> KernelResult:
    return max(_kernels_of(analysis, node), key=lambda result: result.time_ms or 0)


def _time_ms(analysis: Analysis, node: str) -> float:
    return sum(result.time_ms or 0 for result in _kernels_of(analysis, node))


def _why_untimed(analysis: Analysis, node: str) -> str | None:
    op, results = analysis.run.graph.by_name[node].op, _kernels_of(analysis, node)
    if not results:
        return f"No kernel of the profile is traced to the {op}."
    for result in results:
        if result.time_ms is None:
            return f"The {op} has no time. {result.kernel.note or ''}".strip()
        if result.kernel.timing in ("host", "partition"):
            causes = [str(each) for each in analysis.run.warnings if each.code == "ops-not-listed"]
            return " ".join([f"The {op} has no time of its own on the device.", *causes])
    return None


def _unknown_ceilings(analysis: Analysis) -> str | None:
    """A profile may also ask for the peak of int8, for its advice. These checks do not need that one."""
    failures = (each for each in analysis.run.warnings if each.code == "ceiling-unknown")
    return " ".join(str(each) for each in failures if each.parameters["name"] != "int8") or None


def _figures(result: KernelResult) -> str:
    return f"it takes {units.ms(result.time_ms)}, where the ceilings allow {units.ms(result.verdict.limits.best_ms)}"
