import io

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto as T
from onnx import helper

from rooflight.errors import RooflightError
from tests.graphs import const, model, node, value
from tests.models.inputs.planning import plan, shapes

IDS = np.arange(6).reshape(2, 3)
NARROW = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]


def two_inputs(dtype=T.INT64):
    inputs = [value("ids", ["n", "m"], dtype), value("other", ["n", "m"])]
    return model([node("NonZero", "ids", "y")], inputs, [value("y")])


def fed(folder, entry, dtype=T.INT64):
    return plan(two_inputs(dtype), folder, inputs=(str(entry),)).feeds(0)["ids"]


def test_given_values_size_the_other_inputs_and_need_no_warning(tmp_path):
    np.savez(tmp_path / "in.npz", ids=IDS)
    planned = plan(two_inputs(), tmp_path, inputs=(str(tmp_path / "in.npz"),))
    assert shapes(planned) == {"ids": (2, 3), "other": (2, 3)}
    assert (planned.infos[0].origin, planned.infos[0].values) == ("given", "from in.npz")
    assert planned.has_given_values
    assert planned.warnings == ()


def test_a_file_finds_its_input_by_name_or_number(tmp_path):
    np.save(tmp_path / "ids.npy", np.asfortranarray(IDS))
    np.save(tmp_path / "a=b.npy", IDS.astype(">i4"))
    np.savez_compressed(tmp_path / "nameless.npz", IDS)
    onnx.save_tensor(const("", IDS), tmp_path / "input_0.pb")
    onnx.save_tensor(const("ids", IDS), tmp_path / "named.pb")
    files = [tmp_path / name for name in ("ids.npy", "nameless.npz", "input_0.pb", "named.pb")]
    for entry in (*files, f"ids={tmp_path / 'a=b.npy'}"):
        array = fed(tmp_path, entry)
        assert (array.tolist(), array.dtype, array.flags.c_contiguous) == (IDS.tolist(), np.int64, True)


@pytest.mark.parametrize("name", NARROW)
def test_narrow_types_come_back_bit_for_bit(tmp_path, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    array = np.arange(256, dtype=np.uint8).view(dtype).reshape(8, -1).T
    np.savez(tmp_path / "in.npz", ids=array)
    onnx.save_tensor(onnx.numpy_helper.from_array(array, "ids"), tmp_path / "in.pb")
    for file in ("in.npz", "in.pb"):
        found = fed(tmp_path, tmp_path / file, helper.np_dtype_to_tensor_dtype(dtype))
        assert (found.dtype, found.tobytes()) == (dtype, array.tobytes())


def test_strings_and_wider_floats_are_converted(tmp_path):
    np.savez(tmp_path / "in.npz", ids=[["é", "b"]], other=[[0.5, 2.0]])
    planned = plan(two_inputs(T.STRING), tmp_path, inputs=(str(tmp_path / "in.npz"),))
    feeds = planned.feeds(0)
    assert (feeds["ids"].tolist(), feeds["ids"].dtype, feeds["other"].dtype) == ([["é", "b"]], object, np.float32)
    assert planned.infos[1].values == "from in.npz, converted from float64"


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"idz": IDS}, "Did you mean 'ids'"),
        ({"ids": IDS * 0.5}, "'ids' is int32, but in.npz holds float64"),
        ({"ids": IDS << 40}, "holds int64 values that do not fit"),
        ({"ids": IDS.ravel()}, r"has the shape \[n, m\], but in.npz gives it \[6\]"),
        ({"ids": IDS, "other": np.ones((2, 4))}, "is 3 according to in.npz, but 4"),
        ({"ids": np.array([[{}]])}, "pickles are never loaded"),
        ({}, "no array"),
    ],
)
def test_a_wrong_array_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(RooflightError, match=message):
        fed(tmp_path, tmp_path / "in.npz", T.INT32)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RooflightError, match=r"Could not read .*gone\.npz"):
        fed(tmp_path, tmp_path / "gone.npz")


@settings(max_examples=150)
@given(st.sampled_from(["npy", "npz", "pb"]), st.integers(0, 400), st.binary(max_size=2))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, suffix, at, patch):
    buffer, folder = io.BytesIO(), tmp_path_factory.getbasetemp()
    writers = {"npy": np.save, "npz": np.savez_compressed, "pb": lambda f, a: onnx.save_tensor(const("ids", a), f)}
    writers[suffix](buffer, IDS)
    data = buffer.getvalue()
    at %= len(data)
    (folder / f"ids.{suffix}").write_bytes(data[:at] + patch + data[at + 1 :])
    try:
        assert fed(folder, folder / f"ids.{suffix}").dtype == np.int64
    except RooflightError as error:
        assert f"ids.{suffix}" in str(error)
