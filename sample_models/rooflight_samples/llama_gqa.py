"""The same model as `llama-decoder`, in ONNX Runtime's fused ops. Its rotary embedding runs inside attention."""

import onnx

from rooflight_samples import llama, rotary
from rooflight_samples.builder import MICROSOFT, Builder


def build() -> onnx.ModelProto:
    b = Builder("llama-gqa")
    ids, mask = llama.inputs(b)
    with b.module("model/attn_mask_reformat"):
        int32 = onnx.TensorProto.INT32
        last = b.op("Cast", b.op("Sub", b.op("ReduceSum", mask, b.ints(1), keepdims=0), b.ints(1)), to=int32)
        total = b.op("Cast", b.op("Gather", b.op("Shape", mask), b.scalar(1)), to=int32)
    tables = rotary.tables(b, llama.HEAD_SIZE)

    def attend(*operands: str) -> list[str]:
        return b.ops(
            3,
            "GroupQueryAttention",
            *(*operands, last, total, *tables),
            domain=MICROSOFT,
            num_heads=llama.HEADS,
            kv_num_heads=llama.KV_HEADS,
            do_rotary=1,
        )

    return llama.decoder(b, ids, _rms_norm, attend)


def _rms_norm(b: Builder, x: str, gain: str) -> str:
    return b.op("SimplifiedLayerNormalization", x, gain, axis=-1, epsilon=llama.EPSILON)
