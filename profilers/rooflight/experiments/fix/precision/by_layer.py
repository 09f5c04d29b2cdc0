"""Searches layer by layer: measures what each recipe costs and saves, and takes the best bargains first."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain

from rooflight import units
from rooflight.backends.context import ExecutionContext
from rooflight.execution.worker.target import Target
from rooflight.experiments.fix.fix import Candidate, on_file
from rooflight.experiments.fix.precision.curve import Curve
from rooflight.experiments.fix.precision.ranking import plan_of, rank_steps, saving_ms, uniform_plan, useful_recipes
from rooflight.experiments.fix.precision.results import LayerOption
from rooflight.experiments.fix.precision.saturation import choose_int8_scheme
from rooflight.experiments.fix.precision.savings import LayerTimes, measure_savings
from rooflight.experiments.fix.precision.walk import Walk
from rooflight.models.dtypes.int8 import FULL_RANGE
from rooflight.models.dtypes.mixed.quantizer import Quantizer
from rooflight.models.dtypes.mixed.recipes import LAYER_RECIPES, Blockwise, Plan
from rooflight.models.dtypes.mixed.statistics import Calibration
from rooflight.models.dtypes.mixed.tasks import EstimateErrors
from rooflight.models.ir import to_proto
from rooflight.models.prepared import PreparedModel
from rooflight.models.weights import save_model

# Each stage gets this share of the time that is left, up to so many seconds.
TIMING_SHARE, MAX_TIMING_S = 0.1, 8
PROBING_SHARE, MAX_PROBING_S, MIN_PROBING_S = 0.15, 15, 0.5
NEEDS_EXACT_INT8 = (
    "Its weights use all 8 bits, which this device multiplies exactly. An x86 CPU without VNNI does not: "
    "run fix on such a CPU if the model is to run there."
)


class LayerSearch:
    def __init__(
        self,
        prepared: PreparedModel,
        context: ExecutionContext,
        calibration: Calibration,
        curve: Curve,
        deadline: float,
    ) -> None:
        self._prepared, self._context, self._curve, self._deadline = prepared, context, curve, deadline
        self._quantizer = Quantizer(calibration, choose_int8_scheme(context), context.new_folder())
        self._times: dict[str, LayerTimes] = {}
        self._errors: dict[str, dict[str, float]] = {}

    def run(self, recipes: Sequence[str], try_every_layer: bool) -> None:
        """Adds points to the curve. With `try_every_layer`, one has even the layers that gain nothing quantized."""
        calibration, scheme = self._quantizer.calibration, self._quantizer.scheme
        nearest = Quantizer(calibration, scheme, self._context.new_folder(), use_gptq=False)
        seconds = min(MAX_TIMING_S, TIMING_SHARE * self._seconds_left())
        self._times = measure_savings(self._context, nearest, recipes, seconds)
        useful = {name: found for name, times in self._times.items() if (found := useful_recipes(times))}
        if useful and self._seconds_left():
            self._errors = self._estimate_errors(useful)
        steps = rank_steps(self._times, self._errors)
        walk = Walk(steps, self._curve.allowed_error)
        uniform = uniform_plan(self._times, self._errors, self._curve.allowed_error)
        if uniform and uniform != plan_of(steps) and self._seconds_left():
            self._measure(uniform, saving_ms(self._times, uniform))
        for count in chain(walk.toward_budget(), walk.along_curve()):
            if not self._seconds_left():
                return
            walk.errors[count] = self._measure(plan_of(steps[:count]), walk.saved_ms[count])
        # A convolution that gains nothing alone may still gain by keeping a chain in int8.
        rest = {
            name: _fastest(times)
            for name, times in self._times.items()
            if times.saved_ms and name not in useful and (try_every_layer or self._op(name) == "Conv")
        }
        if rest and (steps or try_every_layer) and self._seconds_left():
            self._measure(plan_of(steps) | rest, None)

    def options(self) -> tuple[LayerOption, ...]:
        """Lists each layer's useful recipes, or its fastest if none is useful."""
        nodes, chosen = self._prepared.model.graph.by_name, self._curve.best.plan if self._curve.best else {}
        options = []
        for name, times in self._times.items():
            node = nodes.get(self._quantizer.calibration.split_from.get(name, name))
            errors = self._errors.get(name, {})
            for recipe in errors or ([_fastest(times)] if times.saved_ms else []):
                figures = errors.get(recipe), times.saved_ms[recipe], chosen.get(name) == recipe
                options.append(LayerOption(name, node.module if node else "", self._op(name), recipe, *figures))
        return tuple(options)

    def _estimate_errors(self, recipes: dict[str, list[str]]) -> dict[str, dict[str, float]]:
        pairs = self._prepared.plan.cache_pairs
        task = EstimateErrors(
            calibration=self._quantizer.calibration,
            scheme=self._quantizer.scheme.description,
            recipes=recipes,
            samples=self._curve.judging_samples,
            cache_names=[*pairs, *pairs.values()],
            seconds=min(MAX_PROBING_S, max(MIN_PROBING_S, PROBING_SHARE * self._seconds_left())),
            target=probe_target(self._context),
        )
        return self._context.executor.run(task).result

    def _measure(self, plan: Plan, saved_ms: float | None) -> float:
        control, calibration = self._context.control, self._quantizer.calibration
        stage = f"Quantizing {units.count(len(plan), 'layer')}"
        model, path = calibration.load_model(), self._context.new_folder() / "model.onnx"
        self._quantizer.apply(model, plan, lambda done: control.report(stage, done))
        save_model(to_proto(model), calibration.model.parent, path, single_file=False)
        counts = ", ".join(f"{count} {recipe}" for recipe, count in Counter(plan.values()).most_common())
        change = f"{len(plan)} of {units.count(len(calibration.layers), 'layer')} quantized: {counts}"
        candidate = Candidate(on_file(self._prepared, path), change, self._notes(plan.values()))
        return self._curve.measure(candidate, plan, saved_ms)

    def _notes(self, recipes: Collection[str]) -> tuple[str, ...]:
        notes = list(self._quantizer.calibration.notes)
        if self._quantizer.scheme is FULL_RANGE and not all(
            isinstance(LAYER_RECIPES[each], Blockwise) for each in recipes
        ):
            notes.append(NEEDS_EXACT_INT8)
        return tuple(notes)

    def _op(self, layer_name: str) -> str:
        return self._quantizer.layers[layer_name].node.op_type

    def _seconds_left(self) -> float:
        return max(0.0, self._deadline - time.monotonic())


def probe_target(context: ExecutionContext) -> Target:
    """Returns where a model runs to show its inner values. Its threads must not spin while NumPy works between runs."""
    target = Target(threads=context.target.threads, custom_ops=context.target.custom_ops)
    return target.with_entries({"session.force_spinning_stop": "1", "session.set_denormal_as_zero": "1"})


def _fastest(times: LayerTimes) -> str:
    return max(times.saved_ms, key=lambda recipe: times.saved_ms[recipe])
