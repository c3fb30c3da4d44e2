"""Recognising a served model by its replies, where the server does not identify its weights.

A name and an address say nothing of the weights. So the run keeps the replies to a few fixed
probes, and a model counts as another only if replies that were stable are stably different.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pagella.core.cache import write_whole
from pagella.core.digests import digest
from pagella.core.errors import PagellaError
from pagella.models.served.openai.api import CHAT, COMPLETIONS, OpenAIApi

# Open questions, on which two checkpoints of one training soon part.
PROBES = (
    "Inventa il titolo e la prima frase di un romanzo.",
    "Continua: Nel cassetto, sotto le chiavi, c'era",
    "Scrivi otto parole a caso.",
    "Descrivi un colore che non esiste.",
)
_TOKENS, _TOKENS_TO_THINK = 24, 1024  # the latter where a thought is not shown
_TOLERANCE = 0.02  # in a log-probability, between two passes of the same weights
_CONFIRMATIONS = 3  # equal replies, before one counts as the new one


@dataclass(frozen=True)
class ServedModel:
    """An entry of a run's served.json. What varied between two replies is None."""

    origin: str
    told: dict[str, str]  # checksums of the labels that the server and its address give it
    texts: list[str | None]  # a checksum of the reply to each probe
    logprobs: list[float | None]  # of each reply's first token
    weights: str | None  # as its evaluations' signatures have it


class Prober:
    """Puts the probes to a server, no more often than is needed."""

    def __init__(self, api: OpenAIApi, labels: dict[str, str]) -> None:
        self._api, self._labels, self._max_tokens = api, labels, _TOKENS
        self._replies: dict[str, list[dict[str, Any]]] = {probe: [] for probe in PROBES}

    @property
    def labels(self) -> dict[str, str]:
        """A hosted API's replies also name the release that an alias stands for."""
        model = self._api.reported_model if self._route else None
        return self._labels | ({"model": digest(model)[:8]} if model else {})

    def measure(self, feature: str) -> list[Any]:
        """Get each probe's "text" or "logprob", or None where two replies disagree."""
        return [self._stable_value(probe, feature, 2) for probe in PROBES] if self._route else []

    def matches(self, model: ServedModel) -> bool:
        if any(self.labels.get(name, value) != value for name, value in model.told.items()):
            return False
        for feature, values in ("text", model.texts), ("logprob", model.logprobs):
            pairs = zip(PROBES, values, strict=False)
            changes = sum(self._has_changed(probe, feature, value) for probe, value in pairs)
            if 2 * changes >= len(PROBES):
                return False
        return True

    def _has_changed(self, probe: str, feature: str, earlier: Any) -> bool:
        if earlier is None or is_near(self._stable_value(probe, feature, 1), earlier):
            return False
        return self._stable_value(probe, feature, _CONFIRMATIONS) is not None

    def _stable_value(self, probe: str, feature: str, times: int) -> Any:
        replies = self._replies[probe]
        while len(replies) < times:
            replies.append(self._ask(self._route or CHAT, probe))
        first, *others = (reply.get(feature) for reply in replies[:times])
        return first if all(is_near(other, first) for other in others) else None

    @cached_property
    def _route(self) -> str | None:
        for route in CHAT, COMPLETIONS:
            with suppress(PagellaError):
                self._replies[PROBES[0]].append(self._ask(route, PROBES[0]))
                return route
        return None  # the run's own requests will fail with the reason, if they do

    def _ask(self, route: str, probe: str) -> dict[str, Any]:
        turns = [{"role": "user", "content": probe}]
        fields: dict[str, Any] = {"messages": turns} if route == CHAT else {"prompt": probe}
        fields["max_tokens"] = self._max_tokens
        optional = {"temperature": 0, "seed": 0, "logprobs": True if route == CHAT else 1}
        reply = self._api.complete(route, fields, optional, probe=True)
        if not reply.has_answer or reply.is_filtered:
            return {}
        if not reply.raw_text and not reply.is_finished and self._max_tokens == _TOKENS:
            self._max_tokens = _TOKENS_TO_THINK
            return self._ask(route, probe)
        checksum = digest(reply.raw_text)[:8] if reply.raw_text else None
        return {"text": checksum, "logprob": reply.first_logprob}


def identify_weights(run: Path, origin: str, prober: Prober, keep: bool) -> str | None:
    """Match the served model with one that the run has met, or name it anew. `keep` stores it."""
    stored = _read_models(run)
    candidates = [model for model in reversed(stored) if model.origin == origin]
    model = match = next(filter(prober.matches, candidates), None)
    if model is None or not model.texts:  # it is new, or answered no probe when it was
        texts, logprobs = prober.measure("text"), prober.measure("logprob")
        weights = model.weights if model else digest(prober.labels, texts, len(candidates))[:8]
        if not candidates and any(run.glob("*/manifest.json")):
            weights = None  # a run that never probed its model takes this one for it
        model = ServedModel(origin, prober.labels, texts, logprobs, weights)
    if keep and model not in candidates[:1]:
        models = [*(other for other in stored if other != match), model]
        content = TypeAdapter(list[ServedModel]).dump_json(models, indent=1)
        write_whole(run / "served.json", [content, b"\n"])
    return model.weights


def last_weights(run: Path, origin: str) -> str | None:
    """Name the model that the run last met at a server that is now down."""
    return {model.origin: model.weights for model in _read_models(run)}.get(origin)


def _read_models(run: Path) -> list[ServedModel]:
    if not (path := run / "served.json").exists():
        return []
    try:
        return TypeAdapter(list[ServedModel]).validate_json(path.read_bytes())
    except ValidationError:
        raise PagellaError(f"{path} is damaged: restore it, or choose another --out.") from None


def is_near(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return abs(first - second) < _TOLERANCE
    return bool(first == second)
