"""An opened model."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from rooflight.errors import RooflightError
from rooflight.model import walk, weights
from rooflight.model.describe import describe
from rooflight.model.normalize import normalize
from rooflight.model.samples import find_sample, sample_path
from rooflight.model.skeleton import read_skeleton
from rooflight.records.graph import Graph


@dataclass(frozen=True)
class ModelFile:
    path: Path  # absolute, but with symlinks kept: external weights lie beside the link, not its target
    name: str  # for display
    proto: onnx.ModelProto  # normalised; its large tensors are references into `folder`. Copy it before a change.
    rewritten: bool  # normalising changed names, so the runtime must be given a saved copy
    presets: dict[str, int] = field(default_factory=dict)  # a sample's sizes for its open dimensions

    @property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def graph(self) -> Graph:
        return describe(self.proto)

    @cached_property
    def digest(self) -> str:
        """A hash of the whole content, weights included."""
        locations = {where.location for tensor in walk.tensors(self.proto.graph) if (where := weights.extent(tensor))}
        total = hashlib.sha256()
        for name in [self.path.name, *sorted(locations - {self.path.name})]:
            with (self.folder / name).open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()

    def copy(self) -> onnx.ModelProto:
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        return proto


def open_model(source: str | Path) -> ModelFile:
    """Opens a path or sample:NAME, or says what is wrong with it."""
    sample = find_sample(str(source))
    path = sample_path(sample) if sample else Path(source).expanduser().absolute()
    try:
        proto = read_skeleton(path)
    except (DecodeError, ValueError, OSError) as error:
        raise RooflightError(f"{path.name} is not an ONNX model ({error}). Choose an .onnx file.") from error
    return ModelFile(path, sample.name if sample else path.name, proto, normalize(proto), sample.dims if sample else {})
