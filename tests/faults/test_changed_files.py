"""Files that change behind Rooflight's back: a replaced model, and a damaged cache entry."""

import os
import shutil
import zipfile

import onnx
import pytest

from rooflight.api.models import describe_model
from rooflight.errors import RooflightError
from rooflight.models.file import open_model
from rooflight.store import cache
from tests.graphs import dense, model, node, saved, value

pytestmark = pytest.mark.usefixtures("empty_home")


def write_model(path, op):
    """Files for "Relu" and "Tanh" have the same size and modification time."""
    data = model([node(op, "x", "y")], [value("x", [4])], [value("y", [4])]).SerializeToString()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(zipfile.ZipInfo("model.onnx"), data)
    else:
        path.write_bytes(data)
    os.utime(path, (1e9, 1e9))


def flip_a_byte(path):
    """In the middle, and with the file's size and modification time kept."""
    before, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(("file", "source"), [("a.zip", "a.zip"), ("a.onnx", "a.onnx"), ("a.onnx", ".")])
def test_a_model_replaced_by_one_of_the_same_size_and_time_is_read_again(tmp_path, file, source):
    for op in ("Relu", "Tanh"):
        write_model(tmp_path / file, op)
        assert [each.op for each in open_model(tmp_path / source).graph.nodes] == [op]
        assert describe_model(str(tmp_path / source)).op_counts == {op: 1}


def test_the_stamp_that_keys_cached_measurements_follows_the_weights_file(tmp_path):
    onnx.save(dense(), tmp_path / "a.onnx", save_as_external_data=True, location="weights")
    before = open_model(tmp_path / "a.onnx").stamp
    assert open_model(tmp_path / "a.onnx").stamp == before
    flip_a_byte(tmp_path / "weights")
    assert open_model(tmp_path / "a.onnx").stamp != before


def replace_with_a_file(folder):
    shutil.rmtree(folder)
    folder.touch()


def remove_and_empty_the_manifest(file):
    file.unlink()
    file.with_name(".manifest.json").write_text("{}")


DAMAGE = {
    "a flipped byte": flip_a_byte,
    "an emptied file": lambda file: file.write_bytes(b""),
    "a missing file": lambda file: file.unlink(),
    "a missing file and an empty manifest": remove_and_empty_the_manifest,
    "a file in place of the entry": lambda file: replace_with_a_file(file.parent),
    "a file in place of its kind": lambda file: replace_with_a_file(file.parents[1]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(tmp_path, damage):
    original = saved(dense(), tmp_path / "net")
    archive = shutil.make_archive(tmp_path / "net", "zip", tmp_path / "net")
    DAMAGE[damage](open_model(archive).path)
    assert open_model(archive).path.read_bytes() == original.read_bytes()


def test_a_damaged_value_that_still_parses_is_not_believed():
    cache.save("ceilings", "key", 12.5)
    [file] = cache.root().glob("ceilings/*/value.json")
    before = file.stat()
    file.write_text("92.5")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache.load("ceilings", "key", float) is None


def test_an_entry_survives_a_copy_that_changes_its_times():
    """As when CI restores a saved home."""
    cache.save("ceilings", "key", 12.5)
    os.utime(next(cache.root().glob("ceilings/*/value.json")), (1e9, 1e9))
    assert cache.load("ceilings", "key", float) == 12.5


def test_a_damaged_copy_that_a_stored_run_names_is_blamed_on_the_cache(tmp_path):
    write_model(tmp_path / "a.zip", "Relu")
    copy = open_model(tmp_path / "a.zip").path
    flip_a_byte(copy)
    with pytest.raises(RooflightError) as raised:
        open_model(copy)
    assert raised.value.code == "cached-copy-damaged"
