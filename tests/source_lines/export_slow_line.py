"""Exports slow_line.onnx with PyTorch's default exporter. Run it with torch and onnxscript installed.

The tests read the exported file, so they need no torch. Export it again after any edit, as the line numbers move.
"""

import re
from pathlib import Path

import onnx
import torch

WIDTH, TOKENS = 16, 256


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(WIDTH)
        self.proj = torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        hidden = self.proj(self.norm(x))
        distances = (hidden[:, :, None] - hidden[:, None]).abs().pow(1.5).sum(2)  # deliberately slow
        return x + distances / TOKENS


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList([Block(), Block()])
        self.head = torch.nn.Linear(WIDTH, 4)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean(1))


def scrub_paths(model):
    """Replaces this machine's folders with made-up ones, which the tests then look for in stored runs."""
    for node in model.graph.node:
        for entry in node.metadata_props:
            text = re.sub(r'"[^"]*site-packages', '"/home/someone/venv/site-packages', entry.value)
            entry.value = text.replace(str(Path(__file__).parent), "/home/someone/project")


if __name__ == "__main__":
    torch.manual_seed(0)
    exported = torch.onnx.export(Net().eval(), (torch.randn(1, TOKENS, WIDTH),), verbose=False).model_proto
    scrub_paths(exported)
    onnx.save(exported, Path(__file__).with_name("slow_line.onnx"))
