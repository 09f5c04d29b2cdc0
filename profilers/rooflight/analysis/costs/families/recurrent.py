"""Recurrent layers. The weights count once, though every step uses them: the least is that they stay in cache."""

from rooflight.analysis.costs.rule import Call, UnknownCostError, Work, per, rule

_STEPS_A_GATE = 3  # bias, activation, and its part in the new state


@rule("RNN GRU LSTM DynamicQuantizeLSTM")
def recurrent(call: Call) -> Work:
    if not call.kernel.operands_complete:
        raise UnknownCostError("the trace leaves out its weights; open it together with the model")
    width = call.shape(0)[-1]
    return unrolled(per(call.size(0), width), call.size(1) + call.size(2), per(call.size(1), width))


def unrolled(steps: int, weights: int, gate_units: int) -> Work:
    """`steps` over the whole batch; `weights` and `gate_units` over both directions."""
    return Work(
        steps * (2 * weights + _STEPS_A_GATE * gate_units),
        f"{steps:,} steps × (2 × {weights:,} weights + {_STEPS_A_GATE} × {gate_units:,} gate units)",
    )
