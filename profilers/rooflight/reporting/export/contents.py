"""Decides what the exported report of a run, a comparison, a sweep, a fix or an experiment says."""

from functools import partial

from rooflight import units
from rooflight.analysis.advice.rules import advise
from rooflight.analysis.results import Analysis
from rooflight.experiments.compare.results import Comparison, Sweep
from rooflight.experiments.confirm.results import Confirmation
from rooflight.experiments.fix.results import FixReport
from rooflight.records.run import Run
from rooflight.reporting import cells, comparison_facts, detail, facts, fix_facts, reproduce, tables, tiles
from rooflight.reporting.blocks import DisplayOptions, View
from rooflight.reporting.charts import curves, fix_curve, fix_layers, front, matrix, standings, waterfall
from rooflight.reporting.export.document import Document, Section, chart_section
from rooflight.reporting.memory_view import process_tiles

MAX_KERNELS = 15


def of_run(analysis: Analysis) -> Document:
    """This is for Markdown. A run's HTML page has charts and views of its own, in page.py."""
    run = analysis.run
    findings = [
        {"Finding": each.title, "Predicted gain": units.ms(each.recoverable_ms), "Why": str(each.text)}
        for each in advise(analysis)
    ]
    kernels = View(analysis, DisplayOptions(by="kernel")).blocks[:MAX_KERNELS]
    sections = [
        Section(notes=[analysis.dtype_truth] if analysis.dtype_truth else (), tiles=tiles.summary(analysis)),
        Section("What would make it faster", rows=findings),
        Section("Patterns and op types", rows=tables.formatted(View(analysis).blocks)),
        Section("The slowest kernels", rows=tables.formatted(kernels)),
        Section("Inputs", rows=facts.inputs(run.inputs)),
        Section("Outputs", rows=facts.outputs(analysis)),
        Section("Memory", tiles=process_tiles(analysis)),
        *(Section(topic, facts=pairs) for topic, pairs in facts.sections(analysis).items()),
        Section("Reproduce", code=reproduce.command(run)),
    ]
    chips = [*facts.chips(run), *run.provider.caveats, f"run {run.id}"]
    return Document(facts.title(run), chips, [analysis.headline], analysis.warnings, sections)


def of_comparison(comparison: Comparison) -> Document:
    gate = comparison.gate
    sections = [
        Section("Gate", rows=comparison_facts.gate_rows(comparison)),
        chart_section(standings, partial(standings.draw, comparison)),
        Section("Sides", [comparison.method], rows=comparison_facts.side_rows(comparison)),
        Section("What changed", comparison.differences),
    ]
    for side, name in enumerate(comparison.names[1:], start=1):
        sections.append(chart_section(waterfall, partial(waterfall.draw, comparison, side), name))
    sections.append(Section("Block by block", rows=comparison_facts.block_rows(comparison)))
    models = dict.fromkeys(analysis.run.model.name for analysis in comparison.analyses)
    return Document(
        f"{'Race' if comparison.interleaved else 'Comparison'} of {' and '.join(models)}",
        [comparison.id],
        [*([gate.headline] if gate else []), *comparison.sentences],
        comparison.warnings,
        sections,
    )


def of_sweep(sweep: Sweep) -> Document:
    runs = [cell.analysis.run for cell in sweep.cells if cell.analysis]
    sections = [
        chart_section(matrix, partial(matrix.draw, sweep)),
        Section("Cells", cells.legend(sweep), rows=cells.rows(sweep)),
        Section("Could not be measured", cells.failures(sweep)),
        Section("What each dtype really did", cells.effective_dtypes(sweep)),
        *(chart_section(curves, partial(curves.draw, sweep, which), which) for which in curves.series(sweep)),
    ]
    if cells.has_rivals(sweep):
        sections.append(chart_section(front, partial(front.draw, sweep)))
    title = f"Sweep of {runs[0].model.name}" if runs else "Sweep"
    devices = dict.fromkeys(run.provider.device for run in runs if run.provider.device)
    return Document(title, [*devices, sweep.id], [cells.headline(sweep)], sweep.warnings, sections)


def of_fix(report: FixReport) -> Document:
    variations = fix_facts.variations(report)
    sections = [
        Section(tiles=fix_facts.tiles(report)),
        Section(notes=[variations] if variations else ()),
        Section("Tried, each on top of those kept before it", rows=fix_facts.attempt_rows(report)),
        Section(notes=fix_facts.other_attempts(report)),
    ]
    if code := report.code():
        sections.append(Section("How to load it", [fix_facts.settings(report)], code=code))
    if report.curve:
        sections.append(chart_section(fix_curve, partial(fix_curve.draw, report)))
        sections.append(Section("The models that the search measured", rows=fix_facts.curve_rows(report)))
    if report.layers:
        sections.append(chart_section(fix_layers, partial(fix_layers.draw, report)))
        sections.append(Section("Layers", rows=fix_facts.layer_rows(fix_facts.one_recipe_per_layer(report))))
    return Document(f"Fix of {fix_facts.title(report)}", [report.id], [report.headline], report.warnings, sections)


def of_experiment(confirmation: Confirmation, run: Run) -> Document:
    members = [
        {
            "Kernel": member.kernel,
            "Op": member.op,
            "Share": units.percent(member.share),
            "Ratio to a copy": units.number(member.ratio),
            "Speed with nearer data": f"{units.number(member.near_speedup)}×",
        }
        for member in confirmation.members
    ]
    under_test = {"Verdict under test": confirmation.bound, "Bytes in one call": units.size(confirmation.bytes)}
    return Document(
        f"Experiment on {confirmation.subject}",
        [facts.title(run), *facts.chips(run), confirmation.id],
        [confirmation.text],
        confirmation.warnings,
        [Section(facts=under_test, rows=detail.trial_rows(confirmation)), Section("Its kernels", rows=members)],
    )
