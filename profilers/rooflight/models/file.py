"""Opens a model, or says what is wrong with it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from rooflight.errors import RooflightError
from rooflight.models import external, identify
from rooflight.models.describe import describe
from rooflight.models.locate import locate
from rooflight.models.normalize import is_normalized, normalize
from rooflight.models.samples import find_sample, sample_path
from rooflight.models.skeleton import TooDeepError, TruncatedError, read_skeleton
from rooflight.models.structure import nested_too_deep_error
from rooflight.records.graph import Graph
from rooflight.store.stamp import file_stamp


@dataclass(frozen=True)
class ModelFile:
    """An opened model, whose weights stay on disk."""

    path: Path  # absolute, but with symlinks kept: external weights lie beside the link, not its target
    name: str  # for display
    proto: onnx.ModelProto  # a normalized skeleton that refers into `folder`; copy it before a change
    rewritten: bool  # normalizing changed the graph, so the runtime must be given a saved copy
    presets: dict[str, int] = field(default_factory=dict)  # a sample's sizes for its dynamic dimensions
    weights_files: tuple[str, ...] = ()  # relative to `folder`

    @property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def graph(self) -> Graph:
        return describe(self.proto)

    @cached_property
    def digest(self) -> str:
        """The hash of the whole content, weights included."""
        total = hashlib.sha256()
        for name in [self.path.name, *self.weights_files]:
            with (self.folder / name).open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()

    @cached_property
    def stamp(self) -> str:
        """Text that changes when the model or its weights are replaced. Unlike `digest`, it reads almost nothing."""
        files = (self.folder / name for name in (self.path.name, *self.weights_files))
        return repr([(str(file), file_stamp(file)) for file in files])

    def copy(self) -> onnx.ModelProto:
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        return proto


def open_model(source: str | Path) -> ModelFile:
    """Opens a file, a folder or zip that holds one model, or sample:NAME; or says what is wrong with it."""
    if sample := find_sample(str(source)):
        return _open(sample_path(sample), sample.name, sample.dims)
    try:
        return _open(*locate(str(source)), {})
    except (OSError, RuntimeError) as error:  # pathlib raises the latter for a loop of links
        cause = getattr(error, "strerror", None) or error
        raise RooflightError(
            "unreadable-model",
            "Could not read {path}: {cause}. Check the path and its permissions.",
            path=source,
            cause=cause,
        ) from error


def _open(path: Path, name: str, presets: dict[str, int]) -> ModelFile:
    proto = _read(path, name)
    try:
        needed = external.weights_files(proto)
        files = tuple(sorted(needed.keys() - {path.name}))
        if files and path.is_symlink() and not (path.parent / files[0]).exists():
            return _open(path.resolve(), name, presets)  # only the model was linked, and its weights stayed behind
        external.check_weights(needed, path, name)
        rewritten = not is_normalized(proto)
        if rewritten:
            proto = normalize(proto, path.parent)
        if files:
            external.embed_small_tensors(proto, path.parent)
        model = ModelFile(path, name, proto, rewritten, presets, files)
        _check_names(model.graph)
    except (ValueError, TypeError, LookupError) as error:
        # Our own checks raise ValueError. The other two come from damage that they missed, or from a bug.
        if not isinstance(error, ValueError) and _passes_onnx_checker(path):
            raise RooflightError(
                "internal-error",
                "{exception} while reading {name}: {cause}. ONNX's checker accepts the model, so this is a fault in "
                "Rooflight. Please report it, with the traceback that `rooflight -v` shows.",
                exception=type(error).__name__,
                name=name,
                cause=error,
            ) from error
        raise RooflightError(
            "damaged-model", "{name} is damaged: {cause}. Download or export it again.", name=name, cause=error
        ) from error
    return model


def _passes_onnx_checker(path: Path) -> bool:
    try:
        onnx.checker.check_model(path)
    except (onnx.checker.ValidationError, ValueError):
        return False
    return True


def _read(path: Path, name: str) -> onnx.ModelProto:
    try:
        proto = read_skeleton(path)
    except TooDeepError as error:
        raise nested_too_deep_error() from error
    except UnicodeError as error:
        raise RooflightError(
            "invalid-file-name",
            "The name of {name} is not valid text, which runtimes need. Rename it.",
            name=ascii(name),
        ) from error
    except (DecodeError, ValueError) as error:
        raise identify.not_a_model_error(path, name, truncated=isinstance(error, TruncatedError)) from error
    # Protobuf accepts a file that was cut between two fields, and most messages of another type.
    if not proto.HasField("graph") or (proto.ir_version >= 3 and not proto.opset_import):
        raise identify.not_a_model_error(path, name, truncated=bool(proto.producer_name) or proto.HasField("graph"))
    if not proto.graph.output:
        raise RooflightError(
            "no-outputs", "{name} has no outputs, so there is nothing to run. Export it again.", name=name
        )
    return proto


def _check_names(graph: Graph) -> None:
    """Raises ValueError for a missing name, or one that is not UTF-8, which protobuf gives as bytes."""
    dims = (dim for value in graph.values.values() for dim in value.shape or ())
    words = (
        word for node in graph.nodes for word in (node.op, node.domain, *node.outputs, *node.attributes, *node.bodies)
    )
    for word in (*graph.values, *graph.opsets, *dims, *words):
        if isinstance(word, bytes):
            raise ValueError(f"the name {word!r} is not UTF-8")
    if incomplete := next((node for node in graph.nodes if not node.op or not node.outputs), None):
        raise ValueError(f"node '{incomplete.name}' has no op type or no outputs")
