"""Tiny synthetic models, built in code."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def node(op, inputs, outputs, name=None, **attributes):
    """A node from space-separated value names ("-" omits one), named after its first output."""
    ins, outs = (["" if each == "-" else each for each in names.split()] for names in (inputs, outputs))
    return helper.make_node(op, ins, outs, f"{op}_{outs[0]}" if name is None else name, **attributes)


def value(name, shape=None, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def const(name, data, dtype=np.int64):
    return numpy_helper.from_array(np.asarray(data, dtype), name)


def weight(name, *shape, dtype=np.float32):
    rng = np.random.default_rng([*name.encode(), *shape])
    return const(name, rng.standard_normal(shape) / np.sqrt(shape[-1]), dtype)


def graph(nodes, inputs, outputs, weights=()):
    return helper.make_graph(nodes, f"graph_{outputs[0].name}", inputs, outputs, weights)


def model(nodes, inputs, outputs, weights=(), opset=17, ir=10, domains=None, functions=()):
    imports = [helper.make_opsetid(*pair) for pair in {"": opset, **(domains or {})}.items()]
    body = graph(nodes, inputs, outputs, weights)
    return helper.make_model(body, opset_imports=imports, ir_version=ir, functions=functions)


def dense(names=(None, None), **options):
    """y = Tanh(x[4, 64] @ w[64, 64])."""
    nodes = [node("MatMul", "x w", "h", names[0]), node("Tanh", "h", "y", names[1])]
    return model(nodes, [value("x", [4, 64])], [value("y", [4, 64])], [weight("w", 64, 64)], **options)


def loop(trips):
    """A Loop of MatMul and Tanh. With trips=None it never ends."""
    body = graph(
        [node("Identity", "go", "again"), node("MatMul", "s w", "h"), node("Tanh", "h", "next")],
        [value("i", [], TensorProto.INT64), value("go", [], TensorProto.BOOL), value("s", [4, 32])],
        [value("again", [], TensorProto.BOOL), value("next", [4, 32])],
    )
    weights = [weight("w", 32, 32), const("true", True, bool), *([] if trips is None else [const("trips", trips)])]
    nodes = [node("Loop", "- true x" if trips is None else "trips true x", "y", body=body)]
    return model(nodes, [value("x", [4, 32])], [value("y", [4, 32])], weights)


def saved(proto, folder, name="model.onnx"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(proto, path)
    return path
