"""Sets a paced profile beside a loop written by hand, on a small recurrent model with seeded random weights.

    python -m benchmarks.paced

The two take turns, each in a fresh process. The targets are a latency within 25%, and CPU use within 0.2 cores.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

import rooflight
from benchmarks.common import print_table

INTERVAL_MS, CALLS, WARM_UP_CALLS, ROUNDS = 32, 100, 3, 3
SETTINGS = (("cpu", None), ("cpu", 1), ("openvino", None))
STATE = (1, 1, 128)
MODEL = """
<ir_version: 10, opset_import: ["" : 17]>
detector (float[1, 1, 576] audio, float[1, 1, 128] h, float[1, 1, 128] c)
    => (float[1, 1, 1] speech, float[1, 1, 128] next_h, float[1, 1, 128] next_c) {
    spectrum = Conv <strides = [128]> (audio, basis)
    magnitudes = Abs(spectrum)
    mixed = Conv(magnitudes, mixing)
    features = Relu(mixed)
    steps = Transpose <perm = [2, 0, 1]> (features)
    every_h, next_h, next_c = LSTM <hidden_size = 128> (steps, w, r, , , h, c)
    score = MatMul(next_h, readout)
    speech = Sigmoid(score)
}
"""
WEIGHTS = {"basis": (128, 1, 256), "mixing": (128, 128, 3), "w": (1, 512, 128), "r": (1, 512, 128), "readout": (128, 1)}
Feeds = dict[str, np.ndarray]


def write_model(path: Path) -> None:
    model, rng = parser.parse_model(MODEL), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(numpy_helper.from_array(rng.normal(0, 0.05, shape).astype(np.float32), name))
    onnx.save(model, path)


def load(path: str, provider: str, threads: int | None) -> Callable[[Feeds], list[np.ndarray]]:
    if provider == "cpu":
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads = threads or 0
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda feeds: session.run(None, feeds)
    import openvino as ov

    properties = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = ov.Core().compile_model(path, "CPU", properties).create_infer_request()
    return lambda feeds: request.infer(feeds).to_tuple()


def by_hand(path: str, provider: str, threads: int | None) -> tuple[float, float]:
    """Returns the median latency in ms and the cores used, as a service's own loop would measure them."""
    run = load(path, provider, threads)
    audio = np.random.default_rng(0).standard_normal((1, 1, 576), np.float32)
    h, c = np.zeros(STATE, np.float32), np.zeros(STATE, np.float32)
    latencies_ms, due = [], time.perf_counter()
    for call in range(-WARM_UP_CALLS, CALLS):
        if call == 0:
            wall_began, cpu_began = time.perf_counter(), time.process_time()
        due += INTERVAL_MS / 1000
        time.sleep(max(0, due - time.perf_counter()))
        began = time.perf_counter()
        _, h, c = run({"audio": audio, "h": h, "c": c})
        latencies_ms.append((time.perf_counter() - began) * 1000)
    cores = (time.process_time() - cpu_began) / (time.perf_counter() - wall_began)
    return statistics.median(latencies_ms[WARM_UP_CALLS:]), cores


def rows(path: str) -> Iterator[list[str]]:
    for provider, threads in SETTINGS:
        figures = []
        for _ in range(ROUNDS):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                hand_ms, hand_cores = pool.apply(by_hand, (path, provider, threads))
            report = rooflight.profile(path, provider=provider, threads=threads, interval_ms=INTERVAL_MS).to_dict()
            back_to_back_ms = report["pacing"]["back_to_back_ms"]["median"]
            figures.append((back_to_back_ms, report["latency_ms"]["median"], hand_ms, report["cpu_cores"], hand_cores))
        back_to_back_ms, ours_ms, hand_ms, ours_cores, hand_cores = np.median(figures, axis=0)
        is_met = abs(ours_ms / hand_ms - 1) <= 0.25 and abs(ours_cores - hand_cores) <= 0.2
        yield [
            f"{provider}, {threads or 'default'}",
            *(f"{time_ms:.3f}" for time_ms in (back_to_back_ms, ours_ms, hand_ms)),
            *(f"{figure:.2f}" for figure in (ours_ms / hand_ms, ours_cores, hand_cores)),
            "met" if is_met else "missed",
        ]


def main() -> None:
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
    with tempfile.TemporaryDirectory() as folder:
        write_model(path := Path(folder, "detector.onnx"))
        print_table(
            f"One call every {INTERVAL_MS} ms: medians of {ROUNDS} rounds",
            ["Provider, threads", "Back to back (ms)", "Paced (ms)", "By hand (ms)", "Ratio", "Cores", "By hand", ""],
            rows(str(path)),
        )


if __name__ == "__main__":
    main()
