"""Whether a changed model still gives the outputs of the model as given."""

from collections.abc import Mapping

from rooflight.execution.worker.values import Value
from rooflight.records.graph import Graph

Outputs = Mapping[str, Value]
# The relative L2 that another order of the same arithmetic can cause, by the coarsest float type in the model.
_ROUNDING = {"bfloat16": 4e-2, "float16": 5e-3}
_ROUNDING_FP32 = 1e-4


def rounding_allowance(graph: Graph) -> float:
    dtypes = {value.dtype for value in graph.values.values()}
    return next((error for dtype, error in _ROUNDING.items() if dtype in dtypes), _ROUNDING_FP32)
