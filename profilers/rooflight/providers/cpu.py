"""ONNX Runtime's CPU provider. Its kernels are synchronous, so its trace times them."""

from rooflight.providers.provider import Provider, base_target
from rooflight.worker.target import CPU

PROVIDER = Provider("cpu", "ONNX Runtime CPU", lambda spec: base_target(spec, CPU), CPU)
