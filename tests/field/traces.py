"""Records real traces of tiny models, writes synthetic ones, and reads both back as an analysis."""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime

from rooflight.analysis.analyse import analyse
from rooflight.execution.control import Control
from rooflight.experiments.import_trace.trace import import_trace
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.records.spec import RunSpec
from rooflight.store import runs


def ones(*shape):
    return np.ones(shape, np.float32)


def record(path, **feeds):
    """Returns the path of ONNX Runtime's own profile of three runs."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(path.with_suffix(""))
    session = onnxruntime.InferenceSession(path, options)
    for _ in range(3):
        session.run(None, feeds)
    return Path(session.end_profiling())


def profiled(path, provider="cpu", **request):
    """Profiles a model without measuring ceilings, on which neither costs nor source nodes depend."""
    with open_context(RunSpec(str(path), provider, runs=3, **request), Control()) as context:
        return analyse(record_run(context, check_outputs=False)[1])


def imported(trace, model=None, **options):
    """Imports a trace and analyses it after a round trip through a run file, as every front end does."""
    run = import_trace(trace, model and str(model), **options)
    return analyse(runs.decode(runs.encode(run), "run"))


def synthetic_trace(folder, *kernels):
    """Writes three runs of kernels that are each (name, op, provider, input shape, output shape)."""
    events = []
    for start in (1000, 3000, 5000):
        for index, (name, op, provider, given, result) in enumerate(kernels):
            arguments = {"op_name": op, "provider": f"{provider}ExecutionProvider", "node_index": str(index)}
            arguments |= {"input_type_shape": [{"float": given}], "output_type_shape": [{"float": result}]}
            begin = start + 5 + 200 * index
            events.append({"cat": "Node", "ts": begin, "dur": 100, "name": f"{name}_kernel_time", "args": arguments})
        events.append({"cat": "Session", "ts": start, "dur": 1500, "name": "model_run", "args": {}})
    (folder / "synthetic.json").write_text(json.dumps(events))
    return folder / "synthetic.json"


def synthetic_op_summary(folder, *rows):
    """Writes fp16 tasks of 50 µs that are each (op, input shapes, input formats, output shape, output format)."""
    sides = [f"{side} {what}" for side in ("Input", "Output") for what in ("Shapes", "Data Types", "Formats")]
    with (folder / "synthetic.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Op Name", "OP Type", "Task Duration(us)", *sides])
        for index, (op, inputs, input_formats, output, output_format) in enumerate(rows):
            dtypes = ";".join("FLOAT16" for _ in inputs.split(";"))
            cells = [f'"{inputs}"', dtypes, input_formats, f'"{output}"', "FLOAT16", output_format]
            writer.writerow([f"task{index}", op, 50, *cells])
    return folder / "synthetic.csv"


def by_op(analysis, op):
    return [result for result in analysis.kernels if result.kernel.op == op]


def warning_codes(analysis):
    return {warning.code for warning in analysis.warnings}
