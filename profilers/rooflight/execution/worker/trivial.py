"""The smallest useful model, y = Relu(x), written out field by field because the worker may lack onnx."""

import numpy as np


def _text(field: int, content: bytes) -> bytes:
    return bytes([field << 3 | 2, len(content)]) + content


def _number(field: int, value: int) -> bytes:
    return bytes([field << 3, value])


_SIZE = 4
_FLOATS = _text(2, _text(1, _number(1, 1) + _text(2, _text(1, _number(1, _SIZE)))))
_NODE = _text(1, b"x") + _text(2, b"y") + _text(4, b"Relu")
_GRAPH = _text(1, _NODE) + _text(2, b"g") + _text(11, _text(1, b"x") + _FLOATS) + _text(12, _text(1, b"y") + _FLOATS)

MODEL = _number(1, 8) + _text(7, _GRAPH) + _text(8, _number(2, 14))  # IR version 8, opset 14
FEEDS = {"x": np.ones(_SIZE, np.float32)}
