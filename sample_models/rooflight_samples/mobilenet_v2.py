"""MobileNetV2 (Sandler et al., 2018) at width 1.0, with batch norms folded into the convolutions."""

import onnx

from rooflight_samples.builder import Builder

# Each stage's expansion factor, channels, number of blocks and the first block's stride.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))
_STEM, _FEATURES, _CLASSES = 32, 1280, 1000


def build() -> onnx.ModelProto:
    b = Builder("mobilenet-v2")
    x = b.input("pixel_values", ("batch_size", 3, "height", "width"))
    x, channels = _conv(b, "features/features.0", x, 3, _STEM, kernel=3, stride=2), _STEM
    blocks = [
        (expansion, width, stride if repeat == 0 else 1)
        for expansion, width, repeats, stride in _STAGES
        for repeat in range(repeats)
    ]
    for index, (expansion, width, stride) in enumerate(blocks, 1):
        with b.module(f"features/features.{index}"):
            x, channels = _inverted_residual(b, x, channels, expansion * channels, width, stride), width
    x = _conv(b, f"features/features.{len(blocks) + 1}", x, channels, _FEATURES)
    with b.module("classifier"):
        pooled = b.op("Flatten", b.op("GlobalAveragePool", x))
        weight = b.weight(_CLASSES, _FEATURES, scale=_FEATURES**-0.5)
        logits = b.op("Gemm", pooled, weight, b.weight(_CLASSES, scale=0.1, name="bias"), transB=1)
    b.output(logits, "logits", ("batch_size", _CLASSES))
    return b.model()


def _inverted_residual(b: Builder, x: str, channels: int, hidden: int, width: int, stride: int) -> str:
    y = x if hidden == channels else _conv(b, "expand", x, channels, hidden)
    y = _conv(b, "depthwise", y, hidden, hidden, kernel=3, stride=stride, groups=hidden)
    if stride > 1 or channels != width:
        return _conv(b, "project", y, hidden, width, linear_gain=1)
    return b.op("Add", x, _conv(b, "project", y, hidden, width, linear_gain=0.1))


def _conv(
    b: Builder,
    name: str,
    x: str,
    channels: int,
    width: int,
    *,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    linear_gain: float | None = None,
) -> str:
    """Adds a convolution, then ReLU6 unless `linear_gain` is given. The weights' scale preserves the variance."""
    fan_in = channels // groups * kernel**2
    with b.module(name):
        weight = b.weight(width, channels // groups, kernel, kernel, scale=((linear_gain or 2) / fan_in) ** 0.5)
        bias = b.weight(width, scale=0.05, name="bias")
        geometry = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        y = b.op("Conv", x, weight, bias, group=groups, **geometry)
        return y if linear_gain else b.op("Clip", y, b.scalar(0.0), b.scalar(6.0))
