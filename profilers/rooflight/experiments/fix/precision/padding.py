"""Makes padded copies of text samples.

Padding tokens have outliers of their own, and they share an int8 scale with the real tokens. A model that was fitted
and judged only on unpadded samples would have a larger error in a padded batch.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rooflight.execution.worker.values import load_values
from rooflight.models.inputs.dataflow import DataFlow
from rooflight.models.inputs.roles import RoleKind, infer_roles
from rooflight.models.prepared import PreparedModel

Tokens = dict[str, NDArray[Any]]

PADDED_SHARE = 0.25


def padded_copies(prepared: PreparedModel, samples: Sequence[Path]) -> Iterator[Tokens]:
    """Yields each sample padded on the left and then on the right, if the model takes only tokens and their mask."""
    roles = infer_roles(DataFlow(prepared.model.graph))
    if not any(role.kind is RoleKind.ONES for role in roles.values()):
        return
    for sample in samples:
        tokens = {name: np.asarray(value) for name, value in load_values(sample).items()}
        shape = next(iter(tokens.values())).shape
        if len(shape) != 2 or any(each.shape != shape or each.dtype.kind not in "ib" for each in tokens.values()):
            return
        if padding := int(PADDED_SHARE * shape[1]):
            # The last token stays, as it usually marks the end.
            shorter = {name: np.delete(each, np.s_[-padding - 1 : -1], axis=1) for name, each in tokens.items()}
            for sides in ((padding, 0), (0, padding)):
                yield {name: np.pad(each, ((0, 0), sides)) for name, each in shorter.items()}
