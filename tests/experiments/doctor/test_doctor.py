"""The whole checkup, its tries, and what it leaves for later profiles."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

import rooflight
from rooflight.api.checkups import latest_checkup
from rooflight.errors import RooflightError
from rooflight.execution import failures
from rooflight.execution.control import Control
from rooflight.execution.worker import replay, timing
from rooflight.execution.worker.timing import repeat
from rooflight.experiments.doctor import bench, checkups, doctor, steps
from rooflight.experiments.doctor.checks import Outcome
from rooflight.experiments.fix import baseline
from rooflight.experiments.profile import measure
from rooflight.measure.ceilings import memory
from rooflight.measure.prepare import open_context
from rooflight.records.checkup import Check, Checkup
from rooflight.records.run import ModelInfo, ProviderInfo, Run
from rooflight.records.spec import RunSpec
from rooflight.store import cache
from rooflight_app.cli.main import app
from tests.brief_probes import brief_trials
from tests.experiments.doctor import synthetic
from tests.graphs import dense, saved

pytestmark = pytest.mark.usefixtures("empty_home")
STEPS = {step.title: step for step in steps.STEPS}
GPU = ProviderInfo("cuda", "cuda", "Synthetic GPU")


def checks_of(provider, step):
    with open_context(RunSpec("", provider), Control()) as context:
        found = doctor.run_step(STEPS[step], bench.Bench(context, ProviderInfo(provider, provider)))
    return {check.name: check for check in found}


def checkup(ok, created="2026-01-02T03:04:05+00:00", device=GPU.device):
    check = Check("cuda", "waiting", ok, f"It was {ok}.", "replayed times" if ok is False else "")
    return Checkup("cuda", device, "ONNX Runtime 1.0", created, (check,), device_ids=("", "0"))


@pytest.fixture
def brief(monkeypatch):
    """Makes the models small and the loops short, with one try for each step."""
    monkeypatch.setattr(memory, "memory_trials", brief_trials)
    monkeypatch.setattr(bench, "_MAX_SIDE", 512)
    monkeypatch.setattr(steps, "_STREAM_BYTES", 8 << 20)
    monkeypatch.setattr(doctor, "_FAILURES_TO_COUNT", 1)
    monkeypatch.setattr(timing, "repeat", lambda call, calls, seconds, *rest: repeat(call, calls, 0, *rest))
    monkeypatch.setattr(doctor, "_MAX_TRIES", 1)
    monkeypatch.setattr("rooflight.execution.worker.doctor._MIN_CALLS", 25)
    monkeypatch.setattr(replay, "_SAMPLING_S", 0)
    monkeypatch.setattr(timing, "_is_precise_enough", lambda times_ms, *rest: len(times_ms) >= 5)
    monkeypatch.setattr("rooflight.experiments.profile.run_experiments", lambda *arguments: ())


def test_a_provider_that_does_not_wait_is_caught_and_its_profiles_say_so(brief, monkeypatch, tmp_path):
    synthetic.run_tasks_in_process(monkeypatch)
    synthetic.add_provider_that_never_waits(monkeypatch)

    done = CliRunner().invoke(app, ["doctor", "--provider", synthetic.NAME, "--json"], catch_exceptions=False)

    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert done.exit_code == 1
    assert [checks[name]["ok"] for name in ("start", "outputs", "placement", "second-start")] == [True] * 4
    for name in ("waiting", "product-time", "profile-sum", "replay-sum"):
        assert checks[name]["ok"] is False and checks[name]["distrust"] and checks[name]["provider"] == synthetic.NAME
    run = measure(RunSpec(str(saved(dense(), tmp_path)), synthetic.NAME, runs=3), Control())
    assert run.warnings[0].code == "doctor-failed" and "Do not trust replayed times" in str(run.warnings[0])


@pytest.mark.parametrize("waits", [True, False])
def test_waiting_is_judged_apart_from_the_time_to_read_outputs(monkeypatch, waits):
    synthetic.run_tasks_in_process(monkeypatch)
    synthetic.add_simulated_provider(monkeypatch, waits)
    monkeypatch.setattr(synthetic, "GFLOPS", 400)
    check = checks_of(synthetic.NAME, "Waiting")["waiting"]
    assert check.ok is waits
    # 2 × 1024³ FLOPs at 400 GFLOP/s. Half that side would take under a millisecond.
    assert "1024×1024" in check.detail and "5.37 ms in a loop" in check.detail


def test_a_busy_machine_does_not_excuse_a_provider_that_does_not_wait(monkeypatch):
    synthetic.run_tasks_in_process(monkeypatch, other_cores=1000)
    synthetic.add_simulated_provider(monkeypatch, waits=False)
    assert checks_of(synthetic.NAME, "Waiting")["waiting"].ok is False


def test_openvino_gives_the_right_outputs_also_from_its_compile_cache():
    checks = checks_of("openvino", "Outputs")
    assert {name: check.ok for name, check in checks.items()} == {
        "outputs": True,
        "placement": True,
        "second-start": True,
    }
    assert "from the compile cache" in checks["second-start"].detail


def scripted(script):
    """Runs a step whose tries are: p or f, a pass or a failure on an idle machine; P or F, on a busy one.

    A failure that is within the noise of its reference is n.
    """
    left = list(script)
    stand_in = SimpleNamespace(provider=GPU, begin=lambda title: None, was_disturbed=False)

    def run(_):
        letter = left.pop(0)
        if isinstance(letter, Exception):
            raise letter
        stand_in.was_disturbed = letter.isupper()
        return [Outcome(letter in "pP", "Figures.", is_within_noise=letter == "n")]

    (check,) = doctor.run_step(steps.Step("Step", run, {"name": "times"}), stand_in)
    assert not left
    return check


@pytest.mark.parametrize(
    ("script", "ok"),
    [
        *((script, True) for script in ("p", "P", "ffp", "FFFFFP", "fPp", "nnnp")),
        *((script, False) for script in ("fff", "fFfnf")),
        *((script, None) for script in ("FFFFFF", "nnnnnn", "fPFFfF")),
    ],
)
def test_only_three_failures_on_an_idle_machine_count(script, ok):
    check = scripted(script)
    assert check.ok is ok and bool(check.distrust) == (ok is False)


def test_a_crash_fails_at_once_and_a_full_disk_says_nothing_of_the_device():
    check = scripted([failures.crashed("Running the model", 3, "")])
    assert check.ok is False and "crashed" in check.detail
    with pytest.raises(RooflightError, match="disk is full"):
        scripted([failures.disk_full()])


def test_a_failure_stays_with_its_device_until_a_pass():
    checkups.store(checkup(False))
    cache.clear()
    (warning,) = checkups.failure_warnings(GPU)
    assert "waiting; 2026-01-02, ONNX Runtime 1.0" in str(warning) and "Do not trust replayed times." in str(warning)
    assert not checkups.failure_warnings(replace(GPU, device="Another GPU"))
    assert not checkups.failure_warnings(replace(GPU, used="directml"))

    for day in ("03", "04"):
        (kept,) = checkups.store(checkup(None, f"2026-01-{day}T00:00:00+00:00")).checks
        assert kept.ok is False and kept.failed_at.startswith("2026-01-02")
    assert "2026-01-02" in str(checkups.failure_warnings(GPU)[0])

    checkups.store(checkup(True))
    assert not checkups.failure_warnings(GPU) and checkups.stored_checkups() == [checkup(True)]


def test_a_fix_carries_the_warning_of_the_profile_that_it_predicts_from(monkeypatch):
    checkups.store(checkup(False))
    run = Run(RunSpec(""), ModelInfo("model"), GPU, (), (), warnings=checkups.failure_warnings(GPU))
    monkeypatch.setattr(baseline, "measure", lambda spec, control: run)
    context = SimpleNamespace(spec=run.spec, control=Control())
    stand_in = SimpleNamespace(setup=SimpleNamespace(context=context), warnings=[])
    baseline.Baseline._analysis.func(stand_in)
    assert [warning.code for warning in stand_in.warnings] == ["doctor-failed"]


def test_an_undecided_check_brands_nothing():
    checkups.store(checkup(None))
    assert not checkups.failure_warnings(GPU)


def test_checkups_of_another_host_or_in_a_damaged_file_are_left_out(monkeypatch, empty_home):
    checkups.store(checkup(False))
    assert latest_checkup(RunSpec("", "cuda", device="0")) and not latest_checkup(RunSpec("", "cuda", device="1"))
    with monkeypatch.context() as patch:
        patch.setattr("platform.node", lambda: "another-host")
        assert not checkups.stored_checkups() and not checkups.failure_warnings(GPU)
    next(empty_home.glob("checkups/*/*.json")).write_text("{")
    assert not checkups.stored_checkups() and not checkups.failure_warnings(GPU)


def test_a_provider_that_does_not_start_fails_without_showing_a_path(tmp_path):
    report = rooflight.doctor("openvino", options={"CACHE_DIR": tmp_path / "my files", "NO_SUCH": 1}, progress=False)
    assert not report.ok and list(report.checks["name"]) == ["start"]
    assert "NO_SUCH" in str(report) and "CACHE_DIR=<path>" in str(report)
    assert "my files" not in f"{report} {report.to_dict()}" and not checkups.stored_checkups()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"device": "GPU"}, "provider-needed"),
        ({"provider": ["cpu", "cdua"]}, "no-such-provider"),
        ({"provider": "cpu", "threads": 0}, "not-positive"),
    ],
)
def test_a_bad_request_is_refused_before_any_check(arguments, code):
    with pytest.raises(RooflightError) as caught:
        rooflight.doctor(**arguments, progress=False)
    assert caught.value.code == code and not checkups.stored_checkups()
