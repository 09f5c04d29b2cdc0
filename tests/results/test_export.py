"""The reports that runs and results are exported as."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import rooflight
from rooflight.analysis.analyse import analyse
from rooflight.api import exporting
from rooflight.api.runs import OpenedRun
from rooflight.errors import RooflightError
from rooflight.experiments.compare.compare import compare_runs
from rooflight.records.run import Decoding, InputInfo
from rooflight.reporting.export import contents, markdown, write
from rooflight.reporting.export.document import Document, Section
from tests.reporting.synthetic import HOSTILE, add, cell, hostile_run, run_of, sweep_of

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
STRUCTURE = {
    "h2",
    "h3",
    "p",
    "strong",
    "blockquote",
    "ul",
    "li",
    "table",
    "thead",
    "tbody",
    "tr",
    "th",
    "td",
    "pre",
    "code",
}


def decoder_run(phase, new_tokens, cached_tokens):
    inputs = (InputInfo("ids", "int64", (1, new_tokens), "given"),)
    decoding = Decoding(phase, new_tokens, cached_tokens)
    return OpenedRun(
        run_of([add()], latencies_ms=(20.0,), decoding=decoding, inputs=inputs, peak_memory_bytes=123_000_000)
    )


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*"\\`*_[]()<>|&~#$!-+=:@.1a \n", "&amp;", "<b>", "www.", "http://"]), max_size=8))
def test_any_text_is_shown_as_it_is_in_a_paragraph_and_in_a_table(pieces):
    text = " ".join("".join(pieces).split())
    document = Document("T", [], [], [], [Section(notes=[text], rows=[{"H": text}])])
    page = PARSER.render(markdown.encode(document).decode()).replace("\u2060", "")
    assert [html.unescape(each) for each in re.findall("<(?:p|td)>([^<]*)</", page)] == [text] * (2 if text else 1)


def test_github_finds_no_mention_issue_or_link():
    escaped = markdown.escape("@someone #12 http://localhost/a www.localhost")
    assert not re.search(r"@\w|(?<!&)#\d|p://|www\.", escaped)


@pytest.mark.parametrize("text", [*HOSTILE[:3], "a|b\n# c", "```\n<i>"])
def test_text_from_a_model_stays_text(text):
    analysis = analyse(hostile_run(text))
    documents = [
        contents.of_run(analysis),
        contents.of_comparison(compare_runs([analysis, analyse(run_of([add()]))])),
        contents.of_sweep(sweep_of(*(cell(kernels=analysis.run.kernels, **{text: size}) for size in (1, 2)))),
    ]
    for document in documents:
        page = PARSER.render(write.encode(document, ".md").decode())
        assert set(re.findall(r"<(\w+)", page)) <= STRUCTURE
        assert len(re.findall("<h2", page)) == 1
    if "<" in text:
        assert all(
            text not in write.encode(document, ".html").decode().partition("<main>")[2] for document in documents[1:]
        )


@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_a_report_has_tokens_a_second_memory_and_shapes(suffix):
    """16 tokens in 20 ms are 800 a second."""
    text = exporting.encode(decoder_run("prefill", 16, 0), suffix).decode()
    assert re.search(r"Tokens a second\D{1,20}800", text) and re.search(r"Peak memory\D{1,20}123 MB", text)
    assert "1×16" in text and "1000000, 1000000 → 1000000" in text


def test_file_names_tell_phases_apart_and_hold_no_separators():
    names = [exporting.file_name(decoder_run(*each), ".md") for each in (("prefill", 16, 0), ("decode", 1, 16))]
    assert names == ["synthetic-cpu-as-is-prefill-16.md", "synthetic-cpu-as-is-decode-16.md"]
    assert exporting.file_name(OpenedRun(run_of([add()], label="../a/b: c?")), ".md") == "a-b-c--cpu-as-is.md"


@pytest.mark.usefixtures("machine")
def test_an_export_replaces_no_model_and_refuses_a_format_that_only_runs_have(model_file):
    disguised = model_file.rename(model_file.with_suffix(".md"))
    report = rooflight.sweep(disguised, progress=False)
    for export in (report.export, lambda path: rooflight.export(report.id, path)):
        with pytest.raises(RooflightError, match="would be lost"):
            export(disguised)
        with pytest.raises(RooflightError, match=r"End its name in \.html or \.md"):
            export(disguised.with_suffix(".csv"))
