"""Dynamic int8 for a matrix product whose input has outliers: a few channels, or tokens, far larger than the rest.

One scale for the whole input would leave the others few levels. Each channel is therefore divided by a factor that the
weight takes up (SmoothQuant). Three more remedies each cost some time: splitting the largest channels into several
smaller ones, multiplying them in floats (as LLM.int8 does), and giving each token its own scale.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rooflight.models.dtypes.gptq import Feedback, Floats, round_to_grid
from rooflight.models.dtypes.int8 import Int8Scheme
from rooflight.models.dtypes.symmetric import MIN_SCALE, scale_to_range

ALPHAS = (0.3, 0.45, 0.6, 0.75, 0.9)  # Each is a share of the outliers that moves from the input into the weight.
MIN_TOKEN_SCALE = 1e-20  # A token of zeros must not be divided by zero.
_WORTHWHILE_NOISE = 0.8  # Smoothing costs a pass over the input, so it must cut the noise's power to this share.
_MIN_DITHER = 0.75
_MAX_ROWS = 256


class Activations(NamedTuple):
    """What calibration saw of a matrix product's input."""

    rows: Floats  # They are a random choice of its tokens.
    low: Floats  # It holds each channel's minimum over all the tokens.
    high: Floats


@dataclass(frozen=True)
class Dynamic:
    """The remedies that a dynamic int8 layer uses beside smoothing."""

    extra_channels: int = 0  # So many copies of the input's largest channels are appended to it.
    float_channels: int = 0  # So many of its largest channels are multiplied in floats.
    per_token: bool = False


@dataclass(frozen=True, eq=False)
class Smoothing:
    copied: NDArray[np.intp]  # It holds the source of each channel that is appended to the input.
    multipliers: Floats  # There is one for each channel, appended or not. It is 0 for one that stays in floats.

    @property
    def float_channels(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.multipliers == 0)

    def apply_to_input(self, rows: Floats) -> Floats:
        smoothed: Floats = np.hstack([rows, rows[:, self.copied]]) * self.multipliers
        return smoothed

    def apply_to_weight(self, weight: Floats) -> Floats:
        """Returns the weight that gives the same product. The copies of a channel share its row equally."""
        sources = np.concatenate([np.arange(len(weight)), self.copied])
        divisors = (self.multipliers * np.bincount(sources)[sources]).astype(np.float32)
        factors: Floats = np.divide(1, divisors, out=np.zeros_like(divisors), where=divisors != 0)
        smoothed: Floats = weight[sources] * factors[:, None]
        return smoothed


class Int8Weight(NamedTuple):
    integers: NDArray[np.int8]
    scales: Floats


def choose_smoothing(seen: Activations, weight: Floats, scheme: Int8Scheme, recipe: Dynamic) -> Smoothing:
    """Returns the smoothing with the least rounding noise. `weight` has columns of all the input's readers."""
    seen, magnitudes = seen._replace(rows=seen.rows[:_MAX_ROWS]), np.abs(weight)
    # A channel that calibration saw nearly idle may wake on other inputs, so it must not be magnified much.
    peaks, weight_peaks = (
        np.maximum(each / _typical(each), 0.5) for each in (np.maximum(seen.high, -seen.low), magnitudes.max(1))
    )
    copied = _channels_to_copy(peaks * weight_peaks, recipe.extra_channels)
    sources = np.concatenate([np.arange(len(peaks)), copied])
    copies = np.bincount(sources)
    # Each copy gets a slightly different multiplier, so that their rounding errors differ and average out.
    plain = np.concatenate([np.ones(len(peaks)), np.random.default_rng(0).uniform(_MIN_DITHER, 1, len(copied))])
    plain[np.argsort(-peaks)[: recipe.float_channels]] = 0

    def noise(smoothing: Smoothing) -> float:
        return _noise_power(seen, magnitudes, smoothing, scheme, recipe.per_token)

    factors = ((weight_peaks / copies) ** (1 - alpha) / peaks**alpha for alpha in ALPHAS)
    best = min((Smoothing(copied, (plain * each[sources]).astype(np.float32)) for each in factors), key=noise)
    unsmoothed = Smoothing(copied, plain.astype(np.float32))
    required_share = _WORTHWHILE_NOISE if recipe == Dynamic() else 1
    return best if noise(best) < required_share * noise(unsmoothed) else unsmoothed


def quantize_smoothed(
    weight: Floats, smoothing: Smoothing, scheme: Int8Scheme, feedback: Feedback | None = None
) -> Int8Weight:
    """Returns the int8 weight for the smoothed input, which `feedback` must be made from too."""
    smoothed = smoothing.apply_to_weight(weight)
    scales = scale_to_range(smoothed, 1 if scheme.per_channel else None, scheme.max_weight)[1]
    limit = np.full((1, 1), scheme.max_weight, np.float32)
    counts = round_to_grid(smoothed, scales.reshape(1, -1), -limit, limit, len(smoothed), feedback)
    return Int8Weight(counts.astype(np.int8), scales)


def simulate_smoothed(
    rows: Floats, weight: Floats, quantized: Int8Weight, smoothing: Smoothing, per_token: bool
) -> Floats:
    """Returns the product that the quantized layer computes."""
    smoothed = smoothing.apply_to_input(rows)
    token_scales = np.maximum(np.abs(smoothed).max(1, keepdims=True), MIN_TOKEN_SCALE) if per_token else np.float32(1)
    smoothed /= token_scales
    step = max((smoothed.max(initial=0) - smoothed.min(initial=0)) / 255, MIN_SCALE)
    product = np.rint(smoothed / step) @ quantized.integers.astype(np.float32) * (quantized.scales * step)
    outliers = smoothing.float_channels
    result: Floats = product * token_scales + rows[:, outliers] @ weight[outliers]
    return result


def _channels_to_copy(sizes: Floats, count: int) -> NDArray[np.intp]:
    """Gives each copy to the channel whose parts are largest so far."""
    parts = np.ones(len(sizes))
    for _ in range(count):
        parts[np.argmax(sizes / parts)] += 1
    return np.repeat(np.arange(len(sizes)), parts.astype(np.intp) - 1)


def _typical(peaks: Floats) -> float:
    return float(np.median(peaks[peaks > 0])) if peaks.any() else 1.0


def _noise_power(
    seen: Activations, weight_magnitudes: Floats, smoothing: Smoothing, scheme: Int8Scheme, per_token: bool
) -> float:
    """Estimates the output's squared error, taking each rounding error as uniform over one step."""
    rows, weight = smoothing.apply_to_input(seen.rows), smoothing.apply_to_weight(weight_magnitudes)
    if per_token:
        input_noise = np.square(np.abs(rows).max(1) / 127).mean() / 12
    else:
        span = np.ptp(smoothing.apply_to_input(np.stack([seen.low, seen.high])))
        input_noise = np.square(span / 255) / 12
    peaks = weight.max(0) if scheme.per_channel else np.full(weight.shape[1], weight.max())
    weight_noise = np.square(peaks / scheme.max_weight).sum() / 12
    return float(input_noise * np.vdot(weight, weight) + weight_noise * np.vdot(rows, rows) / len(rows))
