"""Runs inside Wine, in a folder of models: makes every DirectML measurement that the tests look at, in one start."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from rooflight.backends.registry import find_provider
from rooflight.execution.control import Control
from rooflight.execution.worker.session import open_session
from rooflight.experiments.profile import measure
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.records.spec import RunSpec
from rooflight.store.runs import save

TOKENS = {"sequence_length": 32}
SPECS = {
    "rope-fused": RunSpec("sample:rope-fused", "directml", dims=TOKENS, runs=3),
    "rope-decomposed": RunSpec("sample:rope-decomposed", "directml", "fp16", dims=TOKENS, runs=3),
    "conv": RunSpec("conv.onnx", "directml", "int8", runs=3),
    "products": RunSpec("products.onnx", "directml", runs=3),
}
COMMANDS = {
    "providers": ["providers", "--json"],
    "rejected": ["profile", "rejected.onnx", "--provider", "directml"],
}


def profile(name, spec):
    """Only one run gets ceilings and experiments, which take half a minute for each dtype here."""
    if name == "rope-fused":
        return measure(spec, Control(), check_outputs=True)
    with open_context(spec, Control()) as context:
        return record_run(context, check_outputs=name != "products")[1]


def command(arguments):
    launch = [sys.executable, "-c", "from rooflight_app.cli.main import main; main()"]
    done = subprocess.run([*launch, *arguments], capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)
    return {"status": done.returncode, "out": done.stdout, "err": done.stderr}


def synchronised_ms(path):
    """A plain run returns its output, so it has waited. This owes nothing to Rooflight's own timing."""
    import onnxruntime as ort

    session = ort.InferenceSession(path, providers=[("DmlExecutionProvider", {"device_id": 0})])
    feeds = {"x": np.ones(session.get_inputs()[0].shape, np.float32)}
    times_ms = []
    for _ in range(4):
        began = time.perf_counter()
        session.run(None, feeds)
        times_ms.append((time.perf_counter() - began) * 1000)
    return min(times_ms)


def outputs_at_other_sizes():
    """Feeds a session that was fixed at two rows with those, and then with three."""
    target = find_provider("directml").configure(RunSpec("", "directml"))
    session, outputs = open_session(replace(target, dim_sizes={"rows": 2}), Path("dynamic.onnx")), []
    for rows in (2, 3):
        session.bind({"x": np.ones((rows, 4), np.float32)}, {})
        session.run()
        outputs.append(session.outputs()["y"].tolist())
    return outputs


def main():
    for name, spec in SPECS.items():
        try:
            save(profile(name, spec), Path(f"{name}.run"))
        except Exception as error:
            Path(f"{name}.error").write_text(repr(error), encoding="utf-8")
    found = {name: command(arguments) for name, arguments in COMMANDS.items()}
    found["synchronised_ms"] = {path.stem: synchronised_ms(str(path)) for path in Path().glob("product_*.onnx")}
    found["other_sizes"] = outputs_at_other_sizes()
    Path("found.json").write_text(json.dumps(found), encoding="utf-8")


if __name__ == "__main__":
    main()
