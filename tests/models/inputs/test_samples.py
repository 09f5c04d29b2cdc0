"""A set of samples: a folder, a zip, or a list of dicts."""

import zipfile

import numpy as np
import pytest

from rooflight.api.arguments import make_spec
from rooflight.errors import RooflightError
from rooflight.models.files_read import files_read
from rooflight.models.inputs.folders import sample_files, split_samples
from rooflight.records.spec import RunSpec
from tests.graphs import model, node, value
from tests.models.inputs.planning import plan, shapes

SYNTHETIC = model([node("Neg", "file", "y")], [value("file", ["rows", 2])], [value("y", ["rows", 2])])
ROWS = (9, 1, 30, 4, 17)


def as_list(tmp_path):
    return make_spec("", {"inputs": [{"file": np.full((rows, 2), rows, np.float32)} for rows in ROWS]}).inputs


def as_folder(tmp_path):
    (folder := tmp_path / "set").mkdir()
    for rows in ROWS:
        np.savez(folder / f"{rows}.npz", np.full((rows, 2), rows, np.float32))
    (folder / "._9.npz").write_text("what macOS adds")
    (folder / "README.txt").write_text("not a sample")
    return (str(folder),)


def as_zip(tmp_path):
    as_folder(tmp_path)
    with zipfile.ZipFile(tmp_path / "set.ZIP", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (tmp_path / "set").iterdir():
            archive.write(file, f"set/{file.name}")
    return (str(tmp_path / "set.ZIP"),)


def rows_of(entries):
    with np.load(entries[0]) as arrays:
        return len(arrays[arrays.files[0]])


@pytest.mark.parametrize("give", [as_folder, as_zip, as_list])
def test_the_median_sample_is_timed_and_none_is_on_both_sides(give, tmp_path):
    inputs = give(tmp_path)
    for_search, held_out = split_samples(inputs)
    assert (list(map(rows_of, for_search)), list(map(rows_of, held_out))) == ([17, 1], [9, 30, 4])
    planned = plan(SYNTHETIC, tmp_path, inputs=inputs)
    assert shapes(planned) == {"file": (9, 2)}
    assert planned.feeds(0)["file"].sum() == 9 * 2 * 9


def test_a_single_file_belongs_to_every_sample(tmp_path):
    for_search, held_out = split_samples(("scale=scale.npy", *as_zip(tmp_path)))
    assert [entries[1:] for entries in (*for_search, *held_out)] == [("scale=scale.npy",)] * 5


def test_no_output_may_replace_the_zip_or_a_sample(tmp_path):
    inputs = (*as_zip(tmp_path), str(tmp_path / "set"))
    assert {tmp_path / "set.ZIP", tmp_path / "set" / "30.npz"} <= set(files_read(RunSpec("", inputs=inputs)))


def test_an_npz_under_the_name_of_a_zip_is_one_sample(tmp_path):
    with (tmp_path / "one.zip").open("wb") as file:
        np.savez(file, np.ones((3, 2), np.float32))
    assert shapes(plan(SYNTHETIC, tmp_path, inputs=(str(tmp_path / "one.zip"),))) == {"file": (3, 2)}


@pytest.mark.parametrize(("member", "code"), [("a.txt", "no-samples"), ("../a.npz", "zip-member-outside-folder")])
def test_a_bad_zip_is_refused(member, code, tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr(member, "synthetic")
    with pytest.raises(RooflightError) as caught:
        sample_files([str(tmp_path / "bad.zip")])
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("inputs", "code"), [([{"x": [[1], [2, 3]]}], "input-not-an-array"), ([{"x": [1]}, "a.npz"], "invalid-option")]
)
def test_a_bad_list_is_refused(inputs, code):
    with pytest.raises(RooflightError) as caught:
        make_spec("", {"inputs": inputs})
    assert caught.value.code == code


def test_lists_that_differ_only_in_grouping_are_stored_apart():
    one, two = ({"a": [1], "b": [2]},), ({"a": [1]}, {"b": [2]})
    assert [len(sample_files(make_spec("", {"inputs": each}).inputs)) for each in (one, two)] == [1, 2]
