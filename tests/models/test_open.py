"""Finding a model, and saying what a file is when it is none."""

import gzip
import io
import os
import zipfile

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.models import weights
from rooflight.models.file import open_model
from rooflight.models.inputs.plan import plan_inputs
from rooflight.models.upload import stage
from rooflight.records.spec import RunSpec
from tests.awkward.cases import external
from tests.graphs import dense, loop, saved, weight

links = pytest.mark.skipif(os.name == "nt", reason="Windows makes symlinks only for administrators")
DENSE = dense().SerializeToString()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def written(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder / next(iter(files))


def with_weights(location, model="model.onnx"):
    proto, data = external(location)
    return {model: proto.SerializeToString(), location: data}


def assert_has_its_weight(model):
    found = weights.to_array(model.proto.graph.initializer[0], model.folder)
    assert found.tobytes() == weight("w", 64, 64).raw_data


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (DENSE[:-9000], "truncated"),
        (DENSE[:-6], "truncated"),
        (DENSE[:9000] + bytes(len(DENSE) - 9000), "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (zipped({"archive/data.pkl": b"\x80\x02}."}), "PyTorch"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "PyTorch"),
        (b"\x80\x04\x95\x01", "pickle"),
        (b'\x08\0\0\0\0\0\0\0{"a":{}}', "safetensors"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b"\x1c\0\0\0TFL3\0", "TensorFlow Lite"),
        (b"\x14\0\0\0ORTM\0", r"\.ort"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (zipped({"config.json": b"{}", "model.weights.h5": b""}), "Keras"),
        (zipped({"x.npy": b""}), "NumPy arrays"),
        (zipped({"model.onnx": DENSE})[:-30], "damaged zip"),
        (gzip.compress(DENSE), "archive"),
        (b'[{"cat": "Node"}]', "rooflight import"),
        (b"Entry not found", "text"),
        (bytes(range(255, 0, -1)), "not an ONNX model"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_is_called_what_it_is(tmp_path, content, cause):
    with pytest.raises(RooflightError, match=cause):
        open_model(written(tmp_path, {"m.onnx": content}))


def test_a_missing_path_suggests_its_neighbour(tmp_path):
    saved(dense(), tmp_path, "resnet.onnx")
    with pytest.raises(RooflightError, match=r"Did you mean 'resnet\.onnx'"):
        open_model(tmp_path / "resnt.onnx")
    for source in ("", "x" * 5000, "a\0b", "https://example.invalid/m.onnx"):
        with pytest.raises(RooflightError):
            open_model(source)


def test_a_folder_must_hold_one_model(tmp_path):
    written(tmp_path, {"bert/model.safetensors": b""})
    with pytest.raises(RooflightError, match="safetensors"):
        open_model(tmp_path)
    saved(dense(), tmp_path / "bert" / "onnx")
    assert open_model(tmp_path).name == "bert/model.onnx"
    saved(dense(), tmp_path, "other.onnx")
    with pytest.raises(RooflightError, match=r"2 models: other\.onnx, bert/onnx/model\.onnx"):
        open_model(tmp_path)


def test_a_zip_is_unpacked_with_its_weights(tmp_path):
    members = {f"top/{name}": data for name, data in with_weights("data/w.bin").items()}
    model = open_model(written(tmp_path, {"net.zip": zipped(members | {"__MACOSX/top/._model.onnx": b"x"})}))
    assert model.name == "net/model.onnx"
    assert_has_its_weight(model)


@pytest.mark.parametrize("member", ["../out", "/out", "a/../../out", "..\\out", "C:/out"])
def test_a_zip_member_never_leaves_its_folder(tmp_path, empty_home, member):
    with pytest.raises(RooflightError, match="leads outside"):
        open_model(written(tmp_path, {"m.zip": zipped({"model.onnx": DENSE, member: b"x"})}))
    assert not list(tmp_path.rglob("out"))


@pytest.mark.parametrize(("limit", "value"), [("UNZIPPED_BYTES", 100_000), ("ZIP_MEMBERS", 1)])
def test_a_zip_past_a_limit_is_refused(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(RooflightError, match="limit"):
        open_model(written(tmp_path, {"m.zip": zipped({"model.onnx": DENSE, "zeros": bytes(200_000)})}))


@pytest.mark.parametrize("location", ["../w.bin", "a/../../w.bin", "..\\w.bin", "{folder}/w.bin", ""])
def test_weights_outside_the_folder_are_not_read(tmp_path, location):
    proto, data = external(location.format(folder=tmp_path))
    written(tmp_path, {"w.bin": data})
    with pytest.raises(RooflightError, match="leads outside"):
        open_model(saved_as_is(proto, tmp_path / "model"))


def saved_as_is(proto, folder):
    return written(folder, {"model.onnx": proto.SerializeToString()})


@links
def test_a_link_that_leaves_the_folder_is_not_followed(tmp_path):
    proto, data = external("w.bin")
    path = saved_as_is(proto, tmp_path / "model")
    (path.parent / "w.bin").symlink_to(written(tmp_path, {"private": data}))
    with pytest.raises(RooflightError, match="leads outside"):
        open_model(path)


@links
def test_hugging_faces_cache_layout_opens(tmp_path):
    repository = tmp_path / "models--acme--tiny"
    snapshot = repository / "snapshots" / ("a" * 40) / "onnx"
    snapshot.mkdir(parents=True)
    for index, (name, data) in enumerate(with_weights("model.onnx_data").items()):
        written(repository, {f"blobs/{index}": data})
        (snapshot / name).symlink_to(f"../../../blobs/{index}")
    model = open_model(repository)
    assert (model.path, model.name) == (snapshot / "model.onnx", "tiny/model.onnx")
    assert_has_its_weight(model)


@links
def test_a_link_to_a_model_finds_the_weights_beside_its_target(tmp_path):
    (tmp_path / "link.onnx").symlink_to(written(tmp_path / "real", with_weights("w.bin")))
    assert_has_its_weight(open_model(tmp_path / "link.onnx"))


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "missing"), (b"abc", "truncated"), (b"version https://git-lfs.github.com", "LFS")]
)
def test_a_bad_weights_file_is_named(tmp_path, content, cause):
    path = saved_as_is(external("w.bin")[0], tmp_path)
    if content:
        written(tmp_path, {"w.bin": content})
    with pytest.raises(RooflightError, match=rf"'w\.bin'.*{cause}"):
        open_model(path)


def test_small_constants_are_read_from_the_weights_file(tmp_path):
    onnx.save(loop(7), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0, location="w.bin")
    assert open_model(tmp_path / "m.onnx").graph.value("trips").data == (7,)


def test_the_digest_covers_the_weights_file(tmp_path):
    path = written(tmp_path, with_weights("w.bin"))
    before = open_model(path).digest
    written(tmp_path, {"w.bin": bytes(64 * 64 * 4)})
    assert open_model(path).digest != before


def test_a_tensor_that_is_too_short_is_named(tmp_path):
    proto = dense()
    proto.graph.initializer[0].dims[0] = 65
    with pytest.raises(RooflightError, match="damaged: tensor 'w'"):
        open_model(saved_as_is(proto, tmp_path))


def streams(files):
    return [(name, io.BytesIO(data)) for name, data in files.items()]


def test_an_upload_puts_weights_where_the_model_expects_them():
    model, data = with_weights("data/w.bin").values()
    path = stage(streams({"w.bin": data, "../../con.onnx": model}))
    assert path.name == "_con.onnx"
    assert_has_its_weight(open_model(path))


def test_uploads_are_kept_by_content():
    other = dense(opset=18).SerializeToString()
    assert stage(streams({"m.onnx": DENSE})) == stage(streams({"m.onnx": DENSE})) != stage(streams({"m.onnx": other}))
    assert open_model(stage(streams({"m.zip": zipped({"a.onnx": DENSE})}))).name == "m/a.onnx"


def test_a_bad_upload_is_explained(tmp_path, empty_home, monkeypatch):
    with pytest.raises(RooflightError, match="leads outside"):
        open_model(stage(streams({"m.onnx": external("../../out")[0].SerializeToString(), "out": b"x"})))
    assert not list(tmp_path.rglob("out"))
    with pytest.raises(RooflightError, match="2 models"):
        stage(streams({"a.onnx": DENSE, "b.onnx": DENSE}))
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 100)
    with pytest.raises(RooflightError, match="upload limit"):
        stage(streams({"a.onnx": DENSE}))


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(-330, 330), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_model_is_planned_or_refused(tmp_path_factory, changes):
    data = bytearray(loop(3).SerializeToString())
    for at, byte in changes:
        data[at] = byte
    path = written(tmp_path_factory.getbasetemp(), {"damaged.onnx": data})
    try:
        model = open_model(path)
        assert set(next(plan_inputs(model, RunSpec("", memory_limit_gb=0.01))).feeds(0)) == set(model.graph.inputs)
    except RooflightError as error:
        assert str(error).endswith(".")
