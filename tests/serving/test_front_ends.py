"""Both results on the command line, in the workbench, in the history and in exports."""

import io

import pytest

import rooflight
from rooflight.api import models, results
from rooflight.errors import RooflightError
from rooflight_app.workbench import access
from tests.cli.command import report_of
from tests.cli.command import rooflight as command
from tests.graphs import saved
from tests.serving import synthetic_decoders as decoders
from tests.workbench.forms import Forms, synthetic_rows

CELL_KEYS = {"batch", "threads", "concurrency", "items_per_s", "p50_ms", "p99_ms", "cpu_cores", "peak_memory_bytes"}
PATH = "Or give its path"


@pytest.fixture
def decoder(tmp_path):
    decoders.write_tokenizer(tmp_path)
    return saved(decoders.concatenating(), tmp_path, "[i]a.onnx")


def test_a_search_from_the_command_line_is_stored(tmp_path):
    path = saved(synthetic_rows(), tmp_path)
    found = report_of(
        "throughput", path, "--max-p99", 1e4, "--batch", 2, "--threads", 1, "--concurrency", 1, "--runs", 100
    )
    assert found["cells"] == [found["best"]] and all(found["best"][key] > 0 for key in CELL_KEYS)
    loaded = rooflight.load(found["id"])
    assert loaded.to_dict() == found
    shown = " ".join(command("show", found["id"]).stdout.split())
    assert found["headline"] in shown and "waits for its answer" in shown and "InferenceSession" in shown
    assert loaded.figure("throughput").data[1].y == (found["best"]["items_per_s"],)
    for name, content in (("a.html", 'id="chart-0"'), ("a.md", "```\nfrom concurrent.futures")):
        rooflight.export(found["id"], tmp_path / name)
        assert content in (tmp_path / name).read_text(encoding="utf-8")
    path.unlink()
    assert [each.code for each in results.open_result(found["id"]).missing] == ["model-gone"]


def test_an_answer_from_the_command_line_is_stored(decoder, tmp_path):
    printed = command("generate", decoder, "--prompt", "t3 t17 t8", "--new-tokens", 6).stdout
    assert " ".join(f"t{token}" for token in decoders.greedy([3, 17, 8], 6)) in printed
    loaded = rooflight.load(printed.partition("rooflight export ")[2].split()[0])
    found = report_of("show", loaded.id)
    assert found == loaded.to_dict()
    assert found["total_ms"] == pytest.approx(found["first_token_ms"] + 5000 / found["tokens_per_s"])
    assert "First token" in loaded._repr_html_()
    loaded.export(tmp_path / "a.html")
    assert 'id="chart-1"' in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_an_export_does_not_replace_the_model(tmp_path, generating_here):
    path = saved(decoders.concatenating(), tmp_path).rename(tmp_path / "model.md")
    with pytest.raises(RooflightError, match=r"model\.md"):
        rooflight.generate(path, tokens=2, new_tokens=2, progress=False).export(path)


def test_an_uploaded_model_keeps_a_tokenizer_that_comes_later(decoder, generating_here):
    uploaded = models.store_uploaded_model([("a.onnx", io.BytesIO(decoder.read_bytes()))])
    tokenizer = io.BytesIO(decoder.with_name("tokenizer.json").read_bytes())
    uploaded = models.store_uploaded_model([("tokenizer.json", tokenizer)], uploaded)
    assert rooflight.generate(uploaded, prompt="t3 t17", new_tokens=3, progress=False).tokens == decoders.greedy(
        [3, 17], 3
    )


def test_the_workbench_searches_and_generates(decoder, tmp_path, generating_here):
    forms = Forms().visit("serve").set(PATH, str(saved(synthetic_rows(), tmp_path)))
    for label, content in (("Batches", "5"), ("Threads a call", "1"), ("Callers", "1"), ("Timed runs", 100)):
        forms.set(label, content)
    assert "items a second: batch 5, 1 caller, 1 thread a call" in forms.press("Search").text
    assert len(forms.app.get("plotly_chart")) == 1 and "ThreadPoolExecutor(1)" in forms.app.code[0].value

    forms.visit("serve", mode="Generate")
    assert forms.button("Generate").disabled and "Choose a decoder with a KV cache" in forms.text
    other = saved(decoders.multi_head(), tmp_path, "b.onnx")
    forms.set(PATH, str(decoder)).set("Prompts", "t3 t17\nt8\n\nt1 t2").set("New tokens", 4).set("Timed runs", 1)
    text = forms.set("Models to set against it", str(other)).press("Generate").text
    assert "[i]a.onnx: An answer of 4 tokens after a prompt of 3" in text and "the same at 100% of positions" in text
    assert "Perplexity is over 3 tokens" in text and len(forms.app.get("plotly_chart")) == 2


def test_beyond_loopback_no_other_model_is_opened_by_its_path(decoder, monkeypatch):
    from rooflight.api.serving import GenerateRequest
    from rooflight.execution.control import Control
    from rooflight.records.spec import RunSpec
    from rooflight_app.workbench.parts import serving_forms

    monkeypatch.setattr(access, "is_shared", lambda: True)
    sample = "sample:llama-gqa"
    with pytest.raises(RooflightError, match="Beyond loopback"):
        next(serving_forms._generate(RunSpec(sample), GenerateRequest([sample, str(decoder)]), Control()))
