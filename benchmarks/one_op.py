"""One-op models, and an experiment that finds their limit. It uses ONNX and ONNX Runtime alone, and no Rooflight."""

import statistics
import time

import numpy as np
import onnx
import onnxruntime

WIDTH = 1024
UNARY = """Neg Relu Abs Sqrt Exp Sigmoid Tanh Erf Log Sin Cos Atan Softplus Softsign Elu Selu HardSigmoid
Reciprocal Floor Round Sign LeakyRelu Softmax LogSoftmax"""
# Each body reads x, and perhaps z, of [rows, WIDTH] floats.
BODIES = {op: f"y = {op}(x)" for op in UNARY.split()}
BODIES |= {op: f"y = {op}(x, z)" for op in ("Add", "Mul", "Div", "Max", "Pow", "PRelu", "Greater")}
BODIES |= {
    "Mod": "y = Mod<fmod = 1>(x, z)",
    "Cast": "y = Cast<to = 6>(x)",
    "Concat": "y = Concat<axis = 1>(x, z)",
    "Transpose": "y = Transpose(x)",
    "ArgMax": "y = ArgMax<axis = 1>(x)",
    "ReduceSum": "y = ReduceSum(x, last)",
    "ReduceMax": "y = ReduceMax(x, last)",
    "ReduceLogSumExp": "y = ReduceLogSumExp(x, last)",
    "CumSum": "y = CumSum(x, axis)",
    "LayerNormalization": "y = LayerNormalization(x, row)",
    "MatMul by a vector": "y = MatMul(x, row)",
    "MatMul": "y = MatMul(x, matrix)",
    "Resize, cubic": 'y = Resize<mode = "cubic">(x, , scales)',
    "Resize, nearest": "y = Resize(x, , scales)",
}
CONSTANTS = {
    "last": np.array([-1]),
    "axis": np.array(1),
    "row": np.ones(WIDTH, np.float32),
    "matrix": np.ones((WIDTH, 256), np.float32),
    "scales": np.array([1, 2], np.float32),
}


def build(name, rows):
    body = BODIES[name]
    operands = body.rpartition("(")[2].rstrip(")").split(", ")
    inputs = ", ".join(f"float[{rows}, {WIDTH}] {each}" for each in "xz" if each in operands)
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> op ({inputs}) => (y) {{ {body} }}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in CONSTANTS.items() if k in operands)
    return onnx.shape_inference.infer_shapes(model)


def feeds(model):
    rng = np.random.default_rng(0)
    shapes = {info.name: [dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in model.graph.input}
    return {name: rng.random(shape, np.float32) + 0.5 for name, shape in shapes.items()}


def seconds_and_bytes(name, rows):
    model = build(name, rows)
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    inputs, binding = feeds(model), session.io_binding()
    (output,) = session.run(None, inputs)
    for each, value in inputs.items():
        binding.bind_cpu_input(each, value)
    binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(output))
    times, end = [], time.perf_counter() + 0.1
    while len(times) < 3 or time.perf_counter() < end:
        began = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - began)
    return statistics.median(times), output.nbytes + sum(value.nbytes for value in inputs.values())


def settle(name, rows):
    """Gives the op's time over an Add's of the same bytes, its speed-up in cache, and the limit if those settle it."""
    seconds, nbytes = seconds_and_bytes(name, rows)
    add_seconds, add_bytes = seconds_and_bytes("Add", max(1, nbytes // (3 * 4 * WIDTH)))
    small_seconds, small_bytes = seconds_and_bytes(name, 128)
    ratio = (seconds / nbytes) / (add_seconds / add_bytes)
    speedup = (seconds / nbytes) / (small_seconds / small_bytes)
    if ratio <= 1.5:
        return ratio, speedup, "bandwidth"
    return ratio, speedup, "compute" if ratio >= 3 and speedup < 1.3 else None
