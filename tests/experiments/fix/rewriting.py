"""Applies one rewrite to a synthetic model, and runs models here."""

from collections import Counter
from dataclasses import replace

import onnx
import onnxruntime

from rooflight.execution.control import Control
from rooflight.experiments.fix.fix import Subject
from rooflight.measure.prepare import find_inputs, open_context
from rooflight.models import walk
from rooflight.records.spec import RunSpec
from tests.graphs import saved


def rewritten(rewrite, proto, folder, asked_for=True, variant=0, on_cpu=True, **spec):
    """The changed model, whole, and its candidate."""
    with open_context(RunSpec(str(saved(proto, folder)), **spec), Control()) as context:
        prepared, _ = find_inputs(context, lambda prepared: None)
        context = context.on(replace(context.target, on_cpu=on_cpu))
        variants = rewrite.variants(Subject(prepared, context, asked_for, None, "as-is"))
        candidate = list(variants.values())[variant]()
        return onnx.load(candidate.prepared.path), candidate


def run(proto, **feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def ops(proto):
    return Counter(node.op_type for node in walk.nodes(proto.graph))
