"""A reply in OpenAI's protocol, in the shapes that servers give it."""

import math
from typing import Any

from pydantic import BaseModel, Field

from pagella.core import finish_reasons
from pagella.models.first_token import Listed


class Part(BaseModel):
    type: str
    text: str = ""
    thinking: "str | list[Part]" = ""


class Message(BaseModel):
    content: str | list[Part] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None


class Token(BaseModel):
    token: str
    spelling: list[int] | None = Field(None, alias="bytes")
    logprob: float | None = None
    top_logprobs: "list[Token] | None" = None


class Logprobs(BaseModel):
    content: list[Token] | None = None  # of a chat; the others are of a completion
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[Any] | None = None


class Choice(BaseModel):
    message: Message | None = None
    text: str | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = None
    error: Any = None

    @property
    def is_finished(self) -> bool:
        return finish_reasons.is_finished(self.finish_reason or "")

    @property
    def is_filtered(self) -> bool:
        refused = self.message and self.message.refusal and not self.message.content
        return bool(refused or finish_reasons.is_blocked(self.finish_reason or ""))

    @property
    def first_logprob(self) -> float | None:
        if self.logprobs and self.logprobs.content:
            return self.logprobs.content[0].logprob
        return next(iter(self.logprobs.token_logprobs or ()), None) if self.logprobs else None

    @property
    def raw_text(self) -> str:
        """What was said, after what was thought in a think block."""
        if (message := self.message) is None:
            return self.text or ""
        thought = message.reasoning_content or message.reasoning or ""
        if isinstance(message.content, list):
            thought += "".join(_words(part.thinking) for part in message.content)
        return (f"<think>{thought}</think>" if thought else "") + _words(message.content or "")

    @property
    def first_tokens(self) -> Listed:
        """The tokens that the server lists for the reply's first place."""
        found: list[tuple[bytes, Any]] = []
        if self.logprobs and self.logprobs.content:
            # Only its bytes spell a token that holds part of a character.
            found = [
                (bytes(each.spelling or each.token.encode()), each.logprob)
                for each in self.logprobs.content[0].top_logprobs or ()
            ]
        elif self.logprobs and isinstance(first := (self.logprobs.top_logprobs or [0])[0], dict):
            found = [(token.encode(), logprob) for token, logprob in first.items()]
        return [(token, p) for token, p in found if isinstance(p, int | float) and math.isfinite(p)]


class Written(BaseModel):
    reasoning_tokens: int | None = None


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    completion_tokens_details: Written | None = None


class Reply(BaseModel):
    choices: list[Choice] = Field(min_length=1)
    usage: Usage | None = None
    system_fingerprint: str | None = None
    model: str | None = None

    @property
    def choice(self) -> Choice:
        return self.choices[0]

    @property
    def is_an_answer(self) -> bool:
        """Not so where the server gave up, or sent nothing that the model wrote."""
        choice, reason = self.choice, self.choice.finish_reason or ""
        if choice.error or finish_reasons.is_failure(reason):
            return False
        if choice.raw_text:
            return True
        # A model that ends its reply at once has still written the token that ends it.
        if self.usage and self.usage.completion_tokens is not None:
            has_written = self.tokens_written + self.hidden_tokens > 0
        else:
            has_written = (choice.message.content if choice.message else choice.text) is not None
            has_written |= finish_reasons.is_at_the_limit(reason)
        return has_written and (choice.is_finished or finish_reasons.is_at_the_limit(reason))

    @property
    def tokens_read(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0

    @property
    def tokens_written(self) -> int:
        return (self.usage and self.usage.completion_tokens) or 0

    @property
    def hidden_tokens(self) -> int:
        """Of a thought that a hosted API counts and does not show."""
        details = self.usage and self.usage.completion_tokens_details
        beyond = ((self.usage and self.usage.total_tokens) or 0) - self.tokens_read
        count = (details and details.reasoning_tokens) or max(beyond - self.tokens_written, 0)
        return 0 if "</think>" in self.choice.raw_text else count


def _words(content: str | list[Part]) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.text for part in content if part.type == "text")
