"""With a GPU's settings, a model is given much work at a time and still gives the right results."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pagella.core.requests import Decoding, GenerateRequest, Prompt, ScoreRequest
from pagella.models.local.causal import CausalModel
from pagella.models.local.engine import network
from pagella.models.local.generation import continuous, pages

ENDINGS = [1, *range(100, 130)]  # many, so that replies end at different steps
TOKEN_BYTES = 2 * 2 * 2 * 8 * 4  # keys and values, layers, heads, size, float32
CACHED = [family for family, (*_, path) in tiny.FAMILIES.items() if path == "cached"]
WORDS = tiny.CORPUS[2].split()


@pytest.fixture(autouse=True)
def a_gpus_settings(monkeypatch):
    """Only the settings: `test_devices.py` has the simulated device, which is slow."""
    monkeypatch.setattr(network.Network, "on_gpu", True)
    monkeypatch.setattr(network, "_CPU_PASS", network._GPU_PASS)


@cache
def model(family="llama"):
    module = tiny.causal(family)
    module.generation_config.eos_token_id = ENDINGS
    model = CausalModel(module, tiny.tokenizer(), max_length=2000)
    model.has_tried_fusing = True
    assert model.writing_route  # its trials are over
    return model


@contextmanager
def passes_of(model):
    """Collect the rows and columns of each pass."""
    shapes, embeddings = [], model.network.module.get_input_embeddings()
    with embeddings.register_forward_hook(lambda _, ids, __: shapes.append(ids[0].shape)):
        yield shapes


def give_memory(patch, tokens):
    """Leave Llama's caches room for so many tokens."""
    share = 0.5 if tiny.DEVICE.startswith("cuda") else 0.2
    patch.setattr(network, "free_memory", lambda device: tokens * TOKEN_BYTES / share + 1)


def text(seed, words):
    return " ".join(np.random.default_rng(seed).choice(WORDS, words))


def write(model, texts, decoding):
    requests = {str(n): GenerateRequest(Prompt(t), decoding, n) for n, t in enumerate(texts)}
    replies = [reply for reply, _ in model.write(requests)]
    assert sorted(reply.key for reply in replies) == sorted(requests)
    return [reply.tokens for reply in sorted(replies, key=lambda reply: int(reply.key))]


@cache
@torch.no_grad()
def greedy(family, prompt, max_tokens):
    """The oracle: one unpadded forward pass for each token."""
    module, reply = model(family).network.module, []
    tokens = model(family).encoder.tokenizer.encode(prompt)
    while len(reply) < max_tokens:
        if (token := int(module(tiny.batch(tokens + reply)).logits[0, -1].argmax())) in ENDINGS:
            break
        reply.append(token)
    return reply


# Two passages after the same shots, and prompts that repeat, contain one another or stand alone.
SHOTS = text(0, 6)
TEXTS = [f"{SHOTS} {text(passage, 9)} {letter}" for passage in (1, 2) for letter in "ABCD"]
TEXTS += [SHOTS, SHOTS, "A", text(3, 20)]


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2"])
@settings(max_examples=5)
@given(
    texts=st.lists(st.sampled_from(TEXTS), min_size=4, max_size=14),
    page=st.integers(1, 9),
    readers=st.integers(1, 5),
    rows=st.integers(2, 12),
    memory=st.integers(1, 200),
)
def test_pages_write_what_plain_forward_passes_do(family, texts, page, readers, rows, memory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(continuous, "PAGE", page)
        patch.setattr(pages, "_MOST_READERS", readers)
        patch.setattr(model(family).network, "most_rows", rows)
        patch.setattr(model(family).network, "pass_tokens", 30)
        give_memory(patch, memory)
        assert model(family).writing_route.path == "tree"
        assert write(model(family), texts, Decoding(9)) == [greedy(family, t, 9) for t in texts]


def test_a_sample_that_gave_up_its_memory_goes_on_to_the_same_text(monkeypatch):
    decoding = Decoding(40, min_tokens=40, temperature=1.0, top_p=0.9, repetition_penalty=1.2)
    module = model().network.module
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network.Network, "on_gpu", False)
        expected = write(CausalModel(module, tiny.tokenizer()), TEXTS, decoding)
    monkeypatch.setattr(continuous, "PAGE", 4)
    give_memory(monkeypatch, 200)
    with passes_of(model()) as passes:
        assert write(model(), TEXTS, decoding) == expected
    assert sum(columns > 1 for _, columns in passes) > 1  # some were read again


def test_the_questions_of_many_passages_are_decoded_together(monkeypatch):
    """Invalsi at a sixteenth of its size, with what an 8B model leaves of 80 GB."""
    monkeypatch.setattr(continuous, "PAGE", pages.PAGE // 16)
    give_memory(monkeypatch, 240_000 // 16)
    passages = [text(n, 40 + 4 * n) for n in range(26)]
    texts = [f"{passage} {text(n, 8)}" for passage in passages for n in range(22)]
    with passes_of(model()) as passes:
        write(model(), texts, Decoding(6, min_tokens=6))
    assert [rows for rows, columns in passes if columns == 1] == [512] * 5 + [60] * 5


def test_a_row_takes_memory_only_as_it_grows(monkeypatch):
    """Memory holds ten replies at their longest, but they end early."""
    monkeypatch.setattr(continuous, "PAGE", 8)
    give_memory(monkeypatch, 10_000)
    with passes_of(model()) as passes:
        write(model(), [text(n, 5) for n in range(200)], Decoding(1000, 2, temperature=1.0))
    assert passes[1] == (200, 1)


def test_the_last_rows_read_only_their_pages(monkeypatch):
    """Of many rows, the first and the last outlive the others."""
    monkeypatch.setattr(continuous, "PAGE", 4)
    texts, product, read = sorted(text(n, 4) for n in range(30)), pages.float32_product, []
    monkeypatch.setattr(pages, "float32_product", lambda *x: read.append(len(x[1])) or product(*x))
    lasting = {text: 9 if text in (texts[0], texts[-1]) else 2 for text in texts}
    requests = {text: GenerateRequest(Prompt(text), Decoding(lasting[text])) for text in texts}
    for reply, _ in model().write(requests):
        assert reply.tokens == greedy("llama", reply.key, lasting[reply.key])
    assert read[-1] < 15 < 30 <= max(read)


def test_each_gpu_is_asked_only_for_its_share_of_a_token(monkeypatch):
    free = {torch.device("cuda", n): size for n, size in enumerate([8000, 8000, 4000, 8000])}
    monkeypatch.setattr(network, "free_memory", free.get)
    assert model().network.affordable(dict.fromkeys(free, 10)) == 200  # half of the fullest


def five_shot(count):
    return [f"{text(0, 40)} {text(n, 1 + n % 7)}" for n in range(1, count + 1)]


def assert_scores_are_the_oracles(model, texts, options):
    requests = {text: ScoreRequest(Prompt(text), options) for text in texts}
    with passes_of(model) as passes:
        scored = dict(model.score(requests))
    for text in texts:
        encoded = model.encoder.for_scoring(Prompt(text), options)
        module, context = model.network.module, encoded.tokens
        expected = [tiny.logprob(module, context, tokens) for tokens in encoded.continuations]
        assert scored[text].logprobs == pytest.approx(expected, abs=2e-4)
    return passes


@pytest.mark.parametrize("family", CACHED)
def test_the_cached_path_scores_forty_questions_in_two_passes(family):
    assert model(family).route.path == "cached"
    passes = assert_scores_are_the_oracles(model(family), five_shot(40), ("A",))
    assert len(passes) == 2


@pytest.mark.parametrize("pass_tokens", [5, 40])
@pytest.mark.parametrize("family", CACHED)
def test_the_cached_path_keeps_its_batches_within_a_pass(family, pass_tokens, monkeypatch):
    monkeypatch.setattr(model(family).network, "pass_tokens", pass_tokens)
    passes = assert_scores_are_the_oracles(model(family), five_shot(5), ("A", "il cane"))
    assert max(rows * columns for rows, columns in passes) <= pass_tokens


def test_a_batch_is_as_large_as_memory_allows(monkeypatch):
    """gpt-oss's cache is as large as Llama's."""
    texts = [f"{text(0, 40)} {n:02}" for n in range(50)]
    [tokens] = {len(model("sinks").encoder.tokenizer.encode(text)) for text in texts}
    give_memory(monkeypatch, int(20.5 * tokens))
    passes = assert_scores_are_the_oracles(model("sinks"), texts, ("A",))
    assert [rows for rows, _ in passes] == [1, 20, 20, 10]
    give_memory(monkeypatch, int(30.5 * (tokens + 3)))
    with passes_of(model("sinks")) as passes:
        write(model("sinks"), texts, Decoding(3, min_tokens=3))
    assert [rows for rows, _ in passes[-6:]] == [30] * 3 + [20] * 3


@pytest.mark.parametrize("family", CACHED)
def test_the_cached_path_writes_forty_replies_together(family, monkeypatch):
    monkeypatch.setattr(model(family).network, "pass_tokens", 400)
    texts = (TEXTS * 4)[:40]
    with passes_of(model(family)) as passes:
        replies = write(model(family), texts, Decoding(4))
    assert replies == [greedy(family, text, 4) for text in texts]
    assert passes[-1] == (40, 1) and max(rows * columns for rows, columns in passes) <= 400
