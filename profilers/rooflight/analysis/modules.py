"""The module of the user's model that a kernel belongs to, from the paths that exporters put in node names."""

import functools
import re
from collections import Counter
from collections.abc import Sequence

from rooflight.analysis.costs.context import Context
from rooflight.records.kernel import Kernel
from rooflight.records.ops import PRODUCT_OPS

NO_MODULE = "(no module)"
# layers.3, /3/ and TensorFlow's layer_3 are repeats. conv_1 and conv_2 are different things.
_INDEX = re.compile(r"(?:(?<=[./])|(?<=layer_)|(?<=block_))\d+(?=[./]|$)")


def modules_of(kernels: Sequence[Kernel], context: Context) -> list[str]:
    """A kernel that the runtime added goes with the kernel that it feeds, or else with the one that feeds it."""
    own = [_module(kernel, context) for kernel in kernels]
    readers: dict[str, str] = {}
    writers: dict[str, str] = {}
    for kernel, module in zip(kernels, own, strict=True):
        if module:
            for tensor in filter(None, kernel.inputs):
                readers.setdefault(tensor.name, module)
            writers.update((tensor.name, module) for tensor in kernel.outputs if tensor)

    def neighbour(kernel: Kernel) -> str:
        ends = ((kernel.outputs, readers), (kernel.inputs, writers))
        return next((by[t.name] for tensors, by in ends for t in tensors if t and t.name and t.name in by), "")

    return [module or (neighbour(kernel) if kernel.added else "") for kernel, module in zip(kernels, own, strict=True)]


@functools.lru_cache(maxsize=4096)
def folded(module: str) -> str:
    """/model/layers.3/mlp is /model/layers.*/mlp."""
    return _INDEX.sub("*", module)


def _module(kernel: Kernel, context: Context) -> str:
    """Where its matrix products are, or else most of its source nodes. A partition gets what they all share."""
    if kernel.timing == "partition":
        paths = [_path(name).split("/") for name in kernel.source_nodes]
        shared = next((i for i, parts in enumerate(zip(*paths, strict=False)) if len(set(parts)) > 1), None)
        return "/".join(min(paths, key=len, default=[])[:shared])
    if len(kernel.source_nodes) < 2:
        return "" if kernel.added and not kernel.source_nodes else _path((*kernel.source_nodes, kernel.name)[0])
    main = [node.name for node in context.sources(kernel) if node.op in PRODUCT_OPS] or kernel.source_nodes
    votes = Counter(filter(None, map(_path, main)))
    return votes.most_common(1)[0][0] if votes else ""


def _path(name: str) -> str:
    return name.rpartition("/")[0]
