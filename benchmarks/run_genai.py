"""Has onnxruntime-genai answer a prompt, and prints JSON: `run_genai.py MODEL_DIR PROMPT.npz NEW_TOKENS`.

`benchmarks/generate.py` runs it, in the environment that `get_models.py` needs.
"""

import json
import sys
import time

import numpy as np
import onnxruntime_genai as genai


def answer(model, prompt, new_tokens):
    parameters = genai.GeneratorParams(model)
    length = len(prompt) + new_tokens
    parameters.set_search_options(max_length=length, do_sample=False)
    generator = genai.Generator(model, parameters)
    tokens, moments = [], [time.perf_counter()]
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
        tokens.append(int(generator.get_next_tokens()[0]))
        moments.append(time.perf_counter())
    return {"tokens": tokens, "times_ms": (np.diff(moments) * 1000).tolist()}


if __name__ == "__main__":
    loaded, ids = genai.Model(sys.argv[1]), np.load(sys.argv[2])["input_ids"][0].astype(np.int32)
    answer(loaded, ids, 3)
    print(json.dumps(answer(loaded, ids, int(sys.argv[3]))))
