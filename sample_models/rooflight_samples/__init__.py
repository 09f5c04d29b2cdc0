"""Sample models, built from seeded random weights. Each is built by `build()` in the module of its name."""

import hashlib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx


@dataclass(frozen=True)
class Sample:
    name: str
    summary: str
    dims: dict[str, int]  # default sizes, chosen to show the effect that the sample demonstrates

    def build(self) -> "onnx.ModelProto":
        model: onnx.ModelProto = import_module(f"{__name__}.{self.name.replace('-', '_')}").build()
        return model

    @property
    def version(self) -> str:
        """A hash of the builders' source, so that a stale model is never taken from the cache."""
        sources = sorted(Path(__file__).parent.glob("*.py"))
        return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


_PREFILL = {"batch_size": 1, "sequence_length": 2048}
_DECODE = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": 128}
_ALL = (
    Sample("rope-fused", "Rotary embedding as one op, over 32 heads of 128", _PREFILL),
    Sample("rope-decomposed", "The same rotary embedding, unfused, as PyTorch exports it", _PREFILL),
    Sample("llama-decoder", "Four Llama layers with a KV cache; rotary embedding and RMS norm decomposed", _DECODE),
    Sample("llama-gqa", "The same decoder, with rotary embedding inside GroupQueryAttention", _DECODE),
    Sample("mobilenet-v2", "The MobileNetV2 image classifier", {"batch_size": 1, "height": 224, "width": 224}),
    Sample("narrow-io", "One Transpose at 4, 2 and 1 bytes per element: fp32, bf16 and fp8", _PREFILL),
)
SAMPLES = {sample.name: sample for sample in _ALL}
