"""Comparing the log-probabilities that come through a server's prefix cache with `echo`'s."""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from pagella.core.errors import InputError
from pagella.core.requests import Prompt
from pagella.models.encoding import Encoder
from pagella.models.served.vllm.client import HALF_PRECISION_TOLERANCE, VllmApi

_PROMPTS = tomllib.loads((files("pagella.models.local") / "checking.toml").read_text("utf-8"))
_EXACT_TOLERANCE = 1e-3  # nats a token


def compare_with_echo(
    client: VllmApi, encoder: Encoder, is_exact: bool
) -> Iterator[dict[str, Any]]:
    """Yield the comparisons that `pagella check` prints. `is_exact` holds in float32."""
    if not client.has_cached_route:
        raise InputError(
            f"{client.server.url} lacks logprob_token_ids, or gives with it other numbers than "
            "with echo, so runs use echo and there is nothing to compare: update vLLM."
        )
    tolerance = _EXACT_TOLERANCE if is_exact else HALF_PRECISION_TOLERANCE
    for name, passage, questions in [
        ("shared passage", _PROMPTS["passage"], _PROMPTS["on_the_passage"]),
        ("nothing shared", "", _PROMPTS["alone"]),
    ]:
        differences = []
        for question in questions:
            text = f"{passage}\n\nDomanda: {question['text']}\nRisposta:".lstrip()
            prompt = Prompt(text, chat=False if passage else None, passage=(0, len(passage)))
            encoded = encoder.for_scoring(prompt, question["choices"])
            context, options = encoded.tokens, encoded.continuations
            cached, echoed = (
                client.cached_logprobs(context, options),
                client.echoed_logprobs(context, options),
            )
            triples = zip(cached, echoed, options, strict=True)
            differences += [abs(one - other) / len(tokens) for one, other, tokens in triples]
        yield {
            "what": f"log-probabilities, {name}",
            "path": "cached",
            "refused": [],
            "cases": len(differences),
            "largest_difference": max(differences),
            "tolerance": tolerance,
            "passed": max(differences) <= tolerance,
        }


def sample_tokens(encoder: Encoder) -> dict[str, list[str]]:
    """Tokenise a short question and the option A, in plain text and in a chat."""
    text = _PROMPTS["alone"][0]["text"]
    forms = {"plain": False} | ({"chat": True} if encoder.template.source else {})
    encoded = {f: encoder.for_scoring(Prompt(text, chat=chat), ["A"]) for f, chat in forms.items()}
    return {
        form: [encoder.tokenizer.decode([token]) for token in ids.tokens + ids.continuations[0]]
        for form, ids in encoded.items()
    }
