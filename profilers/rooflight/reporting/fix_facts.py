"""Formats the result of `fix` as rows of text, which the terminal, a notebook and the workbench all show."""

from rooflight import units
from rooflight.experiments.fix.results import SETTINGS, Attempt, CurvePoint, FixReport, Layer
from rooflight.reporting.facts import Row, phase
from rooflight.reporting.tiles import Tile


def title(report: FixReport) -> str:
    timed = phase(report.decoding) if report.decoding else _shapes(report)
    return f"{report.model} on {report.provider}" + (f", {timed}" if timed else "")


def _shapes(report: FixReport) -> str:
    shapes = [f"{info.name} {'×'.join(map(str, info.shape))}" for info in report.inputs if info.shape]
    return ", ".join(shapes[:3]) + (", …" if len(shapes) > 3 else "")


def tiles(report: FixReport) -> list[Tile]:
    """Returns the result's main figures. Top-1 agreement and cosine appear only where they mean something."""
    gain, check = report.gain, report.check
    if gain is None or check is None:
        return []
    kind = "real" if check.from_real_data else "generated"
    samples = units.count(check.samples, f"{'held-out ' if check.held_out else ''}{kind} sample")
    found = [
        Tile("Speed", f"{gain.speedup:.2f}×", f"{units.ms(gain.before_ms)} to {units.ms(gain.after_ms)}"),
        Tile(f"Error ({check.metric})", _error(check.error), f"of {report.allowed_error:g} allowed, on {samples}"),
    ]
    if check.samples > 1 and check.worst_error:
        found.append(Tile("Worst case", _error(check.worst_error), check.worst_sample or ""))
    if check.metric != "l2" and check.l2 is not None:
        found.append(Tile("Relative L2", _error(check.l2)))
    if check.top1 is not None:
        found.append(Tile("Top-1 agreement", f"{check.top1:.1%}"))
    if check.cosine is not None:
        found.append(Tile("Cosine similarity", f"{check.cosine:.5f}"))
    return found


def variations(report: FixReport) -> str:
    """Names the other kinds of input that the result was checked on, each with its error."""
    tried = report.check.variations if report.check else {}
    listed = "; ".join(f"{name} ({_error(error)})" for name, error in tried.items())
    return f"Also checked, with the error of each: {listed}." if listed else ""


def settings(report: FixReport) -> str:
    chosen = report.settings
    if chosen is None:
        return ""
    parts = [
        f"Provider {chosen.provider}" + (f" on {chosen.device}" if chosen.device else ""),
        units.count(chosen.threads, "thread") if chosen.threads else "the runtime's default threads",
        *([f"optimisation level {chosen.optimization}"] if chosen.optimization != "all" else []),
        *(f"{key}={value}" for key, value in chosen.options.items()),
    ]
    return ", ".join(parts)


def attempt_rows(report: FixReport) -> list[Row]:
    """Lists the changes that were made and judged. `other_attempts` has the rest."""
    has_several_providers = len({attempt.provider for attempt in report.attempts}) > 1
    return [
        {
            "Fix": f"{attempt.id} ({attempt.provider})" if has_several_providers else attempt.id,
            "Outcome": attempt.outcome,
            "Predicted gain": "" if attempt.predicted_ms is None else units.ms(attempt.predicted_ms),
            "Measured gain": units.ms(attempt.gain.saved_ms) if attempt.gain else "",
            "Speed": f"{attempt.gain.speedup:.2f}×" if attempt.gain else "",
            "Output error": "" if attempt.output_error is None else _error(attempt.output_error),
            "Change": attempt.change,
            "Why": str(attempt.reason),
        }
        for attempt in report.attempts
        if attempt.outcome != "not applicable" and not _is_screened_setting(attempt)
    ]


def other_attempts(report: FixReport) -> list[str]:
    """Returns a line for the settings that gained nothing, and one for each fix that had nothing to do."""
    screened = [f"{a.change} ({a.gain.speedup:.2f}×)" for a in report.attempts if a.gain and _is_screened_setting(a)]
    lines = [f"Settings with no gain: {'; '.join(screened)}."] if screened else []
    lines += [
        f"{each.id}: not applicable. {each.reason}" for each in report.attempts if each.outcome == "not applicable"
    ]
    return list(dict.fromkeys(lines))


def _is_screened_setting(attempt: Attempt) -> bool:
    return attempt.id == SETTINGS and attempt.outcome == "no gain" and attempt.output_error is None


def curve_rows(report: FixReport) -> list[Row]:
    return [
        {
            "Speed": f"{point.speedup:.2f}×",
            "Error": _error(point.error),
            "Error budget": f"{point.budget:g}",
            "Change": point.change,
            "Note": "written" if point.chosen else "" if is_pareto_optimal(point, report) else "beaten",
        }
        for point in report.curve
    ]


def is_pareto_optimal(point: CurvePoint, report: FixReport) -> bool:
    """Tells whether the point gains at all, and no other is both faster and at least as accurate."""
    rivals = (other for other in report.curve if other.error <= point.error)
    return point.speedup > 1 and all(other.speedup <= point.speedup for other in rivals)


def one_recipe_per_layer(report: FixReport) -> list[Layer]:
    """Returns each layer with its chosen recipe or else its fastest, those that add the most error first."""
    ranked = sorted(report.layers, key=lambda layer: (layer.chosen, layer.saved_ms or 0))
    best = {layer.name: layer for layer in ranked}
    return sorted(best.values(), key=lambda layer: -(layer.error or 0))


def layer_rows(layers: list[Layer]) -> list[Row]:
    return [
        {
            "Layer": layer.name,
            "Recipe": layer.recipe,
            "Error added": _error(layer.error),
            "Time saved": units.ms(layer.saved_ms),
            "Used": "yes" if layer.chosen else "no",
        }
        for layer in layers
    ]


def _error(error: float | None) -> str:
    return units.number(error, 2)
