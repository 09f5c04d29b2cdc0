"""A script that only loads and runs a model: `python bare_memory.py RUNTIME MODEL INPUTS.npz`.

It prints its resident memory after loading, after the first run and at its peak, which it reads from Linux.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import psutil

if __name__ == "__main__":
    runtime, model, inputs = sys.argv[1], sys.argv[2], dict(np.load(sys.argv[3]))
    if runtime == "openvino":
        import openvino

        infer = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    else:
        import onnxruntime

        infer = partial(onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run, None)
    after_load = psutil.Process().memory_info().rss
    infer(inputs)
    after_first_run = psutil.Process().memory_info().rss
    for _ in range(10):
        infer(inputs)
    peak_kb = Path("/proc/self/status").read_text(encoding="ascii").split("VmHWM:")[1].split()[0]
    print(after_load, after_first_run, int(peak_kb) * 1024)
