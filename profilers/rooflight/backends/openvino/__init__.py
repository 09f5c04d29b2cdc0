"""OpenVINO, used directly and not through ONNX Runtime."""
