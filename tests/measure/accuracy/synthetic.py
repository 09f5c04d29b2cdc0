"""Synthetic models whose errors can be worked out by hand."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from rooflight.execution.control import Control
from rooflight.measure.prepare import find_inputs, open_context
from rooflight.records.spec import RunSpec
from tests.graphs import const, model, node, saved, value, weight

INT64, FLOAT = TensorProto.INT64, TensorProto.FLOAT
TABLE = weight("table", 50, 8)


def classifier(*nodes, weights=(), output="logits"):
    """The identity, unless other nodes lead from x to the output."""
    nodes = nodes or [node("Identity", "x", output)]
    return model(nodes, [value("x", ["batch", 3])], [value(output, ["batch", None])], weights)


def shifted_classifier(*shift):
    return classifier(node("Add", "x shift", "logits"), weights=[const("shift", shift, np.float32)])


def encoder(*flaw, weights=()):
    """Adds the mean of a row's unmasked embeddings to each. A flaw leads from `right` to the `hidden` output."""
    nodes = [
        node("Gather", "table input_ids", "embedded"),
        node("Cast", "attention_mask", "mask", to=FLOAT),
        node("Unsqueeze", "mask last", "column"),
        node("Mul", "embedded column", "kept"),
        node("ReduceSum", "kept one", "sum"),
        node("ReduceSum", "column one", "count"),
        node("Div", "sum count", "mean"),
        node("Add", "embedded mean", "right"),
        *(flaw or [node("Identity", "right", "hidden")]),
    ]
    inputs = [value(name, ["batch", "sequence"], INT64) for name in ("input_ids", "attention_mask")]
    constants = [TABLE, const("last", [-1]), const("one", [1]), *weights]
    return model(nodes, inputs, [value("hidden", ["batch", "sequence", 8])], constants)


def decoder(cache_factor=1.0, logits_factor=1.0):
    """One attention layer without a causal mask. The cache that it returns is scaled; the one that it uses is not."""
    nodes = [
        node("Gather", "table input_ids", "embedded"),
        node("Concat", "past embedded", "keys", axis=1),
        node("Mul", "keys cache_factor", "present"),
        node("Transpose", "keys", "columns", perm=[0, 2, 1]),
        node("MatMul", "embedded columns", "scores"),
        node("Softmax", "scores", "shares"),
        node("MatMul", "shares keys", "attended"),
        node("Mul", "attended logits_factor", "logits"),
    ]
    inputs = [value("input_ids", ["batch", "sequence"], INT64), value("past", ["batch", "past_length", 8])]
    outputs = [value("logits", ["batch", "sequence", 8]), value("present", ["batch", "total_length", 8])]
    factors = [const("cache_factor", cache_factor, np.float32), const("logits_factor", logits_factor, np.float32)]
    return model(nodes, inputs, outputs, [TABLE, *factors])


def samples_in(folder, samples):
    """Of samples of one size, the held-out ones are the median by name and every second one from there, in a ring."""
    (folder / "samples").mkdir()
    for index, sample in enumerate(samples):
        np.savez(folder / "samples" / f"{index}.npz", **sample)
    return (str(folder / "samples"),)


@contextmanager
def opened(proto, folder, **request):
    """Gives the prepared model, its context, and a function that makes another model into a candidate."""
    with open_context(RunSpec(str(saved(proto, folder)), **request), Control()) as context:
        prepared, _ = find_inputs(context, lambda prepared: None)
        yield prepared, context, lambda other: replace(prepared, path=saved(other, context.new_folder()))
