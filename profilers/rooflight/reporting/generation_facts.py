"""Describes a generation in words, formatted figures and JSON."""

import math
import statistics
from typing import Any, NamedTuple

from rooflight import units
from rooflight.experiments.generate.results import Generation, Side
from rooflight.reporting import variant_facts
from rooflight.reporting.facts import Row, without_empty_columns
from rooflight.reporting.tiles import Tile

_MAX_STRETCHES, _TABLE_STRETCHES, _MIN_STRETCH_STEPS = 24, 4, 8
_MAX_PROMPT_CHARACTERS = 300
_PROMPTS = {"text": "your first text", "sample": "a sample of yours", "random": "random"}


class Stretch(NamedTuple):
    """Some decode steps in a row."""

    cached_tokens: int  # at the middle one
    tokens_per_s: float


def sizes(result: Generation) -> str:
    first = result.sides[0]
    batch = f", batch {first.batch}" if first.batch > 1 else ""
    return f"{units.count(result.new_tokens, 'token')} after a prompt of {first.prompt_tokens:,}{batch}"


def headlines(result: Generation) -> list[str]:
    first, *others = result.sides
    answer = first.typical
    sentence = f"An answer of {sizes(result)} takes {units.ms(answer.total_ms)}"
    if first.tokens_per_s:
        rate = units.number(first.tokens_per_s)
        sentence += f": {units.ms(answer.first_token_ms)} to the first token, then {rate} tokens a second"
    lead = f"{first.name}: " if others else ""
    return [f"{lead}{sentence}.", *(_against_first(side, first) for side in others)]


def tiles(result: Generation) -> list[Tile]:
    """Returns none for several sides, which the table sets beside each other."""
    if len(result.sides) > 1:
        return []
    side = result.sides[0]
    return [
        Tile("First token", units.ms(side.typical.first_token_ms), f"for a prompt of {side.prompt_tokens:,}"),
        Tile("Tokens a second", units.number(side.tokens_per_s), "after the first"),
        Tile("Total", units.ms(side.typical.total_ms), _spread(side)),
        Tile("CPU", f"{side.cpu_cores:.1f} cores", "kept busy"),
        Tile("Peak memory", units.size(side.peak_memory_bytes), "of the process"),
    ]


def rows(result: Generation) -> list[Row]:
    """Returns none for a single side."""
    found = [
        {
            "Side": side.name,
            "First token": units.ms(side.typical.first_token_ms),
            "Tokens/s": units.number(side.tokens_per_s),
            "Total": units.ms(side.typical.total_ms),
            "Range": _spread(side),
            "Cores": f"{side.cpu_cores:.1f}",
            "Memory": units.size(side.peak_memory_bytes),
            "Top-1": _share(side.quality.top1) if side.quality and side is not result.sides[0] else "",
            "Perplexity": units.number(side.quality.perplexity) if side.quality else "",
        }
        for side in result.sides
    ]
    return without_empty_columns(found) if len(found) > 1 else []


def notes(result: Generation) -> list[str]:
    first = result.sides[0]
    cache = "stays in one shared buffer" if first.variant.spec.share_kv else "is fed back"
    found = [
        f"The prompt is {_PROMPTS[result.prompt_origin]}. Decoding is greedy, the cache {cache}, and no end-of-text "
        "token ends the answer. The times are those of the median answer, after a warm-up. They include choosing each "
        "token, and leave out loading and tokenizing."
    ]
    if len(result.sides) > 1:
        found.append("The sides ran one after another, so a small difference in speed may be the machine's drift.")
    if first.quality and len(result.sides) > 1:
        found.append(
            f"Every side was given the same text. Top-1 is how often its best token is the first side's, at "
            f"{first.quality.positions:,} positions in the prompts and the first side's answer. Perplexity is over "
            f"{units.count(first.quality.prompt_tokens, 'token')} of the prompts; lower is better."
        )
    return found + [f"{side.name}: {text}" for side in result.sides if (text := variant_facts.conversion(side.variant))]


def texts(result: Generation) -> Row:
    """Returns the end of the prompt, and each side's answer."""
    if result.prompt is None:
        return {}
    cut = "…" if len(result.prompt) > _MAX_PROMPT_CHARACTERS else ""
    several = len(result.sides) > 1
    answers = {f"Answer of {side.name}" if several else "Answer": side.text for side in result.sides if side.text}
    return {"Prompt": cut + result.prompt[-_MAX_PROMPT_CHARACTERS:], **answers}


def rate_rows(result: Generation) -> list[Row]:
    """Returns a few stretches of each side, for where there is no chart. Sides with another prompt are left out."""
    alike = [side for side in result.sides if side.prompt_tokens == result.sides[0].prompt_tokens]
    by_side = {side.name if len(result.sides) > 1 else "Tokens/s": stretches(side, _TABLE_STRETCHES) for side in alike}
    return [
        {"Cached tokens": f"{row[0].cached_tokens:,}"}
        | {name: units.number(each.tokens_per_s) for name, each in zip(by_side, row, strict=True)}
        for row in zip(*by_side.values(), strict=True)
    ]


def stretches(side: Side, most: int = _MAX_STRETCHES) -> list[Stretch]:
    """Cuts the decode steps into stretches, and gives the rate of each in the median answer over that stretch."""
    count = len(side.typical.steps_ms)
    parts = min(most, math.ceil(count / _MIN_STRETCH_STEPS))
    found = []
    for part in range(parts):
        start, end = part * count // parts, (part + 1) * count // parts
        step_ms = statistics.median(statistics.fmean(answer.steps_ms[start:end]) for answer in side.answers)
        found.append(Stretch(side.prompt_tokens + (start + end - 1) // 2, 1000 * side.batch / step_ms))
    return found


def side_figures(side: Side, first: Side) -> dict[str, Any]:
    return {
        "name": side.name,
        "first_token_ms": side.typical.first_token_ms,
        "tokens_per_s": side.tokens_per_s,
        "total_ms": side.typical.total_ms,
        "peak_memory_bytes": side.peak_memory_bytes,
        "cpu_cores": side.cpu_cores,
        "top1_agreement": side.quality.top1 if side.quality else None,
        "perplexity": side.quality.perplexity if side.quality else None,
        "perplexity_ratio": _perplexity_ratio(side, first),
        "text": side.text,
    }


def summarise(result: Generation) -> dict[str, Any]:
    """Returns what `rooflight generate --json` prints. Its top level has the first side's figures."""
    first = result.sides[0]
    sides = [
        side_figures(side, first)
        | variant_facts.summarise(side.variant)
        | {
            "prompt_tokens": side.prompt_tokens,
            "tokens": list(side.tokens),
            "totals_ms": [answer.total_ms for answer in side.answers],
            "by_cache_length": [each._asdict() for each in stretches(side)],
        }
        for side in result.sides
    ]
    own = ("first_token_ms", "tokens_per_s", "total_ms", "peak_memory_bytes", "prompt_tokens", "tokens", "text")
    return {
        "id": result.id,
        "headline": " ".join(headlines(result)),
        **{key: sides[0][key] for key in own},
        "new_tokens": result.new_tokens,
        "batch": first.batch,
        "sides": sides,
        "notes": notes(result),
        "warnings": list(map(str, result.warnings)),
    }


def _against_first(side: Side, first: Side) -> str:
    ratio = side.typical.total_ms / first.typical.total_ms
    sentence = f"{side.name} takes {units.ms(side.typical.total_ms)}, {ratio:.2f}× as long."
    if not side.quality:
        return sentence
    if side.quality.top1 is None:
        return f"{sentence} Scores hold NaN or Inf, so their agreement is unknown."
    sentence += f" Its best token is the same at {_share(side.quality.top1)} of positions"
    if (perplexity := _perplexity_ratio(side, first)) is not None:
        sentence += f", and its perplexity is {perplexity:.2f}× the first's"
    return f"{sentence}."


def _perplexity_ratio(side: Side, first: Side) -> float | None:
    mine, theirs = (each.quality.perplexity if each.quality else None for each in (side, first))
    return mine / theirs if mine and theirs else None


def _share(share: float | None) -> str:
    """Rounds down, so that 100% means all."""
    return units.UNKNOWN if share is None else f"{math.floor(share * 1000) / 10:g}%"


def _spread(side: Side) -> str:
    totals_ms = [answer.total_ms for answer in side.answers]
    if len(totals_ms) == 1:
        return "1 answer"
    return f"{units.ms(min(totals_ms))} to {units.ms(max(totals_ms))} in {len(totals_ms)} answers"
