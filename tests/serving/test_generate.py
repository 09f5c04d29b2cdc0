"""A decoder's answer must be the one that the same arithmetic gives without any cache."""

from functools import partial

import numpy as np
import pytest
from scipy.special import log_softmax

import rooflight
from rooflight.errors import RooflightError
from rooflight.experiments.generate.results import Side
from rooflight.records.serving import AnswerTimes
from rooflight.reporting.generation_facts import stretches
from tests.graphs import dense, saved
from tests.serving import synthetic_decoders as decoders
from tests.serving.synthetic_decoders import HEAD, greedy, scores

pytestmark = pytest.mark.usefixtures("generating_here")

PROMPT, NEW = [3, 17, 8, 1, 20], 12
SAMPLE = {"ids": np.array([PROMPT])}
KINDS = {
    "Concat": decoders.concatenating,
    "one token at a time": partial(decoders.concatenating, width=1),
    "added mask": decoders.with_added_mask,
    "boolean mask": decoders.with_boolean_mask,
    "last scores only": decoders.giving_only_the_last_scores,
    "merged": decoders.merged,
    "GroupQueryAttention": decoders.group_query,
    "static cache": partial(decoders.group_query, 20),
    "lengths as inputs": decoders.group_query_with_lengths,
    "MultiHeadAttention": decoders.multi_head,
    "packed cache": decoders.with_packed_cache,
    "standard Attention": decoders.standard_attention,
    "DecoderMaskedMultiHeadAttention": decoders.decoder_masked,
}


def generate(model, **options):
    return rooflight.generate(model, **{"new_tokens": NEW, "runs": 2, "progress": False} | options)


def test_the_expected_answer_would_show_a_lost_cache():
    assert len(set(greedy(PROMPT, NEW))) > 3
    assert greedy(PROMPT, NEW) != greedy([4, *PROMPT[1:]], NEW)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_decoder_gives_the_greedy_answer(kind):
    assert generate(KINDS[kind](), inputs=SAMPLE).tokens == greedy(PROMPT, NEW)


def test_a_shared_buffer_gives_the_same_answer_each_time(monkeypatch):
    from rooflight.backends.onnxruntime.decoding import OrtDecoder

    addresses, step = set(), OrtDecoder.step

    def watched(session, feeds):
        output = step(session, feeds)
        addresses.add(session._cache["k_in"].data_ptr())
        return output

    monkeypatch.setattr(OrtDecoder, "step", watched)
    assert generate(decoders.group_query(), inputs=SAMPLE, share_kv=True).tokens == greedy(PROMPT, NEW)
    assert len(addresses) == 1


@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_an_encoders_keys_come_from_the_first_step(provider):
    encoded = np.linspace(-1, 1, decoders.WIDTH, dtype=np.float32)
    found = generate(
        decoders.merged(with_encoder=True), provider=provider, inputs=SAMPLE | {"encoded": encoded[None, None]}
    )
    assert found.tokens == greedy(PROMPT, NEW, offset=np.tanh(encoded)) != greedy(PROMPT, NEW)


def test_a_batch_counts_every_sequences_tokens():
    found = generate(decoders.concatenating(), inputs=SAMPLE, dims={"batch": 3})
    assert found.tokens == greedy(PROMPT, NEW)
    assert found.total_ms == pytest.approx(found.first_token_ms + 3 * (NEW - 1) / found.tokens_per_s * 1000)


def test_padding_is_no_part_of_a_prompt_and_tokens_cuts_it():
    padded = {"ids": np.array([[0, 0, *PROMPT]]), "mask": np.array([[0, 0, 1, 1, 1, 1, 1]])}
    assert generate(decoders.concatenating(), inputs=padded, tokens=4).tokens == greedy(PROMPT[:4], NEW)


def test_one_token_has_no_rate():
    found = generate(decoders.concatenating(), tokens=4, new_tokens=1)
    assert (found.tokens_per_s, found.total_ms, len(found.tokens)) == (None, found.first_token_ms, 1)
    assert "no decode steps" in found.figure("rate").layout.annotations[0].text


def test_a_decoder_of_embeddings_is_timed_and_says_what_that_leaves_out():
    found = generate(decoders.taking_embeddings(), tokens=4)
    assert found.tokens == [] and found.tokens_per_s > 0
    assert "each step was fed the same token" in found.warnings[0]


@pytest.mark.parametrize(
    "first", [decoders.concatenating, decoders.giving_only_the_last_scores, decoders.giving_probabilities]
)
def test_agreement_and_perplexity_are_those_of_the_same_text(tmp_path, first):
    rounded = np.round(HEAD * 2) / 2
    decoders.write_tokenizer(tmp_path)
    models = [saved(first(), tmp_path), saved(decoders.concatenating(head=rounded), tmp_path / "other", "b.onnx")]
    prompts = [PROMPT, [9, 2, 2, 14, 6, 11, 5]]
    found = generate(models, prompt=[" ".join(f"t{token}" for token in each) for each in prompts])

    def perplexity(head):
        losses = [-log_softmax(scores(each, head), 1)[range(len(each) - 1), each[1:]] for each in prompts]
        return np.exp(np.concatenate(losses).mean())

    texts = [PROMPT + greedy(PROMPT, NEW)[:-1], prompts[1]]
    agreement = np.concatenate([scores(each).argmax(1) == scores(each, rounded).argmax(1) for each in texts]).mean()
    assert 0.2 < agreement < 1
    assert found.sides["top1_agreement"].tolist() == [1, pytest.approx(agreement)]
    assert found.sides["perplexity"].tolist() == pytest.approx([perplexity(HEAD), perplexity(rounded)], rel=1e-4)
    assert found.sides["text"][1].split() == [f"t{token}" for token in greedy(PROMPT, NEW, head=rounded)]
    assert "only 10 tokens" in found.warnings[-1]


def test_random_prompts_say_nothing_of_quality():
    found = generate([decoders.concatenating(), decoders.multi_head()], tokens=4)
    assert found.sides["top1_agreement"].isna().all() and "Only speed is compared" in found.warnings[-1]


def test_nan_is_not_agreement():
    found = generate([decoders.concatenating(), decoders.concatenating(head=HEAD * np.nan)], inputs=SAMPLE)
    assert found.to_dict()["sides"][1]["top1_agreement"] is found.to_dict()["sides"][1]["perplexity"] is None
    assert any("NaN or Inf, so the answer means nothing" in warning for warning in found.warnings)


def test_a_converted_cache_is_fed_back_in_its_own_type():
    found = generate(decoders.concatenating(), dtype=["as-is", "fp16"], inputs=SAMPLE).to_dict()
    as_is, half = found["sides"]
    assert half["dtype"] == "fp16" and "computes most ops in fp32" in half["conversion_notes"][-1]
    assert (
        half["perplexity"] == pytest.approx(as_is["perplexity"], rel=0.01) and half["perplexity"] != as_is["perplexity"]
    )


def test_a_later_side_that_fails_is_left_out():
    found = generate([decoders.concatenating(), decoders.group_query(8)], inputs=SAMPLE)
    assert (
        len(found.sides) == 1
        and "could not be measured. The model's cache holds 8 tokens, and this needs 16" in found.warnings[0]
    )


def test_the_rate_is_given_by_the_length_of_the_cache():
    answers = [AnswerTimes(50, (slowdown * 10,) * 8 + (slowdown * 20,) * 8) for slowdown in (1, 3, 0.5)]
    side = Side("synthetic", None, 100, 2, tuple(answers), 1, 1)
    assert stretches(side) == [(103, 200), (111, 100)]
    assert (side.typical.total_ms, side.tokens_per_s) == (290, pytest.approx(2 * 16 / 0.24))


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (dense, {}, "has no KV cache"),
        (partial(decoders.concatenating, width=4), {}, "takes exactly 4 tokens"),
        (decoders.concatenating, {"on": "gpu-box"}, "only on this machine. Leave out on="),
        (decoders.concatenating, {"interval_ms": 5}, "Leave out interval"),
        (decoders.concatenating, {"phase": "decode"}, "Leave out phase="),
        (decoders.concatenating, {"new_tokens": 0}, "new_tokens= must be from 1"),
        (decoders.concatenating, {"prompt": "t1"}, "needs a tokenizer.json"),
        (decoders.concatenating, {"prompt": "t1", "inputs": SAMPLE}, "not in both"),
        (decoders.concatenating, {"inputs": {"ids": np.array([[23]])}}, "not among the 23"),
        (decoders.concatenating, {"tokens": 30}, "has 40 positions, and this needs 41"),
        (decoders.concatenating, {"tokens": 4, "share_kv": True}, "GroupQueryAttention"),
    ],
)
def test_what_cannot_be_done_is_explained(build, options, message):
    with pytest.raises(RooflightError, match=message):
        generate(build(), **options)


def test_a_damaged_tokenizer_is_named(tmp_path):
    (tmp_path / "tokenizer.json").write_text("[]")
    with pytest.raises(RooflightError, match=r"tokenizer\.json is not a tokenizer"):
        generate(saved(decoders.concatenating(), tmp_path / "onnx"), prompt="t1")
