"""The capabilities that OpenVINO has on every device."""

from rooflight.backends.provider import Backend

BACKEND = Backend(
    "openvino",
    distributions=("openvino",),
    writes_executed_graph=False,
    shares_kv_buffers=False,
    follows_linked_weights=False,
    fuses_elementwise=True,
)
