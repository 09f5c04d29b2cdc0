"""Builds kernels from ONNX Runtime's events and, where there is one, the graph that it executed."""

import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from rooflight.backends.onnxruntime.trace.events import KERNEL_SUFFIX, Event, Inference, parse_operands
from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import Kernel, Tensor, Timing

_RESOLUTION_MS = 0.001  # durations are whole microseconds
Placement = Callable[[str], tuple[str, Timing]]  # maps a trace's provider to our name and its kind of timing


@dataclass(frozen=True)
class TracerOverhead:
    """Holds the overhead of recording one event, inside the event's own duration and outside it."""

    inside_ms: float = 0
    outside_ms: float = 0


@dataclass
class _NodeCalls:
    """Collects all that the trace says about one node."""

    exclusive_us: list[float]  # by inference
    device_us: dict[int, float] = field(default_factory=dict)  # by inference, where the device timed it
    count: int = 0
    children: int = 0  # events nested directly inside this node's
    latest: list[Event] = field(default_factory=list)  # its events in the last inference that it ran in
    latest_inference: Inference | None = None


def estimate_tracer_overhead(chain: Sequence[Inference], untraced_ms: float) -> TracerOverhead:
    """Estimates the overhead from traced runs of a chain of trivial nodes and the chain's untraced time."""
    nodes = len(chain[-1].nodes)
    node_events_ms = statistics.median(sum(event.dur for event in run.nodes) for run in chain) / 1000
    traced_ms = statistics.median(run.duration_us for run in chain) / 1000
    return TracerOverhead((node_events_ms - untraced_ms) / nodes, (traced_ms - node_events_ms) / nodes)


def build_kernels(
    inferences: Sequence[Inference],
    placement: Placement,
    executed: Graph | None = None,
    feeds: Iterable[Tensor] = (),
    tracer: TracerOverhead | None = None,
) -> list[Kernel]:
    """Builds one kernel for each node in the trace. An If's or a Loop's time excludes the nodes inside it."""
    tracer = tracer or TracerOverhead()
    finder = _NodeFinder(executed or Graph())
    known = {tensor.name: tensor for tensor in (*feeds, *_constants(executed or Graph()))}
    kernels: list[Kernel] = []
    names = set()
    for (name, index, op), calls in _group_by_node(inferences).items():
        event = calls.latest[len(calls.latest) // 2]  # the middle call is typical if shapes grow in a loop
        provider, timing = placement(event.args.provider)
        times_us = calls.exclusive_us
        if calls.device_us:
            timing, times_us = "device", list(calls.device_us.values())
        per_inference = calls.count / len(inferences)
        cost = TracerOverhead() if calls.device_us else tracer  # the tracer works on the host
        kernel = Kernel(
            name if name and name not in names else f"{name or op} #{index or len(kernels)}",
            op,
            provider,
            timing,
            tuple(time_us / 1000 for time_us in times_us),
            calls=per_inference,
            tracer_ms=per_inference * cost.inside_ms + calls.children / len(inferences) * cost.outside_ms,
            resolution_ms=per_inference * _RESOLUTION_MS,
            start_ms=(calls.latest[0].ts - calls.latest_inference.start_us) / 1000 if calls.latest_inference else None,
        )
        names.add(kernel.name)
        kernels.append(_with_operands(kernel, event, finder.take(name, op), known))
    return kernels


def _group_by_node(inferences: Sequence[Inference]) -> dict[tuple[str, str | int, str], _NodeCalls]:
    by_node: dict[tuple[str, str | int, str], _NodeCalls] = {}
    for number, inference in enumerate(inferences):
        by_thread: dict[int | str, list[Event]] = defaultdict(list)
        for event in inference.nodes:
            ended = by_thread[event.tid]  # earlier events that no enclosing If or Loop has claimed yet
            key = (event.name.removesuffix(KERNEL_SUFFIX), event.args.node_index, event.args.op_name)
            calls = by_node.get(key) or by_node.setdefault(key, _NodeCalls([0] * len(inferences)))
            if calls.latest_inference is not inference:
                calls.latest, calls.latest_inference = [], inference
            calls.latest.append(event)
            calls.count += 1
            calls.exclusive_us[number] += event.dur
            if event.device_us is not None:
                calls.device_us[number] = calls.device_us.get(number, 0) + event.device_us
            while ended and ended[-1].ts > event.ts:
                calls.exclusive_us[number] -= ended.pop().dur
                calls.children += 1
            ended.append(event)
    return by_node


class _NodeFinder:
    """Pairs events with nodes: by name, or in order for those that the runtime made without one."""

    def __init__(self, graph: Graph) -> None:
        self._nodes: dict[tuple[str, str], deque[Node]] = defaultdict(deque)
        for node in graph.nodes:
            self._nodes[node.name, node.op].append(node)

    def take(self, name: str, op: str) -> Node | None:
        queue = self._nodes[name, op] or self._nodes["", op]
        return queue.popleft() if queue else None


def _constants(graph: Graph) -> Iterable[Tensor]:
    for name, value in graph.values.items():
        if value.constant:
            shape = None if value.shape is None else tuple(dim for dim in value.shape if isinstance(dim, int))
            yield Tensor(name, value.dtype, shape, True, value.data)


def _with_operands(kernel: Kernel, event: Event, node: Node | None, known: dict[str, Tensor]) -> Kernel:
    """Adds a kernel's operands, with names and positions from the graph and shapes from the events."""
    inputs, outputs = parse_operands(event.args.input_type_shape), parse_operands(event.args.output_type_shape)
    if node is None:
        return replace(kernel, inputs=tuple(inputs), outputs=tuple(outputs), operands_complete=False)
    named = [name for name in node.inputs if name]
    if len(named) != len(inputs):
        named = [name for name in named if name not in known or not known[name].constant]
    for names, tensors in ((named, inputs), ([name for name in node.outputs if name], outputs)):
        if len(names) == len(tensors):
            known.update({n: replace(t, name=n) for n, t in zip(names, tensors, strict=True) if n not in known})

    def look_up(names: tuple[str, ...]) -> tuple[Tensor | None, ...]:
        return tuple((known.get(name) or Tensor(name)) if name else None for name in names)

    return replace(
        kernel,
        domain=node.domain,
        attributes=node.attributes,
        inputs=look_up(node.inputs),
        outputs=look_up(node.outputs),
    )
