"""ONNX Runtime's execution providers, one in each file."""
