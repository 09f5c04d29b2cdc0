"""The least that a profiler must do: `python floor.py MODEL INPUTS.npz RUNS`. It prints the trace's bytes by op."""

import json
import sys
import tempfile
from collections import Counter

import numpy as np
import onnxruntime

if __name__ == "__main__":
    model, inputs, runs = sys.argv[1], dict(np.load(sys.argv[2])), int(sys.argv[3])
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/trace"
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        for _ in range(3 + runs):
            session.run(None, inputs)
        trace = session.end_profiling()
        for _ in range(1 + runs):
            session.run(None, inputs)
        with open(trace, encoding="utf-8") as file:  # noqa: PTH123
            events = json.load(file)
    moved = Counter()
    for args in (event["args"] for event in events if event["cat"] == "Node"):
        moved[args["op_name"]] += sum(int(args[f"{part}_size"]) for part in ("activation", "parameter", "output"))
    print(json.dumps({op: total / (3 + runs) for op, total in moved.items()}))
