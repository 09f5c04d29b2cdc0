"""Partitions, reasons and the ops inside compiled graphs, on synthetic kernels."""

from msgspec.structs import replace

from rooflight.backends.registry import find_provider
from rooflight.measure.replay import partitions, placement
from rooflight.records.graph import Graph
from rooflight.records.kernel import OPENVINO_DOMAIN, Kernel, Tensor


def kernel(name, op, inputs="", outputs="", provider="directml", dtype="float32", shape=(64, 64), **fields):
    ins, outs = (tuple(Tensor(each, dtype, shape) for each in names.split()) for names in (inputs, outputs))
    return Kernel(name, op, provider, "host", (), inputs=ins, outputs=outs, **fields)


def test_a_hidden_kernel_lies_between_the_visible_ones_around_it():
    kernels = [
        kernel("before", "Tanh", "x", "a"),
        kernel("aside", "Neg", "x", "z"),
        kernel("det", "Det", "a", "d", "cpu"),
        kernel("after", "Mul", "d a", "y"),
    ]
    normal = [kernel("P0", "P0"), kernel("det", "Det", provider="cpu"), kernel("P1", "P1")]
    assert [k.partitions for k in placement.in_partitions(kernels, normal, "directml")] == [
        ("P0",),
        ("P0", "P1"),
        (),
        ("P1",),
    ]
    normal[0] = kernel("P0", "P0", "x")  # only this one takes a tensor like x
    assert placement.in_partitions(kernels, normal, "directml")[1].partition == "P0"
    assert {k.partition for k in placement.in_partitions(kernels, kernels, "directml")} == {None}


def test_only_what_the_device_reads_or_writes_is_copied():
    kernels = [
        kernel("shape", "Shape", "like", "s"),
        kernel("neg", "Neg", "x", "y"),
        kernel("det", "Det", "m", "d", "cpu"),
    ]
    copied = placement.with_boundary_copies(kernels, Graph(inputs=("like", "x", "m"), outputs=("y", "d")), "directml")
    assert [k.name for k in copied if k.added] == ["x to the device", "y back to the host"]


def test_each_fallback_gets_the_reason_that_is_known():
    kernels = [
        kernel("concat", "Concat", "a b", "c", "cpu", "int64", (2,)),
        kernel("conv", "Conv", "x w", "y", "cpu"),
        kernel("add", "Add", "p q", "r", "cpu", "bfloat16"),
    ]
    notes = [k.note for k in placement.with_reasons(kernels, Graph(opsets={"": 22}), find_provider("directml"))]
    assert notes[0].startswith("Shape arithmetic")
    assert notes[1] == "Conv is at opset 22, and DirectML has no kernels above 21."
    assert "perhaps for its bfloat16 operands" in notes[2]


def test_an_op_takes_in_its_own_quantisers_but_not_shared_ones():
    kernels = [
        kernel("dq", "DequantizeLinear", "x8", "x"),
        kernel("shared", "DequantizeLinear", "w8", "w"),
        kernel("product", "MatMul", "x w", "y"),
        kernel("q", "QuantizeLinear", "y", "y8"),
    ]
    units = partitions.as_quantized_units(kernels, ["y8", "w"])
    assert [k.name for k in units] == ["shared", "product"]
    assert [t.name for t in (*units[1].inputs, *units[1].outputs)] == ["x8", "w", "y8"]


def test_a_layer_of_the_plug_in_takes_the_operands_of_the_product_that_it_fused():
    inside = [kernel("product", "MatMul", "x w", "h", partition="P"), kernel("bias", "Add", "h b", "y", partition="P")]
    layer = Kernel("bias", "FullyConnected", "openvino-ep", "device", (0.5,), OPENVINO_DOMAIN, partition="P")
    timed, reorder = partitions.timed_by_layers(inside, [layer, replace(layer, name="r", op="Reorder")])
    assert (timed.op, timed.samples_ms, timed.source_nodes) == ("MatMul", (0.5,), ("product", "bias"))
    assert [t.name for t in (*timed.inputs, *timed.outputs)] == ["x", "w", "y"]
    assert (reorder.op, reorder.inputs) == ("Reorder", ())
