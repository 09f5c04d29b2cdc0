"""How the precision search ranks changes and closes in on its budget, with synthetic times and errors."""

import math

import pytest

from rooflight.errors import RooflightError
from rooflight.experiments.fix.precision.keep import kept_nodes
from rooflight.experiments.fix.precision.ranking import Step, plan_of, rank_steps, uniform_plan, useful_recipes
from rooflight.experiments.fix.precision.savings import LayerTimes
from rooflight.experiments.fix.precision.walk import MAX_TRIES, Walk
from rooflight.records.graph import Graph, Node

GRAPH = Graph(
    nodes=(
        Node("node_linear_1", "MatMul", (), (), module="/model/layers.0/mlp"),
        Node("node_linear_2", "MatMul", (), (), module="/model/layers.1/mlp"),
        Node("/lm_head/MatMul[0]", "MatMul", (), ()),
    )
)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("layers.*/mlp", {"node_linear_1", "node_linear_2"}),
        ("model.layers.1.mlp", {"node_linear_2"}),
        ("linear_1", {"node_linear_1"}),
        ("MatMul[0]", {"/lm_head/MatMul[0]"}),
    ],
)
def test_a_pattern_matches_names_and_modules(pattern, expected):
    assert kept_nodes(GRAPH, [pattern]) == expected


def test_a_pattern_that_matches_nothing_gets_a_suggestion():
    with pytest.raises(RooflightError, match="Did you mean 'lm_head'") as caught:
        kept_nodes(GRAPH, ["mlp", "lm_haed"])
    assert caught.value.code == "keep-matches-nothing"


def test_a_recipe_is_dropped_if_it_gains_nothing_or_a_finer_one_is_as_fast():
    saved_ms = {"int8-dynamic": 0.01, "int8-block-32": 0.5, "int8-block-64": 0.4, "int4-block-32": 0.7}
    assert useful_recipes(LayerTimes(1.0, saved_ms)) == ["int4-block-32", "int8-block-32"]


def test_steps_go_by_error_per_millisecond_and_a_layer_may_move_on_to_a_faster_recipe():
    times = {"large": LayerTimes(10, {"fine": 6, "coarse": 8, "poor": 7}), "small": LayerTimes(1, {"fine": 0.5})}
    errors = {"large": {"fine": 0.02, "coarse": 0.1, "poor": 0.09}, "small": {"fine": 0.01}}
    steps = rank_steps(times, errors)
    assert [step[:2] for step in steps] == [("large", "fine"), ("small", "fine"), ("large", "coarse")]
    assert steps[-1][2:] == pytest.approx((0.01 - 0.0004, 2))
    assert plan_of(steps) == {"large": "coarse", "small": "fine"}


@pytest.mark.parametrize(
    ("true_error", "most_steps"),
    [
        (lambda count: 0.02 * math.sqrt(count), 25),  # twice the estimate
        (lambda count: 0.002 * math.sqrt(count), 200),  # a fifth of it
        (lambda count: count / 500, 50),  # errors that add up linearly
        (lambda count: 0.01 * math.sqrt(count) if count <= 50 else math.inf, 50),  # a layer that does not run
    ],
)
def test_the_walk_ends_near_the_budget_though_the_estimates_are_wrong(true_error, most_steps):
    walk = Walk([Step(str(index), "recipe", 1e-4, 1.0) for index in range(200)], allowed_error=0.1)
    for count in walk.toward_budget():
        walk.errors[count] = true_error(count)
    assert len(walk.errors) <= MAX_TRIES
    assert 0.9 * most_steps <= max(count for count, error in walk.errors.items() if error <= 0.1) <= most_steps


@pytest.mark.parametrize(("static_ms", "is_useful"), [(6.5, False), (7, True)])
def test_static_scales_must_clearly_beat_a_finer_recipe(static_ms, is_useful):
    times = LayerTimes(10, {"int8-dynamic": 6, "int8-static": static_ms})  # 4 ms against 3.5 or 3
    assert ("int8-static" in useful_recipes(times)) == is_useful


@pytest.mark.parametrize(("allowed", "recipe"), [(0.4, None), (0.6, "int8-block-32"), (6, "int4-block-32")])
def test_the_first_plan_is_the_fastest_single_recipe_within_the_budget(allowed, recipe):
    times = dict.fromkeys("ab", LayerTimes(10, {"int8-block-32": 5, "int4-block-32": 7}))
    errors = {"a": {"int8-block-32": 0.3, "int4-block-32": 3}, "b": {"int8-block-32": 0.4, "int4-block-32": 4}}
    assert uniform_plan(times, errors, allowed) == (dict.fromkeys("ab", recipe) if recipe else {})
