"""Reads the user's own inputs from .npz, .npy and ONNX .pb files. Nothing is unpickled."""

import io
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from rooflight.errors import RooflightError, suggest
from rooflight.models.inputs.fills import numpy_type
from rooflight.models.inputs.room import check_room
from rooflight.records import elements
from rooflight.records.graph import Graph

Content = NDArray[Any] | list[NDArray[Any]]
_DAMAGE: tuple[type[Exception], ...]
_DAMAGE = (ValueError, TypeError, KeyError, EOFError, SyntaxError, RuntimeError, MemoryError, OverflowError)
_DAMAGE += (DecodeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


class Given(NamedTuple):
    content: Content
    file: str
    description: str

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None for a sequence, whose items may differ."""
        return None if isinstance(self.content, list) else self.content.shape


def read_inputs(entries: tuple[str, ...], graph: Graph) -> dict[str, Given]:
    """Each entry is FILE or NAME=FILE."""
    given: dict[str, Given] = {}
    for entry in entries:
        chosen, path = _split(entry, graph)
        try:
            found = list(_read(path, chosen, graph))
        except OSError as error:
            raise RooflightError(f"Could not read {path}: {error.strerror or error}. Check the path.") from error
        except _DAMAGE as error:
            raise RooflightError(
                f"{path.name} is not a whole .npz, .npy or ONNX .pb file of plain arrays ({error}). Save it again with "
                "numpy.savez, with one array for each input; strings must be str arrays, as pickles are never loaded."
            ) from error
        for name, content in found:
            if name in given:
                raise RooflightError(f"Both {given[name].file} and {path.name} hold input '{name}'. Give it once.")
            given[name] = _fit(name, content, path.name, graph)
    return given


def absolute_entries(entries: Iterable[str], graph: Graph) -> tuple[str, ...]:
    """The same FILE and NAME=FILE entries, written so that they mean the same from any working folder."""
    named = (_split(entry, graph) for entry in entries)
    return tuple(f"{name}={path.absolute()}" if name else str(path.absolute()) for name, path in named)


def _split(entry: str, graph: Graph) -> tuple[str | None, Path]:
    name, equals, file = entry.partition("=")
    if not equals or (name not in graph.inputs and Path(entry).expanduser().exists()):
        return None, Path(entry).expanduser()
    if name not in graph.inputs:
        raise RooflightError(f"The model has no input '{name}'. {suggest(name, graph.inputs)}")
    return name, Path(file).expanduser()


def _read(path: Path, chosen: str | None, graph: Graph) -> Iterator[tuple[str, Content]]:
    check_room(path.stat().st_size, path.name)
    data = path.read_bytes()
    if data.startswith(b"PK"):
        arrays = _npz(data, path.name)
        if not arrays or (chosen and chosen not in arrays and len(arrays) > 1):
            raise RooflightError(f"{path.name} has no array '{chosen or graph.inputs[0]}'. {suggest('', arrays)}")
        if chosen:
            yield chosen, arrays[chosen] if chosen in arrays else arrays.popitem()[1]
        else:
            yield from ((_input_for(key, path, graph), array) for key, array in arrays.items())
    elif data.startswith(b"\x93NUMPY") or path.suffix != ".pb":
        yield chosen or _input_for(path.stem, path, graph, alone=True), _npy(data)
    else:
        yield _protobuf(data, path, chosen, graph)


def _npz(data: bytes, file: str) -> dict[str, NDArray[Any]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_room(sum(member.file_size for member in archive.infolist()), file)
        return {name.removesuffix(".npy"): _npy(archive.read(name)) for name in archive.namelist()}


def _npy(data: bytes) -> NDArray[Any]:
    # NumPy saves most ml_dtypes as raw bytes, but float8_e5m2 under a code that it cannot read back.
    head = re.sub(rb"'descr': '.f1'", b"'descr': '|V1'", data[:64])
    return np.lib.format.read_array(io.BytesIO(head + data[64:]), allow_pickle=False)


def _protobuf(data: bytes, path: Path, chosen: str | None, graph: Graph) -> tuple[str, Content]:
    numbered = _numbered(path.stem, graph)
    if (name := chosen or numbered) and graph.value(name).kind == "sequence":
        return name, [_tensor(tensor) for tensor in onnx.SequenceProto.FromString(data).tensor_values]
    tensor = onnx.TensorProto.FromString(data)
    key = tensor.name if tensor.name in graph.inputs else path.stem
    return chosen or _input_for(key, path, graph, alone=True), _tensor(tensor)


def _tensor(tensor: onnx.TensorProto) -> NDArray[Any]:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError("its data lies in another file")
    return onnx.numpy_helper.to_array(tensor)


def _numbered(key: str, graph: Graph) -> str | None:
    """NumPy calls nameless arrays arr_0, arr_1...; ONNX's test data are input_0.pb, input_1.pb..."""
    match = re.fullmatch(r"(?:arr|input)_(\d{1,6})", key)
    return graph.inputs[int(match[1])] if match and int(match[1]) < len(graph.inputs) else None


def _input_for(key: str, path: Path, graph: Graph, alone: bool = False) -> str:
    if key in graph.inputs:
        return key
    if name := _numbered(key, graph) or (alone and len(graph.inputs) == 1 and graph.inputs[0]):
        return name
    advice = f" Say which input it is for with NAME={path.name}." if alone else ""
    raise RooflightError(
        f"{path.name} holds '{key}', but the model has no such input. {suggest(key, graph.inputs)}{advice}"
    )


def _fit(name: str, content: Content, file: str, graph: Graph) -> Given:
    value = graph.value(name)
    if value.kind == "map":
        raise RooflightError(f"Input '{name}' is a map, which {file} cannot hold. Leave it out to have it made up.")
    arrays = content if isinstance(content, list) else [content]
    typed = [_typed(array, value.dtype or "", f"Input '{name}' is {value.dtype}, but {file}") for array in arrays]
    changed = arrays and arrays[0].dtype.kind in "fiu" and arrays[0].dtype.name != typed[0].dtype.name
    description = f"from {file}" + (f", converted from {arrays[0].dtype.name}" if changed else "")
    if isinstance(content, list):
        return Given(typed, file, description)
    # An array's first axis counts a sequence's items.
    return Given(list(np.atleast_1d(typed[0])) if value.kind == "sequence" else typed[0], file, description)


def _typed(array: NDArray[Any], dtype: str, complaint: str) -> NDArray[Any]:
    """Converts between floats, and between integers where nothing is lost: NumPy's defaults are wider than models'."""
    wanted, found = numpy_type(dtype), array.dtype
    if dtype == "string" and found.kind in "USO":
        return np.array(
            [each.decode() if type(each) is bytes else each for each in array.ravel().tolist()], object
        ).reshape(array.shape)
    if (
        found.name.startswith("void")
        and not found.names
        and found.itemsize == wanted.itemsize
        and wanted.isbuiltin != 1
    ):
        return array.copy(order="C").view(wanted)
    if found.name == dtype or (elements.is_float(found.name) and elements.is_float(dtype)):
        return array.astype(wanted, order="C", copy=False)
    if found.kind in "iub" and ("int" in dtype or dtype == "bool") and (array.astype(wanted) == array).all():
        return array.astype(wanted, order="C")
    held = f"untyped {found.itemsize}-byte" if found.name.startswith("void") else found.name
    raise RooflightError(f"{complaint} holds {held} values that do not fit that type. Save the array as {dtype}.")
