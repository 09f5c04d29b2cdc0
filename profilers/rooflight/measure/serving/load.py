"""Puts a model in one dtype under load, at one setting after another. Each gets a process, and so a peak memory."""

import statistics
from dataclasses import replace

import numpy as np
from msgspec import structs

from rooflight import units
from rooflight.backends.concurrency import concurrency_for
from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import busy_warnings
from rooflight.backends.options import option_warnings
from rooflight.execution.executor import Reply
from rooflight.execution.worker.concurrent_calls import CallConcurrently, Served, Window
from rooflight.execution.worker.target import Target
from rooflight.limits import MIN_CALLS_FOR_P99
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.measure.prepare import prepare
from rooflight.measure.profile import prepare_and_check
from rooflight.measure.serving.batch_axes import find_batching
from rooflight.measure.serving.request import variant_of
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import Accuracy
from rooflight.records.serving import LoadCell, Setting, Variant


class LoadTest:
    """Prepares the context's model. Its outputs are checked against those of the model as given, if it is converted."""

    def __init__(self, context: ExecutionContext, metric_function: MetricFunction | None) -> None:
        self._context = context
        self.prepared, self._accuracy = _prepare(context, metric_function)
        self.batching = find_batching(self.prepared, context.spec)
        self.on_cpu = context.target.on_cpu
        self.has_streams = concurrency_for(context.target).HAS_STREAMS
        self._rounds: dict[Setting, list[Reply[Served]]] = {}

    def measure(self, setting: Setting, window: Window, stage: str) -> LoadCell:
        """Returns all that is known of the setting, with the calls of its earlier rounds."""
        context = self._context.on(self._target(setting)).within(stage)
        session = context.session_for(self.prepared)
        task = CallConcurrently(
            session, self.batching.axes, setting.batch, setting.concurrency, setting.sessions, window
        )
        reply = context.run(task)
        self._rounds.setdefault(setting, []).append(reply)
        return _pool(setting, self._rounds[setting])

    def variant(self) -> Variant | None:
        """Returns None if no setting has been measured."""
        infos = (replace(replies[0].result.info, threads=None) for replies in self._rounds.values())
        info = next(infos, None)
        return variant_of(self.prepared, self._context, info, self._accuracy) if info else None

    def code(self, setting: Setting) -> str:
        target = self._target(setting)
        path = self.prepared.conversion.path or str(self.prepared.model.path)
        return concurrency_for(target).serving_code(target, path, setting.concurrency, setting.sessions)

    def warnings(self) -> list[Diagnostic]:
        found = [*self.prepared.plan.warnings, *option_warnings(self._context.provider, self._context.spec.options)]
        for setting, (reply, *_) in self._rounds.items():
            asked, used = self._target(setting).threads, reply.result.info.threads
            if asked and used and used < asked:
                template = (
                    "The runtime uses at most {used} here, so settings that ask for more in all ran with that many."
                )
                found.append(diagnostic("threads-capped", template, used=units.count(used, "thread")))
        return found

    def busy_warnings(self) -> tuple[Diagnostic, ...]:
        replies = [reply for replies in self._rounds.values() for reply in replies]
        return busy_warnings(max(replies, key=lambda reply: reply.other_cores)) if replies else ()

    def _target(self, setting: Setting) -> Target:
        target = self._context.provider.configure(structs.replace(self._context.spec, threads=setting.threads))
        return concurrency_for(target).with_callers(target, setting.concurrency)


def _prepare(context: ExecutionContext, function: MetricFunction | None) -> tuple[PreparedModel, Accuracy | None]:
    if context.spec.dtype == "as-is":
        return prepare(context), None
    return prepare_and_check(context, function or context.spec.metric)


def _pool(setting: Setting, replies: list[Reply[Served]]) -> LoadCell:
    rounds = [reply.result for reply in replies]
    latencies_ms = [time_ms for each in rounds for time_ms in each.calls.latencies_ms]
    calls, seconds = len(latencies_ms), sum(each.calls.wall_s for each in rounds)
    p50_ms, p99_ms = np.percentile(latencies_ms, (50, 99)).tolist()
    return LoadCell(
        setting,
        calls,
        seconds,
        p50_ms,
        p99_ms if calls >= MIN_CALLS_FOR_P99 else None,
        max(latencies_ms),
        cpu_cores=sum(each.calls.cpu_s for each in rounds) / seconds,
        peak_memory_bytes=max(reply.result.calls.peak_memory_bytes or reply.peak_memory_bytes for reply in replies),
        python_share=statistics.fmean(each.empty_call_ms for each in rounds) / 1000 * calls / seconds,
        rounds=len(rounds),
        disturbed=any(reply.machine_was_busy for reply in replies),
    )
