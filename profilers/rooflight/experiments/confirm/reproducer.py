"""Saves a kernel or a pattern as a small model with its inputs, for a bug report."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.confirm.isolate import as_executed, as_written, reopened
from rooflight.experiments.confirm.subject import one_instance
from rooflight.measure.replay.operands import run_subgraph
from rooflight.models import weights
from rooflight.models.passes.set_output_types import SetOutputTypesPass
from rooflight.models.subgraphs import Subgraph, with_constant_shape_inputs
from rooflight.store.writer import Writer


def save_reproducer(
    analysis: Analysis, kernel_indices: Sequence[int], path: Path, control: Control, writer: Writer
) -> list[Path]:
    """Writes the model at `path` and its real inputs beside it, as `--inputs` takes them. Gives both files.

    It holds the model's own nodes, so that any runtime loads it, unless the kernel is one that the runtime added.
    """
    if path.suffix != ".onnx":
        raise RooflightError(
            "not-an-onnx-name", "A reproducer is an ONNX model, so {name} must end in .onnx.", name=path.name
        )
    inputs_name = f"{path.stem}.inputs.npz"
    destination = writer.reserve(path, [inputs_name])
    subject = one_instance(analysis, kernel_indices)
    kernels = [member.kernel for member in subject.members]
    with reopened(analysis.run, control) as (prepared, context):
        subgraph = as_written(prepared, context, kernels) or next(iter(as_executed(prepared, context, [kernels])), None)
        if subgraph is None:
            raise RooflightError(
                "kernel-has-no-source",
                "{name} was added by the runtime, and has no ONNX form. Choose another kernel.",
                name=subject.name,
            )
        subgraph = with_constant_shape_inputs(subgraph)
        # ONNX requires the outputs' types. Running the subgraph finds them, and proves that it runs.
        subgraph = subgraph.transformed(SetOutputTypesPass(run_subgraph(prepared, context, subgraph)))
        subgraph.proto.doc_string = f"{subject.name}, from {analysis.run.model.name}"
        if weights.weight_bytes(subgraph.proto) >= weights.SINGLE_FILE_BYTES:
            raise RooflightError(
                "reproducer-too-large",
                "The weights of {name} are too large for one file. Choose fewer kernels.",
                name=subject.name,
            )
        with destination.draft() as draft:
            weights.save_model(subgraph.proto, subgraph.folder, draft)
            _save_inputs(subgraph, draft.with_name(inputs_name))
    return [destination.path, destination.path.with_name(inputs_name)]


def _save_inputs(subgraph: Subgraph, path: Path) -> None:
    """Saves the feeds. NumPy cannot store low-precision floats, so they become float32, which holds them exactly."""
    arrays = {}
    for name, value in subgraph.feeds.items():
        if not isinstance(value, np.ndarray):
            raise RooflightError(
                "input-not-a-tensor",
                "Input '{name}' is not a tensor, so it cannot be saved. Choose another kernel.",
                name=name,
            )
        if value.dtype.kind == "O":
            arrays[name] = value.astype(str)
        else:
            arrays[name] = value if value.dtype.isbuiltin == 1 else value.astype(np.float32)
    with zipfile.ZipFile(path, "w") as archive:  # numpy.savez would take an input named "file" for its own argument
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
