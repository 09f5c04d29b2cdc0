"""The tiny synthetic models and the trace that the program uses."""

import numpy as np
import onnx
import onnxruntime

DENSE = """
<ir_version: 10, opset_import: ["" : 21]>
dense (float[batch, 256] x) => (float[batch, 256] y) <float two = {2}, float epsilon = {1e-6}, int64[1] last = {-1}> {
    [square] squares = Pow(x, two)
    [mean] mean = ReduceMean(squares, last)
    [shift] shifted = Add(mean, epsilon)
    [root] root = Sqrt(shifted)
    [divide] divided = Div(x, root)
    [scale] scaled = Mul(divided, gain)
    [project] projected = MatMul(scaled, weights)
    [activate] y = Relu(projected)
}
"""
DECODER = """
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
decoder (
    int64[1, tokens] input_ids, float[1, 2, past, 16] past_key, float[1, 2, past, 16] past_value,
    int32[1] last_position, int32 total_length
) => (float[1, tokens, 32] y, float[1, 2, total, 16] present_key, float[1, 2, total, 16] present_value) {
    [embed] hidden = Gather(table, input_ids)
    [attend] y, present_key, present_value = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2> (
        hidden, hidden, hidden, past_key, past_value, last_position, total_length
    )
}
"""


def write_models(folder):
    """Writes dense.onnx, decoder.onnx, x.npy (an input for the first) and trace.json (ONNX Runtime's profile of it)."""
    rng = np.random.default_rng(0)
    for name, text, shapes in (
        ("dense", DENSE, {"gain": (256,), "weights": (256, 256)}),
        ("decoder", DECODER, {"table": (50, 32)}),
    ):
        model = onnx.parser.parse_model(text)
        for tensor, shape in shapes.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(rng.standard_normal(shape, np.float32), tensor))
        onnx.save(model, folder / f"{name}.onnx")
    x = rng.standard_normal((4, 256), np.float32)
    np.save(folder / "x.npy", x)

    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    session = onnxruntime.InferenceSession(folder / "dense.onnx", options, ["CPUExecutionProvider"])
    for _ in range(4):
        session.run(None, {"x": x})
    (folder / session.end_profiling()).rename(folder / "trace.json")


def synthetic_partition_trace():
    """Returns the events of one run in which OpenVINO ran a partition and reported a layer inside it."""
    node = {"op_name": "Fused", "provider": "OpenVINOExecutionProvider", "node_index": "0"}
    layer = {"parent_ort_event_name": "fused_kernel_time", "ov_node_type": "Relu", "ov_status": "EXECUTED"}
    return [
        {"cat": "Node", "name": "fused_kernel_time", "ts": 10, "dur": 50, "args": node},
        {"cat": "Kernel", "name": "OV::activate", "ts": 20, "dur": 30, "args": layer},
        {"cat": "Session", "name": "model_run", "ts": 0, "dur": 70},
    ]
