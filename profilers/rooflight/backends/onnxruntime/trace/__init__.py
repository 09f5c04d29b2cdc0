"""Turns ONNX Runtime's profile into kernels."""
