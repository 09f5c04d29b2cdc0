"""Holds the original model's outputs, and compares other models with them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.failures import shorten_message
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import Value, load_values, save_values
from rooflight.measure.accuracy.results import CaseResult, Metric, MetricFunction
from rooflight.measure.accuracy.tasks import Case, CompareOutputs, Contender, SavedOutputs, SaveOutputs, has_positions
from rooflight.models.dtypes.rounding import saturating_cast
from rooflight.models.metrics import Difference
from rooflight.models.prepared import PreparedModel
from rooflight.models.scores import find_score_outputs
from rooflight.models.skeleton import read_skeleton
from rooflight.records import elements


class Reference:
    """Computes the original's outputs for a case the first time that they are needed, and keeps them on disk."""

    def __init__(self, original: PreparedModel, context: ExecutionContext, metric: Metric) -> None:
        self._original, self._context, self._metric = original, context, metric
        self._saved: dict[Case, SavedOutputs] = {}
        self.random_outputs: set[str] = set()  # those that differ between two runs on one sample

    def runnable(self, cases: Sequence[Case], run_twice: bool = False) -> list[Case]:
        """Returns the cases on which the original runs. With `run_twice`, each is checked for random outputs."""
        if new := [case for case in cases if case not in self._saved]:
            is_first = not any(each.files for each in self._saved.values())
            twice = new if run_twice else new[:1] if is_first else []
            task = SaveOutputs(self._context.target, self._original.path, new, tuple(case.name for case in twice))
            saved = self._context.within("As given").run(task).result
            self._saved.update(zip(new, saved, strict=True))
            if is_first:
                self.random_outputs.update(saved[0].random)
        return [case for case in cases if not self._saved[case].failure]

    def failure(self, case: Case) -> str:
        """Returns what the runtime said when the original did not run on a case."""
        return shorten_message(self._saved[case].failure or "")

    def compare(
        self, models: Sequence[Path], cases: Sequence[Case], target: Target | None = None
    ) -> list[list[CaseResult]]:
        """Returns each model's results for those of the cases on which the original runs."""
        cases = self.runnable(cases)
        context = self._context.on(target or self._context.target)
        contenders = [Contender(model, self._with_input_types_of(model, cases)) for model in models]
        if callable(self._metric):
            return [self._apply_function(self._metric, each, cases, context) for each in contenders]
        scores = find_score_outputs(self._original.model.graph, self._metric)
        files = [self._saved[case].files for case in cases]
        task = CompareOutputs(context.target, contenders, files, scores, with_kl=self._metric == "kl")
        return [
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
            values, path = load_values(feeds), self._context.new_folder() / "feeds.npz"
            for name in changed.keys() & values.keys():
                values[name] = saturating_cast(np.asarray(values[name]), changed[name])
            save_values(path, values)
            return path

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
            before, after = _whole_outputs(case, self._saved[case].files), _whole_outputs(case, outputs.files)
            results.append(CaseResult(case.name, function_error=_call_metric(function, before, after, case)))
            for file in outputs.files:
                file.unlink()
        return results


def _whole_outputs(case: Case, files: Sequence[Path]) -> dict[str, Value]:
    """Loads a case's outputs for a user's function: padded positions are zero, and a prompt's steps are joined."""
    steps = [load_values(file) for file in files]
    for step, outputs in zip(case.steps, steps, strict=True):
        if step.unmasked:
            unmasked = np.load(step.unmasked)
            for value in outputs.values():
                if isinstance(value, np.ndarray) and has_positions(value, unmasked.shape):
                    value[~unmasked] = 0
    joined = dict(steps[0])
    for name, first in steps[0].items():
        if len(steps) > 1 and isinstance(first, np.ndarray) and first.ndim == 3:
            joined[name] = np.concatenate([np.asarray(outputs[name]) for outputs in steps], axis=1)
    return joined


class MetricFailed(RooflightError):
    """The user's metric function raised an error, or did not return a number."""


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
