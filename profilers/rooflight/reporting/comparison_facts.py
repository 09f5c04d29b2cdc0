"""A comparison as rows of text, which the terminal and the exported reports all show."""

from string import ascii_uppercase

from rooflight import units
from rooflight.experiments.compare.results import Comparison
from rooflight.reporting import facts, tiles
from rooflight.reporting.facts import Row


def gate_rows(comparison: Comparison) -> list[Row]:
    return [
        {"Side": check.side, "Check": check.subject, "Outcome": check.outcome, "Why": check.reason}
        for check in (comparison.gate.checks if comparison.gate else ())
    ]


def side_rows(comparison: Comparison) -> list[Row]:
    """A race's latencies are those of its interleaved turns, on which its verdict rests."""
    changes = comparison.changes
    raced_ms = [changes[0].before_ms, *(change.after_ms for change in changes)]
    rows = []
    for name, analysis, latency_ms in zip(comparison.names, comparison.analyses, raced_ms, strict=True):
        run, rate = analysis.run, tiles.tokens_per_s(analysis)
        if not comparison.interleaved:
            latency_ms = analysis.latency.median
        elif rate and latency_ms and analysis.latency.median:
            rate *= analysis.latency.median / latency_ms
        rows.append(
            {
                "Side": name,
                "Provider": run.provider.used,
                "Dtype": run.spec.dtype,
                "Inputs": facts.phase(run.decoding) if run.decoding else facts.sizes(run.inputs),
                "Latency": units.ms(latency_ms),
                "Called every": units.ms(run.spec.interval_ms) if run.pacing else "",
                "CPU": "" if run.cpu_cores is None else units.cores(run.cpu_cores),
                "Tokens a second": units.number(rate) if rate else "",
                "Kernel time": units.ms(analysis.kernel_ms or None),
                "Peak memory": units.size(run.peak_memory_bytes),
                "Run": run.id,
            }
        )
    return facts.without_empty_columns(rows)


def block_rows(comparison: Comparison) -> list[Row]:
    letters = ascii_uppercase[: len(comparison.names)]
    return [
        {
            "Block": block.name,
            **{letter: units.ms(side.time_ms) for letter, side in zip(letters, block.sides, strict=True)},
            **{f"{letter} - A": units.ms(block.delta_ms(side)) for side, letter in enumerate(letters) if side},
            "Kernels": " / ".join(str(len(side.kernels)) for side in block.sides),
        }
        for block in comparison.blocks
    ]
