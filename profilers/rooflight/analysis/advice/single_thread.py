"""A kernel that an experiment found no faster on all the run's threads than on one."""

from collections.abc import Iterator

from rooflight.analysis.advice.finding import Finding, by_op, finding, kernels_take, time_ms, timed_kernels
from rooflight.analysis.advice.threads import usable_threads
from rooflight.analysis.results import Analysis, KernelResult

_MIN_SPEEDUP = 1.15  # that a second thread brings to a kernel which uses it
_MIN_KERNEL_MS = 0.1  # a runtime is right to keep a shorter one on one thread


def find(analysis: Analysis) -> Iterator[Finding]:
    threads = usable_threads(analysis.run)
    for op, members in by_op(filter(_uses_one_thread, timed_kernels(analysis))).items() if threads > 1 else ():
        text = (
            f"{kernels_take(analysis, members, f'{op} kernel')} on one thread: timed alone, this op is no faster on "
            f"{threads} threads than on 1, so the other cores wait. More threads will not help. Write it with ops "
            "that the runtime runs in parallel, or serve several requests at once. The gain assumes perfect scaling."
        )
        yield finding(
            analysis, "single-thread", f"{op} runs on one thread", text, time_ms(members) * (1 - 1 / threads), members
        )


def _uses_one_thread(result: KernelResult) -> bool:
    experiment = result.experiment
    if result.verdict.bound != "compute" or not experiment or not experiment.one_thread_ms:
        return False
    return experiment.warm.op_ms > _MIN_KERNEL_MS and experiment.one_thread_ms < _MIN_SPEEDUP * experiment.warm.op_ms
