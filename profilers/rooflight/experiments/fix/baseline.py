"""The model that a trial begins with, against which every candidate's outputs and speed are judged."""

from dataclasses import replace
from functools import cached_property

from msgspec import structs

from rooflight.analysis.analyse import analyse
from rooflight.analysis.results import Analysis
from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.experiments.fix.check import ErrorReport, rounding_allowance
from rooflight.experiments.fix.evaluation import Evaluator
from rooflight.experiments.fix.fix import on_file
from rooflight.experiments.fix.precision.keep import kept_nodes
from rooflight.experiments.fix.prediction import predict_ms
from rooflight.experiments.fix.request import FixRequest
from rooflight.experiments.fix.results import OutputCheck
from rooflight.experiments.fix.setup import Setup
from rooflight.experiments.profile import measure
from rooflight.measure.accuracy.results import finite_or_none
from rooflight.measure.prepare import prepare
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.graph import Graph

QUANTIZING_OPS = ("QuantizeLinear", "DynamicQuantizeLinear")
PREDICTION_RUNS = 5  # Findings need each kernel's share of the time, which a few runs give.


def load(context: ExecutionContext) -> Setup:
    """Returns the model in the context's dtype, with inputs on which its provider runs it."""
    prepared = prepare(context)
    if prepared.conversion.converted_nodes:
        converted = on_file(prepared, prepared.path)
        prepared = replace(converted, model=replace(converted.model, name=prepared.model.name))
    return Setup(prepared, context)


class Baseline:
    def __init__(self, setup: Setup, request: FixRequest) -> None:
        kept_nodes(setup.prepared.model.graph, request.keep)  # A mistyped pattern is refused before any long work.
        self.setup = setup
        self._has_budget = request.error_budget is not None
        self.warnings: list[Diagnostic] = list(setup.prepared.plan.warnings)
        budget, metric = request.error_budget, request.metric_function or setup.context.spec.metric
        self.allowed_error = rounding_allowance(setup.prepared.model.graph) if budget is None else budget
        self.evaluator = Evaluator(setup.prepared, setup.context, "l2" if budget is None else metric)
        if self.evaluator.metric != metric:
            template = "{--metric} was not used: without {--error-budget}, only rounding is allowed, judged by L2."
            self.warnings.append(diagnostic("metric-needs-budget", template))

    @cached_property
    def can_check(self) -> bool:
        """Tells whether any output is steady enough to compare, and warns of those that are not."""
        if random := self.evaluator.random_outputs:
            template = "Not checked, as two runs of the model as given differ there: {outputs}."
            self.warnings.append(diagnostic("random-outputs", template, outputs=", ".join(map(repr, random))))
        return self.evaluator.can_check

    def why_rejected(self, report: ErrorReport) -> Diagnostic | None:
        """Returns why a checked model may not be kept, and names the error budget if one could admit it."""
        reason = report.why_rejected(self.allowed_error)
        if reason is None or self._has_budget or reason.code != "check-past-budget":
            return reason
        template = "{cause} That covers rounding only, and {--error-budget} allows more."
        if any(node.op in QUANTIZING_OPS for node in self.setup.prepared.model.graph.nodes):
            template += " In a quantized model, even an exact rewrite moves some values by a whole quantization step."
        return diagnostic(reason.code, template, cause=reason)

    def predict_ms(self, fix: str, before: Graph, after: Graph) -> float | None:
        return predict_ms(self._analysis, fix, before, after) if self._analysis else None

    @cached_property
    def _analysis(self) -> Analysis | None:
        """Profiles the model briefly. The run is not stored."""
        context = self.setup.context
        try:
            run = measure(structs.replace(context.spec, runs=PREDICTION_RUNS), context.control.within("Predicting"))
        except RooflightError as error:
            template = "No gain was predicted, as the model could not be profiled. {cause}"
            self.warnings.append(diagnostic("no-prediction", template, cause=error))
            return None
        self.warnings += [warning for warning in run.warnings if warning.code == "doctor-failed"]
        return analyse(run)


def as_output_check(report: ErrorReport) -> OutputCheck:
    return OutputCheck(
        metric=report.metric,
        error=finite_or_none(report.error),
        from_real_data=report.from_real_data,
        samples=report.samples,
        held_out=report.held_out,
        worst_error=finite_or_none(report.worst.error),
        worst_sample=report.worst.sample,
        l2=finite_or_none(report.l2),
        cosine=finite_or_none(report.cosine),
        top1=report.top1,
        variations={each.name: finite_or_none(each.error) for each in report.variations},
    )
