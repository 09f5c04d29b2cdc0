"""Parses the stack traces that exporters record, and removes the exporting machine's folders from them."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from rooflight.records.graph import Frame, Stack

MAX_FRAMES = 64  # the innermost ones are kept
MAX_CODE_LENGTH = 300

# Python's own format: the outermost call comes first, and each is followed by its code.
_PYTHON_FRAME = re.compile(r'^ *File "([^"\n]+)", line (\d{1,9}), in (.+)(?:\n(?! *File ")(.*))?', re.MULTILINE)
# TorchScript's format, in a node's `doc_string`: the innermost call comes first, and there is no code.
_TORCHSCRIPT_FRAME = re.compile(r"^(.+)\((\d{1,9})\): (\S+)\r?$", re.MULTILINE)
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.+)")
_TORCH_CHECKOUT = re.compile(r"(?:.*/)?(torch/(?:nn|fx|ao|autograd|export|jit|onnx|_dynamo|_export)/.+)")


def parse_stack_trace(text: str) -> Stack:
    """Returns the frames with their whole paths, or none if the text is not a stack trace."""
    found = _PYTHON_FRAME.findall(text) or [(*frame, "") for frame in reversed(_TORCHSCRIPT_FRAME.findall(text))]
    return tuple(_frame(*parts) for parts in found[-MAX_FRAMES:])


def without_folders(stacks: Sequence[Stack]) -> tuple[Stack, ...]:
    names = _file_names(list(dict.fromkeys(frame.file for stack in stacks for frame in stack)))
    return tuple(tuple(replace(frame, file=names[frame.file]) for frame in stack) for stack in stacks)


def _frame(path: str, line: str, function: str, code: str) -> Frame:
    path = path.replace("\\", "/")
    package = _path_in_package(path).partition("/")[0].removesuffix(".py")
    return Frame(path, int(line), function.strip(), code.strip()[:MAX_CODE_LENGTH], package)


def _path_in_package(path: str) -> str:
    """Returns the path from an installed package's name on, which is the same on every machine, or else ""."""
    found = _INSTALLED.match(path) or _TORCH_CHECKOUT.match(path)
    return found[1] if found else ""


def _file_names(paths: Sequence[str]) -> dict[str, str]:
    """Names each file. Where names clash, a package's file gets its path in the package, and any other a number."""
    base_names = {path: path.rpartition("/")[2] for path in paths}
    files_per_name = Counter(base_names.values())
    used: Counter[str] = Counter()
    names = {}
    for path, name in base_names.items():
        if files_per_name[name] > 1:
            name = _path_in_package(path) or name
        used[name] += 1
        names[path] = name if used[name] == 1 else f"{name} ({used[name]})"
    return names
