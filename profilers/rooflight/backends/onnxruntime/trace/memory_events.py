"""Reads the arena's figures, which newer versions of ONNX Runtime add to each node's event."""

from collections.abc import Sequence

from rooflight.backends.onnxruntime.trace.events import KERNEL_SUFFIX, Event, Inference
from rooflight.records.memory import Arena


def read_arena(inferences: Sequence[Inference], provider: str) -> Arena | None:
    """Reads one provider's arena from a trace that starts with a session's first run.

    Only the first run shows tensors coming and going. Later runs take one block for them all.
    """
    if not inferences:
        return None
    first, last = _with_figures(inferences[0], provider), _with_figures(inferences[-1], provider)
    if not first or not last:
        return None
    start = first[0].args  # Before the first node's own allocations, the arena holds only the model's weights.
    loaded_in_use = int(start.mem_bytes_in_use) - int(start.mem_in_use_delta)
    loaded_held = int(start.mem_arena_held) - int(start.mem_arena_held_delta)
    in_use = {
        event.name.removesuffix(KERNEL_SUFFIX): int(event.args.mem_bytes_in_use) - loaded_in_use for event in first
    }
    needed = max(int(event.args.mem_bytes_in_use) for event in first)
    # The runtime's peak sees scratch buffers too, but unless it rose during the run, it is the peak of loading.
    if int(first[-1].args.mem_in_use_peak) > int(start.mem_in_use_peak):
        needed = int(first[-1].args.mem_in_use_peak)
    return Arena(
        needed_bytes=needed - loaded_in_use,
        held_after_first_run_bytes=int(first[-1].args.mem_arena_held) - loaded_held,
        held_bytes=int(last[-1].args.mem_arena_held) - loaded_held,
        in_use_bytes=in_use,
    )


def _with_figures(inference: Inference, provider: str) -> list[Event]:
    return [event for event in inference.nodes if event.args.provider == provider and int(event.args.mem_arena_held)]
