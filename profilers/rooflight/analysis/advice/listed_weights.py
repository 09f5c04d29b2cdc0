"""Weights that are also graph inputs. A caller could replace them, so the runtime cannot treat them as constants."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, kernels_take, timed_kernels
from rooflight.analysis.results import Analysis


def find(analysis: Analysis) -> Iterator[Finding]:
    listed = set(analysis.run.graph.listed_weights)
    # A kernel that still reads a weight under its own name has had nothing folded into it.
    members = [
        result for result in timed_kernels(analysis) if any(t and t.name in listed for t in result.kernel.inputs)
    ]
    if not members:
        return
    text = (
        f"The model lists {units.count(len(listed), 'weight')} among its inputs, so the runtime cannot treat them as "
        "constants: it does not pre-pack them, fold batch norms into them or choose a faster layout. "
        f"{kernels_take(analysis, members)} reading them. Remove them from the inputs, or export with "
        "keep_initializers_as_inputs=False."
    )
    yield finding(
        analysis, "weights-listed-as-inputs", "Make the weights constants", text, None, members, "unlist-weights"
    )
