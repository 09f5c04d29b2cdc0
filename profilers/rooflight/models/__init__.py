"""Finds, opens, describes, transforms and writes ONNX models, without loading their weights."""
