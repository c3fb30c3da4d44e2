"""OpenAI's protocol, in the dialect that a server turns out to speak: its replies and requests."""

import math
import time
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from pagella.core import finish_reasons
from pagella.core.errors import PagellaError
from pagella.models.first_token import TopTokens
from pagella.models.served.server import (
    RETRIES,
    BlockedError,
    Fields,
    RefusalError,
    Server,
    UnansweredError,
)

CHAT, COMPLETIONS = "/chat/completions", "/completions"
_PROBE_RETRIES = 2
_PAUSES = (0.5, 2, 8)  # seconds, before asking again for what came back without an answer


def _choice(*path: str | int) -> Any:
    """Declare a field that is read from this path in the first choice, and None if absent."""
    return Field(None, validation_alias=AliasPath("choices", 0, *path))


def _usage(*path: str) -> Any:
    return Field(None, validation_alias=AliasPath("usage", *path))


class Part(BaseModel):
    type: str
    text: str = ""
    thinking: "str | list[Part]" = ""


class Token(BaseModel):
    token: str
    utf8: list[int] | None = Field(None, alias="bytes")  # the only spelling of half a character
    logprob: float | None = None
    top_logprobs: "list[Token] | None" = None


class Reply(BaseModel):
    choices: list[dict[str, Any]] = Field(min_length=1)
    model: str | None = None
    system_fingerprint: str | None = None
    finish_reason: str | None = _choice("finish_reason")
    error: Any = _choice("error")

    # Of a chat:
    content: str | list[Part] | None = _choice("message", "content")
    reasoning_content: str | None = _choice("message", "reasoning_content")
    reasoning: str | None = _choice("message", "reasoning")
    refusal: str | None = _choice("message", "refusal")
    first_token: Token | None = _choice("logprobs", "content", 0)

    # Of a plain completion:
    text: str | None = _choice("text")
    tokens: list[str] | None = _choice("logprobs", "tokens")
    token_logprobs: list[float | None] | None = _choice("logprobs", "token_logprobs")
    first_top_logprobs: Any = _choice("logprobs", "top_logprobs", 0)

    prompt_tokens: int | None = _usage("prompt_tokens")
    completion_tokens: int | None = _usage("completion_tokens")
    total_tokens: int | None = _usage("total_tokens")
    reasoning_tokens: int | None = _usage("completion_tokens_details", "reasoning_tokens")

    @property
    def raw_text(self) -> str:
        """The reply's text, after any thought in a think block."""
        thought = self.reasoning_content or self.reasoning or ""
        if isinstance(self.content, list):
            thought += "".join(_join_text(part.thinking) for part in self.content)
        text = _join_text(self.content or self.text or "")
        return f"<think>{thought}</think>{text}" if thought else text

    @property
    def is_finished(self) -> bool:
        return finish_reasons.is_finished(self.finish_reason or "")

    @property
    def is_filtered(self) -> bool:
        is_refused = bool(self.refusal and not self.content)
        return is_refused or finish_reasons.is_blocked(self.finish_reason or "")

    @property
    def has_answer(self) -> bool:
        """False where the server gave up, or sent nothing that the model wrote."""
        if self.error or finish_reasons.is_failure(self.finish_reason or ""):
            return False
        if self.raw_text:
            return True
        is_at_the_limit = finish_reasons.is_at_the_limit(self.finish_reason or "")
        # A model that ends its reply at once has still written the token that ends it.
        if self.completion_tokens is not None:
            has_written = self.completion_tokens + self.hidden_tokens > 0
        else:
            has_written = is_at_the_limit or (self.content, self.text) != (None, None)
        return has_written and (self.is_finished or is_at_the_limit)

    @property
    def hidden_tokens(self) -> int:
        """The length of a thought that a hosted API counts and does not show."""
        if "</think>" in self.raw_text:
            return 0
        visible = (self.prompt_tokens or 0) + (self.completion_tokens or 0)
        return self.reasoning_tokens or max((self.total_tokens or 0) - visible, 0)

    @property
    def first_logprob(self) -> float | None:
        return self.first_token.logprob if self.first_token else (self.token_logprobs or [None])[0]

    @property
    def top_tokens(self) -> TopTokens:
        """The likeliest first tokens, as the server lists them."""
        pairs: list[tuple[bytes, Any]] = []
        if self.first_token:
            tokens = self.first_token.top_logprobs or []
            pairs = [(bytes(top.utf8 or top.token.encode()), top.logprob) for top in tokens]
        elif isinstance(self.first_top_logprobs, dict):
            pairs = [(token.encode(), value) for token, value in self.first_top_logprobs.items()]
        return [(token, p) for token, p in pairs if isinstance(p, int | float) and math.isfinite(p)]


def _join_text(content: str | list[Part]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.text for part in content if part.type == "text")


class OpenAIApi:
    def __init__(self, server: Server) -> None:
        self.server, self.url = server, server.url
        self.reported_model: str | None = None  # as its replies name it
        self._unsupported: frozenset[str] = frozenset()  # fields that it has refused

    def complete(self, route: str, fields: Fields, optional: Fields, probe: bool = False) -> Reply:
        """Ask for a completion. A `probe` takes whatever reply comes, even one with no answer.

        `optional` fields only restate a default, so one that is refused by name is left out.
        """
        unsupported = self._unsupported
        while True:
            body = {name: value for name, value in optional.items() if name not in unsupported}
            body |= fields
            if "max_tokens" in unsupported and route == CHAT:
                body["max_completion_tokens"] = body.pop("max_tokens")
            try:
                reply = self._post(route, body, _PROBE_RETRIES) if probe else self._ask(route, body)
            except RefusalError as refusal:
                refused = {name for name in optional if refusal.mentions(name)}
                if route == CHAT and refusal.mentions("max_completion_tokens"):
                    refused.add("max_tokens")
                if refused <= unsupported:
                    raise
                unsupported |= refused
            else:
                self._unsupported |= unsupported  # only now: a refusal may quote sound fields too
                return reply

    def _ask(self, route: str, body: Fields) -> Reply:
        """Post until the reply holds an answer."""
        for pause in (*_PAUSES, None):
            reply = self._post(route, body, RETRIES)
            if reply.is_filtered:
                raise BlockedError(self.url, 200, "its content filter stopped the reply")
            if reply.has_answer:
                return reply
            if pause:
                time.sleep(pause)
        reason = self.server.quote(reply.finish_reason)
        raise UnansweredError(
            f"{self.url} keeps sending no answer (its finish_reason is {reason}): try later."
        )

    def _post(self, route: str, body: Fields, retries: int) -> Reply:
        try:
            reply = self.server.parse(Reply, self.server.call_throttled(route, body, retries))
        except RefusalError as refusal:
            if "output limit was reached" not in refusal.reason.lower():
                raise
            return Reply.model_validate({"choices": [{"finish_reason": "length"}]})
        self.reported_model = self.reported_model or reply.model
        if reply.model not in (None, "", self.reported_model):
            raise PagellaError(
                f"{self.url} answered as {self.reported_model!s:.80}, and now as "
                f"{reply.model!s:.80}: name one model with -m."
            )
        return reply
