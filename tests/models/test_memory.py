"""What stays in memory, and running out of it: a smaller pass, then a sentence."""

import weakref

import pytest
import tiny
import torch

from pagella.core.errors import PagellaError
from pagella.core.requests import Decoding, FillRequest, GenerateRequest, Prompt, ScoreRequest
from pagella.models.local.causal import CausalModel, EncoderDecoderModel
from pagella.models.local.engine.network import Network
from pagella.models.local.masked import MaskedModel
from pagella.models.opening import open_model

PASSAGE = "Il gatto dorme sul divano e il cane corre nel prato con la palla rossa. " * 5
PROMPTS = [Prompt(PASSAGE + word) for word in "ABCD"] + [Prompt("Il cane " * 20)]
SCORING = {str(n): ScoreRequest(prompt, ("A", "il cane")) for n, prompt in enumerate(PROMPTS)}


def on_a_cpu():
    torch.empty(2**60, dtype=torch.uint8)  # the allocator's own refusal


def on_apple_silicon():
    raise RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB, max allowed: 9.07 GB).")


def on_cuda():
    raise torch.OutOfMemoryError


def starved(model, most, fail=on_a_cpu):
    """In the last norm, so that the failed pass has already written its keys."""

    def check(_, inputs):
        if inputs[0][..., 0].numel() > most:
            fail()

    norms = [part for part in model.network.module.modules() if "Norm" in type(part).__name__]
    return norms[-1].register_forward_pre_hook(check)


def logprobs(model):
    scored = dict(model.score(SCORING))
    return [value for key in SCORING for value in scored[key].logprobs]


def texts(model, decoding):
    requests = {str(n): GenerateRequest(prompt, decoding, n) for n, prompt in enumerate(PROMPTS)}
    return {key: reply.text for key, reply in model.generate(requests)}


@pytest.mark.parametrize("fail", [on_a_cpu, on_apple_silicon, on_cuda])
@pytest.mark.parametrize(
    ("family", "most"), [("llama", 20), ("sinks", 20), ("qwen3.5", 20), ("mamba", 100)]
)
def test_scoring_goes_on_in_smaller_passes(family, most, fail):
    model = CausalModel(tiny.causal(family), tiny.tokenizer())
    expected = logprobs(model)
    with starved(model, most, fail):
        assert logprobs(model) == pytest.approx(expected, abs=2e-4)
    assert model.network.has_shrunk
    with starved(model, 0, fail), pytest.raises(PagellaError, match=r"out of memory.*--quantize"):
        logprobs(model)


@pytest.mark.parametrize(
    ("family", "decoding", "most"),
    [
        ("llama", Decoding(6, temperature=1.0), 3),  # fewer than the rows, and than any prompt
        ("sinks", Decoding(6), 20),
        ("llama", Decoding(6, beams=3), 60),
    ],
)
def test_writing_goes_on_to_the_same_texts(family, decoding, most):
    model = CausalModel(tiny.causal(family), tiny.tokenizer())
    expected = texts(model, decoding)
    with starved(model, most):
        assert texts(model, decoding) == expected
    with starved(model, 0), pytest.raises(PagellaError, match=r"out of memory.*--quantize"):
        texts(model, decoding)


@pytest.mark.parametrize("work", [logprobs, lambda model: texts(model, Decoding(3))])
def test_no_pass_runs_beside_the_logits_of_another(work, monkeypatch):
    model = CausalModel(tiny.causal(), tiny.tokenizer())
    assert model.writing_route.path == "tree"
    model.network.pass_tokens, attending, earlier = 20, Network.attending, []

    def watched(*arguments):
        assert all(logits() is None for logits in earlier)
        earlier.append(weakref.ref(logits := attending(*arguments)))
        return logits

    monkeypatch.setattr(Network, "attending", watched)
    work(model)
    assert len(earlier) > 2 and not model.network.has_shrunk


def test_masks_and_encoder_decoders_take_smaller_batches():
    model = MaskedModel(*tiny.masked())
    requests = {str(n): FillRequest(("Il gatto " * n, "."), 1, 0, ("vero",)) for n in range(1, 9)}
    expected = {key: pytest.approx(filled.logits, abs=1e-4) for key, filled in model.fill(requests)}
    with starved(model, 30):
        assert {key: filled.logits for key, filled in model.fill(requests)} == expected

    model = EncoderDecoderModel(*tiny.encoder_decoder())
    expected = logprobs(model)
    with starved(model, 8):
        assert logprobs(model) == pytest.approx(expected, abs=2e-4)


def test_another_error_is_not_taken_for_a_lack_of_memory():
    model = CausalModel(tiny.causal(), tiny.tokenizer())
    with starved(model, 0, lambda: torch.ones(2) @ torch.ones(3)), pytest.raises(RuntimeError):
        logprobs(model)
    assert not model.network.has_shrunk


def test_a_model_that_cannot_start_gets_a_sentence():
    module = tiny.causal()
    module.register_forward_pre_hook(lambda *_: on_a_cpu())
    with pytest.raises(PagellaError, match="does not fit in memory: try --dtype"):
        open_model(module, {"tokenizer": tiny.tokenizer()}).prepare()
