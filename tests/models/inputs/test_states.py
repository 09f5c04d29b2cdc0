"""Which inputs are a state that the model hands back. The models are synthetic, and their names say nothing."""

import pytest
from onnx import TensorProto

from rooflight.models.describe import describe
from rooflight.models.inputs.states import find_states
from tests.graphs import const, model, node, value

SHAPE = (1, 1, 8)


def states(inputs, outputs, *lines, shapes=None, dtype=TensorProto.FLOAT):
    """Each line is "Op inputs... -> outputs...". A value has SHAPE unless `shapes` says otherwise."""
    shapes = dict.fromkeys([*inputs, *outputs], SHAPE) | (shapes or {})
    nodes = [node(line.split()[0], *line.split(maxsplit=1)[1].split("->")) for line in lines]
    ends = ([value(name, shapes[name], dtype) for name in names] for names in (inputs, outputs))
    constants = [const(name, number, "float32") for name, number in (("w", [[1.0] * 8] * 8), ("1", 1), ("0.9", 0.9))]
    return find_states(describe(model(nodes, *ends, constants)), shapes)


def test_an_lstms_two_states_are_not_mixed_up():
    assert states("abc", "xyz", "LSTM a w w - - c b -> x y z") == {"b": "z", "c": "y"}


def test_states_that_are_stacked_or_listed_first_are_found():
    lines = "Split a -> a0 a1", "GRU b w w - - a0 -> t y0", "GRU t w w - - a1 -> x y1", "Concat y0 y1 -> y"
    assert states("ab", "xy", *lines) == {"a": "y"}


def test_an_unrolled_lstm_cell():
    gates = "MatMul a w -> p", "MatMul b w -> q", "Add p q -> r", "Split r -> i f g o", "Sigmoid f -> forget"
    cell = "Mul forget c -> kept", "Add kept g -> x", "Tanh x -> t", "Sigmoid o -> out", "Mul out t -> y"
    assert states("abc", "xy", *gates, *cell) == {"b": "y", "c": "x"}


@pytest.mark.parametrize(
    "lines",
    [
        ["Sigmoid a -> z", "Sub 1 z -> keep", "Mul keep b -> kept", "Add kept a -> y"],  # a GRU
        ["Sigmoid a -> z", "Sub b a -> d", "Mul d z -> kept", "Add kept a -> y"],  # as PyTorch writes it
        ["MatMul b w -> p", "Add a p -> q", "Tanh q -> y"],  # a plain RNN
        ["Mul b 0.9 -> faded", "Add faded a -> y"],  # a moving average
        ["Concat b a -> both", "Slice both 1 1 -> y"],  # a causal convolution's cache
    ],
)
def test_other_recurrences(lines):
    assert states("ab", "y", *lines) == {"b": "y"}


def test_a_scalar_that_is_added_to_keep_an_input_hides_nothing():
    lines = "GRU a w w - - b -> x h", "Cast c -> rate", "Add h rate -> y"
    assert states("abc", "xy", *lines, shapes={"c": ()}) == {"b": "y"}


@pytest.mark.parametrize(
    "lines",
    [
        ["Add a b -> y"],
        ["MatMul a w -> p", "Add p b -> q", "Tanh q -> y"],  # a layer with a second input
        ["MatMul b w -> p", "Tanh p -> y"],  # a tower of its own
        ["Sigmoid b -> z", "Mul a z -> kept", "Add kept b -> y"],  # a gate on the stream
        ["Concat b a -> y"],  # a cache that grows
    ],
)
def test_an_output_of_an_inputs_shape_is_no_state_without_a_recurrence(lines):
    assert states("ab", "y", *lines) == {}


def test_a_state_must_fit_its_input_and_be_a_float():
    window = "Concat b a -> both", "Slice both 1 1 -> y"
    assert states("ab", "y", *window, shapes={"y": (1, 1, 9)}) == {}
    assert states("ab", "y", *window, dtype=TensorProto.INT64) == {}
