"""Other members of the awkward cases' kinds go all the way to a report."""

import zipfile

import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper

import rooflight
from tests.awkward.cases import external
from tests.graphs import dense, model, node, saved, value

ML = {"ai.onnx.ml": 3}
SCALAR, ROW = (helper.make_tensor_type_proto(T.FLOAT, shape) for shape in ([], [1, 2]))


def maps_in_and_out(folder):
    nodes = [
        node("DictVectorizer", "x", "row", domain="ai.onnx.ml", string_vocabulary=["a", "b"]),
        node("ZipMap", "row", "y", domain="ai.onnx.ml", classlabels_int64s=[0, 1]),
    ]
    scores = helper.make_sequence_type_proto(helper.make_map_type_proto(T.INT64, SCALAR))
    features = helper.make_value_info("x", helper.make_map_type_proto(T.STRING, SCALAR))
    proto = model(nodes, [features], [helper.make_value_info("y", scores)], domains=ML)
    return saved(proto, folder), {"DictVectorizer_row", "ZipMap_y"}


def optional_input(folder):
    inputs = [helper.make_value_info("x", helper.make_optional_type_proto(ROW))]
    nodes = [node("OptionalGetElement", "x", "h"), node("Tanh", "h", "y")]
    return saved(model(nodes, inputs, [value("y", [1, 2])]), folder), {"OptionalGetElement_h", "Tanh_y"}


def local_function(folder):
    function = helper.make_function("local", "F", ["a"], ["b"], [node("Tanh", "a", "b", "act")], dense().opset_import)
    call = [node("F", "x", "y", "block", domain="local")]
    proto = model(call, [value("x", [8])], [value("y", [8])], domains={"local": 1}, functions=[function])
    return saved(proto, folder), {"block/act"}


def nameless_nodes_in_a_zip_with_weights(folder):
    proto, data = external("weights/w.bin")
    for each in proto.graph.node:
        each.name = ""
    with zipfile.ZipFile(folder / "net.zip", "w") as archive:
        archive.writestr("model.onnx", proto.SerializeToString())
        archive.writestr("weights/w.bin", data)
    return folder / "net.zip", {"MatMul_0", "Tanh_1"}


def old_opset_with_weights_as_inputs(folder):
    proto = dense(opset=7, ir=onnx.IR_VERSION_2017_11_3)
    proto.graph.input.append(value("w", [64, 64]))
    return saved(proto, folder).parent, {"MatMul_h", "Tanh_y"}


@pytest.mark.parametrize(
    "kind",
    [
        maps_in_and_out,
        optional_input,
        local_function,
        nameless_nodes_in_a_zip_with_weights,
        old_opset_with_weights_as_inputs,
    ],
)
def test_every_node_is_found_in_the_report(kind, tmp_path):
    path, nodes = kind(tmp_path)
    kernels = rooflight.profile(path, runs=2).kernels
    assert {name for names in kernels["source_nodes"] for name in names} == nodes
