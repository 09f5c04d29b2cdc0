"""Holds the original model's outputs, and compares other models with them."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.failures import InputsRejected, LimitReached, shorten_message
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import Value, load_values
from rooflight.measure.accuracy.results import CaseResult, Metric, MetricFunction, pool_by_output
from rooflight.measure.accuracy.tasks import (
    Case,
    CompareOutputs,
    Contender,
    SavedOutputs,
    SaveOutputs,
    compare_step,
    unmasked_positions,
)
from rooflight.models.dtypes.rounding import saturating_cast
from rooflight.models.metrics import SCORE_METRICS, Difference
from rooflight.models.prepared import PreparedModel
from rooflight.models.scores import find_score_outputs
from rooflight.models.skeleton import read_skeleton
from rooflight.records import elements
from rooflight.records.diagnostics import Diagnostic, diagnostic

logger = logging.getLogger(__name__)
T = TypeVar("T")


def as_given(context: ExecutionContext, run: Callable[[ExecutionContext], T]) -> T | None:
    """Runs the model as given on the CPU provider, or else on the chosen one. Returns None if neither loads it."""
    on_cpu = Target(custom_ops=context.target.custom_ops, threads=context.target.threads)
    for target in (on_cpu, context.target):
        try:
            return run(context.on(target))
        except (InputsRejected, LimitReached):
            raise
        except RooflightError as error:
            logger.debug("No reference outputs from %s: %s", target.name, error)
    return None


class Reference:
    """Computes the original's outputs for a case the first time that they are needed, and keeps them on disk."""

    def __init__(self, original: PreparedModel, context: ExecutionContext, metric: Metric) -> None:
        self._original, self._context, self._metric = original, context, metric
        self._saved: dict[Case, SavedOutputs] = {}
        self.random_outputs: set[str] = set()  # those that differ between two runs on one sample
        graph = original.model.graph
        self._recognised_scores = find_score_outputs(graph)
        self._scores = self._recognised_scores or (tuple(graph.outputs) if metric in SCORE_METRICS else ())

    def begin(self, cases: Sequence[Case], max_seconds: float) -> None:
        """Proves that the original runs on the timed inputs, and runs as many of the cases as the time allows."""
        self._save(list(cases), run_twice=False, must_accept=self._original.feeds, max_seconds=max_seconds)

    def runnable(self, cases: Sequence[Case], run_twice: bool = False) -> list[Case]:
        """Returns the cases on which the original runs. With `run_twice`, each is checked for random outputs."""
        if new := [case for case in cases if case not in self._saved]:
            self._save(new, run_twice)
        return self.finished(cases)

    def finished(self, cases: Sequence[Case]) -> list[Case]:
        """Returns the cases on which the original has run so far."""
        return [case for case in cases if case in self._saved and self._saved[case].failure is None]

    def failure(self, case: Case) -> str | None:
        """Returns what the runtime said, if the original was tried on a case and did not run."""
        said = self._saved[case].failure if case in self._saved else None
        return said and shorten_message(said)

    def metric_notes(self) -> Iterator[Diagnostic]:
        if self._metric in SCORE_METRICS and not self._recognised_scores:
            yield diagnostic(
                "scores-assumed",
                "No output looks like scores for classes or tokens, so {metric} reads the last axis of each as "
                "scores. For embeddings, choose cosine or l2 in {--metric}.",
                metric=self._metric,
            )

    def _save(
        self, cases: list[Case], run_twice: bool, must_accept: Path | None = None, max_seconds: float | None = None
    ) -> None:
        is_first = not any(each.files for each in self._saved.values())
        repeats = len(cases) if run_twice else int(is_first)
        task = SaveOutputs(self._context.target, self._original.path, cases, repeats, must_accept, max_seconds)
        saved = self._context.within("As given").run(task).result
        self._saved.update(zip(cases, saved, strict=False))
        if is_first:
            self.random_outputs.update(next((each.random for each in saved if each.files), ()))

    def compare(
        self, models: Sequence[Path], cases: Sequence[Case], target: Target | None = None
    ) -> list[list[CaseResult]]:
        """Returns each model's results for those of the cases on which the original runs."""
        cases = self.runnable(cases)
        context = self._context.on(target or self._context.target)
        contenders = [Contender(model, self._with_input_types_of(model, cases)) for model in models]
        if callable(self._metric):
            return [self._apply_function(self._metric, each, cases, context) for each in contenders]
        files = [self._saved[case].files for case in cases]
        task = CompareOutputs(context.target, contenders, files, self._scores, with_kl=self._metric == "kl")
        by_model = [
            [
                CaseResult(
                    case.name,
                    tuple(self._mark_random(step, case) for step in compared.steps),
                    failure=compared.failure and shorten_message(compared.failure),
                )
                for case, compared in zip(cases, results, strict=True)
            ]
            for results in context.run(task).result
        ]
        for results in by_model:
            self._require_scores(results)
        return by_model

    def _require_scores(self, results: Sequence[CaseResult]) -> None:
        """Refuses a metric that has nothing to measure, as it would call any model perfect."""
        outputs = [each for each in pool_by_output(results).values() if each.has_evidence]
        if self._metric in SCORE_METRICS and outputs and not any(each.rows or each.exact_values for each in outputs):
            raise MetricFailed(
                "metric-needs-scores",
                "The metric {metric} needs scores for two or more classes, or labels, and no output has those. "
                "Choose l2 or cosine in {--metric}.",
                metric=self._metric,
            )

    def _mark_random(self, step: Mapping[str, Difference], case: Case) -> dict[str, Difference]:
        random = {*self.random_outputs, *self._saved[case].random}
        return {
            name: Difference("random", each.types, non_finite=each.non_finite) if name in random else each
            for name, each in step.items()
        }

    def _with_input_types_of(self, model: Path, cases: Sequence[Case]) -> list[Case]:
        """Casts the feeds for a model that was converted along with some of its inputs, such as its KV cache."""
        graph = self._original.model.graph
        declared = {
            each.name: elements.from_onnx(each.type.tensor_type.elem_type) for each in read_skeleton(model).graph.input
        }
        changed = {name: to for name in graph.inputs if (to := declared.get(name)) and to != graph.value(name).dtype}
        if not changed:
            return list(cases)

        def cast(feeds: Path) -> Path:
            values = load_values(feeds)
            for name in changed.keys() & values.keys():
                values[name] = saturating_cast(np.asarray(values[name]), changed[name])
            return self._context.save_feeds(values)

        return [replace(case, steps=tuple(replace(s, feeds=cast(s.feeds)) for s in case.steps)) for case in cases]

    def _apply_function(
        self, function: MetricFunction, contender: Contender, cases: Sequence[Case], context: ExecutionContext
    ) -> list[CaseResult]:
        try:
            saved = context.run(SaveOutputs(context.target, contender.model, contender.cases)).result
        except RooflightError as error:
            return [CaseResult(case.name, failure=str(error)) for case in cases]
        results = []
        for case, outputs in zip(cases, saved, strict=True):
            if outputs.failure:
                results.append(CaseResult(case.name, failure=shorten_message(outputs.failure)))
                continue
            before, after = (list(map(load_values, each.files)) for each in (self._saved[case], outputs))
            steps = tuple(
                self._mark_random(compare_step(*each, self._scores, with_kl=False), case)
                for each in zip(case.steps, before, after, strict=True)
            )
            function_error = _call_metric(function, _whole_outputs(case, before), _whole_outputs(case, after), case)
            results.append(CaseResult(case.name, steps, function_error))
            for file in outputs.files:
                file.unlink()
        return results


def _whole_outputs(case: Case, steps: Sequence[dict[str, Value]]) -> dict[str, Value]:
    """Prepares a case's outputs for a user's function: padded positions are zero, and a prompt's steps are joined."""
    for step, outputs in zip(case.steps, steps, strict=True):
        for name, value in outputs.items():
            if (unmasked := unmasked_positions(step, name, value)) is not None:
                np.asarray(value)[~unmasked] = 0
    joined = dict(steps[0])
    for name, first in steps[0].items():
        if len(steps) > 1 and isinstance(first, np.ndarray) and first.ndim == 3:
            joined[name] = np.concatenate([np.asarray(outputs[name]) for outputs in steps], axis=1)
    return joined


class MetricFailed(RooflightError):
    """The metric cannot judge this model, or the user's function raised an error or did not return a number."""


def _call_metric(function: MetricFunction, before: dict[str, Value], after: dict[str, Value], case: Case) -> float:
    try:
        error = float(function(before, after))
    except Exception as cause:
        raise MetricFailed(
            "metric-failed",
            "Your metric function failed on {sample}: {cause}. It is given the reference's outputs and the changed "
            "model's, each a dict of arrays by name, and must return one number, where lower is better.",
            sample=case.name,
            cause=repr(cause),
        ) from cause
    return math.inf if math.isnan(error) else error
