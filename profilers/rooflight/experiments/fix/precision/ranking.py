"""Orders the possible changes by the error that each adds for a millisecond that it saves."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rooflight.experiments.fix.precision.savings import LayerTimes
from rooflight.models.dtypes.mixed.recipes import LAYER_RECIPES, Blockwise, Plan, Recipe, Static
from rooflight.models.dtypes.smoothing import Dynamic

MIN_SAVING = 0.03  # A change must save this share of the layer's time in floats. Less may be noise.
# Calibrated scales clip on unusual inputs, which no estimate shows. So they must beat a finer recipe by this factor.
STATIC_LEAD = 1.2
FINE_BLOCK_SIZE = 32  # With a scale for so few channels, outliers do no more harm than after smoothing.


class Step(NamedTuple):
    """A change of one layer's recipe, and what that adds to the changes before it."""

    layer: str
    recipe: str
    squared_error: float
    saved_ms: float


def useful_recipes(times: LayerTimes) -> list[str]:
    """Returns the recipes that save time, fastest first, without those that a finer one matches in speed."""
    saved_ms, margin_ms = times.saved_ms, MIN_SAVING * times.float_ms

    def is_matched(name: str) -> bool:
        finer = (other for other in saved_ms if _is_finer(LAYER_RECIPES[other], LAYER_RECIPES[name]))
        lead = STATIC_LEAD if isinstance(LAYER_RECIPES[name], Static) else 1
        return any(times.float_ms - saved_ms[other] <= lead * (times.float_ms - saved_ms[name]) for other in finer)

    useful = [name for name in saved_ms if saved_ms[name] > margin_ms and not is_matched(name)]
    return sorted(useful, key=lambda name: -saved_ms[name])


def rank_steps(times: Mapping[str, LayerTimes], errors: Mapping[str, Mapping[str, float]]) -> list[Step]:
    """Returns the steps, cheapest first. Independent errors add in squares, so those are what a step costs."""
    steps = [step for layer, by_recipe in errors.items() for step in _layer_steps(layer, times[layer], by_recipe)]
    return sorted(steps, key=_cost)


def plan_of(steps: Sequence[Step]) -> Plan:
    """Returns the recipe that each layer has after these steps."""
    return {step.layer: step.recipe for step in steps}


def uniform_plan(
    times: Mapping[str, LayerTimes], errors: Mapping[str, Mapping[str, float]], allowed_error: float
) -> Plan:
    """Returns the fastest use of one recipe throughout whose estimated error is allowed. It may be empty.

    It rests on no single layer's estimate, so it is a safe first result. A layer that lacks the recipe gets its best.
    """
    plans = [
        {layer: recipe if recipe in own else min(own, key=own.__getitem__) for layer, own in errors.items()}
        for recipe in LAYER_RECIPES
        if any(recipe in own for own in errors.values())
    ]
    allowed = [plan for plan in plans if math.hypot(*(errors[name][plan[name]] for name in plan)) <= allowed_error]
    return max(allowed, key=lambda plan: saving_ms(times, plan), default={})


def saving_ms(times: Mapping[str, LayerTimes], plan: Plan) -> float:
    return sum(times[layer].saved_ms[recipe] for layer, recipe in plan.items())


def _layer_steps(layer: str, times: LayerTimes, errors: Mapping[str, float]) -> list[Step]:
    """Walks from floats to the layer's fastest recipe, along the lower convex hull of squared error against time."""
    steps: list[Step] = []
    squared_error = saved_ms = 0.0
    while True:
        options = [
            Step(layer, recipe, error**2 - squared_error, times.saved_ms[recipe] - saved_ms)
            for recipe, error in errors.items()
            if times.saved_ms[recipe] - saved_ms > MIN_SAVING * (times.float_ms - saved_ms)
        ]
        if not options:
            return steps
        steps.append(min(options, key=_cost))
        squared_error += steps[-1].squared_error
        saved_ms += steps[-1].saved_ms


def _cost(step: Step) -> float:
    return step.squared_error / step.saved_ms


def _is_finer(recipe: Recipe, other: Recipe) -> bool:
    """Says whether `recipe` adds less error than `other` on most layers, or about as little."""
    if isinstance(other, Blockwise):
        if isinstance(recipe, Blockwise):
            return (recipe.bits, -recipe.block_size) > (other.bits, -other.block_size)
        return isinstance(recipe, Dynamic) and other.bits < 8
    if isinstance(recipe, Blockwise):
        return recipe.bits == 8 and (isinstance(other, Static) or recipe.block_size <= FINE_BLOCK_SIZE)
    return isinstance(recipe, Dynamic) and isinstance(other, Static)
