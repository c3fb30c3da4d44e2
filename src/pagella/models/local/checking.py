"""Comparing a model's outputs on the path that a run takes with those of plain transformers."""

import sys
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pagella.core.requests import Decoding, FillRequest, GenerateRequest, Prompt, ScoreRequest
from pagella.models.local.causal import CausalModel
from pagella.models.local.engine.network import Network
from pagella.models.local.masked import MaskedModel

Comparison = dict[str, Any]  # as `pagella check --json` prints it
_PROMPTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_PASS = 256  # tokens, so that the passage takes several passes, as a long one does in a run
_GREEDY = Decoding(max_tokens=12, min_tokens=12)
# In nats a token. bfloat16 rounds a logit of 20 to 0.125, and each layer adds its own rounding.
_EXACT, _ROUNDED = 1e-3, 0.5


def compare_with_transformers(model: CausalModel | MaskedModel) -> Iterator[Comparison]:
    model.network.pass_tokens = min(model.network.pass_tokens, _PASS)
    if isinstance(model, MaskedModel):
        yield _compare_masks(model)
        return
    model.network_for(sys.maxsize)  # as a long run would
    passage, chat = _PROMPTS["passage"], bool(model.encoder.template.source)
    shared = [_score_request(question, passage) for question in _PROMPTS["on_the_passage"]]
    alone = [
        _score_request(question, chat=chat and n == 0)
        for n, question in enumerate(_PROMPTS["alone"])
    ]
    yield _compare_likelihoods("log-probabilities, shared passage", model, shared)
    yield _compare_likelihoods("log-probabilities, nothing shared", model, alone)
    yield _compare_decoding(model, [request.prompt for request in (*shared, *alone)])


def sample_tokens(model: CausalModel | MaskedModel) -> dict[str, list[str]]:
    """Tokenise a short question and the option A, in plain text and in a chat."""
    text = _PROMPTS["alone"][0]["text"]
    if isinstance(model, MaskedModel):
        tokens = model.encode(_fill_request(text)).tokens
        return {"plain": model.tokenizer.convert_ids_to_tokens(tokens)}
    encoder = model.encoder
    forms = {"plain": False} | ({"chat": True} if encoder.template.source else {})
    encoded = {f: encoder.for_scoring(Prompt(text, chat=chat), ["A"]) for f, chat in forms.items()}
    names = encoder.tokenizer.convert_ids_to_tokens
    return {form: names(ids.tokens + ids.continuations[0]) for form, ids in encoded.items()}


def _score_request(question: dict[str, Any], passage: str = "", chat: bool = False) -> ScoreRequest:
    text = f"{passage}\n\nDomanda: {question['text']}\nRisposta:".lstrip()
    prompt = Prompt(text, chat=chat, passage=(0, len(passage)))
    return ScoreRequest(prompt, tuple(question["choices"]))


def _fill_request(text: str) -> FillRequest:
    masked = _PROMPTS["masked"]
    return FillRequest((text, masked["after"], "."), mask=2, text=0, words=tuple(masked["words"]))


def _compare_likelihoods(
    name: str, model: CausalModel, requests: Sequence[ScoreRequest]
) -> Comparison:
    scored = dict(model.score({str(n): request for n, request in enumerate(requests)}))
    differences = []
    for n, request in enumerate(requests):
        encoded = model.encoder.for_scoring(request.prompt, request.continuations)
        for tokens, logprob in zip(encoded.continuations, scored[str(n)].logprobs, strict=True):
            plain = _plain_logprobs(model.network, encoded.tokens, tokens)
            expected = float(plain[range(len(tokens)), tokens].sum())
            differences.append(abs(logprob - expected) / len(tokens))
    paths = {output.path.split()[0] for output in scored.values()}  # without the reasons
    return _summarise(name, paths, differences, model.network, model.route.refused)


def _compare_decoding(model: CausalModel, prompts: Sequence[Prompt]) -> Comparison:
    """Measure how far each chosen token lies below the likeliest one of a plain pass.

    Comparing whole replies would not do: one near tie, and two right decoders part for good.
    """
    requests = {str(n): GenerateRequest(prompt, _GREEDY) for n, prompt in enumerate(prompts)}
    paths, differences = set(), []
    for reply, path in list(model.write(requests)):
        plain = _plain_logprobs(model.network, reply.prompt.tokens, reply.tokens)
        plain[:, list(reply.eos_ids)] = -torch.inf
        chosen = plain[range(len(reply.tokens)), reply.tokens]
        differences.append(float((plain.amax(-1) - chosen).max()))
        paths.add(path)
    return _summarise(
        "greedy decoding", paths, differences, model.network, model.writing_route.refused
    )


def _compare_masks(model: MaskedModel) -> Comparison:
    texts = [_PROMPTS["passage"], *(question["text"] for question in _PROMPTS["alone"])]
    requests = {str(n): _fill_request(text) for n, text in enumerate(texts)}
    network, differences = model.network, []
    for key, filled in dict(model.fill(requests)).items():
        text = model.encode(requests[key])
        plain = _plain_logits(network, input_ids=text.tokens)[text.position]
        for word, logit in zip(requests[key].words, filled.logits, strict=True):
            differences.append(abs(logit - float(plain[model.word_tokens(word)[0]])))
    return _summarise("masks", {"plain"}, differences, network)


def _plain_logprobs(network: Network, prompt: list[int], following: list[int]) -> Tensor:
    """Give a row of log-probabilities for each token of `following`, from one unpadded pass."""
    tokens = {"input_ids": [*prompt, *following[:-1]]}
    if (start := network.decoder_start) is not None:
        tokens = {"input_ids": prompt, "decoder_input_ids": [start, *following[:-1]]}
    return _plain_logits(network, **tokens)[-len(following) :].log_softmax(-1)


@torch.no_grad()
def _plain_logits(network: Network, **tokens: list[int]) -> Tensor:
    """Run the model with its own attention, products and head, and nothing of the engine."""
    inputs = {name: network.tensor([ids]) for name, ids in tokens.items()}
    with network.evaluating():
        logits: Tensor = network.module(**inputs).logits[0]
    return logits.float()


def _summarise(
    name: str,
    paths: set[str],
    differences: Sequence[float],
    network: Network,
    refused: Sequence[str] = (),
) -> Comparison:
    # A NaN must not hide behind max().
    largest = float(torch.tensor(differences).nan_to_num(1e9, 1e9).max())
    tolerance = _EXACT if network.is_exact else _ROUNDED
    return {
        "what": name,
        "path": " and ".join(sorted(paths)),
        "refused": list(refused),
        "cases": len(differences),
        "largest_difference": largest,
        "tolerance": tolerance,
        "passed": largest <= tolerance,
    }
