"""A model that is ready to run."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rooflight.models.file import ModelFile
from rooflight.models.inputs.plan import InputPlan
from rooflight.models.inputs.states import find_states
from rooflight.records.run import Conversion


@dataclass(frozen=True)
class PreparedModel:
    """A model with its inputs, independent of any provider. Its files last as long as the scratch folder."""

    model: ModelFile  # as given
    plan: InputPlan
    path: Path  # the file that the runtime loads: the user's own, unless it was normalised or converted
    feeds: Path  # written by `save_values`
    shared_buffers: dict[str, str] = field(
        default_factory=dict
    )  # past inputs, with the outputs that reuse their memory
    conversion: Conversion = field(default_factory=Conversion)

    @cached_property
    def states(self) -> dict[str, str]:
        """The inputs that a streaming model hands back, with their outputs. A decoder's phase sets its own cache."""
        shapes = {info.name: info.shape for info in self.plan.infos}
        return {} if self.plan.cache_pairs else find_states(self.model.graph, shapes)
