"""Holds the graph transformations, one a file. Each is a pass on onnx-ir, run with `models.ir.apply_passes`."""
