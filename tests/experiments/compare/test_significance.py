"""The allowance for noise, how a change is worded, and the warnings that a comparison passes on."""

import math

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.results import Change
from rooflight.experiments.compare.significance import between_turns
from rooflight.records.diagnostics import diagnostic
from rooflight.reporting.comparison_report import ComparisonReport
from tests.runs import synthetic_run


@pytest.mark.parametrize(("rounds", "t_critical"), [(2, 12.706), (4, 3.182), (30, 2.045)])
def test_the_allowance_is_a_t_interval_plus_three_percent(rounds, t_critical):
    # Log ratios that alternate between +0.1 and -0.1 have a standard error of 0.1 / sqrt(rounds - 1).
    after = [[math.exp(0.1 * (-1) ** index)] for index in range(rounds)]
    change = between_turns([[1.0]] * rounds, after)
    assert change.allowance == pytest.approx(math.expm1(t_critical * 0.1 / math.sqrt(rounds - 1)) + 0.03, rel=1e-3)
    assert "95% interval" in str(change)


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (Change(14.8, 10, 0.37, "faster", True), "1.48× faster (95% interval 1.08× to 2.03×), from 14.8 ms to 10.0 ms"),
        (Change(10, 20, 0.25, "slower"), "2.00× slower (1.60× to 2.50× allowing for drift), from 10.0 ms to 20.0 ms"),
        (
            Change(10, 11, 0.21, "no clear difference", True),
            "no clear difference (95% interval 1.33× slower to 1.10× faster), from 10.0 ms to 11.0 ms",
        ),
        (Change(None, 10, 0.3, "no clear difference"), "cannot be compared, as a time is unknown"),
    ],
)
def test_a_change_is_worded_as_a_factor_with_its_range(change, text):
    assert str(change) == text


def test_stored_runs_claim_no_confidence_interval_and_keep_their_json_keys():
    runs = [synthetic_run(latencies_ms=(time_ms,) * 8) for time_ms in (10.0, 5.0)]
    summary = ComparisonReport(compare_runs([analyse(run) for run in runs])).to_dict()
    assert "2.00× faster (1.54× to 2.60× allowing for drift)" in summary["headline"]
    released = {"before_ms": 10, "after_ms": 5, "allowance": 0.3, "verdict": "faster", "ratio": 0.5}
    assert summary["changes"] == [released | {"basis": "latency"}]


def test_a_runs_warning_reaches_the_json_and_the_page_as_text():
    busy = diagnostic("machine-busy", "Other programs used {share:percent} of the CPU. <b>", share=0.5)
    runs = synthetic_run(), synthetic_run(warnings=(busy,))
    report = ComparisonReport(compare_runs([analyse(run) for run in runs]))
    assert report.to_dict()["warnings"] == ["B: Other programs used 50% of the CPU. <b>"]
    assert "B: Other programs used 50% of the CPU. &lt;b&gt;" in report._repr_html_()
