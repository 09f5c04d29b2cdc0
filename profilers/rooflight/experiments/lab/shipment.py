"""Lists the files that a request reads, and translates their paths between the caller and a member."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from rooflight.execution.lab import bundles
from rooflight.execution.lab.bundles import Bundle, bundle_of
from rooflight.models.file import open_model
from rooflight.models.inputs.files import absolute_entries
from rooflight.models.inputs.folders import sample_files
from rooflight.models.samples import find_sample
from rooflight.records.base import Record
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store.paths import user_path


class Shipped(Record, frozen=True):
    """A file or a folder of the caller's."""

    path: str  # on the caller's machine
    bundle: str  # its key
    name: str = ""  # within the bundle; a folder has none
    input_name: str = ""  # the NAME of an input that was given as NAME=FILE

    def entry(self, path: object) -> str:
        return f"{self.input_name}={path}" if self.input_name else str(path)

    def find_copy(self) -> Path:
        return bundles.folder_of(self.bundle) / self.name


class Shipment(Record, frozen=True):
    """What a member must know to find its copies of a request's files."""

    model_name: str
    model: Shipped | None  # A member builds a sample itself.
    inputs: tuple[Shipped, ...] = ()
    custom_ops: tuple[Shipped, ...] = ()

    @property
    def files(self) -> list[Shipped]:
        return [*filter(None, [self.model]), *self.inputs, *self.custom_ops]

    def for_caller(self, spec: RunSpec) -> RunSpec:
        """Returns the request as it is stored, with the caller's absolute paths."""
        return self._with_paths(spec, {file: file.path for file in self.files})

    def for_member(self, spec: RunSpec) -> RunSpec:
        return replace(self._with_paths(spec, {file: file.find_copy() for file in self.files}), on=None)

    def run_for_caller(self, run: Run, member: str) -> Run:
        """Names the member, and leaves no path of its in the run."""
        return replace(
            run,
            spec=replace(self.for_caller(run.spec), on=member),
            model=replace(run.model, name=self.model_name),
            conversion=replace(run.conversion, path=None),
            warnings=tuple(map(self.diagnostic_for_caller, run.warnings)),
        )

    def diagnostic_for_caller(self, found: Diagnostic) -> Diagnostic:
        parameters = dict(found.parameters)
        for file in self.files:
            copy = str(bundles.place_of(file.bundle) / file.name)
            parameters |= {key: text.replace(copy, file.path) for key, text in parameters.items() if type(text) is str}
        causes = {key: self.diagnostic_for_caller(cause) for key, cause in found.causes.items()}
        return Diagnostic(found.code, found.template, parameters, causes)

    def _with_paths(self, spec: RunSpec, paths: Mapping[Shipped, object]) -> RunSpec:
        return replace(
            spec,
            model=str(paths[self.model]) if self.model else spec.model,
            inputs=tuple(file.entry(paths[file]) for file in self.inputs),
            custom_ops=tuple(str(paths[file]) for file in self.custom_ops),
        )


class Packer:
    """Makes the shipments of several requests, and gathers their bundles. Each file is read once."""

    def __init__(self) -> None:
        self.bundles: dict[str, Bundle] = {}
        self._shipments: dict[object, Shipment] = {}

    def pack(self, spec: RunSpec) -> Shipment:
        files = (spec.model, spec.inputs, spec.custom_ops)
        if files not in self._shipments:
            self._shipments[files] = self._pack(spec)
        return self._shipments[files]

    def _pack(self, spec: RunSpec) -> Shipment:
        model = open_model(spec.model)
        inputs = []
        for entry in absolute_entries(spec.inputs, model.graph):
            name = next((name for name in model.graph.input_names if entry.startswith(f"{name}=")), "")
            inputs.append(replace(self._add(Path(entry.removeprefix(f"{name}="))), input_name=name))
        return Shipment(
            model.name,
            None if find_sample(spec.model) else self._add(model.path, *model.weights_files),
            tuple(inputs),
            tuple(self._add(user_path(library)) for library in spec.custom_ops),
        )

    def _add(self, path: Path, *beside: str) -> Shipped:
        is_folder = path.is_dir()
        if is_folder:
            bundle = bundle_of(path, (file.name for file in sample_files([str(path)])))
        else:
            bundle = bundle_of(path.parent, [path.name, *beside])
        self.bundles[bundle.key] = bundle
        return Shipped(str(path), bundle.key, "" if is_folder else path.name)
