"""Reads Huawei Ascend's profiler output. Models run on Ascend through ONNX Runtime's CANN provider."""
