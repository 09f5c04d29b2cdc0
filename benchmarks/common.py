"""What the benchmarks share: the real models, and how results are printed."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

MODELS = {
    "MiniLM": "minilm.onnx",
    "MiniLM q8": "minilm_q8.onnx",
    "ResNet-50": "resnet50.onnx",
    "Piper": "piper.onnx",
    "ViT": "vit_dynamo/model.onnx",
    "SmolLM2 torch": "smollm2_hf/model.onnx",
    "SmolLM2 genai": "smollm2_genai/model.onnx",
    "SmolLM2 dynamo": "smollm2_dynamo/model.onnx",
    "SmolLM2 int4": "smollm2_genai_int4/model.onnx",
}


def model_path(name: str) -> str:
    """The model's file, in the folder that the command line names first."""
    if len(sys.argv) < 2:
        sys.exit("Name the folder that benchmarks/get_models.py filled.")
    return str(Path(sys.argv[1], MODELS[name]))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, each row as soon as it is ready."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
