"""What a cost rule may know of the run around a kernel."""

from functools import cached_property

from msgspec.structs import replace

from rooflight.analysis.costs.channels import count_channels
from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.ops import ACTIVATION_OPS
from rooflight.records.run import Run

_SAME_SHAPE_OPS = ACTIVATION_OPS | {"BatchNormalization", "Identity"}


class Context:
    """Without a run, a kernel is costed on its own."""

    def __init__(self, run: Run | None = None) -> None:
        self.run = run
        self.graph = run.graph if run else Graph()
        self.outputs = frozenset(self.graph.outputs)
        self.share_kv = bool(run and run.spec.share_kv)
        self.decoding = run.decoding if run else None
        machine = f"{run.environment.system} {run.environment.cpu}".lower() if run and run.environment else ""
        self.on_arm = any(sign in machine for sign in ("arm64", "aarch64", "apple m"))

    def sources(self, kernel: Kernel) -> list[Node]:
        nodes = self.graph.by_name
        return [nodes[name] for name in kernel.source_nodes if name in nodes]

    def tensor(self, name: str) -> Tensor:
        """A value of the model: as a kernel saw it, or else as the graph declares it for this run's inputs."""
        if name in self._seen:
            return self._seen[name]
        value = self.graph.value(name)
        sizes = [self._dims.get(dim) if isinstance(dim, str) else dim for dim in value.shape or ()]
        known = tuple(size for size in sizes if size is not None)
        complete = value.kind == "tensor" and value.shape is not None and len(known) == len(sizes)
        return Tensor(name, value.dtype, known if complete else None, value.constant, value.data)

    @cached_property
    def has_blocked_layout(self) -> bool:
        """Whether ONNX Runtime moved feature maps into its NCHWc layout, which pads their channels."""
        return self.run is not None and any(kernel.op == "ReorderOutput" for kernel in self.run.kernels)

    @cached_property
    def channels(self) -> dict[str, int]:
        """The number of channels that each feature map has in the model."""
        return count_channels(self.graph, {name: tensor.shape or () for name, tensor in self._seen.items()})

    @cached_property
    def _seen(self) -> dict[str, Tensor]:
        if self.run is None:
            return {}
        seen = {given.name: Tensor(given.name, given.dtype, given.shape) for given in self.run.inputs}
        for kernel in self.run.kernels:
            seen.update((t.name, t) for t in (*kernel.inputs, *kernel.outputs) if t and t.name and t.shape is not None)
        # These come last, as a layer may list the same tensor with its shape padded.
        return seen | _model_tensors(self.run)

    @cached_property
    def _dims(self) -> dict[str, int]:
        """The size of each named dimension, from the tensors that were seen."""
        dims: dict[str, int] = {}
        for name, tensor in self._seen.items():
            declared, actual = self.graph.value(name).shape or (), tensor.shape or ()
            if len(declared) == len(actual):
                for dim, size in zip(declared, actual, strict=True):
                    if isinstance(dim, str):
                        dims.setdefault(dim, size)
        return dims


def _model_tensors(run: Run) -> dict[str, Tensor]:
    """Returns the values whose shapes the runtime gave, and those that a dtype conversion folded away beside them."""
    tensors = {tensor.name: tensor for tensor in run.model_tensors if not run.graph.value(tensor.name).constant}
    steps = [(node.inputs[0], node.outputs[0]) for node in run.graph.nodes if tensors and node.op in _SAME_SHAPE_OPS]
    for known, other in (*steps, *(step[::-1] for step in reversed(steps))):
        if known in tensors and other not in tensors:
            tensors[other] = replace(tensors[known], name=other)
    return tensors
