"""What a run remembers of its model, to know it again."""

import hashlib

from rooflight.models.file import ModelFile
from rooflight.models.weights import weight_bytes
from rooflight.records.run import ModelInfo


def model_info(model: ModelFile) -> ModelInfo:
    structure = repr([(node.name, node.op, node.inputs) for node in model.graph.nodes])
    fingerprint = hashlib.sha256(structure.encode(errors="replace")).hexdigest()[:16]
    return ModelInfo(model.name, fingerprint, weight_bytes(model.proto))
