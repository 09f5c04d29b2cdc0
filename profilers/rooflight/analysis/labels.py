"""Names kernels and modules for people."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rooflight.analysis.modules import Origin, folded, module_parts, shared_parts
from rooflight.records.kernel import Kernel

SEPARATOR = " · "


def labels_of(kernels: Sequence[Kernel], origins: Sequence[Origin]) -> list[str]:
    """Labels each kernel by its module and op. Those that share both are numbered in the order in which they run."""
    modules = short_module_names(origin.module for origin in origins)
    pairs = zip(kernels, origins, strict=True)
    return number_repeats([_label(kernel, origin, modules[origin.module]) for kernel, origin in pairs])


def number_repeats(labels: Sequence[str]) -> list[str]:
    """Appends #1, #2 and so on to the labels that occur more than once."""
    occurrences = Counter(labels)
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if occurrences[label] == 1 else f"{label} #{seen[label]}")
    return numbered


def short_module_names(modules: Iterable[str]) -> dict[str, str]:
    """Spells each path as PyTorch does, without the outer modules that tell nothing.

    A path starts at its repeated layer (`layers.3.mlp`), unless two stacks of layers share that name, as an
    encoder's and a decoder's do. Any other path starts where the model's paths begin to differ.
    """
    paths = {module: module_parts(module) for module in dict.fromkeys(modules)}
    shared = len(shared_parts(parts for parts in paths.values() if parts))
    layers = {module: _path_to_layer(module) for module in paths}
    stacks_per_name = Counter(layer[-1] for layer in set(layers.values()) if layer)
    names = {}
    for module, parts in paths.items():
        layer = layers[module]
        start = len(layer) - 1 if layer and stacks_per_name[layer[-1]] == 1 else min(shared, len(layer or parts) - 1)
        names[module] = ".".join(parts[start:])
    return names


def _path_to_layer(module: str) -> tuple[str, ...]:
    """Returns a path up to its first repeated layer, with the index folded, or nothing if it has none."""
    parts = module_parts(folded(module))
    return next((parts[: end + 1] for end, part in enumerate(parts) if "*" in part), ())


def _label(kernel: Kernel, origin: Origin, module: str) -> str:
    if kernel.timing == "partition":
        return kernel.name
    if owner := module or origin.module_class:
        return f"{owner}{SEPARATOR}{kernel.op}"
    name = origin.node or kernel.name
    return name if kernel.op.lower() in name.lower() else f"{name}{SEPARATOR}{kernel.op}"
