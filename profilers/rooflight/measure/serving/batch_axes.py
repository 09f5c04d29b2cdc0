"""Finds the axes along which a model's inputs can be made into a larger batch."""

from dataclasses import dataclass

from rooflight.models.prepared import PreparedModel
from rooflight.records.run import InputInfo
from rooflight.records.spec import RunSpec


@dataclass(frozen=True)
class Batching:
    axes: dict[str, int]  # by input; none if the model fixes its batch
    size: int | None  # if the model or the request fixes it

    def at(self, infos: tuple[InputInfo, ...], batch: int) -> tuple[InputInfo, ...]:
        """Describes the inputs of a batch."""
        return tuple(
            InputInfo(each.name, each.dtype, self._shape(each, batch), each.origin, each.values) for each in infos
        )

    def _shape(self, info: InputInfo, batch: int) -> tuple[int, ...]:
        return tuple(batch if axis == self.axes.get(info.name) else size for axis, size in enumerate(info.shape))


def find_batching(prepared: PreparedModel, spec: RunSpec) -> Batching:
    """The first input that has a batch axis decides, as a later one may be a table that only leads with a size."""
    axes: dict[str, int] = {}
    fixed = None
    for info in prepared.plan.infos:
        value = prepared.model.graph.value(info.name)
        candidates = [axis for axis, meaning in enumerate(prepared.plan.meanings[info.name]) if meaning == "batch"]
        if not candidates or value.kind != "tensor":
            continue
        dims = value.shape or (None,) * len(info.shape)
        # A recurrent state has two such axes, and the first of them is its direction.
        if dynamic := [axis for axis in candidates if not isinstance(dims[axis], int)]:
            axes[info.name] = dynamic[-1]
            fixed = fixed or spec.dims.get(str(dims[dynamic[-1]]))
        elif not axes and len(dims) > 1:
            return Batching({}, info.shape[candidates[-1]])
    return Batching(axes, fixed if axes else 1)
