"""History acts on what is ticked, whatever is stored meanwhile."""

import json

import pytest

from rooflight.api import history
from rooflight.records.run import ProviderInfo
from rooflight.records.spec import RunSpec
from rooflight.store import runs
from tests.workbench.stored import keep
from tests.workbench.visit import Visit

pytestmark = pytest.mark.usefixtures("empty_home")


def stored_names():
    return [entry.label or entry.model for entry in history.list_runs()]


def test_nothing_is_ticked_at_first():
    keep("first")
    page = Visit("history")
    assert "0 ticked" in page.text
    assert all(page.button(label).disabled for label in ("Open", "Compare", "Rename", "Delete"))


def test_the_ticked_run_is_deleted_after_another_was_stored_and_can_be_brought_back():
    keep("old")
    ticked = keep("ticked", spec=RunSpec("ticked.onnx", dtype="fp16"), provider=ProviderInfo("openvino", "openvino"))
    page = Visit("history").tick(0)
    keep("newcomer")
    page.press("Delete")
    (when,) = page.table["When"][page.table["Name"] == "ticked"]
    assert f"ticked · openvino · fp16 · 7.40 ms · {when[5:]}" in page.text
    page.press("Delete 1 run")
    assert stored_names() == list(page.table["Name"]) == ["newcomer", "old"]
    assert "0 ticked" in page.text
    reloaded = Visit("history", **page.query).press("Undo")
    assert stored_names() == list(reloaded.table["Name"]) == ["newcomer", "ticked", "old"]
    assert history.open_stored(ticked.id).run == ticked


def test_a_tick_names_a_row_of_the_list_that_the_user_saw():
    keep("old")
    keep("seen first")
    page = Visit("history")
    keep("newcomer")
    page.tick(0).press("Rename")
    next(each for each in page.app.text_input if each.label == "Name").input("renamed")
    page.press("Save")
    assert stored_names() == ["newcomer", "renamed", "old"]


def test_runs_from_elsewhere_are_marked_and_names_get_the_room_that_they_need():
    long_name = "a model with a name that goes on " * 3
    history.add_run_file(runs.encode(keep(long_name)), "theirs.rooflight")
    keep("traced", imported_from="trace.json")
    page = Visit("history")
    assert sorted(zip(page.table["Name"], page.table["Measured"], strict=True)) == [
        (long_name, "elsewhere (run file)"),
        (long_name, "here"),
        ("traced", "elsewhere (trace)"),
    ]
    assert json.loads(page.app.dataframe[-1].proto.columns)["Name"]["width"] > 7 * len(long_name)


def test_compare_opens_the_ticked_runs_whichever_tab_was_used_last():
    first, _, third = keep("first"), keep("second"), keep("third")
    page = Visit("compare", mode="Sweep").go("history").tick(0, 2).press("Compare")
    assert (page.path, page.query) == ("compare", {"runs": [first.id, third.id]})
    assert "A: first" in page.text and "B: third" in page.text


@pytest.mark.parametrize("path", ["results", "compare"])
def test_a_link_to_a_deleted_run_shows_no_other_run_and_can_restore_it(path):
    kept, gone = keep("kept"), keep("gone")
    keep("bystander")
    history.delete(gone.id)
    query = {"run": gone.id} if path == "results" else {"runs": [kept.id, gone.id]}
    page = Visit(path, **query).redraw()
    assert "no stored run" in page.text and "bystander" not in page.text
    assert page.query == query
    assert "gone" in page.press("Restore it").text
