"""ONNX files: finding, opening, describing and writing them, without loading their weights."""
