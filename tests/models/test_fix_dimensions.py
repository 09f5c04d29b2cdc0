from rooflight.models.describe import describe
from rooflight.models.ir import apply_passes
from rooflight.models.passes.fix_dimensions import FixDimensionsPass
from tests.graphs import model, node, value


def test_inputs_are_fixed_and_inner_dynamic_shapes_are_left_to_the_runtime(tmp_path):
    nodes = [node("Neg", "x", "h", "neg"), node("Shape", "h", "s", "shape"), node("Reshape", "h s", "y", "reshape")]
    proto = model(nodes, [value("x", ["n", 4])], [value("y", ["n", 4])])
    proto.graph.value_info.extend([value("h", ["n", 4]), value("s", [2])])
    fixed = describe(apply_passes(proto, tmp_path, FixDimensionsPass({"x": (3, 4)})))
    assert [fixed.value(name).shape for name in "xhsy"] == [(3, 4), None, (2,), ("n", 4)]
