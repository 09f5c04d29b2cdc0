"""Download and export the real models that the benchmarks use: ``get_models.py DIR`` (2.5 GB, about five minutes).

Run it in an environment of its own, never the product's:
    pip install torch==2.13.0 && pip install transformers onnxruntime-genai onnxruntime onnx onnx-ir onnxscript
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from huggingface_hub import hf_hub_download, snapshot_download
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DynamicCache,
    ResNetForImageClassification,
    ViTForImageClassification,
)

DOWNLOADS = {
    "minilm.onnx": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_q8.onnx": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper.onnx": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS, KV_HEADS, HEAD_SIZE = 30, 3, 64


def checkpoint(repo):
    return snapshot_download(repo, allow_patterns=["*.json", "model.safetensors", "merges.txt"])


class DecoderWithCache(torch.nn.Module):
    """A causal model with its cache as plain tensors, in and out."""

    def __init__(self, causal):
        super().__init__()
        self.model, self.lm_head = causal.model, causal.lm_head

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = DynamicCache()
        for i in range(LAYERS):
            keys, values = past[2 * i], past[2 * i + 1]
            cache.update(keys[:, :, :0], values[:, :, :0], i)
            cache.layers[i].keys, cache.layers[i].values = keys, values
        key_at = torch.arange(attention_mask.shape[1])
        query_at = torch.arange(input_ids.shape[1]) + past[0].shape[2]
        visible = (key_at[None, :] <= query_at[:, None])[None, None] & (attention_mask[:, None, None, :] != 0)
        mask = torch.where(visible, 0.0, torch.finfo(torch.float32).min)
        hidden = self.model(
            input_ids=input_ids, attention_mask=mask, position_ids=position_ids, past_key_values=cache, use_cache=True
        ).last_hidden_state
        return (self.lm_head(hidden), *[t for layer in cache.layers for t in (layer.keys, layer.values)])


def export_with_torch(path):
    """SmolLM2 with rotary embedding spelled out in primitive ops."""
    causal = AutoModelForCausalLM.from_pretrained(checkpoint(SMOLLM2), dtype=torch.float32, attn_implementation="eager")
    slots = [f"{i}.{kind}" for i in range(LAYERS) for kind in ("key", "value")]
    axes = {name: {0: "batch_size", 1: "sequence_length"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch_size", 1: "total_sequence_length"}
    for slot in slots:
        axes[f"past_key_values.{slot}"] = {0: "batch_size", 2: "past_sequence_length"}
        axes[f"present.{slot}"] = {0: "batch_size", 2: "total_sequence_length"}
    example = (
        torch.randint(0, 1000, (2, 4)),
        torch.ones(2, 9, dtype=torch.long),
        torch.arange(5, 9).repeat(2, 1),
        [torch.randn(2, KV_HEADS, 5, HEAD_SIZE) for _ in slots],
    )
    with torch.no_grad():
        torch.onnx.export(
            DecoderWithCache(causal).eval(),
            example,
            path,
            dynamo=False,
            opset_version=17,
            dynamic_axes=axes,
            input_names=["input_ids", "attention_mask", "position_ids", *[f"past_key_values.{s}" for s in slots]],
            output_names=["logits", *[f"present.{s}" for s in slots]],
        )


def export_with_genai(path, precision):
    """SmolLM2 with rotary embedding inside GroupQueryAttention."""
    with tempfile.TemporaryDirectory() as cache:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu", "-c", cache]
        subprocess.run([*builder, "-i", checkpoint(SMOLLM2), "-o", path.parent, "-p", precision], check=True)


def export_resnet(path):
    resnet = ResNetForImageClassification.from_pretrained(checkpoint("microsoft/resnet-50"), return_dict=False).eval()
    torch.onnx.export(
        resnet,
        (torch.randn(1, 3, 224, 224),),
        path,
        dynamo=False,
        opset_version=17,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_axes={"pixel_values": {0: "batch_size"}, "logits": {0: "batch_size"}},
    )


class FirstOutput(torch.nn.Module):
    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, x):
        return self.model(x, **self.options)[0]


def export_with_dynamo(path, model, name, example, axes):
    """PyTorch's default exporter: flat node names, with modules and source lines in each node's metadata."""
    torch.onnx.export(model.eval(), (example,), path, input_names=[name], dynamic_shapes=(axes,), verbose=False)


def export_vit(path):
    vit = FirstOutput(ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"))
    export_with_dynamo(path, vit, "pixel_values", torch.randn(2, 3, 224, 224), {0: torch.export.Dim("batch")})


def export_smollm2_without_cache(path):
    causal = FirstOutput(AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32), use_cache=False)
    axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("sequence", max=2048)}
    export_with_dynamo(path, causal, "input_ids", torch.randint(0, 1000, (2, 16)), axes)


def write_text_samples(folder, repo):
    """32 samples of 128 tokens of real text, from Python's own help topics."""
    words = " ".join(topics[key] for key in sorted(topics)).split()
    tokenizer = AutoTokenizer.from_pretrained(repo)
    folder.mkdir()
    for i in range(32):
        tokens = tokenizer(
            " ".join(words[200 * i : 200 * (i + 1)]), truncation=True, max_length=128, return_tensors="np"
        )
        np.savez(folder / f"{i:02}.npz", **tokens)


MAKERS = {
    **{name: lambda path, at=at: shutil.copy(hf_hub_download(*at), path) for name, at in DOWNLOADS.items()},
    "resnet50.onnx": export_resnet,
    "smollm2_hf/model.onnx": export_with_torch,
    "smollm2_genai/model.onnx": lambda path: export_with_genai(path, "fp32"),
    "smollm2_genai_int4/model.onnx": lambda path: export_with_genai(path, "int4"),
    "smollm2_dynamo/model.onnx": export_smollm2_without_cache,
    "vit_dynamo/model.onnx": export_vit,
    "minilm_samples": lambda path: write_text_samples(path, "sentence-transformers/all-MiniLM-L6-v2"),
    "smollm2_samples": lambda path: write_text_samples(path, SMOLLM2),
}

if __name__ == "__main__":
    for name, make in MAKERS.items():
        target = Path(sys.argv[1], name)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            make(target)
        print(target)
