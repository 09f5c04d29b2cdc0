"""Turns text into tokens and back, with the tokenizer.json that lies beside a model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, cast

from rooflight.errors import RooflightError
from rooflight.models.upload import TOKENIZER_FILE

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer


def find_tokenizer(model: Path) -> Path | None:
    """Hugging Face's repositories keep it above a folder called onnx."""
    folders = [model.parent, model.parent.parent] if model.parent.name == "onnx" else [model.parent]
    return next((folder / TOKENIZER_FILE for folder in folders if (folder / TOKENIZER_FILE).is_file()), None)


def open_tokenizer(path: Path) -> "CompiledTokenizer":
    """It neither pads nor truncates, whatever the file says."""
    from tokenizers import Tokenizer  # Only text needs it.

    try:
        settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        # Before version 1, a tokenizer encodes without being compiled.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else cast("CompiledTokenizer", tokenizer)
    except Exception as error:  # Those versions raise nothing more specific.
        template = "{path} is not a tokenizer that can be read ({cause}). Copy it from the model's repository again."
        raise RooflightError("tokenizer-damaged", template, path=path, cause=error) from error
