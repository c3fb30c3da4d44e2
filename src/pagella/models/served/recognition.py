"""Telling whether a server holds the model that a run last asked there, from what it does.

A name and an address say nothing of the weights. So the run keeps the replies to a few fixed
probes, and a model is another only if it steadily gives other replies where the first was steady.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pagella.core.cache import write_whole
from pagella.core.digests import digest
from pagella.core.errors import PagellaError
from pagella.models.served.server import CHAT, COMPLETIONS, Server

# Open questions, on which two checkpoints of one training soon part.
_PROBES = (
    "Inventa il titolo e la prima frase di un romanzo.",
    "Continua: Nel cassetto, sotto le chiavi, c'era",
    "Scrivi otto parole a caso.",
    "Descrivi un colore che non esiste.",
)
_TOKENS, _TOKENS_TO_THINK = 24, 1024  # the latter where a thought is not shown
_ROUNDING = 0.02  # in a log-probability, between two passes of the same weights
_CONFIRMATIONS = 3  # equal replies, before one counts as the new one
Sign = tuple[str | None, float | None]  # a reply's checksum, and its first token's log-probability


@dataclass(frozen=True)
class Seen:
    """A model as a run met it. What varied between two replies is None."""

    origin: str
    told: dict[str, str]  # checksums of what the server and its address say of it
    texts: list[str | None] = field(default_factory=list)  # a checksum for each probe
    logprobs: list[float | None] = field(default_factory=list)  # of each reply's first token
    weights: str | None = None  # as its evaluations' signatures have it


class Prober:
    def __init__(self, server: Server, origin: str, told: dict[str, str]) -> None:
        self.server, self.origin, self._told = server, origin, told
        self._tokens = _TOKENS
        self._replies: list[list[Sign]] = [[] for _ in _PROBES]

    def seen(self) -> Seen:
        steady = [self._steady(probe, 2) for probe in range(len(_PROBES))] if self._route else []
        return Seen(self.origin, self.told, [t for t, _ in steady], [p for _, p in steady])

    @property
    def told(self) -> dict[str, str]:
        """A hosted API's replies name the release that an alias stands for."""
        named = self.server.replies_from if self._route else None
        return self._told | ({"model": digest(named)[:8]} if named else {})

    def is_same(self, seen: Seen) -> bool:
        if any(self.told.get(name, value) != value for name, value in seen.told.items()):
            return False
        parts: list[Sequence[Any]] = [seen.texts, seen.logprobs]
        for part, then in enumerate(parts):
            changed = sum(self._has_changed(n, part, each) for n, each in enumerate(then))
            if 2 * changed >= len(_PROBES):
                return False
        return True

    def _has_changed(self, probe: int, part: int, then: Any) -> bool:
        if then is None or is_near(self._asked(probe, 1)[0][part], then):
            return False
        now = self._steady(probe, _CONFIRMATIONS)[part]
        return now is not None and not is_near(now, then)

    def _steady(self, probe: int, times: int) -> tuple[Any, Any]:
        first, *others = self._asked(probe, times)
        text, logprob = (
            first[part] if all(is_near(each[part], first[part]) for each in others) else None
            for part in (0, 1)
        )
        return text, logprob

    def _asked(self, probe: int, times: int) -> Sequence[Sign]:
        while len(self._replies[probe]) < times:
            self._replies[probe].append(self._ask(self._route or CHAT, _PROBES[probe]))
        return self._replies[probe][:times]

    @cached_property
    def _route(self) -> str | None:
        for route in CHAT, COMPLETIONS:
            with suppress(PagellaError):
                self._replies[0].append(self._ask(route, _PROBES[0]))
                return route
        return None  # the run's own requests will fail with the reason, if they do

    def _ask(self, route: str, text: str) -> Sign:
        turns = [{"role": "user", "content": text}]
        fields = {"messages": turns} if route == CHAT else {"prompt": text}
        optional = {"temperature": 0, "seed": 0, "logprobs": True if route == CHAT else 1}
        reply = self.server.ask(route, {**fields, "max_tokens": self._tokens}, optional, True)
        choice = reply.choice
        if not reply.is_an_answer or choice.is_filtered:
            return None, None
        if not choice.raw_text and not choice.is_finished and self._tokens == _TOKENS:
            self._tokens = _TOKENS_TO_THINK
            return self._ask(route, text)
        return digest(choice.raw_text)[:8] if choice.raw_text else None, choice.first_logprob


def recognised(run: Path, origin: str, prober: Prober | None, keep: bool) -> Seen | None:
    """Which of the run's models it is, or a new one. Without a prober, the one last met."""
    path = run / "served.json"
    known = list(_read(path))
    earlier = [each for each in reversed(known) if each.origin == origin]
    if prober is None:
        return next(iter(earlier), None)
    if not (found := next(filter(prober.is_same, earlier), None)):
        found = prober.seen()
        # A run that never probed its model takes this one for it, so that paid answers are kept.
        if earlier or not any(run.glob("*/manifest.json")):
            found = replace(found, weights=digest(found.told, found.texts, len(earlier))[:8])
    elif not found.texts:  # it answered no probe then
        earlier, known = [], [each for each in known if each != found]
        found = replace(prober.seen(), weights=found.weights)
    if keep and found not in earlier[:1]:
        stored = [*(each for each in known if each != found), found]
        write_whole(path, [TypeAdapter(list[Seen]).dump_json(stored, indent=1), b"\n"])
    return found


def _read(path: Path) -> Iterator[Seen]:
    try:
        yield from TypeAdapter(list[Seen]).validate_json(path.read_bytes()) if path.exists() else ()
    except ValidationError:
        raise PagellaError(f"{path} is damaged: restore it, or choose another --out.") from None


def is_near(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return abs(a - b) < _ROUNDING
    return bool(a == b)
