"""Folds a BatchNormalization into the Conv before it. Runtimes do that to floats, but cannot once it is quantised."""

import numpy as np

from rooflight.models.dtypes.draft import Draft, attribute


def fold_batch_norms(draft: Draft) -> None:
    readers = draft.readers()
    for conv in draft.model.graph.node:
        norm, *others = readers.get(conv.output[0], [None])
        if conv.op_type != "Conv" or others or norm is None or norm.op_type != "BatchNormalization":
            continue
        weight_name, *bias_names = filter(None, conv.input[1:])
        if any(norm.output[1:]) or not {weight_name, *bias_names, *norm.input[1:]} <= draft.constants.keys():
            continue
        weight, bias = draft.read(weight_name), sum(map(draft.read, bias_names))
        scale, shift, mean, variance = (draft.read(name).astype(np.float32) for name in norm.input[1:])
        gain = scale / np.sqrt(variance + attribute(norm, "epsilon", 1e-5))
        conv.input[1:] = [
            draft.derive(weight_name, "normed", (weight.T * gain).T.astype(weight.dtype)),
            draft.derive(weight_name, "bias", ((bias - mean) * gain + shift).astype(weight.dtype)),
        ]
        conv.output[0] = norm.output[0]
        draft.remove(norm)
    draft.settle()
