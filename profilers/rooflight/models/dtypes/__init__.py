"""Converts a model to another dtype, and says what that changed.

`conversion.convert_model` is the entry point. It applies one of the `recipes`, each a short sequence of the passes in
this package. A pass is a function that edits an `onnx_ir.Model` in place, and reads one weight at a time.
"""
