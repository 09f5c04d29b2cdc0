"""How much kernel time has a module and a source line: `python -m benchmarks.source_lines MODELS_DIR`."""

import sys
from collections import Counter
from pathlib import Path

import rooflight
from benchmarks.common import print_table

EXPORTS = {"ViT": ("vit_dynamo", {}), "SmolLM2": ("smollm2_dynamo", {"tokens": 128})}
PROVIDERS = ("cpu", "openvino")


def coverage(name, provider):
    folder, options = EXPORTS[name]
    report = rooflight.profile(Path(sys.argv[1], folder), provider=provider, runs=3, progress=False, **options)
    kernels = report.to_dict()["kernels"]
    located = sum(row["share"] or 0 for row in kernels if row["module"] and row["source"])
    added = sum(row["share"] or 0 for row in kernels if row["added"] and not (row["module"] and row["source"]))
    rotary = (row["source"] for row in kernels if row["pattern"] == "rotary_embedding")
    lines = Counter("{file}:{line} `{code}`".format(**source) if source else "no line" for source in rotary)
    rotary_lines = "; ".join(f"{line} ({count} kernels)" for line, count in lines.most_common())
    return name, provider, len(kernels), f"{located:.2%}", f"{added:.2%}", rotary_lines


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("Name the folder that benchmarks/get_models.py filled.")
    print_table(
        "Kernel time with a module and a line",
        ("model", "provider", "kernels", "has both", "added, without them", "rotary embedding points at"),
        (coverage(name, provider) for name in EXPORTS for provider in PROVIDERS),
    )
