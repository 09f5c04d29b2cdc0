"""What is said of paced runs and of samples of several sizes. The runs are synthetic."""

import numpy as np
import pytest
from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.analysis.groups import group_by
from rooflight.analysis.headline import describe
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.results import Cell
from rooflight.records.calls import KernelSamples, Pacing, SettingTrial, Sizes, SizeTiming
from rooflight.records.graph import Value
from rooflight.records.run import Accuracy
from rooflight.records.spec import RunSpec
from rooflight.reporting import calls, cells, reproduce
from rooflight.reporting.report import Report
from rooflight.reporting.sweep_report import SweepReport
from rooflight.store import history, runs
from tests.reporting.synthetic import HOSTILE, add, run_of, sweep_of
from tests.workbench.visit import Visit

NO_SPINNING = {"session.intra_op.allow_spinning": "0"}


def paced(time_ms=20.0, back_to_back_ms=2.0, interval_ms=100.0, trials=(), latencies_ms=None, **fields):
    """Its one kernel needs 1.2 ms for its bytes."""
    pacing = Pacing(interval_ms, 0.9, (back_to_back_ms,) * 9, {"add": KernelSamples((back_to_back_ms,))}, trials)
    defaults = {"spec": RunSpec("synthetic.onnx", interval_ms=interval_ms), "cpu_cores": 1.1, "pacing": pacing}
    return run_of([add(time_ms=time_ms)], latencies_ms=latencies_ms or (time_ms,) * 9, **defaults | fields)


def findings(run):
    return {finding["id"]: finding for finding in Report(run).to_dict()["findings"]}


def warnings(run):
    return {warning.code: str(warning) for warning in analyse(run).warnings}


def test_p99_needs_a_hundred_runs():
    times_ms = np.random.default_rng(0).uniform(1, 2, 100).tolist()
    few, enough = (Report(run_of([add()], latencies_ms=tuple(times_ms[:count]))) for count in (99, 100))
    assert few.to_dict()["latency_ms"]["p99"] is None and "99th" not in few._repr_html_()
    assert enough.to_dict()["latency_ms"]["p99"] == pytest.approx(np.percentile(times_ms, 99))
    assert "99th percentile" in enough._repr_html_()


def test_a_run_without_cpu_use_does_not_claim_zero():
    report = Report(run_of([add()]))
    assert report.to_dict()["cpu_cores"] is None and "cores" not in report._repr_html_()


def test_a_kernel_that_is_slow_only_after_a_pause_is_no_slow_kernel():
    assert "below-roof" in findings(run_of([add(time_ms=20.0)]))
    report = Report(paced()).to_dict()
    (kernel,) = report["kernels"]
    assert (kernel["time_ms"], kernel["bound"], kernel["slow_kernel"]) == (20, "bandwidth", False)
    assert kernel["efficiency"] == pytest.approx(1.2 / 20) and report["findings"] == []
    assert report["headline"].startswith("Called every 100 ms, it takes 20.0 ms a call, with 1.10 cores busy.")
    assert "10 times its 2.00 ms back to back" in report["headline"] and "memory bandwidth limits" in report["headline"]
    assert "Back to back it takes 2.00 ms, and is bandwidth-bound" in describe(group_by(analyse(paced()), "op")[0])


def test_a_slow_kernel_stays_one_and_its_gain_leaves_out_the_pause():
    finding = findings(paced(back_to_back_ms=12.4))["below-roof"]
    assert (finding["recoverable_ms"], finding["share"]) == pytest.approx((12.4 - 2 * 1.2, 10 / 20))
    assert "back to back" in finding["text"]


def test_a_kernel_that_did_not_run_back_to_back_has_no_verdict():
    run = paced()
    (kernel,) = analyse(replace(run, pacing=replace(run.pacing, back_to_back_kernels={}))).kernels
    assert (kernel.time_ms, kernel.verdict.bound, kernel.verdict.efficiency) == (20, "unknown", None)


def test_overruns_are_counted():
    assert "calls-overran" not in warnings(paced())
    assert "2 of 9 calls took longer" in warnings(paced(latencies_ms=(20.0,) * 7 + (101.0, 150.0)))["calls-overran"]
    assert analyse(paced(interval_ms=10)).headline.startswith("It cannot keep up with one call every 10.0 ms")
    late = paced()
    assert (
        "every 120 ms"
        in warnings(replace(late, pacing=replace(late.pacing, actual_interval_ms=120)))["interval-not-kept"]
    )


def with_trials(no_spinning, one_thread):
    """Each is a latency and the cores. As it ran, a call takes 20 ms and 1.1 cores."""
    trials = (
        SettingTrial("as it ran", (20.0,), 1.1),
        SettingTrial("no spinning", no_spinning[:1], no_spinning[1], options=NO_SPINNING),
        SettingTrial("1 thread", one_thread[:1], one_thread[1], threads=1),
    )
    return paced(trials=trials)


@pytest.mark.parametrize(
    ("no_spinning", "one_thread", "setting", "evidence"),
    [
        ((21, 0.4), (21.5, 0.2), "--threads 1", "21.5 ms and 0.20 cores"),
        ((21, 0.4), (35, 0.2), "--option session.intra_op.allow_spinning=0", "21.0 ms and 0.40 cores"),
        ((20, 0.23), (21, 0.2), "--option session.intra_op.allow_spinning=0", "20.0 ms and 0.23 cores"),
    ],
)
def test_spinning_is_a_finding_with_the_setting_that_was_measured(no_spinning, one_thread, setting, evidence):
    finding = findings(with_trials(no_spinning, one_thread))["spinning"]
    assert finding["command"] == f"rooflight profile synthetic.onnx {setting} --interval 100.0"
    assert "20.0 ms and 1.10 cores" in finding["text"] and evidence in finding["text"]
    assert finding["recoverable_ms"] is None


@pytest.mark.parametrize("trials", [((25, 0.4), (35, 0.2)), ((20, 1.05), (20, 1.1))])
def test_no_finding_if_spinning_buys_time_or_no_setting_stops_it(trials):
    assert "spinning" not in findings(with_trials(*trials))


def sweep_with(*figures):
    """Each cell is a thread count, a latency and the cores."""
    found = []
    for threads, latency_ms, cores in figures:
        spec = RunSpec("synthetic.onnx", threads=threads, interval_ms=32)
        run = paced(latencies_ms=(latency_ms,) * 100, spec=spec, cpu_cores=cores, accuracy=Accuracy(0.0))
        found.append(Cell(spec, f"threads={threads}", analyse(run)))
    return sweep_of(*found)


def test_a_sweep_calls_no_tie_between_spinning_and_one_thread():
    sweep = sweep_with((1, 0.62, 0.02), (2, 0.6, 1.02))
    assert cells.headline(sweep).endswith("1.02 cores busy, while threads=1 is as fast, within drift, with 0.02 cores.")
    assert [(row["p99"], row["CPU"]) for row in cells.rows(sweep)] == [
        ("0.620 ms", "0.02 cores"),
        ("0.600 ms", "1.02 cores"),
    ]
    assert SweepReport(sweep).cells[["p99_ms", "cpu_cores"]].to_numpy().tolist() == [[0.62, 0.02], [0.6, 1.02]]
    assert [row["Notes"] for row in cells.rows(sweep)] == ["less CPU", "best, Pareto-optimal"]
    reversed_lead = cells.headline(sweep_with((1, 0.6, 0.02), (2, 0.62, 1.02)))
    assert reversed_lead.endswith("threads=2 is no faster, with 1.02 cores.")
    assert "lead over" not in cells.headline(sweep) + reversed_lead
    assert "lead over 1 other cell" in cells.headline(sweep_with((2, 0.6, 1.0), (3, 0.62, 1.02)))


def test_a_paced_run_is_not_compared_with_a_plain_one_in_silence():
    comparison = compare_runs([analyse(paced()), analyse(run_of([add()]))])
    assert "The runs used different intervals: A 100 ms; B none." in map(str, comparison.warnings)
    assert "interval_ms=100.0" in reproduce.python_call(paced())


def with_sizes(run, dimension="tokens", name="v0"):
    figures = (16, 50.0, 2.0), (8, 4.0, 1.0), (64, 13.0, 8.0)
    timed = tuple(SizeTiming({name: (1, size)}, 2, first_ms, (later_ms,)) for size, first_ms, later_ms in figures)
    graph = replace(run.graph, values={name: Value("float32", (1, dimension))})
    return replace(run, graph=graph, sizes=Sizes(timed, 5))


def test_the_sessions_first_call_is_not_taken_for_a_new_sizes_cost():
    run = with_sizes(run_of([add()]))
    assert [size["first_call_extra_ms"] for size in Report(run).to_dict()["sizes"]] == [3, None, 5]
    assert calls.size_summary(run) == (
        "3 of the samples' 5 sizes take from 1.00 ms at tokens=8 to 8.00 ms at tokens=64. "
        "A new size's first call typically takes 4.00 ms longer than its later ones."
    )
    later, first = Report(run).figure("sizes").data
    assert (later.x, later.y, first.x, first.y) == ((8, 16, 64), (1, 2, 8), (8, 64), (4, 13))
    assert Report(run)._notebook_charts()[-1] == "sizes" and "sizes" not in Report(run_of([add()]))._notebook_charts()


def test_a_first_call_within_the_noise_is_not_called_slower():
    timed = tuple(SizeTiming({"v0": (size,)}, 1, 1.05 * size, (float(size),)) for size in (2, 1, 3))
    assert "not clearly slower" in calls.size_summary(run_of([add()], sizes=Sizes(timed, 3)))


def test_an_inputs_name_stays_text_beside_its_sizes():
    report = Report(replace(with_sizes(run_of([add()]), None, HOSTILE[0]), states={HOSTILE[0]: HOSTILE[0]}))
    for shown in (report._repr_html_(), str(report.figure("sizes").to_plotly_json())):
        assert "img src" in shown and "<img" not in shown


@pytest.mark.usefixtures("empty_home")
def test_the_workbench_shows_the_pace_the_trials_and_the_sizes():
    run = with_sizes(with_trials((21, 0.4), (21.5, 0.2)))
    assert runs.decode(runs.encode(run), "synthetic") == run
    page = Visit("results", run=history.try_to_keep(run).id, view="Latency")
    for text in ("CPU use 1.10 cores", "saves 0.90 cores", "Back to back 2.00 ms", "needs 100 runs", "Latency by size"):
        assert text in page.text
    trials, sizes = (table.value for table in page.app.dataframe[-2:])
    assert trials["CPU"].tolist() == ["1.10 cores", "0.40 cores", "0.20 cores"]
    assert sizes["Size"].tolist() == ["tokens=8", "tokens=16", "tokens=64"]
