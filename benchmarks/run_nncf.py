"""Quantizes a text encoder with NNCF: `run_nncf.py MODEL SAMPLES_DIR OUT [MAX_ERROR]`. Run it where nncf is installed.

With MAX_ERROR it uses accuracy-aware quantization, and holds the first output to that relative L2.
"""

import sys
from pathlib import Path

import nncf
import numpy as np
import onnx
import onnxruntime as ort

PER_CHANNEL_OPSET = 13


def main() -> None:
    path, folder, out, *max_error = sys.argv[1:]
    samples = [dict(np.load(file)) for file in sorted(Path(folder).glob("*.npz"))]
    model = onnx.version_converter.convert_version(onnx.load(path), PER_CHANNEL_OPSET)
    settings = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(samples)}
    if not max_error:
        onnx.save(nncf.quantize(model, nncf.Dataset(samples), **settings), out)
        return
    original = ort.InferenceSession(path)
    labelled = [(feeds, original.run(None, feeds)[0]) for feeds in samples]

    def score(candidate: onnx.ModelProto, items) -> float:
        session = ort.InferenceSession(candidate.SerializeToString())
        errors = [np.linalg.norm(session.run(None, feeds)[0] - want) / np.linalg.norm(want) for feeds, want in items]
        return 1 - float(np.mean(errors))

    data = nncf.Dataset(labelled, lambda item: item[0])
    settings["max_drop"] = float(max_error[0])
    onnx.save(nncf.quantize_with_accuracy_control(model, data, data, score, **settings), out)


if __name__ == "__main__":
    main()
