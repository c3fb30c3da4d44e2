from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tiny
import torch
from transformers import TopPLogitsWarper

from pagella.core.errors import InputError, PagellaError
from pagella.core.replies import spoken
from pagella.core.requests import Decoding, GenerateRequest, Prompt
from pagella.models.encoding import Encoder
from pagella.models.local.causal import CausalModel
from pagella.models.local.generation import continuous
from pagella.models.local.generation.reply import Reply, advance

PASSAGE = "Il gatto dorme sul divano e il cane corre nel prato con la palla rossa. " * 3
# Some share a passage, one repeats and one is the start of another.
TEXTS = ["Il cane", "Il cane", "Il cane corre nel", "A", *(PASSAGE + word for word in "ABCDEFGHI")]
SAMPLING = Decoding(max_tokens=10, temperature=1.0, top_p=0.9)
ENDINGS = [1, *range(100, 130)]  # many, so that replies end at different steps


@cache
def model(family="llama"):
    module = tiny.causal(family)
    module.generation_config.eos_token_id = ENDINGS
    return CausalModel(module, tiny.tokenizer(), max_length=200)


def write(model, decoding, texts=TEXTS, only=None):
    requests = {
        str(n): GenerateRequest(Prompt(text), decoding, seed=n) for n, text in enumerate(texts)
    }
    chosen = {key: request for key, request in requests.items() if only is None or key in only}
    outputs = dict(model.generate(chosen))
    return [outputs[key] for key in chosen]


def by_transformers(model, text, **options):
    module, tokenizer = model.network.module, model.encoder.tokenizer
    prompt = tokenizer(text, return_tensors="pt").to(tiny.DEVICE)
    module(tiny.batch([0]))  # dynamic RoPE forgets the last long sequence
    tokens = module.generate(**prompt, do_sample=False, pad_token_id=1, **options)
    tokens = tokens[0, prompt.input_ids.shape[1] :].tolist()
    ended = tokens[-1] in ENDINGS
    return tokenizer.decode(tokens[: len(tokens) - ended]), len(tokens) - ended, not ended


def summary(replies):
    return [(reply.text, reply.tokens, reply.cut_off) for reply in replies]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_greedy_equals_transformers(family, monkeypatch):
    monkeypatch.setattr(model(family).network, "most_rows", 3)  # so that rows are refilled
    expected = [by_transformers(model(family), text, max_new_tokens=10) for text in TEXTS]
    for least_saving in (1, 10**6):  # the passage is stored once, or copied to each row
        monkeypatch.setattr(continuous, "_LEAST_SAVING", least_saving)
        assert summary(write(model(family), Decoding(10))) == expected


def test_the_example_has_replies_that_end_and_replies_that_are_cut_off():
    replies = write(model(), Decoding(10))
    assert {reply.cut_off for reply in replies} == {True, False}
    assert {reply.path for reply in replies} == {"tree"}


@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize("beams", [1, 3])
def test_penalty_minimum_and_beams_equal_transformers(family, beams):
    decoding = Decoding(12, min_tokens=8, beams=beams, repetition_penalty=1.5)
    options = {"min_new_tokens": 8, "num_beams": beams, "repetition_penalty": 1.5}
    texts = TEXTS[1:5]
    expected = [by_transformers(model(family), t, max_new_tokens=12, **options) for t in texts]
    assert summary(write(model(family), decoding, texts)) == expected


@pytest.mark.parametrize(("family", "beams"), [("llama", 1), ("llama", 2), ("bloom", 1)])
def test_the_checkpoints_own_decoding_defaults_are_ignored(family, beams):
    opinionated = model.__wrapped__(family)
    stored = opinionated.network.module.generation_config
    stored.update(repetition_penalty=9.0, do_sample=True, suppress_tokens=list(range(130, 400)))
    decoding = Decoding(8, beams=beams)
    assert write(opinionated, decoding, TEXTS[:4]) == write(model(family), decoding, TEXTS[:4])
    assert opinionated.network.module.generation_config is stored


@pytest.mark.parametrize("family", ["llama", "mistral", "lfm2"])
def test_a_sample_depends_on_its_seed_and_not_on_its_batch(family):
    whole = write(model(family), SAMPLING)
    assert whole[0].text != whole[1].text
    assert write(model(family), SAMPLING, only={"1", "5", "6"}) == [whole[1], whole[5], whole[6]]


def test_llama_4_is_not_padded_where_it_would_count_the_padding():
    """Past `floor_scale`, its attention's temperature follows a token's place in the batch."""
    module = tiny.causal("llama4", floor_scale=20)
    module.generation_config.eos_token_id = ENDINGS
    llama4, texts = CausalModel(module, tiny.tokenizer()), TEXTS[:5]
    expected = [by_transformers(llama4, text, max_new_tokens=10) for text in texts]
    assert summary(write(llama4, Decoding(10), texts)) == expected


def test_each_distinct_prefix_is_computed_once():
    fresh = model.__wrapped__()
    assert fresh.writing_route.path == "tree" and fresh.network_for(10**6)  # its trials are over
    passes = []
    embeddings = fresh.network.module.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, inputs, __: passes.append(inputs[0].numel()))
    write(fresh, replace(SAMPLING, max_tokens=4, min_tokens=4), TEXTS * 3)
    prompts = [fresh.encoder.tokenizer.encode(text) for text in TEXTS]
    prefixes = {tuple(tokens[: end + 1]) for tokens in prompts for end in range(len(tokens))}
    assert sum(passes) == len(prefixes) + 3 * len(TEXTS) * 3


def reply(decoding, seed=0, prompt=None, template=tiny.CHAT):
    encoder = Encoder(tiny.tokenizer(chat_template=template), 200)
    request = GenerateRequest(prompt or Prompt("A"), decoding, seed)
    encoded = encoder.for_writing(request.prompt, decoding.max_tokens)
    return Reply("", request, encoded, encoder.tokenizer, frozenset(), encoded.tokens)


@pytest.mark.parametrize(("temperature", "top_p"), [(1.0, 1.0), (0.7, 0.9), (1.5, 0.5)])
def test_samples_follow_the_nucleus_distribution(temperature, top_p):
    logits = torch.tensor([[1.0, -0.5, 2.0, 0.3, -2.0, 1.4, 0.0]])
    expected = TopPLogitsWarper(top_p)(None, logits / temperature).softmax(-1)[0].numpy()
    first = reply(Decoding(1, temperature=temperature, top_p=top_p))
    replies = [
        replace(first, request=replace(first.request, seed=seed), tokens=[]) for seed in range(8000)
    ]
    drawn = Counter(advance(replies, logits.repeat(len(replies), 1)))
    assert set(drawn) == set(np.flatnonzero(expected))
    assert [drawn[token] / len(replies) for token in range(7)] == pytest.approx(expected, abs=0.02)


def dictated(reply, text):
    for token in reply.tokenizer.encode(text, add_special_tokens=False):
        if not reply.finished:
            reply.add(token)
    return reply.output("tree")


def test_a_stop_string_does_not_match_inside_a_think_block():
    text = "<think>a\n\nb</think>\n\nRisposta: C\n\nAltro"
    output = dictated(reply(Decoding(100, stop=("\n\n",))), text)
    assert (spoken(output).strip(), output.cut_off) == ("Risposta: C", False)


def test_a_template_may_open_the_think_block():
    template = tiny.CHAT.replace("assistant\n", "assistant\n<think>\n")
    thinking = reply(Decoding(6, stop=("\n",)), prompt=Prompt("A", chat=True), template=template)
    output = dictated(thinking, "forse\nB e poi C")
    assert (spoken(output), output.cut_off, output.starts_thinking) == ("", True, True)


def test_a_started_reply_does_not_take_the_place_of_thinking():
    started = Prompt("A", chat=True, reply_start="Ragioniamo")
    assert reply(Decoding(5), prompt=started).output("").prompt.endswith("assistant\nRagioniamo")
    thinking = reply(Decoding(5), prompt=replace(started, thinking=True)).output("").prompt
    assert thinking.endswith("A\n\nRagioniamo</s>\n<|turn|>assistant\n")


def test_a_budget_as_large_as_the_window_is_refused():
    with pytest.raises(InputError, match="lower --max-tokens"):
        write(model(), Decoding(200))


@pytest.mark.parametrize("beams", [1, 2])
def test_nan_is_an_error_never_a_text(beams):
    broken = model.__wrapped__()
    broken.network.module.lm_head.weight.data[300, 0] = torch.nan
    with pytest.raises(PagellaError, match="finite"):
        write(broken, Decoding(3, beams=beams))
