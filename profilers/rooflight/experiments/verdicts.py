"""Settles by experiment the verdicts that the model of the machine leaves undecided, for the ops that hold the time."""

import logging
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from rooflight.analysis.advice.threads import usable_threads
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.analysis.verdict import is_near_flop_peak
from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.measure.ceilings.cached import is_idle_again
from rooflight.measure.ceilings.measure import conditions_key
from rooflight.measure.op_experiment import Effort, Op, time_ops
from rooflight.measure.replay.isolated import signature
from rooflight.models import stand_ins
from rooflight.models.subgraphs import Subgraph
from rooflight.records.experiment import OpExperiment
from rooflight.records.kernel import OPENVINO_DOMAIN
from rooflight.records.ops import LAYER_DOMAIN, PRODUCT_OPS
from rooflight.store import cache

logger = logging.getLogger(__name__)

EFFORT = Effort(seconds=0.015, cold_calls=3, budget_s=1.5)
_MAX_OPS = 12
_MIN_SHARE = 0.01  # of the kernel time, for all the kernels with one op and shape
_MIN_CALL_MS, _MAX_CALL_MS = 0.015, 150
_SURELY_BANDWIDTH = 1.25  # times the memory time; the margin to the rule's factor of two is for drift


class Remembered(msgspec.Struct):
    """What is known under one set of conditions."""

    ops: dict[str, OpExperiment | None] = {}  # by signature; None for an op that cannot run alone
    models: list[str] = []  # those that have had their experiments
    busy_at: float | None = None


def run_experiments(analysis: Analysis, context: ExecutionContext) -> tuple[OpExperiment, ...]:
    """Each distinct op and shape is tried once. A model gets one budget, so its later profiles only look results up."""
    run = analysis.run
    alike = _by_signature(analysis)
    key = f"{conditions_key(context, run.provider)} {context.target.config} {run.spec.dtype}"
    known = cache.load("experiments", key, Remembered) or Remembered()
    if is_idle_again(known.busy_at):
        known = Remembered()
    model = f"{run.model.fingerprint} {[info.shape for info in run.inputs]} {run.spec.optimization}"
    if model not in known.models:
        chosen = [each for each in _undecided(analysis, alike) if each not in known.ops]
        _try_ops(analysis, context, {each: alike[each][0] for each in chosen}, known)
        known.models.append(model)
        with suppress(RooflightError):  # on a full disk, the results still serve this run
            cache.save("experiments", key, known)
    found = ((known.ops.get(each), results) for each, results in alike.items())
    return tuple(replace(each, kernels=tuple(r.kernel.name for r in results)) for each, results in found if each)


def _as_op(result: KernelResult, analysis: Analysis, model: Subgraph | None) -> Op | None:
    """Describes the experiment for a kernel, given the kernel as a model of its own."""
    kernel, graph = result.kernel, analysis.run.graph
    read_bytes, written_bytes = (sum(filter(None, sizes)) for sizes in (result.cost.reads, result.cost.writes))
    if not model or not read_bytes + written_bytes:
        return None
    is_fusion = kernel.domain in ("", "com.microsoft") and not any(op in kernel.op for op in PRODUCT_OPS)
    unfused = stand_ins.unfused_alone(kernel, graph) if is_fusion else None
    return Op(model, read_bytes, written_bytes, unfused, try_one_thread=usable_threads(analysis.run) > 1)


def _by_signature(analysis: Analysis) -> dict[str, list[KernelResult]]:
    alike: dict[str, list[KernelResult]] = {}
    for result in analysis.kernels:
        has_work = result.counted and result.bytes and result.kernel.timing not in ("host", "partition")
        if has_work and result.time_ms and result.time_ms >= _MIN_CALL_MS / 2 * result.kernel.calls:
            # OpenVINO calls every element-wise layer Eltwise, so the model's own ops tell them apart.
            ops = [analysis.run.graph.by_name[name].op for name in result.kernel.source_nodes]
            alike.setdefault(f"{signature(result.kernel)} {ops}", []).append(result)
    return alike


def _undecided(analysis: Analysis, alike: dict[str, list[KernelResult]]) -> list[str]:
    """Gives the signatures that are worth an experiment, with the most time first.

    Slow kernels get one for their cause.
    """
    times_ms = {}
    for each, results in alike.items():
        time_ms = sum(result.time_ms or 0 for result in results)
        if time_ms >= _MIN_SHARE * analysis.kernel_ms and 2 * sum(map(_is_undecided, results)) >= len(results):
            times_ms[each] = time_ms
    return sorted(times_ms, key=lambda each: -times_ms[each])[:_MAX_OPS]


def _is_undecided(result: KernelResult) -> bool:
    limits, time_ms = result.verdict.limits, result.time_ms or 0
    if result.verdict.bound in ("unknown", "overhead") or is_near_flop_peak(limits, time_ms):
        return False
    return (
        time_ms > _SURELY_BANDWIDTH * (limits.memory_ms or 0)
        and _MIN_CALL_MS <= time_ms / result.kernel.calls <= _MAX_CALL_MS
    )


def _try_ops(analysis: Analysis, context: ExecutionContext, chosen: dict[str, KernelResult], known: Remembered) -> None:
    ops = {each: op for each, result in chosen.items() if (op := _as_op(result, analysis, _stand_in(result, analysis)))}
    if not ops:
        return
    try:
        results, busy = time_ops(context, list(ops.values()), EFFORT)
    except RooflightError as error:
        logger.debug("The experiments failed, so the verdicts stay modelled: %s", error)
        return
    for each, result in zip(ops, results, strict=False):
        logger.debug("%s alone: %s", chosen[each].kernel.name, result)
        if isinstance(result, RooflightError):
            known.ops[each] = None
        else:  # beside other work, every op seems to gain nothing from more threads
            known.ops[each] = replace(result, one_thread_ms=None) if busy else result
    if busy:
        known.busy_at = time.time()


def _stand_in(result: KernelResult, analysis: Analysis) -> Subgraph | None:
    """An OpenVINO layer is no ONNX op, so it is made again from its source nodes, unless a conversion changed those."""
    if result.kernel.domain not in (OPENVINO_DOMAIN, LAYER_DOMAIN):
        return stand_ins.kernel_alone(result.kernel, analysis.run.graph)
    converted = analysis.run.conversion.converted_nodes
    return None if converted else stand_ins.source_nodes_alone(result.kernel, analysis.run.graph)
