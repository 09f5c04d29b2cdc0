"""How the times of an experiment are shown."""

from rooflight.experiments.confirm.results import Confirmation, Trial
from rooflight.reporting import detail


def test_a_time_that_is_lost_in_the_cost_of_a_call_has_no_figure_and_no_bar():
    trials = Trial("in cache", 4, 2, 0.003, 2), Trial("out of cache", -0.002, -0.001, 0.01, None)
    found = Confirmation("Sub", (0,), 8, "overhead", trials, "in cache", False, True, "")
    assert [bar.time_ms for bar in detail.trials(found)] == [4, 2, None, None]
    assert [(row["Alone"], row["Plain copy"]) for row in detail.trial_rows(found)] == [
        ("4.00 ms", "2.00 ms"),
        ("too short to time", "too short to time"),
    ]
