import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from rooflight.models import weights
from rooflight.models.file import open_model
from rooflight.models.ir import to_ir, to_proto

WEIGHT = np.arange(4096, dtype=np.float32)


def synthetic_model(nodes, **fields):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    return helper.make_model(helper.make_graph(nodes, "synthetic", [x], [y], **fields))


def synthetic_weighted_model():
    add = helper.make_node("Add", ["x", "w"], ["sum"], "add", doc_string="model.py(3)")
    add.metadata_props.add(key="namespace", value="block.0")
    constant = helper.make_node("Constant", [], ["c"], "c", value=numpy_helper.from_array(-WEIGHT))
    nodes = [add, constant, helper.make_node("Mul", ["sum", "c"], ["y"], "mul")]
    return synthetic_model(nodes, initializer=[numpy_helper.from_array(WEIGHT, "w")])


def test_weights_stay_on_disk_through_a_round_trip(tmp_path):
    onnx.save(synthetic_weighted_model(), tmp_path / "m.onnx")
    opened = open_model(tmp_path / "m.onnx")
    model = to_ir(opened.proto, opened.folder)
    assert np.array_equal(model.graph.initializers["w"].const_value.numpy(), WEIGHT)
    assert np.array_equal(model.graph.node("c").attributes["value"].value, -WEIGHT)

    proto = to_proto(model)
    assert proto.ByteSize() < 1000
    weights.save_model(proto, opened.folder, tmp_path / "copy.onnx")
    graph = onnx.load(tmp_path / "copy.onnx").graph
    assert np.array_equal(numpy_helper.to_array(graph.initializer[0]), WEIGHT)
    assert graph.node[0] == synthetic_weighted_model().graph.node[0]


def test_weights_are_read_through_the_links_of_a_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(synthetic_weighted_model(), blobs / "m.onnx", save_as_external_data=True, location="m.data")
    try:
        for name in ("m.onnx", "m.data"):
            (snapshot / name).symlink_to(blobs / name)
    except OSError:
        pytest.skip("this account cannot make symbolic links")
    opened = open_model(snapshot / "m.onnx")
    tensor = to_ir(opened.proto, opened.folder).graph.initializers["w"].const_value
    assert np.array_equal(tensor.numpy(), WEIGHT)
    assert tensor.tobytes() == WEIGHT.tobytes()


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_a_sparse_initializer_keeps_its_values(tmp_path, indices):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 2])
    proto = synthetic_model([helper.make_node("Add", ["x", "w"], ["y"])], sparse_initializer=[sparse])
    (dense,) = to_proto(to_ir(proto, tmp_path)).graph.initializer
    assert numpy_helper.to_array(dense).tolist() == [[0, 5], [7, 0]]


def test_a_classifiers_map_output_keeps_its_type(tmp_path):
    proto = synthetic_model([helper.make_node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", classlabels_int64s=[0])])
    scores = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    proto.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(scores))
    assert to_proto(to_ir(proto, tmp_path)).graph.output == proto.graph.output
