"""Small, awkward inputs, each with its right outcome. Every model is synthetic."""

import io
import zipfile
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
from onnx import TensorProto as T
from onnx import helper

from tests.graphs import const, dense, graph, loop, model, node, value, weight


class Case(NamedTuple):
    file: str
    cause: str | None  # lower-case text that its refusal contains; None if it should profile
    build: Callable  # gives a model, bytes, or (model, {side file: bytes})

    def write(self, folder):
        built = self.build()
        main, side_files = built if isinstance(built, tuple) else (built, {})
        content = main if isinstance(main, bytes) else main.SerializeToString()
        for name, data in {self.file: content, **side_files}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder / self.file


CASES = {}


def case(file, cause=None):
    def register(build):
        CASES[build.__name__] = Case(file, cause, build)
        return build

    return register


def external(location):
    """dense() with its weight moved out to `location`: returns (model, the weight's bytes)."""
    result = dense()
    tensor = result.graph.initializer[0]
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = T.EXTERNAL
    for key, text in {"location": location, "offset": "0", "length": str(len(data))}.items():
        tensor.external_data.add(key=key, value=text)
    return result, data


# Models that should profile


@case("dynamic_dims.onnx")
def dynamic_dims():
    """Named, -1 and blank dimensions. The 5x5 Conv fails if height and width default to 1."""
    inputs = [value("image", ["batch", 3, -1, None])]
    outputs = [value("y", ["batch", 8, None, None])]
    return model([node("Conv", "image w", "y")], inputs, outputs, [weight("w", 8, 3, 5, 5)])


@case("token_ids.onnx")
def index_inputs():
    """Integer inputs index tables of 100 rows and 2 rows; wide random integers fail."""
    nodes = [node("Gather", "words ids", "a"), node("Gather", "types segment", "b"), node("Add", "a b", "y")]
    inputs = [value(name, ["batch", "seq"], T.INT64) for name in ("ids", "segment")]
    weights = [weight("words", 100, 32), weight("types", 2, 32)]
    return model(nodes, inputs, [value("y", ["batch", "seq", 32])], weights)


@case("batched_matmul.onnx")
def flops_batched_matmul():
    """Both operands have batch dimensions: 2*4*32*16*32 = 131072 MACs."""
    inputs = [value("a", [2, 4, 32, 16]), value("b", [2, 4, 16, 32])]
    return model([node("MatMul", "a b", "y")], inputs, [value("y", [2, 4, 32, 32])])


@case("nested_if.onnx")
def subgraph_if():
    """An If inside an If. Only the branch taken runs, and each If's time includes its children."""

    def branch(op, inputs, out, **attributes):
        return graph([node(op, inputs, out, **attributes)], [], [value(out, [4, 32])])

    inner = branch("If", "q", "t", then_branch=branch("MatMul", "x w", "a"), else_branch=branch("Tanh", "x", "b"))
    nodes = [node("If", "p", "y", then_branch=inner, else_branch=branch("Neg", "x", "e"))]
    inputs = [value("x", [4, 32]), value("p", [], T.BOOL), value("q", [], T.BOOL)]
    return model(nodes, inputs, [value("y", [4, 32])], [weight("w", 32, 32)])


@case("long_loop.onnx")
def subgraph_loop():
    """5000 trips make about 20000 trace events a run, so repeated runs reach the event limit."""
    return loop(5000)


@case("sequence_input.onnx")
def sequence_input():
    """A sequence input, and a node whose operands mix a sequence with a tensor."""
    nodes = [node("SequenceInsert", "items x", "all"), node("ConcatFromSequence", "all", "y", axis=0)]
    inputs = [helper.make_tensor_sequence_value_info("items", T.FLOAT, [2, 8]), value("x", [2, 8])]
    return model(nodes, inputs, [value("y", [None, 8])])


@case("string_input.onnx")
def string_input():
    """A string tensor, which has no fixed element size, into an ai.onnx.ml encoder."""
    nodes = [node("LabelEncoder", "text", "y", domain="ai.onnx.ml", keys_strings=["a", "b"], values_floats=[1.0, 2.0])]
    return model(nodes, [value("text", ["n"], T.STRING)], [value("y", ["n"])], domains={"ai.onnx.ml": 3})


@case("odd_node_names.onnx")
def odd_node_names():
    """Node names with a quote, a backslash, a newline and markup; they end up in JSON and HTML."""
    return dense(names=('layers["0"]\\proj', "<b>act</b>,\n第二"))


@case("模型 é/модель (1).onnx")
def non_ascii_path():
    """Folder and file names with spaces and non-ASCII letters."""
    return dense()


@case("beside/model.onnx")
def external_data_beside():
    """The weights are in model.onnx_data next to the model, so it must be loaded by path."""
    result, data = external("model.onnx_data")
    return result, {"beside/model.onnx_data": data}


@case("narrow_io.onnx")
def bf16_and_fp8_io():
    """Inputs and outputs in bfloat16 and the four float8 types; the arithmetic is fp32."""
    nodes, inputs, outputs = [], [], []
    for dtype in (T.BFLOAT16, T.FLOAT8E4M3FN, T.FLOAT8E4M3FNUZ, T.FLOAT8E5M2, T.FLOAT8E5M2FNUZ):
        tag = T.DataType.Name(dtype).lower()
        inputs.append(value(f"x_{tag}", [4, 8], dtype))
        outputs.append(value(f"y_{tag}", [4, 8], dtype))
        nodes += [
            node("Cast", f"x_{tag}", f"a_{tag}", to=T.FLOAT),
            node("Tanh", f"a_{tag}", f"b_{tag}"),
            node("Cast", f"b_{tag}", f"y_{tag}", to=dtype),
        ]
    return model(nodes, inputs, outputs, opset=21, ir=10)


@case("attention_mask.onnx")
def mask_constant():
    """Opset 11, a Cast to float and a -3.4e38 mask. Fine as it is; careless fp16 or bf16 breaks it."""
    nodes = [
        node("Cast", "mask", "keep", to=T.FLOAT),
        node("Sub", "one keep", "drop"),
        node("Mul", "drop lowest", "bias"),
        node("MatMul", "x w", "scores"),
        node("Add", "scores bias", "masked"),
        node("Softmax", "masked", "y", axis=1),
    ]
    weights = [weight("w", 32, 32), const("one", 1, np.float32), const("lowest", np.finfo(np.float32).min, np.float32)]
    inputs = [value("x", [4, 32]), value("mask", [4, 32], T.INT64)]
    return model(nodes, inputs, [value("y", [4, 32])], weights, opset=11, ir=6)


# Inputs that should be refused. Their file names avoid the cause word.


@case("zero_bytes.onnx", cause="empty")
def empty_file():
    """Zero bytes, which protobuf accepts as a model with no graph."""
    return b""


@case("half_download.onnx", cause="truncated")
def truncated_file():
    """The first half of a valid model."""
    data = dense().SerializeToString()
    return data[: len(data) // 2]


@case("cloned.onnx", cause="lfs")
def lfs_pointer():
    """The text stub left by a clone made without Git LFS."""
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 90000000\n".encode()


@case("checkpoint.onnx", cause="pytorch")
def pytorch_zip():
    """A zip laid out like a PyTorch checkpoint. Its pickle is an empty dict."""
    members = {"data.pkl": b"\x80\x02}.", "data/0": bytes(256), "version": b"3\n"}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data)
    return buffer.getvalue()


@case("alone/model.onnx", cause="weights.data")
def external_data_missing():
    """Uploaded without its weights file; the message should name the file it needs."""
    return external("weights.data")[0]


@case("vendor_op.onnx", cause="fancynms")
def custom_op():
    """An operator from a plug-in that is not installed; the message should name it."""
    nodes = [node("FancyNMS", "x", "y", domain="com.example")]
    return model(nodes, [value("x", [4, 8])], [value("y", [4, 8])], domains={"com.example": 1})


@case("future_ir.onnx", cause="version")
def ir_too_new():
    """IR version 99, so that the case outlives runtime upgrades."""
    return dense(ir=99)


@case("narrow_matmul.onnx", cause="bfloat16")
def no_kernel_for_dtype():
    """A valid bfloat16 MatMul. ORT's CPU provider has no kernel for it; other providers may."""
    inputs, outputs = [value("x", [4, 32], T.BFLOAT16)], [value("y", [4, 32], T.BFLOAT16)]
    return model([node("MatMul", "x w", "y")], inputs, outputs, [weight("w", 32, 32, dtype=ml_dtypes.bfloat16)])


@case("endless_loop.onnx", cause="time limit")
def endless_loop():
    """A Loop that never ends. Needs a time limit; with profiling on, its trace also fills memory."""
    return loop(None)


@case("needs_100gb.onnx", cause="memory")
def huge_tensor():
    """Tiny input and output around an intermediate of 100 GB. Needs a memory limit."""
    nodes = [node("Expand", "x shape", "big"), node("ReduceSum", "big", "y", keepdims=0)]
    return model(nodes, [value("x", [1, 1])], [value("y", [])], [const("shape", [250_000, 100_000])])
