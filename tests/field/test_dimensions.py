"""Synthetic models with dimensions as public ones have them, profiled from end to end."""

from onnx import TensorProto as T

from tests.field.traces import by_op, profiled
from tests.graphs import const, model, node, saved, value, weight

SAME_SIZE = {"pads": [1] * 4}


def input_shapes(analysis):
    return {info.name: info.shape for info in analysis.run.inputs}


def test_question_marks_take_any_image(tmp_path):
    nodes = [node("Conv", "x w", "y", strides=[2, 2], **SAME_SIZE)]
    path = saved(model(nodes, [value("x", ["?", 3, "?", "?"])], [value("y")], [weight("w", 16, 3, 3, 3)]), tmp_path)
    assert input_shapes(profiled(path)) == {"x": (1, 3, 224, 224)}
    (conv,) = by_op(profiled(path, shapes={"x": (1, 3, 480, 640)}), "Conv")
    assert conv.flops == 2 * 16 * 240 * 320 * 27


def test_a_streaming_state_has_its_batch_second(tmp_path):
    nodes = [
        node("MatMul", "x w", "frames"),
        node("Transpose", "frames", "by_time", perm=[1, 0, 2]),
        node("Concat", "cached_key by_time", "keys", axis=0),
        node("Slice", "keys start end axis", "new_cached_key"),
        node("Transpose", "keys", "by_batch", perm=[1, 2, 0]),
        node("MatMul", "frames by_batch", "scores"),
    ]
    inputs = [value("x", ["N", 45, 80]), value("cached_key", [64, "N", 32])]
    weights = [weight("w", 80, 32), const("start", [-64]), const("end", [2**31]), const("axis", [0])]
    analysis = profiled(saved(model(nodes, inputs, [value("scores"), value("new_cached_key")], weights), tmp_path))
    assert input_shapes(analysis) == {"x": (1, 45, 80), "cached_key": (64, 1, 32)}
    assert sum(result.flops for result in analysis.kernels) == 2 * 45 * 32 * (80 + 64 + 45)


def test_a_diffusion_model_gets_one_timestep(tmp_path):
    nodes = [
        node("Shape", "sample", "batch", end=1),
        node("Expand", "timestep batch", "each"),
        node("Cast", "each", "time", to=T.FLOAT),
        node("Unsqueeze", "time second", "column"),
        node("Mul", "column frequencies", "angles"),
        node("Sin", "angles", "embedding"),
        node("Unsqueeze", "embedding spatial", "shift"),
        node("Conv", "sample w1", "features", **SAME_SIZE),
        node("Add", "features shift", "shifted"),
        node("Conv", "shifted w2", "y", **SAME_SIZE),
    ]
    inputs = [value("sample", ["batch_size", 4, 32, 32]), value("timestep", ["steps"], T.INT64)]
    weights = [weight("frequencies", 1, 16), weight("w1", 16, 4, 3, 3), weight("w2", 16, 16, 3, 3)]
    weights += [const("second", [1]), const("spatial", [2, 3])]
    analysis = profiled(saved(model(nodes, inputs, [value("y")], weights), tmp_path))
    assert input_shapes(analysis) == {"sample": (1, 4, 32, 32), "timestep": (1,)}
    assert by_op(analysis, "Conv")[-1].flops == 2 * 16 * 32 * 32 * 144


def test_products_follow_from_their_terms(tmp_path):
    nodes = [node("Conv", "x weight", "a", strides=[2, 2], **SAME_SIZE), node("Add", "a skip", "y")]
    inputs = [value("x", [1, 3, "2*h", "2*w"]), value("skip", [1, 8, "h", "w"])]
    path = saved(model(nodes, inputs, [value("y")], [weight("weight", 8, 3, 3, 3)]), tmp_path)
    assert input_shapes(profiled(path, dims={"h": 56, "w": 40})) == {"x": (1, 3, 112, 80), "skip": (1, 8, 56, 40)}
