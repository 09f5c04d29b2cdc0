"""The capabilities that all of ONNX Runtime's providers share."""

from rooflight.backends.onnxruntime.session_entries import SESSION_ENTRIES
from rooflight.backends.provider import Backend

BACKEND = Backend(
    "onnxruntime",
    distributions=("onnxruntime", "onnxruntime-directml"),
    writes_executed_graph=True,
    shares_kv_buffers=True,
    follows_linked_weights=True,
    fuses_elementwise=False,
    session_entries=SESSION_ENTRIES,
)
