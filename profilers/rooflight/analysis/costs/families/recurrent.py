"""Cost rules for recurrent layers. Every step uses the weights, but they count once, as if they stayed in cache."""

from rooflight.analysis.costs.rule import Call, UnknownCostError, Work, divide, rule

_FLOPS_PER_GATE_UNIT = 3  # bias, activation, and its part in the new state


@rule("RNN GRU LSTM DynamicQuantizeLSTM")
def recurrent(call: Call) -> Work:
    if not call.kernel.operands_complete:
        raise UnknownCostError("the trace leaves out its weights; open it together with the model")
    width = call.shape(0)[-1]
    return recurrent_work(divide(call.size(0), width), call.size(1) + call.size(2), divide(call.size(1), width))


def recurrent_work(steps: int, weights: int, gate_units: int) -> Work:
    """Counts `steps` over the whole batch, with `weights` and `gate_units` summed over both directions."""
    return Work(
        steps * (2 * weights + _FLOPS_PER_GATE_UNIT * gate_units),
        f"{steps:,} steps × (2 × {weights:,} weights + {_FLOPS_PER_GATE_UNIT} × {gate_units:,} gate units)",
    )
