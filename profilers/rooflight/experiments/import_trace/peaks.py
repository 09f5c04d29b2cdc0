"""Applies the FLOP peaks that a user gives for the machine that recorded a trace."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import get_args

from msgspec.structs import replace

from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.precision import compute_dtype
from rooflight.analysis.costs.rules import cost_of
from rooflight.errors import RooflightError
from rooflight.records.diagnostics import diagnostic
from rooflight.records.kernel import ComputeDtype
from rooflight.records.run import Run

Peaks = float | str | Mapping[str, float]  # GFLOP/s: 19500, "fp32=19500,fp16=312000" or the same as a mapping
_DTYPES = [dtype for dtype in get_args(ComputeDtype) if dtype != "other"]
_MIN_SHARE_OF_FLOPS = 0.05  # a dtype with less is not worth a warning


def parse_peaks(given: Peaks | None) -> float | dict[str, float] | None:
    """Returns one peak, or a peak for each dtype."""
    try:
        if isinstance(given, str) and "=" in given:
            given = {dtype: float(peak) for dtype, peak in (pair.split("=") for pair in given.split(","))}
        if not isinstance(given, Mapping):
            return None if given is None else float(given)
        peaks = {str(dtype).strip().lower(): float(peak) for dtype, peak in given.items()}
    except (TypeError, ValueError) as error:
        raise _bad_peaks_error(given) from error
    if not all(dtype in _DTYPES and 0 < peak < math.inf for dtype, peak in peaks.items()):
        raise _bad_peaks_error(given)
    return peaks


def with_peaks(run: Run, peaks: float | dict[str, float] | None) -> Run:
    """One peak is that of fp32. It also stands for the dtype that does most of the work, if that is another."""
    if not peaks:
        return run
    shares, warnings = _shares_of_flops(run), []
    if not isinstance(peaks, dict):
        main_dtype = max(shares, key=lambda dtype: shares[dtype], default="fp32")
        peaks = dict.fromkeys(("fp32", main_dtype), peaks)
        if main_dtype != "fp32":
            template = (
                "Most FLOPs are in {dtype}, so {--gflops} was taken as the {dtype} peak too. "
                "If it is not, give a peak for each dtype, as in fp32=X,{dtype}=Y."
            )
            warnings.append(diagnostic("peak-dtype-assumed", template, dtype=main_dtype))
    for dtype, share in shares.items():
        if dtype not in peaks and share >= _MIN_SHARE_OF_FLOPS:
            template = "{share:percent} of the FLOPs are in {dtype}, which has no peak. Add {dtype}=X to {--gflops}."
            warnings.append(diagnostic("peak-missing", template, share=share, dtype=dtype))
    ceilings = replace(run.ceilings, gflops=peaks, origin="given")
    return replace(run, ceilings=ceilings, warnings=(*run.warnings, *warnings))


def _shares_of_flops(run: Run) -> dict[str, float]:
    context = Context(run)
    flops: Counter[str] = Counter()
    for kernel in run.kernels:
        cost = cost_of(kernel, context)
        flops[compute_dtype(kernel, cost, context)] += round((cost.flops or 0) * kernel.calls)
    return {dtype: count / flops.total() for dtype, count in flops.items() if count and dtype in _DTYPES}


def _bad_peaks_error(given: object) -> RooflightError:
    return RooflightError(
        "bad-peaks",
        "{--gflops} is {given}. Give a number above zero, or one for each dtype, as in fp32=19500,fp16=312000. "
        "The dtypes are {dtypes}.",
        given=str(given),
        dtypes=", ".join(_DTYPES),
    )
