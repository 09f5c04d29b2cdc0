"""Results are stored by id, outlive their runs, and act only on the model that they were measured on."""

import json
import os
import shutil
import time
import zipfile

import numpy as np
import onnx
import pytest
from msgspec.structs import replace

import rooflight
from rooflight.api import comparing, confirming, fixing, history, profiling, results, runs, sweeping
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.confirm.results import Confirmation, Trial
from rooflight.experiments.fix.results import FixReport
from rooflight.records.diagnostics import diagnostic
from rooflight.records.spec import RunSpec
from rooflight.store import cache
from rooflight.store import results as stored_results
from rooflight_app.cli import housekeeping
from tests.graphs import model, node, value, weight

pytestmark = pytest.mark.usefixtures("machine")
KINDS = ("comparison", "race", "sweep", "fix", "experiment")


@pytest.fixture
def make(model_file, monkeypatch):
    """Makes a result of any kind through the API."""
    spec = RunSpec(str(model_file))

    def try_fixes(spec, out, request, control):
        shutil.copy(spec.model, out)
        return FixReport("model.onnx", "cpu", 0.0, (), spec, out=str(out), files=(str(out),))

    found = Confirmation("Add", (0,), 8, "bandwidth", (Trial("in cache", 2, 1, 0, 2),), "in cache", True, True, "Yes.")
    monkeypatch.setattr(fixing, "try_fixes", try_fixes)
    monkeypatch.setattr(confirming.experiment, "confirm", lambda *_: found)

    def profiled():
        return profiling.profile(spec, Control())

    makers = {
        "comparison": lambda: comparing.compare_opened([profiled(), profiled()]),
        "race": lambda: comparing.compare_interleaved([spec, replace(spec, dtype="fp16")], Control()),
        "sweep": lambda: sweeping.sweep(spec, Control(), dtypes=["int4", "fp32"], dims={"n": [1, 4]}),
        "fix": lambda: fixing.fix_into_cache(spec, fixing.FixRequest(error_budget=0.1), Control(), profiled().run),
        "experiment": lambda: confirming.confirm(profiled().analysis, [0], Control()),
    }
    return lambda kind: makers[kind]()


def plain(result_id):
    loaded = rooflight.load(result_id)
    return loaded if isinstance(loaded, Confirmation) else loaded.to_dict()


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_opens_whole_after_its_runs_are_deleted(make, kind, tmp_path):
    result = make(kind)
    [entry] = results.list_results()
    assert (entry.id, entry.kind, entry.model.endswith("model.onnx")) == (result.id, kind, True)
    before = plain(entry.id)
    assert results.open_result(entry.id).missing == ()
    for run_id in entry.run_ids:
        history.delete(run_id)
    results.rename(entry.id, " Mine ")  # It is then read from its file again.
    opened = results.open_result(entry.id)
    assert (opened.entry.label, plain(entry.id)) == ("Mine", before)
    [missing] = opened.missing
    assert all(run_id in str(missing) for run_id in entry.run_ids)
    for suffix in (".md", ".html"):
        rooflight.export(entry.id, tmp_path / f"report{suffix}")
        assert entry.id in (tmp_path / f"report{suffix}").read_text(encoding="utf-8")


def test_a_race_keeps_its_verdict_its_sizes_and_its_runs_warnings(make, machine):
    """Its runs have equal latencies, so a verdict that was worked out from them would differ."""
    machine.warnings = (diagnostic("synthetic", "Look out."),)
    opened = results.open_result(make("race").id)
    assert "2.00× faster" in opened.value.headline
    assert opened.entry.sizes == ("x 1×8",)
    assert "Every run: Look out." in map(str, opened.entry.warnings)


def test_comparing_the_same_runs_again_stores_nothing_new(make):
    first = make("comparison")
    results.rename(first.id, "Mine")
    assert rooflight.compare(*(analysis.run.id for analysis in first.analyses)).id == first.id
    assert [entry.label for entry in results.list_results()] == ["Mine"]


def test_a_fix_says_that_its_files_are_gone_and_keeps_its_request(make, model_file):
    opened = results.open_result(make("fix").id)
    assert fixing.request_of(opened).error_budget == 0.1
    cache.clear()
    model_file.unlink()
    assert [each.code for each in opened.missing] == ["fixed-model-gone", "model-gone"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_is_not_lost_when_the_history_cannot_be_written(make, kind, empty_home):
    empty_home.mkdir(exist_ok=True)
    for folder in ("runs", "results"):
        (empty_home / folder).touch()
    result = make(kind)
    assert any(f"This {kind} is not in the history" in str(warning) for warning in result.warnings)
    assert not results.is_stored(result.id)
    assert results.open_result(result.id).value.id == result.id


@pytest.mark.parametrize("of_run", [True, False])
def test_a_deletion_can_be_undone_for_seven_days(make, empty_home, of_run):
    entry = results.open_result(make("experiment").id).entry
    stored_id = entry.run_ids[0] if of_run else entry.id

    def is_listed():
        return stored_id in [each.id for each in (*history.list_runs(), *results.list_results())]

    for days, can_restore in ((6.9, True), (7.1, False)):
        history.delete(stored_id)
        [file] = (empty_home / "trash").iterdir()
        os.utime(file, (time.time() - days * 86400,) * 2)
        assert (is_listed(), history.can_restore(stored_id)) == (False, can_restore)
        if can_restore:
            history.restore(stored_id)
            assert is_listed()
    with pytest.raises(RooflightError, match="cannot be restored"):
        history.restore(stored_id)


@pytest.mark.parametrize("result_id", ["sweep-nothing", "../sweep-1", "sweep-1/../../x", ""])
def test_an_unknown_id_is_a_clear_error(result_id):
    with pytest.raises(RooflightError, match="There is no stored result"):
        results.open_result(result_id)


def test_a_damaged_or_newer_result_is_listed_as_such_and_harms_no_other(make):
    path = stored_results.SHELF.path(make("race").id)
    path.with_stem("race-cut").write_bytes(path.read_bytes()[:200])
    with zipfile.ZipFile(path.with_stem("race-newer"), "w") as archive:
        archive.writestr("entry.json", json.dumps({"rooflight_result_format": 99, "entry": 1}))
    problems = {entry.id: entry.problem for entry in results.list_results()}
    assert problems[path.stem] is None and "is damaged" in problems["race-cut"] and "Upgrade" in problems["race-newer"]


def test_one_failing_side_is_left_out_and_the_rest_are_compared(model_file):
    report = rooflight.compare(model_file, dtype=["fp32", "int4", "fp16"], fail_over=10, progress=False)
    stored = plain(report.id)
    assert [run["name"] for run in stored["runs"]] == ["A (fp32)", "B (fp16)"]
    assert stored["failures"] == [{"name": "model.onnx, cpu, int4", "error": "There is no such kernel."}]
    assert report.gate == stored["gate"]["outcome"] == "failed"


def test_the_gate_fails_if_its_baseline_cannot_be_measured(model_file):
    assert rooflight.compare(model_file, dtype=["int4", "fp32", "fp16"], fail_over=10, progress=False).gate == "failed"


def test_the_only_side_that_worked_is_kept_and_named(model_file):
    with pytest.raises(RooflightError, match="There is no such kernel") as raised:
        rooflight.compare(model_file, dtype=["fp32", "int4"], progress=False)
    assert history.list_runs()[0].id in str(raised.value)


def both_phases(model_file, tokens):
    specs = [RunSpec(str(model_file), phase=phase, tokens=tokens) for phase in ("prefill", "decode")]
    return [opened.run for opened in profiling.profile_phases(specs, Control())]


def test_each_phase_finds_the_run_that_was_made_with_it(model_file):
    pairs = [both_phases(model_file, tokens) for tokens in (48, 16)]
    for prefill, decode in pairs:
        assert history.find_other_phase(history.open_stored(prefill.id).run).run.id == decode.id
        assert history.find_other_phase(decode).run.id == prefill.id
    history.delete(pairs[0][0].id)
    assert history.find_other_phase(pairs[0][1]) is None


def test_a_finished_phase_is_kept_and_can_get_its_partner_later(model_file, machine):
    machine.failing_phase = "decode"
    [prefill] = both_phases(model_file, 8)
    assert [warning.code for warning in prefill.warnings] == ["phase-failed"]
    machine.failing_phase = ""
    decode = profiling.profile_other_phase(prefill, Control()).run
    prefill = history.open_stored(prefill.id).run
    assert (history.find_other_phase(prefill).run.id, prefill.warnings) == (decode.id, ())


def test_an_action_refuses_a_model_whose_weights_file_changed(make, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    proto = model([node("MatMul", "x w", "y")], [value("x", [1, 64])], [value("y")], [weight("w", 64, 64)])
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="w.bin")
    spec = RunSpec(str(folder), phase="prefill", tokens=4)
    run = profiling.profile(spec, Control()).run
    fix = results.open_result(fixing.fix_into_cache(RunSpec(str(folder / "m.onnx")), fixing.FixRequest(), Control()).id)
    runs.check_model_unchanged(run)
    np.memmap(folder / "w.bin", np.float32)[2000] += 1
    for action in (
        lambda: comparing.race_again([run, run], Control()),
        lambda: fixing.fix_into_cache(spec, fixing.FixRequest(), Control(), run),
        lambda: fixing.fix_again(fix, fixing.FixRequest(), Control()),
        lambda: profiling.profile_other_phase(run, Control()),
    ):
        with pytest.raises(RooflightError, match="has changed since it was measured"):
            action()


def test_a_run_without_a_checksum_is_checked_by_its_structure(model_file):
    run = profiling.profile(RunSpec(str(model_file)), Control()).run
    run = replace(run, model=replace(run.model, checksum=""))
    runs.check_model_unchanged(run)
    onnx.save(model([node("Relu", "x", "y")], [value("x", [1])], [value("y")]), model_file)
    with pytest.raises(RooflightError, match="has changed"):
        runs.check_model_unchanged(run)


def test_the_history_command_lists_deletes_and_restores(make, capsys):
    result_id = make("race").id

    def listed(**options):
        capsys.readouterr()
        housekeeping.history(as_json=True, **options)
        return [entry["id"] for entry in json.loads(capsys.readouterr().out)]

    assert (listed(results=True), len(listed())) == ([result_id], 2)
    housekeeping.history(delete=result_id)
    assert (listed(results=True), len(listed())) == ([], 2)
    with pytest.raises(RooflightError, match="Nothing has the id"):
        housekeeping.history(delete=result_id)
    housekeeping.history(restore=result_id)
    assert listed(results=True) == [result_id]
