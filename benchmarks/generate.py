"""Sets `generate` beside a loop written by hand: `python -m benchmarks.generate MODELS_DIR [GENAI_PYTHON]`.

SmolLM2 makes 200 tokens after 128 of real text. With an interpreter that has onnxruntime-genai, that runs too.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rooflight
from benchmarks.common import model_path, print_table

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

NEW_TOKENS, ROUNDS = 200, 3
KV_HEADS, HEAD_SIZE = 3, 64


class Answer(NamedTuple):
    tokens: list[int]
    first_ms: float
    total_ms: float

    @property
    def tokens_per_s(self):
        return (len(self.tokens) - 1) / (self.total_ms - self.first_ms) * 1000


def prompt_file():
    return str(Path(sys.argv[1], "smollm2_samples", "00.npz"))


def by_hand(model):
    import onnxruntime as ort

    session = ort.InferenceSession(model)
    inputs, outputs = ([each.name for each in ends] for ends in (session.get_inputs(), session.get_outputs()))
    pasts = [name.replace("present", "past_key_values") for name in outputs[1:]]

    def answer(new_tokens):
        ids, cached, tokens = np.load(prompt_file())["input_ids"], 0, []
        cache = dict.fromkeys(pasts, np.zeros((1, KV_HEADS, 0, HEAD_SIZE), np.float32))
        moments = [time.perf_counter()]
        for _ in range(new_tokens):
            end = cached + ids.shape[1]
            feeds = {"input_ids": ids, "attention_mask": np.ones((1, end), np.int64), **cache}
            if "position_ids" in inputs:
                feeds["position_ids"] = np.arange(cached, end)[None]
            logits, *presents = session.run(outputs, feeds)
            tokens.append(int(logits[0, -1].argmax()))
            ids, cached, cache = np.array([tokens[-1:]]), end, dict(zip(pasts, presents, strict=True))
            moments.append(time.perf_counter())
        return Answer(tokens, (moments[1] - moments[0]) * 1000, (moments[-1] - moments[0]) * 1000)

    answer(3)
    return answer(NEW_TOKENS)


def by_rooflight(model, **options):
    found = rooflight.generate(model, inputs=prompt_file(), new_tokens=NEW_TOKENS, runs=1, progress=False, **options)
    return Answer(found.tokens, found.first_token_ms, found.total_ms)


def by_genai(model):
    script = Path(__file__).with_name("run_genai.py")
    command = [sys.argv[2], script, Path(model).parent, prompt_file(), str(NEW_TOKENS)]
    found = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    return Answer(found["tokens"], found["times_ms"][0], sum(found["times_ms"]))


def rows(name):
    loops = {"by hand": by_hand, "Rooflight": by_rooflight}
    if name == "SmolLM2 genai":
        loops["Rooflight, `--share-kv`"] = partial(by_rooflight, share_kv=True)
        loops |= {"onnxruntime-genai": by_genai} if sys.argv[2:] else {}
    rounds = [{loop: run(model_path(name)) for loop, run in loops.items()} for _ in range(ROUNDS)]
    for loop in loops:
        pairs = [(each[loop], each["by hand"]) for each in rounds]
        same = min(sum(a == b for a, b in zip(mine.tokens, hand.tokens, strict=False)) for mine, hand in pairs)
        yield (
            name,
            loop,
            f"{same} of {NEW_TOKENS}",
            f"{statistics.median(mine.first_ms for mine, _ in pairs):.0f}",
            f"{statistics.median(mine.tokens_per_s for mine, _ in pairs):.1f}",
            f"{statistics.median(mine.total_ms / hand.total_ms for mine, hand in pairs):.2f}",
        )


if __name__ == "__main__":
    header = ("model", "loop", "same tokens", "first token (ms)", "tokens a second", "total time, over the hand's")
    print_table("A whole answer", header, (row for name in ("SmolLM2 torch", "SmolLM2 genai") for row in rows(name)))
