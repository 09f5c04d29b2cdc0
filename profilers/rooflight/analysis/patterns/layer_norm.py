"""Layer norm: (x - mean) / sqrt(variance + epsilon) * weight + bias."""

from collections.abc import Iterator

from rooflight.analysis.patterns.match import Match, whole_node
from rooflight.analysis.patterns.normalising import as_match, centred, divisions, then
from rooflight.analysis.patterns.reader import Reader

FUSED = ("LayerNormalization", "SkipLayerNormalization", "EmbedLayerNormalization")


def find(reader: Reader) -> Iterator[Match]:
    for node in reader.nodes(*FUSED):
        yield whole_node("layer_norm", node)
    for division in divisions(reader):
        if not (x := centred(reader, division.squared)):
            continue
        if centred(reader, division.numerator) == x:
            yield as_match(reader, "layer_norm", x, then(reader, then(reader, division.output, "Mul"), "Add"))
        elif division.numerator == x and (output := _centred_afterwards(reader, division.output)):
            yield as_match(reader, "layer_norm", x, output)


def _centred_afterwards(reader: Reader, scaled: str) -> str | None:
    """The output of Keras's spelling: x * scale + (bias - mean * scale)."""
    for add in reader.users(scaled):
        shift = reader.maker(add.inputs[1], "Sub") if add.op == "Add" else None
        product = shift and reader.maker(shift.inputs[1], "Mul")
        if product and any(reader.maker(name, "ReduceMean") for name in product.inputs):
            return add.outputs[0]
    return None
