"""Tests a verdict with a profile's own experiment, but afresh, for longer, and on the kernels' real operands."""

from collections.abc import Sequence
from dataclasses import replace

from rooflight.analysis.results import Analysis
from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.experiments.confirm.conclusion import conclude
from rooflight.experiments.confirm.isolate import as_executed, as_written, reopened
from rooflight.experiments.confirm.results import Confirmation
from rooflight.experiments.confirm.subject import Subject, one_instance
from rooflight.measure.ceilings.memory import cache_capacities
from rooflight.measure.op_experiment import Effort, Op, time_ops
from rooflight.models.prepared import PreparedModel
from rooflight.models.subgraphs import with_constant_shape_inputs
from rooflight.records.experiment import OpExperiment, Timings

_EFFORT = Effort(seconds=0.06, cold_calls=5, budget_s=3600)
_ROUNDS = 3  # A machine can be slow for a moment, and that must not fall on the op alone, or on the copy.


def confirm(analysis: Analysis, kernel_indices: Sequence[int], control: Control) -> Confirmation:
    subject = _with_moving_members(one_instance(analysis, kernel_indices))
    with reopened(analysis.run, control) as (prepared, context), exclusive(control, context.spec.timeout_s):
        experiments = _time_members(subject, prepared, context)
        cache_bytes = sum(cache_capacities(context.target).values())
    return conclude(subject, experiments, cache_bytes or None)


def _with_moving_members(subject: Subject) -> Subject:
    """Leaves out views, which move nothing."""
    members = tuple(member for member in subject.members if member.cost.bytes != 0)
    if not members:
        template = "{name} moves no data, so there is no copy to set beside it. Choose another kernel."
        raise RooflightError("kernel-moves-nothing", template, name=subject.name)
    if any(member.cost.bytes is None for member in members):
        template = (
            "{name} moves an unknown number of bytes, so there is no copy to set beside it. Choose another kernel."
        )
        raise RooflightError("kernel-bytes-unknown", template, name=subject.name)
    return replace(subject, members=members)


def _time_members(subject: Subject, prepared: PreparedModel, context: ExecutionContext) -> list[OpExperiment]:
    groups = [[member.kernel] for member in subject.members]
    executed = as_executed(prepared, context, groups)
    models = executed or (as_written(prepared, context, group) for group in groups)
    ops = []
    for member, model in zip(subject.members, models, strict=True):
        if model is None:
            template = "{name} was added by the runtime, and cannot run alone. Choose another kernel."
            raise RooflightError("kernel-has-no-source", template, name=member.kernel.name)
        ops.append(
            Op(
                with_constant_shape_inputs(model),
                sum(filter(None, member.cost.reads)),
                sum(filter(None, member.cost.writes)),
            )
        )
    experiments = []
    for member, result in zip(subject.members * _ROUNDS, time_ops(context, ops * _ROUNDS, _EFFORT)[0], strict=True):
        if isinstance(result, RooflightError):
            raise RooflightError(
                "kernel-fails-alone", "{name} could not run alone. {cause}", name=member.kernel.name, cause=result
            )
        experiments.append(result)
    return [_best_of(experiments[index :: len(ops)]) for index in range(len(ops))]


def _best_of(rounds: Sequence[OpExperiment]) -> OpExperiment:
    """Takes each time from its least disturbed round."""

    def best(timings: Sequence[Timings]) -> Timings:
        return Timings(
            min(each.op_ms for each in timings),
            min(each.stream_ms for each in timings),
            min(each.call_ms for each in timings),
        )

    near_ms = min((each.near_ms for each in rounds if each.near_ms), default=None)
    return OpExperiment(best([each.warm for each in rounds]), best([each.cold for each in rounds]), near_ms=near_ms)
