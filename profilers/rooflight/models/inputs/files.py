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
from rooflight.models.inputs.generators import numpy_type
from rooflight.models.inputs.memory_check import check_fits_in_memory
from rooflight.records import elements
from rooflight.records.diagnostics import diagnostic
from rooflight.records.graph import Graph
from rooflight.store.paths import user_path

Content = NDArray[Any] | list[NDArray[Any]]
_TOKENIZER_KEYS = ("attention_mask", "token_type_ids", "position_ids", "special_tokens_mask", "offset_mapping")
_DAMAGED_FILE_ERRORS: tuple[type[Exception], ...]
_DAMAGED_FILE_ERRORS = (
    ValueError,
    TypeError,
    KeyError,
    EOFError,
    SyntaxError,
    RuntimeError,
    MemoryError,
    OverflowError,
)
_DAMAGED_FILE_ERRORS += (DecodeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)


class GivenInput(NamedTuple):
    content: Content
    file: str
    description: str

    @property
    def shape(self) -> tuple[int, ...] | None:
        """Returns the array's shape, or None for a sequence, whose items may differ."""
        return None if isinstance(self.content, list) else self.content.shape


def read_inputs(entries: tuple[str, ...], graph: Graph) -> dict[str, GivenInput]:
    """Reads entries of the form FILE or NAME=FILE, and returns their arrays by input name."""
    given: dict[str, GivenInput] = {}
    for entry in entries:
        chosen, path = _split_entry(entry, graph)
        try:
            found = list(_read_file(path, chosen, graph))
        except OSError as error:
            raise RooflightError(
                "input-file-unreadable",
                "Could not read {path}: {cause}. Check the path.",
                path=path,
                cause=error.strerror or error,
            ) from error
        except _DAMAGED_FILE_ERRORS as error:
            raise RooflightError(
                "input-file-damaged",
                "{file} is not a complete .npz, .npy or ONNX .pb file of plain arrays ({cause}). Save it again with "
                "numpy.savez, with one array for each input; strings must be str arrays, as pickles are never loaded.",
                file=path.name,
                cause=error,
            ) from error
        for name, content in found:
            if name in given:
                raise RooflightError(
                    "input-given-twice",
                    "Both {first} and {second} hold input '{input}'. Give it once.",
                    first=given[name].file,
                    second=path.name,
                    input=name,
                )
            given[name] = _convert_for_input(name, content, path.name, graph)
    return given


def absolute_entries(entries: Iterable[str], graph: Graph) -> tuple[str, ...]:
    """Returns the same FILE and NAME=FILE entries with absolute paths."""
    named = (_split_entry(entry, graph) for entry in entries)
    return tuple(f"{name}={path}" if name else str(path) for name, path in named)


def _split_entry(entry: str, graph: Graph) -> tuple[str | None, Path]:
    name, equals, file = entry.partition("=")
    if not equals or (name not in graph.input_names and user_path(entry).exists()):
        return None, user_path(entry)
    if name not in graph.input_names:
        raise RooflightError(
            "no-such-input",
            "The model has no input '{input}'. {suggestion}",
            input=name,
            suggestion=suggest(name, graph.inputs),
        )
    return name, user_path(file)


def _read_file(path: Path, chosen: str | None, graph: Graph) -> Iterator[tuple[str, Content]]:
    _check_file_fits(path.stat().st_size, path.name)
    data = path.read_bytes()
    if data.startswith(b"PK"):
        arrays = _read_npz(data, path.name)
        if not arrays or (chosen and chosen not in arrays and len(arrays) > 1):
            raise RooflightError(
                "no-such-array",
                "{file} has no array '{array}'. {suggestion}",
                file=path.name,
                array=chosen or graph.inputs[0],
                suggestion=suggest("", arrays),
            )
        if not chosen and arrays.keys() & graph.input_names:  # A tokenizer may give more than the model takes.
            arrays = {
                key: each for key, each in arrays.items() if key in graph.input_names or key not in _TOKENIZER_KEYS
            }
        if chosen:
            yield chosen, arrays[chosen] if chosen in arrays else arrays.popitem()[1]
        else:
            yield from ((_match_input(key, path, graph), array) for key, array in arrays.items())
    elif data.startswith(b"\x93NUMPY") or path.suffix != ".pb":
        yield chosen or _match_input(path.stem, path, graph, single_array=True), _read_npy(data)
    else:
        yield _read_protobuf(data, path, chosen, graph)


def _check_file_fits(size_bytes: int, file: str) -> None:
    check_fits_in_memory(size_bytes, diagnostic("input-file", "{file}", file=file))


def _read_npz(data: bytes, file: str) -> dict[str, NDArray[Any]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_file_fits(sum(member.file_size for member in archive.infolist()), file)
        return {name.removesuffix(".npy"): _read_npy(archive.read(name)) for name in archive.namelist()}


def _read_npy(data: bytes) -> NDArray[Any]:
    # NumPy saves most ml_dtypes as raw bytes, but float8_e5m2 under a code that it cannot read back.
    head = re.sub(rb"'descr': '.f1'", b"'descr': '|V1'", data[:64])
    return np.lib.format.read_array(io.BytesIO(head + data[64:]), allow_pickle=False)


def _read_protobuf(data: bytes, path: Path, chosen: str | None, graph: Graph) -> tuple[str, Content]:
    numbered = _input_by_number(path.stem, graph)
    if (name := chosen or numbered) and graph.value(name).kind == "sequence":
        return name, [_to_array(tensor) for tensor in onnx.SequenceProto.FromString(data).tensor_values]
    tensor = onnx.TensorProto.FromString(data)
    key = tensor.name if tensor.name in graph.input_names else path.stem
    return chosen or _match_input(key, path, graph, single_array=True), _to_array(tensor)


def _to_array(tensor: onnx.TensorProto) -> NDArray[Any]:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError("its data is in another file")
    return onnx.numpy_helper.to_array(tensor)


def _input_by_number(key: str, graph: Graph) -> str | None:
    """Returns the input that a numbered name stands for: NumPy's arr_0, or input_0 in ONNX's test data."""
    match = re.fullmatch(r"(?:arr|input)_(\d{1,6})", key)
    return graph.inputs[int(match[1])] if match and int(match[1]) < len(graph.inputs) else None


def _match_input(key: str, path: Path, graph: Graph, single_array: bool = False) -> str:
    if key in graph.input_names:
        return key
    if name := _input_by_number(key, graph):
        return name
    if single_array and len(graph.inputs) == 1:
        return graph.inputs[0]
    if single_array:
        raise RooflightError(
            "input-file-unmatched",
            "{file} holds '{array}', but the model has no such input. {suggestion} "
            "Say which input it is for with NAME={file}.",
            file=path.name,
            array=key,
            suggestion=suggest(key, graph.inputs),
        )
    raise RooflightError(
        "input-array-unmatched",
        "{file} holds '{array}', but the model has no such input. {suggestion}",
        file=path.name,
        array=key,
        suggestion=suggest(key, graph.inputs),
    )


def _convert_for_input(name: str, content: Content, file: str, graph: Graph) -> GivenInput:
    value = graph.value(name)
    if value.kind == "map":
        raise RooflightError(
            "map-input-from-file",
            "Input '{input}' is a map, which {file} cannot hold. Leave it out, and values are generated for it.",
            input=name,
            file=file,
        )
    arrays = content if isinstance(content, list) else [content]
    converted = [_convert_dtype(array, value.dtype or "", name, file) for array in arrays]
    changed = arrays and arrays[0].dtype.kind in "fiu" and arrays[0].dtype.name != converted[0].dtype.name
    description = f"from {file}" + (f", converted from {arrays[0].dtype.name}" if changed else "")
    if isinstance(content, list):
        return GivenInput(converted, file, description)
    # An array's first axis counts a sequence's items.
    return GivenInput(
        list(np.atleast_1d(converted[0])) if value.kind == "sequence" else converted[0], file, description
    )


def _convert_dtype(array: NDArray[Any], dtype: str, name: str, file: str) -> NDArray[Any]:
    """Converts between floats, and between integers if no value changes, as NumPy defaults to 64-bit types."""
    wanted, found = numpy_type(dtype), array.dtype
    if dtype == "string" and found.kind in "USO":
        return np.array(
            [each.decode() if type(each) is bytes else each for each in array.ravel().tolist()], object
        ).reshape(array.shape)
    is_raw_bytes = found.name.startswith("void") and not found.names
    is_ml_dtype = wanted.isbuiltin != 1
    if is_raw_bytes and is_ml_dtype and found.itemsize == wanted.itemsize:
        return array.copy(order="C").view(wanted)
    if found.name == dtype or (elements.is_float(found.name) and elements.is_float(dtype)):
        return array.astype(wanted, order="C", copy=False)
    if found.kind in "iub" and ("int" in dtype or dtype == "bool") and (array.astype(wanted) == array).all():
        return array.astype(wanted, order="C")
    held = f"untyped {found.itemsize}-byte" if found.name.startswith("void") else found.name
    raise RooflightError(
        "input-dtype-mismatch",
        "Input '{input}' is {dtype}, but {file} holds {found} values that do not fit that type. "
        "Save the array as {dtype}.",
        input=name,
        dtype=dtype,
        file=file,
        found=held,
    )
