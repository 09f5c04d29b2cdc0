"""Which cells a sweep reuses, and what it keeps when things go wrong."""

import os

import numpy as np
import pytest
from msgspec.structs import replace

import rooflight
from rooflight.api import history, results, sweeping
from rooflight.errors import Cancelled
from rooflight.execution import machine as this_machine
from rooflight.execution.control import Control
from rooflight.records.diagnostics import diagnostic
from rooflight.records.spec import RunSpec
from rooflight_app.cli.results import print_result

pytestmark = pytest.mark.usefixtures("machine")
BUSY = diagnostic("machine-busy", "The machine was busy.")


def swept(model_file, control=None, fresh=False, **settings):
    return sweeping.sweep(RunSpec(str(model_file), **settings), control or Control(), threads=[1, 2], fresh=fresh)


def resumed(sweep):
    return [cell.resumed for cell in sweep.cells]


def test_finished_cells_are_reused_unless_their_run_was_deleted(model_file):
    history.delete(swept(model_file).cells[1].analysis.run.id)
    assert resumed(swept(model_file)) == [True, False]
    assert resumed(swept(model_file, fresh=True)) == [False, False]


def test_a_disturbed_cell_shows_its_warning_and_is_never_reused(model_file, machine, capsys):
    machine.warnings = (BUSY,)
    first = swept(model_file)
    print_result(first, as_json=False)
    printed = capsys.readouterr().out
    assert "warning: Every cell: The machine was busy." in printed and "the order may be wrong" in printed
    assert [cell["warnings"] for cell in rooflight.load(first.id).to_dict()["cells"]] == [[str(BUSY)]] * 2
    machine.warnings = ()
    assert resumed(swept(model_file)) == [False, False]
    assert resumed(swept(model_file)) == [True, True]


def test_a_cell_from_another_runtime_version_is_not_reused(model_file, machine):
    swept(model_file)
    machine.runtime = "Runtime 2"
    assert resumed(swept(model_file)) == [False, False]


@pytest.mark.parametrize("differs", ["name", "cpu"])
def test_a_cell_from_another_machine_is_not_reused(model_file, monkeypatch, differs):
    swept(model_file)
    if differs == "name":
        monkeypatch.setattr("platform.node", lambda: "another-host")
    else:
        other = replace(this_machine.environment(), cpu="Another CPU")
        monkeypatch.setattr(this_machine, "environment", lambda: other)
    assert resumed(swept(model_file)) == [False, False]


@pytest.mark.parametrize("entry", ["{file}", "x={file}", "{folder}"])
def test_a_cell_from_other_inputs_is_not_reused_even_if_size_and_time_are_the_same(model_file, tmp_path, entry):
    (folder := tmp_path / "samples").mkdir()
    file = folder / "a.npz"
    inputs = (entry.format(file=file, folder=folder),)
    for number, is_reused in ((1, False), (1, True), (2, False)):
        if not is_reused:
            np.savez(file, x=np.full((1, 8), number, np.float32))
            os.utime(file, (1e9, 1e9))
        assert resumed(swept(model_file, inputs=inputs)) == [is_reused] * 2


def test_a_cancelled_sweep_stores_its_finished_cells(model_file):
    cancelled = Control()
    cancelled.cancel.set()
    with pytest.raises(Cancelled):
        swept(model_file, cancelled)
    assert results.list_results() == []

    def interrupt(stage, _):
        if stage.startswith("2 of 2"):
            raise KeyboardInterrupt

    stored = results.open_result(swept(model_file, Control(interrupt)).id)
    assert (len(stored.value.cells), stored.value.skipped) == (1, 1)
    assert stored.entry.headline.startswith("1 of 2 cells measured before the sweep was cancelled.")
    assert resumed(swept(model_file)) == [True, False]
