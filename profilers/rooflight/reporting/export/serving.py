"""Decides what the report of a throughput search or a generation says, in an export and on a page alike."""

from functools import partial

from rooflight.experiments.generate.results import Generation
from rooflight.experiments.throughput.results import Throughput
from rooflight.reporting import facts, generation_facts, throughput_facts, variant_facts
from rooflight.reporting.charts import answer_time, decode_rate, throughput
from rooflight.reporting.export.document import Document, Section, chart_section


def of_result(result: Throughput | Generation) -> Document:
    return _of_throughput(result) if isinstance(result, Throughput) else _of_generation(result)


def _of_throughput(result: Throughput) -> Document:
    sections = [
        Section(tiles=throughput_facts.tiles(result)),
        Section(notes=throughput_facts.notes(result)),
        chart_section(throughput, partial(throughput.draw, result)),
        Section("Settings", throughput_facts.unmeasured(result), rows=throughput_facts.rows(result)),
    ]
    if result.code:
        sections.append(Section("How to serve it so", throughput_facts.code_notes(result), code=result.code))
    sections.append(Section("Inputs", rows=facts.inputs(result.inputs)))
    return _document(result, "Throughput of", [throughput_facts.headline(result)], sections)


def _of_generation(result: Generation) -> Document:
    sections = [
        Section(tiles=generation_facts.tiles(result), rows=generation_facts.rows(result)),
        Section(notes=generation_facts.notes(result)),
        chart_section(decode_rate, partial(decode_rate.draw, result)),
        chart_section(answer_time, partial(answer_time.draw, result)),
        Section("What was generated", facts=generation_facts.texts(result)),
    ]
    return _document(result, "Generation with", generation_facts.headlines(result), sections)


def _document(result: Throughput | Generation, lead: str, headlines: list[str], sections: list[Section]) -> Document:
    variants = result.variants
    models = " and ".join(dict.fromkeys(each.model.name for each in variants))
    machine = Section("Provider and machine", facts=variant_facts.machine(variants, result.environment))
    chips = [*variant_facts.chips(variants), result.id]
    return Document(f"{lead} {models}", chips, headlines, result.warnings, [*sections, machine])
