"""A model's outputs by the path that a run takes, beside those of plain transformers."""

import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pagella.core.requests import Decoding, FillRequest, GenerateRequest, Prompt, ScoreRequest
from pagella.models.local.causal import CausalModel
from pagella.models.local.encoder_decoder import EncoderDecoderModel
from pagella.models.local.engine.network import Network
from pagella.models.local.masked import MaskedModel

Writer = CausalModel | EncoderDecoderModel
_ASKED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_PASS = 256  # tokens, so that the passage takes several passes, as a long one does in a run
_GREEDY = Decoding(max_tokens=12, min_tokens=12)
# In nats a token. bfloat16 rounds a logit of 20 to 0.125, and each layer adds its own rounding.
_EXACT, _ROUNDED = 1e-3, 0.5


@dataclass(frozen=True)
class Agreement:
    what: str
    path: str
    cases: int
    largest_difference: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.largest_difference <= self.tolerance


def agreements(model: Writer | MaskedModel) -> Iterator[Agreement]:
    model.network.pass_tokens = min(model.network.pass_tokens, _PASS)
    if isinstance(model, MaskedModel):
        yield _masks(model)
        return
    if isinstance(model, CausalModel):
        model.network_for(sys.maxsize)  # as a long run would
    passage, chat = _ASKED["passage"], bool(model.encoder.template.source)
    shared = [_request(each, passage) for each in _ASKED["on_the_passage"]]
    alone = [_request(each, chat=chat and n == 0) for n, each in enumerate(_ASKED["alone"])]
    yield _likelihoods("log-probabilities, shared passage", model, shared)
    yield _likelihoods("log-probabilities, nothing shared", model, alone)
    yield _decoding(model, [request.prompt for request in (*shared, *alone)])


def sample_tokens(model: Writer | MaskedModel) -> dict[str, list[str]]:
    """A short question and the option A as the model reads them, in plain text and in a chat."""
    text = _ASKED["alone"][0]["text"]
    if isinstance(model, MaskedModel):
        before, after, _ = model.sides(_blank(text))
        mask = model.tokenizer.mask_token_id
        return {"plain": model.tokenizer.convert_ids_to_tokens([*before, mask, *after])}
    encoder = model.encoder
    forms = {"plain": False} | ({"chat": True} if encoder.template.source else {})
    encoded = {f: encoder.for_scoring(Prompt(text, chat=chat), ["A"]) for f, chat in forms.items()}
    names = encoder.tokenizer.convert_ids_to_tokens
    return {form: names(each.tokens + each.continuations[0]) for form, each in encoded.items()}


def _request(asked: dict[str, Any], passage: str = "", chat: bool = False) -> ScoreRequest:
    text = f"{passage}\n\nDomanda: {asked['text']}\nRisposta:".lstrip()
    return ScoreRequest(Prompt(text, chat=chat, passage=(0, len(passage))), tuple(asked["choices"]))


def _blank(text: str) -> FillRequest:
    masked = _ASKED["masked"]
    return FillRequest((text, masked["after"], "."), mask=2, text=0, words=tuple(masked["words"]))


def _likelihoods(what: str, model: Writer, requests: Sequence[ScoreRequest]) -> Agreement:
    scored = dict(model.score({str(n): request for n, request in enumerate(requests)}))
    differences = []
    for n, request in enumerate(requests):
        encoded = model.encoder.for_scoring(request.prompt, request.continuations)
        for tokens, ours in zip(encoded.continuations, scored[str(n)].logprobs, strict=True):
            plain = _plain_logprobs(model.network, encoded.tokens, tokens)
            differences.append(
                abs(ours - float(plain[range(len(tokens)), tokens].sum())) / len(tokens)
            )
    return _agreement(what, {each.path for each in scored.values()}, differences, model.network)


def _decoding(model: Writer, prompts: Sequence[Prompt]) -> Agreement:
    """How far each token that was chosen lies below the likeliest one of a plain pass.

    Comparing whole replies would not do: one near tie, and two right decoders part for good.
    """
    requests = {str(n): GenerateRequest(prompt, _GREEDY) for n, prompt in enumerate(prompts)}
    paths, differences = set(), []
    for reply, path in list(model.write(requests)):
        plain = _plain_logprobs(model.network, reply.prompt.tokens, reply.tokens)
        plain[:, list(reply.endings)] = -torch.inf
        chosen = plain[range(len(reply.tokens)), reply.tokens]
        differences.append(float((plain.amax(-1) - chosen).max()))
        paths.add(path)
    return _agreement("greedy decoding", paths, differences, model.network)


def _masks(model: MaskedModel) -> Agreement:
    texts = [_ASKED["passage"], *(each["text"] for each in _ASKED["alone"])]
    requests = {str(n): _blank(text) for n, text in enumerate(texts)}
    network, differences = model.network, []
    for key, filled in dict(model.fill(requests)).items():
        before, after, _ = model.sides(requests[key])
        tokens = network.tensor([[*before, model.tokenizer.mask_token_id, *after]])
        plain = _plain_logits(network, input_ids=tokens)[len(before)]
        for word, ours in zip(requests[key].words, filled.logits, strict=True):
            differences.append(abs(ours - float(plain[model.spelling(word)[0]])))
    return _agreement("masks", {"plain"}, differences, network)


def _plain_logprobs(network: Network, prompt: list[int], following: list[int]) -> Tensor:
    """A row for each token of `following`, from one unpadded pass."""
    if network.decoder_start is None:
        inputs = {"input_ids": network.tensor([[*prompt, *following[:-1]]])}
    else:
        read = [network.decoder_start, *following[:-1]]
        inputs = {
            "input_ids": network.tensor([prompt]),
            "decoder_input_ids": network.tensor([read]),
        }
    return _plain_logits(network, **inputs)[-len(following) :].log_softmax(-1)


@torch.no_grad()
def _plain_logits(network: Network, **inputs: Tensor) -> Tensor:
    """Nothing of the engine takes part: the model's own attention, products and head."""
    with network.evaluating():
        logits: Tensor = network.module(**inputs).logits[0]
    return logits.float()


def _agreement(
    what: str, paths: set[str], differences: Sequence[float], network: Network
) -> Agreement:
    # A difference that is no number must not hide behind max().
    largest = float(torch.tensor(differences).nan_to_num(1e9, 1e9).max())
    tolerance = _EXACT if network.is_exact else _ROUNDED
    return Agreement(what, " and ".join(sorted(paths)), len(differences), largest, tolerance)
