"""RMS norm: x / sqrt(mean(x²) + epsilon) * weight."""

from collections.abc import Iterator

from rooflight.analysis.patterns.match import Match, whole_node
from rooflight.analysis.patterns.normalising import as_match, centred, divisions, then
from rooflight.analysis.patterns.reader import Reader

FUSED = ("RMSNormalization", "SimplifiedLayerNormalization", "SkipSimplifiedLayerNormalization")


def find(reader: Reader) -> Iterator[Match]:
    for node in reader.nodes(*FUSED):
        yield whole_node("rms_norm", node)
    for division in divisions(reader):
        if division.numerator == division.squared and not centred(reader, division.squared):
            yield as_match(reader, "rms_norm", division.squared, then(reader, division.output, "Mul"))
