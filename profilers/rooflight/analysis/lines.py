"""Reads stacks: the line that a user would edit, and the lines that call it."""

import functools
import re

from rooflight.records.graph import Frame, Graph, Stack
from rooflight.records.ops import PRODUCT_OPS

_FORWARDS_ARGUMENTS = re.compile(r"(?:return |\w+ = )?[\w.]+\((?:\w+, )*\*\w+, \*\*\w+\)")
_RETURNS_ONE_CALL = re.compile(r"return [\w.]+\(\w+\)")


@functools.lru_cache(maxsize=1024)
def line_to_edit(stack: Stack) -> Frame | None:
    """Returns the innermost frame that is neither PyTorch's nor a wrapper's.

    A model made only of PyTorch's own layers has no such frame, and gets the innermost `forward`.
    """
    own = [frame for frame in stack if _is_model_code(frame)]
    working = [frame for frame in own if not _is_wrapper(frame)]
    candidates = working or own or [frame for frame in stack if frame.function == "forward"]
    return candidates[-1] if candidates else None


@functools.lru_cache(maxsize=1024)
def callers(stack: Stack) -> Stack:
    """Returns the frames of the model's own code that lead to the line to edit, outermost first."""
    line = line_to_edit(stack)
    outer = stack[: len(stack) - 1 - stack[::-1].index(line)] if line else ()
    return tuple(frame for frame in outer if _is_model_code(frame) and not _is_wrapper(frame))


def folded_batch_norm_lines(graph: Graph) -> list[Frame]:
    """Returns the lines that call a batch norm, but whose node is the layer that the exporter folded it into."""
    stacks = dict.fromkeys(graph.stack(node) for node in graph.nodes if node.op in PRODUCT_OPS)
    norms = (each for each in stacks if each and each[-1].package == "torch" and each[-1].file.endswith("batchnorm.py"))
    return list(dict.fromkeys(filter(None, map(line_to_edit, norms))))


def _is_model_code(frame: Frame) -> bool:
    """Tells a model's code from PyTorch's own, and from the code that PyTorch generates while it traces."""
    return frame.package != "torch" and not frame.file.startswith("<eval_with_key>")


def _is_wrapper(frame: Frame) -> bool:
    """A wrapper only hands its arguments on. A `return f(x)` counts as one in a library, but not in the user's code."""
    if _FORWARDS_ARGUMENTS.fullmatch(frame.code):
        return True
    return bool(frame.package and _RETURNS_ONE_CALL.fullmatch(frame.code))
