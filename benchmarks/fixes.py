"""What `rooflight fix` gains unaided: `python -m benchmarks.fixes MODELS_DIR [NAME...] [--nncf PYTHON]`.

The names are those of `CASES`, and "peers". PYTHON is an interpreter that has nncf and onnxruntime.
`fix` and the expert get every other sample, and errors are measured on the rest.
"""

import argparse
import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, quantize_dynamic, quantize_static

import rooflight
from benchmarks import expert, racing
from benchmarks.common import MODELS, print_table
from benchmarks.racing import Feeds, Runner

BUDGET = 0.05
PEER_TIME_LIMIT_S = 600
IMAGES, PADDING, DECODE_STEPS = 16, 24, 4


@dataclass(frozen=True)
class Case:
    model: str  # It is a key of MODELS.
    samples: str | None  # It names a folder of text samples. Without one, the model gets synthetic images.
    budget: float | None
    expert: Callable[[Path, Path, Sequence[Feeds]], None] | None
    decodes: bool = False


def is_down_projection(name: str) -> bool:
    return "/output/dense" in name and "/attention/" not in name


CASES = {
    "minilm": Case("MiniLM", "minilm_samples", BUDGET, partial(expert.smoothed_int8, keep=is_down_projection)),
    "smollm2-genai": Case("SmolLM2 genai", "smollm2_samples", BUDGET, expert.blockwise, decodes=True),
    "vit": Case("ViT", None, None, expert.without_nan_guards),
    "smollm2-dynamo": Case("SmolLM2 dynamo", "smollm2_samples", None, expert.without_nan_guards),
    "resnet": Case("ResNet-50", None, BUDGET, None),
}


def synthetic_image(seed: int) -> np.ndarray:
    """Returns noise whose spectrum falls as a photograph's does, with a mean of 0 and a deviation of 1."""
    noise = np.fft.rfft2(np.random.default_rng(seed).standard_normal((1, 3, 224, 224)))
    frequency = np.hypot(np.fft.fftfreq(224)[:, None], np.fft.rfftfreq(224))
    image = np.fft.irfft2(noise / np.maximum(frequency, 1 / 224))
    return ((image - image.mean()) / image.std()).astype(np.float32)


class Bench:
    """One model with its samples, and the original to set others against."""

    def __init__(self, case: Case, models_dir: Path, folder: Path) -> None:
        self.case, self.path, self.folder = case, models_dir / MODELS[case.model], folder
        inputs = onnx.load(self.path, load_external_data=False).graph.input
        names = [each.name for each in inputs]
        if case.samples:
            archives = map(np.load, sorted((models_dir / case.samples).glob("*.npz")))
            samples = [{name: each[name] for name in names if name in each} for each in archives]
        else:
            samples = [{names[0]: synthetic_image(seed)} for seed in range(IMAGES)]
        self.given, self.unseen = samples[::2], samples[1::2]
        self.given_dir = folder / "given"
        self.given_dir.mkdir()
        for index, sample in enumerate(self.given):
            np.savez(self.given_dir / f"{index:02}.npz", **sample)
        self._empty_cache = {each.name: _empty_cache(each) for each in inputs if each.name not in samples[0]}
        self.original = racing.on_onnxruntime(self.path)

    def fix(self, budget: float | None, provider: str = "cpu") -> tuple[dict, float]:
        """Returns the JSON of `fix`, and the seconds that it took."""
        began, out = time.monotonic(), self.folder / f"fixed-{provider}-{budget}.onnx"
        options = {"phase": "decode"} if self.case.decodes else {}
        result = rooflight.fix(
            self.path, out, provider, error_budget=budget, inputs=self.given_dir, progress=False, **options
        )
        return result.to_dict(), time.monotonic() - began

    def speedups(self, runners: Sequence[Runner]) -> list[float]:
        feeds = self.unseen[0]
        if self.case.decodes:
            length = feeds["input_ids"].shape[1] - 1
            feeds = self._decode_step(feeds, length, self.original(_first_tokens(feeds, length) | self._empty_cache))
        return racing.speedups(self.original, runners, feeds)

    def error(self, runner: Runner, samples: Sequence[Feeds] | None = None) -> float:
        """Returns the first output's relative L2, at the tokens that are not padding."""
        samples = samples or self.unseen
        return racing.relative_l2(
            *([self._output(each, feeds) for feeds in samples] for each in (self.original, runner))
        )

    def variation_errors(self, runner: Runner) -> dict[str, float]:
        few = self.unseen[:8]
        pairs = [
            {name: np.concatenate([a[name], b[name]]) for name in a} for a, b in zip(few[::2], few[1::2], strict=True)
        ]
        variations = {"batch of 2": pairs}
        if self.case.samples:
            variations["37 tokens"] = [_first_tokens(feeds, 37) for feeds in few]
        if "attention_mask" in few[0]:
            # GroupQueryAttention reads only a mask's sum, so it takes padding on the right alone.
            starts = (
                {"right": 128 - PADDING} if self.case.decodes else {"left": 0, "middle": 50, "right": 128 - PADDING}
            )
            variations |= {f"padded {side}": [_padded(feeds, at) for feeds in few] for side, at in starts.items()}
        errors = {name: self.error(runner, samples) for name, samples in variations.items()}
        if self.case.decodes:
            logits = (
                [step for feeds in self.unseen for step in self._decode(each, feeds)]
                for each in (self.original, runner)
            )
            errors["decode steps"] = racing.relative_l2(*logits)
        return errors

    def _output(self, runner: Runner, feeds: Feeds) -> np.ndarray:
        batch = len(next(iter(feeds.values())))
        output = runner(feeds | {name: each.repeat(batch, 0) for name, each in self._empty_cache.items()})[0]
        return output[feeds["attention_mask"] == 1] if "attention_mask" in feeds else output

    def _decode(self, runner: Runner, feeds: Feeds) -> Iterator[np.ndarray]:
        """Yields the logits of the sample's last tokens, fed one by one on the model's own cache."""
        length = feeds["input_ids"].shape[1]
        outputs = runner(_first_tokens(feeds, length - DECODE_STEPS) | self._empty_cache)
        for position in range(length - DECODE_STEPS, length):
            outputs = runner(self._decode_step(feeds, position, outputs))
            yield outputs[0]

    def _decode_step(self, feeds: Feeds, position: int, last_outputs: Sequence[np.ndarray]) -> Feeds:
        cache = dict(zip(self._empty_cache, last_outputs[1:], strict=True))
        return _first_tokens(feeds, position + 1) | {"input_ids": feeds["input_ids"][:, [position]]} | cache


def _empty_cache(declared: onnx.ValueInfoProto) -> np.ndarray:
    _, heads, _, head_size = (dim.dim_value for dim in declared.type.tensor_type.shape.dim)
    return np.zeros((1, heads, 0, head_size or 64), np.float32)  # The genai builder leaves SmolLM2's head size dynamic.


def _first_tokens(feeds: Feeds, count: int) -> Feeds:
    return {name: each[:, :count] for name, each in feeds.items()}


def _padded(feeds: Feeds, start: int) -> Feeds:
    """Moves the tokens from `start` on to the right, and masks the gap."""
    width = feeds["input_ids"].shape[1]
    kept = {name: np.delete(each, np.s_[width - PADDING - 1 : -1], 1) for name, each in feeds.items()}
    return {name: np.insert(each, [start] * PADDING, 0, 1) for name, each in kept.items()}


def report_case(bench: Bench, rewrites: list[tuple]) -> tuple:
    """Returns the case's row, and adds a row to `rewrites` for each fix that was kept."""
    case, (report, seconds) = bench.case, bench.fix(bench.case.budget)
    runners = [racing.from_code(report["code"]) if report["out"] else bench.original]
    if case.expert:
        case.expert(bench.path, bench.folder / "expert.onnx", bench.given)
        runners.append(racing.on_onnxruntime(bench.folder / "expert.onnx"))
    ours, *experts = bench.speedups(runners)
    for attempt in report["attempts"]:
        if attempt["outcome"] == "kept":
            predicted = "no figure" if attempt["predicted_ms"] is None else f"{attempt['predicted_ms']:.3g} ms"
            rewrites.append(
                (case.model, attempt["id"], attempt["change"], predicted, f"{attempt['gain']['saved_ms']:.3g} ms")
            )
    against_expert = (
        (f"{experts[0]:.2f}× at {bench.error(runners[1]):.2g}", f"{ours / experts[0]:.2f}×") if experts else ("", "")
    )
    variations = "; ".join(f"{name} {error:.2g}" for name, error in bench.variation_errors(runners[0]).items())
    figures = f"{ours:.2f}×", f"{bench.error(runners[0]):.2g}", *against_expert, variations, f"{seconds:.0f} s"
    return case.model, case.budget or "none", *figures


class Samples(CalibrationDataReader):
    def __init__(self, samples: Sequence[Feeds]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Feeds | None:
        return next(self._samples, None)


def peer_rows(bench: Bench, nncf_python: str | None) -> Iterator[tuple]:
    """Yields each peer's result, and then that of `fix` with the error of the better peers as its budget."""

    def run_nncf(out: Path, *max_error: str) -> None:
        command = [nncf_python, Path(__file__).with_name("run_nncf.py"), bench.path, bench.given_dir, out, *max_error]
        no_telemetry = os.environ | {"NNCF_CI": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
        subprocess.run(command, check=True, capture_output=True, timeout=PEER_TIME_LIMIT_S, env=no_telemetry)

    peers = {
        "ONNX Runtime, quantize_dynamic": lambda out: quantize_dynamic(bench.path, out),
        "ONNX Runtime, quantize_static": lambda out: quantize_static(bench.path, out, Samples(bench.given)),
    }
    if nncf_python:
        peers["NNCF, transformer preset"] = run_nncf
        peers[f"NNCF, accuracy-aware at {BUDGET}"] = lambda out: run_nncf(out, str(BUDGET))
    errors = []
    for index, (name, make) in enumerate(peers.items()):
        out, began = bench.folder / f"peer{index}.onnx", time.monotonic()
        try:
            make(out)
        except subprocess.TimeoutExpired:
            yield name, "", "", f"no result in {PEER_TIME_LIMIT_S} s"
            continue
        except subprocess.CalledProcessError as error:
            yield name, "", "", f"failed: {error.stderr.decode().splitlines()[-1]}"
            continue
        seconds, runners = time.monotonic() - began, [racing.on_onnxruntime(out), racing.on_openvino(out)]
        errors.append(bench.error(runners[0]))
        yield name, *_speed_and_error(bench, runners), f"{seconds:.0f} s"
    yield "the original", "1.00× at 0", *_speed_and_error(bench, [racing.on_openvino(bench.path)]), ""
    budget = round(min(errors), 2)
    report, seconds = bench.fix(budget)
    ours = _speed_and_error(bench, [racing.from_code(report["code"])]) if report["out"] else ["nothing kept"]
    yield f"rooflight fix at {budget}", *ours, "", f"{seconds:.0f} s"
    report, seconds = bench.fix(budget, "openvino")
    ours = _speed_and_error(bench, [racing.from_code(report["code"])]) if report["out"] else ["nothing kept"]
    yield f"rooflight fix at {budget}, for openvino", "", *ours, f"{seconds:.0f} s"


def _speed_and_error(bench: Bench, runners: Sequence[Runner]) -> list[str]:
    speeds = bench.speedups(runners)
    return [f"{speed:.2f}× at {bench.error(runner):.2g}" for speed, runner in zip(speeds, runners, strict=True)]


def case_rows(names: Sequence[str], models_dir: Path, rewrites: list[tuple]) -> Iterator[tuple]:
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            yield report_case(Bench(CASES[name], models_dir, Path(folder)), rewrites)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models_dir", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--nncf", metavar="PYTHON")
    arguments = parser.parse_args()
    names = arguments.names or [*CASES, "peers"]
    if unknown := set(names) - {*CASES, "peers"}:
        parser.error(f"There is no case {unknown.pop()}. Choose from: {', '.join(CASES)}, peers.")
    logging.disable(logging.WARNING)  # ONNX Runtime's quantizers log every node.
    if cases := [name for name in names if name in CASES]:
        rewrites: list[tuple] = []
        header = (
            "model",
            "budget",
            "fix's speed",
            "its error",
            "the expert",
            "fix over the expert",
            "errors on other inputs",
            "took",
        )
        print_table("fix, unaided", header, case_rows(cases, arguments.models_dir, rewrites))
        print_table("What was kept", ("model", "fix", "change", "predicted gain", "measured gain"), rewrites)
    if "peers" in names:
        with tempfile.TemporaryDirectory() as folder:
            rows = peer_rows(Bench(CASES["minilm"], arguments.models_dir, Path(folder)), arguments.nncf)
            title = "MiniLM: speed over the original on ONNX Runtime, at a relative L2"
            print_table(title, ("made by", "on ONNX Runtime", "on OpenVINO", "took"), rows)


if __name__ == "__main__":
    main()
