"""ONNX Runtime's own names for things, which both the caller and the worker use."""

CPU, OPENVINO_EP = "CPUExecutionProvider", "OpenVINOExecutionProvider"
CUDA, TENSORRT, QNN = "CUDAExecutionProvider", "TensorrtExecutionProvider", "QNNExecutionProvider"
POWER_PREFERENCE = "powerPreference"  # WebGPU's option
SOFTWARE_DEVICE = "software"  # as in --device, for an adapter or an NPU that the CPU emulates
# Session entries.
NO_FALLBACK, RECORD_ASSIGNMENT = "session.disable_cpu_ep_fallback", "session.record_ep_graph_assignment_info"
DISABLED_OPTIMIZERS = "optimization.disable_specified_optimizers"  # their names, with semicolons between

# The graph optimiser behind each fused op.
OPTIMIZER_THAT_MAKES = {
    "SkipLayerNormalization": "SkipLayerNormFusion",
    "BiasGelu": "BiasGeluFusion",
    "FastGelu": "FastGeluFusion",
    "QuickGelu": "QuickGeluFusion",
}
