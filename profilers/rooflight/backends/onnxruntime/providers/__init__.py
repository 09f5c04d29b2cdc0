"""ONNX Runtime's execution providers, one a file."""
