"""From made-up times to a conclusion."""

import pytest

from rooflight.analysis.results import Verdict
from rooflight.experiments.confirm.confirm import IN_CACHE, OUT_OF_CACHE, conclude, trial_of
from rooflight.experiments.confirm.subject import Subject


def trials(warm_op_ms, cold_op_ms, copy_ms=2.0):
    def times(op_ms):  # each also pays 0.5 ms for its call
        return {"op": [op_ms + 0.5, 99, 0], "Neg": [copy_ms + 0.5], "Identity": [copy_ms + 7], "call": [0.5]}

    return trial_of(IN_CACHE, times(warm_op_ms)), trial_of(OUT_OF_CACHE, times(cold_op_ms))


def concluded(bound, level, *times, **copy):
    return conclude(Subject("Add 'a'", ()), 1000, Verdict(bound, level=level), trials(*times, **copy))


def test_the_ratio_is_of_medians_less_the_call_against_the_best_copy():
    warm, _ = trials(3, 3)
    assert (warm.op_ms, warm.copy_ms, warm.call_ms, warm.ratio) == (3, 2, 0.5, 1.5)


@pytest.mark.parametrize(
    ("bound", "level", "warm_ms", "cold_ms", "confirmed", "supports"),
    [
        ("bandwidth", "DRAM", 9, 3, True, True),
        ("bandwidth", "DRAM", 2, 3.1, False, False),
        ("bandwidth", "L2", 9, 2, False, False),  # it would keep up with DRAM, but its data is not there
        ("bandwidth", "L2", 2, 9, True, True),
        ("compute", "DRAM", 40, 40, False, True),
        ("compute", "DRAM", 2, 2, True, False),
        ("unknown", None, 9, 2, True, None),
    ],
)
def test_the_condition_that_holds_in_the_model_decides(bound, level, warm_ms, cold_ms, confirmed, supports):
    found = concluded(bound, level, warm_ms, cold_ms)
    assert (found.confirmed, found.supports_verdict) == (confirmed, supports)


@pytest.mark.parametrize(("bound", "supports"), [("bandwidth", None), ("compute", None), ("overhead", True)])
def test_times_that_are_lost_in_the_call_confirm_nothing(bound, supports):
    found = concluded(bound, "L1", 0.1, 0.1, copy_ms=0.1)
    assert (found.confirmed, found.supports_verdict, found.trials[0].ratio) == (False, supports, None)
