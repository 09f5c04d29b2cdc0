"""From synthetic times to a conclusion. A streaming kernel takes 10 ms warm and 20 ms cold."""

import pytest

from rooflight.experiments.confirm.conclusion import conclude
from rooflight.experiments.confirm.subject import Subject
from rooflight.records.experiment import OpExperiment, Timings
from tests.analysis.costs.kernels import op, t
from tests.analysis.machine import MB, analysed


def concluded(*members, megabytes=100):
    """Each member is its time in the model, then warm and cold alone. 100 MB each way lie in DRAM, and 10 in L3."""
    kernels = [
        op("Relu", [t(megabytes * MB)], [t(megabytes * MB)], ms, name=str(i)) for i, (ms, *_) in enumerate(members)
    ]
    experiments = [OpExperiment(Timings(warm, 10, 0.5), Timings(cold, 20, 0.5)) for _, warm, cold in members]
    return conclude(Subject("It", analysed(*kernels).kernels), experiments, 32_000_000)


@pytest.mark.parametrize(
    ("member", "megabytes", "bound", "confirmed", "supports"),
    [
        ((30, 35, 35), 100, "bandwidth", True, True),
        ((30, 55, 55), 100, "bandwidth", False, False),
        ((30, 30, 55), 100, "bandwidth", True, True),  # it is far faster in cache
        ((30, 42, 42), 100, "bandwidth", False, None),  # too close to call
        ((0.3, 30, 30), 10, "bandwidth", False, False),  # it would keep up with DRAM, but its data is not there
        ((300, 300, 300), 100, "compute", False, True),
        ((300, 20, 20), 100, "compute", True, False),
    ],
)
def test_the_condition_that_holds_in_the_model_decides(member, megabytes, bound, confirmed, supports):
    found = concluded(member, megabytes=megabytes)
    assert (found.bound, found.confirmed, found.supports_verdict) == (bound, confirmed, supports)


def test_a_pattern_goes_by_the_members_that_hold_its_time():
    found = concluded((35, 20, 20), (35, 20, 20), (65, 200, 200))
    assert (found.bound, found.confirmed, found.supports_verdict) == ("bandwidth", True, True)
    assert [member.bandwidth_bound for member in found.members] == [True, True, False]
    assert (found.trials[1].op_ms, found.trials[1].copy_ms, found.trials[1].ratio) == (240, 60, 4)
    assert "52% of its time" in found.text


@pytest.mark.parametrize(("time_ms", "size", "supports"), [(30, 100 * MB, None), (0.004, 4, True)])
def test_times_that_are_lost_in_the_call_confirm_nothing(time_ms, size, supports):
    subject = Subject("It", analysed(op("Relu", [t(size)], [t(size)], time_ms)).kernels)
    lost = Timings(0.001, 0.001, 0.005)
    found = conclude(subject, [OpExperiment(lost, lost)], None)
    assert (found.confirmed, found.supports_verdict, found.trials[0].ratio) == (False, supports, None)
