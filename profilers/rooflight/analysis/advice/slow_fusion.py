"""A fused kernel that an experiment found slower than the separate ops that it stands for."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, by_op, finding, kernels_take, time_ms, timed_kernels
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.backends.onnxruntime.names import DISABLED_OPTIMIZERS, OPTIMIZER_THAT_MAKES

_MAX_UNFUSED_SHARE = 0.8  # of the fused kernel's time; anything nearer is within the experiment's noise


def find(analysis: Analysis) -> Iterator[Finding]:
    run = analysis.run
    slower = [result for result in timed_kernels(analysis) if _unfused_share(result) < _MAX_UNFUSED_SHARE]
    for op, members in by_op(slower).items():
        gain_ms = sum((result.time_ms or 0) * (1 - _unfused_share(result)) for result in members)
        factor = time_ms(members) / (time_ms(members) - gain_ms)
        text = (
            f"{kernels_take(analysis, members, f'{op} kernel')}. Timed alone, this fused op takes "
            f"{units.number(factor, 2)} times as long as its parts do as separate ops. "
        )
        settings = {}
        if any(node.op == op for node in run.graph.nodes):
            text += "The model itself has the fused op, so export it without that fusion."
        elif optimizer := OPTIMIZER_THAT_MAKES.get(op):
            text += f"Turn off the runtime's {optimizer}."
            disabled = ";".join(filter(None, [run.spec.options.get(DISABLED_OPTIMIZERS), optimizer]))
            settings = {"options": run.spec.options | {DISABLED_OPTIMIZERS: disabled}}
        else:
            text += "The runtime made this fusion; a lower optimisation level turns it off, with others."
        yield finding(
            analysis, "slow-fusion", f"{op} is slower than its parts", text, gain_ms, members, settings=settings
        )


def _unfused_share(result: KernelResult) -> float:
    experiment = result.experiment
    if not experiment or not experiment.unfused_ms or min(experiment.unfused_ms, experiment.warm.op_ms) <= 0:
        return 1
    return experiment.unfused_ms / experiment.warm.op_ms
