"""Rounds a weight so that the layer's output changes least, and not each number (GPTQ).

Input channels are correlated, so the error of rounding one row of the weight can be taken up by the rows after it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

MAX_CHANNELS = 5000  # The factorization's time grows with the cube of the number of input channels.
_ROWS_PER_BATCH = 64
_MIN_DAMPING = 0.01
_DAMPING_PER_CHANNEL_PER_ROW = 0.3


class Feedback(NamedTuple):
    """How each row's rounding error passes to the rows that are rounded after it."""

    order: NDArray[np.intp]
    shares: Floats  # Row i holds the share that the i-th row to be rounded takes of each earlier one's error.


def error_feedback(activations: Floats) -> Feedback | None:
    """Returns the feedback for a layer that read these rows, or None if it is too wide or they are all zero."""
    rows, channels = activations.shape
    if channels > MAX_CHANNELS or not activations.any():
        return None
    activations = activations / np.abs(activations).max()
    energy = np.square(activations).sum(0)
    order = np.argsort(-energy)
    last_first = activations[:, order[::-1]]
    hessian = (last_first.T @ last_first).astype(np.float64)
    # Few rows show correlations that are only chance, so the fewer there are, the less they are trusted.
    damping = _MIN_DAMPING + _DAMPING_PER_CHANNEL_PER_ROW * channels / rows
    hessian[np.diag_indices(channels)] += damping * (hessian.diagonal() + np.median(energy[energy > 0]))
    factor = np.linalg.cholesky(hessian)[::-1, ::-1]
    return Feedback(order, np.ascontiguousarray((factor / factor.diagonal()).T, np.float32))


def round_to_grid(
    weight: Floats, steps: Floats, lowest: Floats, highest: Floats, block_size: int, feedback: Feedback | None
) -> Floats:
    """Returns the weight as whole numbers of steps. Without `feedback`, each is the nearest.

    Args:
        weight: It has a row for each input channel.
        steps: It has a row for each block of input channels, and a column for each output channel.
        lowest: The fewest steps allowed, with a row for each block.
        highest: The most steps allowed, likewise.
        block_size: The number of input channels in a block.
        feedback: The result of `error_feedback` for the layer's input.
    """
    counts = np.empty(weight.shape, np.float32)
    if feedback is None:
        for block, start in enumerate(range(0, len(weight), block_size)):
            rows = slice(start, start + block_size)
            np.clip(np.rint(weight[rows] / steps[block]), lowest[block], highest[block], out=counts[rows])
        return counts
    order, shares = feedback
    errors = np.empty(weight.shape, np.float32)
    for start in range(0, len(weight), _ROWS_PER_BATCH):
        batch = slice(start, start + _ROWS_PER_BATCH)
        targets = weight[order[batch]] + shares[batch, :start] @ errors[:start]
        for index, row in enumerate(order[batch].tolist(), start):
            block = row // block_size
            target = targets[index - start] + shares[index, start:index] @ errors[start:index]
            counts[row] = np.minimum(np.maximum(np.rint(target / steps[block]), lowest[block]), highest[block])
            errors[index] = weight[row] - counts[row] * steps[block]
    return counts
