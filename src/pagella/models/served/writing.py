"""Having a server write a reply, by the recorded settings and not by its own defaults."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pagella.core.errors import InputError
from pagella.core.replies import has_thought, stop_position
from pagella.core.requests import Decoding, Generated, GenerateRequest, Prompt, marked
from pagella.data.pictures import cached, data_url
from pagella.models.served.protocol import Reply
from pagella.models.served.server import (
    CHAT,
    COMPLETIONS,
    FailureError,
    Fields,
    RefusalError,
    Server,
)

# Not in OpenAI's protocol, and some servers drop in silence what they do not know.
_EXTENSIONS = {"repetition_penalty": "--repetition-penalty", "min_tokens": "--preset paper"}
# As vLLM and SGLang spell it, then as hosted APIs do.
_THINKING_ON: tuple[Fields, ...] = (
    {"chat_template_kwargs": {"enable_thinking": True}},
    {"reasoning_effort": "medium"},
)
THINKING_OFF: tuple[Fields, ...] = (
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"reasoning_effort": "none"},
    {},  # for a model that never thinks
)
_PROBE = "Quanto fa 17 per 23?"
_FILLER = "Leggi con attenzione. " * 8
_MOST_CHARACTERS_A_TOKEN = 5
_FEWEST_TOKENS_A_PICTURE = 4
_LEAST_ROOM = 256  # tokens


@dataclass(frozen=True)
class Writer:
    server: Server
    switch: Fields  # the fields that turn this server's thinking on or off

    @classmethod
    def probed(cls, server: Server, request: GenerateRequest) -> "Writer":
        """Refuse a setting that the run would record and the server would not follow."""
        refuse_beams(request.decoding)
        thinking, trial = request.prompt.thinking, trial_of(request)
        writer = cls.with_thought(server, trial) if thinking else cls(server, {})
        for name in _extensions(request.decoding):
            try:
                writer.ask(trial, **{name: -1})
            except RefusalError:
                continue  # a server that checks a value knows the field
            raise InputError(f"{server.url} ignores {name}: leave out {_EXTENSIONS[name]}.")
        if request.prompt.pictures:
            writer.check_sight(trial, request.prompt.pictures[0])
        if thinking is not False:
            return writer
        if quiet := cls.without_thought(server, trial, THINKING_OFF):
            return quiet
        raise InputError(
            f"The model at {server.url} thinks in spite of --no-thinking: leave that out, "
            "or turn thinking off in the server."
        )

    @classmethod
    def with_thought(cls, server: Server, trial: GenerateRequest) -> "Writer":
        """With the first of the switches that the server takes, or else with none."""
        for switch in _THINKING_ON:
            with suppress(RefusalError):
                cls(server, switch).ask(trial)
                return cls(server, switch)
        return cls(server, {})

    @classmethod
    def without_thought(
        cls, server: Server, trial: GenerateRequest, switches: Sequence[Fields]
    ) -> "Writer | None":
        """With the first of the switches that keeps the model from thinking."""
        refusals = []
        for switch in switches:
            writer = cls(server, switch)
            try:
                reply = writer.ask(trial)
            except RefusalError as refusal:
                refusals.append(refusal)
                continue
            if not (reply.hidden_tokens or has_thought(Generated("", reply.choice.raw_text))):
                return writer
        if len(refusals) == len(switches):
            raise refusals[0]
        return None

    def check_sight(self, trial: GenerateRequest, picture: str) -> None:
        """Some servers drop a picture in silence, which only the count of tokens shows."""
        remedy = "serve a vision-language model, or leave those questions out with --skip-pictures"
        prompt = replace(trial.prompt, text=marked([picture]) + _PROBE, pictures=(picture,))
        without = self.ask(trial, max_tokens=1).tokens_read
        try:
            read = self.ask(replace(trial, prompt=prompt), max_tokens=1).tokens_read
        except (RefusalError, FailureError) as error:
            raise InputError(f"The server takes no picture: {remedy}. {error}") from None
        if not without:
            raise InputError(
                f"{self.server.url} does not count tokens, so nothing shows that it reads a "
                f"picture: {remedy}."
            )
        if read < without + _FEWEST_TOKENS_A_PICTURE:
            raise InputError(f"The model at {self.server.url} ignores pictures: {remedy}.")

    def write(self, request: GenerateRequest) -> Generated:
        reply = self._with_the_room_there_is(request)
        text = reply.choice.raw_text
        # The server gets no stop strings, since it would match them inside a think block too.
        stop = stop_position(text, request.decoding.stop)
        return Generated(
            prompt=shown(request.prompt),
            text=text[:stop],
            cut_off=stop is None and not reply.choice.is_finished,
            tokens=reply.tokens_written,
            truncated=self.read_in_part(request, reply.tokens_read),
            path="endpoint",
            prompt_tokens=reply.tokens_read,
            hidden_tokens=reply.hidden_tokens,
            overran=stop is not None and not reply.choice.is_finished,
        )

    def _with_the_room_there_is(self, request: GenerateRequest) -> Reply:
        """Few servers tell their window, so room to think is halved while it is refused."""
        room, limit = request.decoding.room, request.decoding.max_tokens - request.decoding.room
        while room:
            try:
                return self.ask(request, max_tokens=limit + room)
            except RefusalError as refusal:
                if not re.search("context|tokens|too (long|large)", refusal.reason, re.IGNORECASE):
                    raise
            room = room // 2 if room > _LEAST_ROOM else 0
        return self.ask(request, max_tokens=limit)

    def ask(self, request: GenerateRequest, **changes: Any) -> Reply:
        prompt, decoding = request.prompt, request.decoding
        fields: dict[str, Any] = {"max_tokens": decoding.max_tokens, **_extensions(decoding)}
        fields["temperature"] = decoding.temperature
        if decoding.top_p < 1:
            fields["top_p"] = decoding.top_p
        if prompt.chat is False:
            fields["prompt"] = shown(prompt)
        else:
            fields |= {"messages": _sent(prompt), **self.switch}
        optional = {name: value for name, value in _neutral(request).items() if name not in fields}
        path = COMPLETIONS if prompt.chat is False else CHAT
        reply = self.server.ask(path, fields | changes, optional)
        if path == COMPLETIONS and reply.system_fingerprint == "fp_ollama":
            raise InputError(
                f"Ollama wraps plain text in its chat template at {self.server.url}: leave out "
                "--no-chat, or pass Ollama's own address, where its /api routes are in reach."
            )
        return reply

    def read_in_part(self, request: GenerateRequest, tokens_read: int) -> bool:
        """Some servers cut a prompt to their window, and only the count of tokens shows it.

        A count is suspect if it is low for the text, or as round as a window. It is then put to
        the test: a server that has cut a prompt counts no more tokens in a longer one.
        """
        prompt = request.prompt
        low = len(prompt.plain()) > _MOST_CHARACTERS_A_TOKEN * tokens_read
        round_number = (tokens_read + 4) % 256 <= 8
        if not tokens_read or not (low or round_number):
            return False
        longer = replace(request, prompt=replace(prompt, text=_FILLER + prompt.text))
        try:
            tokens = max(1, request.decoding.min_tokens)
            return self.ask(longer, max_tokens=tokens).tokens_read == tokens_read
        except RefusalError:
            return False  # a server that refuses a long prompt does not cut it


def refuse_beams(decoding: Decoding) -> None:
    if decoding.beams > 1:
        raise InputError(
            "A server cannot do beam search: pass --beams 1, or use a transformers model."
        )


def trial_of(request: GenerateRequest) -> GenerateRequest:
    prompt = Prompt(_PROBE, chat=request.prompt.chat, thinking=request.prompt.thinking)
    return GenerateRequest(prompt, replace(request.decoding, max_tokens=64))


def shown(prompt: Prompt) -> str:
    """The prompt as it is sent. The chat template that the server wraps it in is not known."""
    if prompt.chat is False:
        return prompt.plain().rstrip(" ")  # a space belongs to the word after it
    return "\n\n".join(
        f"[{turn['role']}]\n{turn['content']}" for turn in _as_chat(prompt).messages()
    )


def _extensions(decoding: Decoding) -> dict[str, float]:
    plain = Decoding(decoding.max_tokens)
    values = {name: getattr(decoding, name) for name in _EXTENSIONS}
    return {name: value for name, value in values.items() if value != getattr(plain, name)}


def _neutral(request: GenerateRequest) -> dict[str, Any]:
    """What a server would otherwise take from the checkpoint's generation_config.json."""
    fields: dict[str, Any] = {"repetition_penalty": 1.0, "top_p": 1.0}
    # `transformers serve` takes these in a field of its own, and without it may never sample.
    config: dict[str, Any] = {"repetition_penalty": 1.0, "num_beams": 1}
    if request.decoding.temperature > 0:
        fields |= {"seed": request.seed, "top_k": -1, "min_p": 0.0}
        config |= {"do_sample": True, "top_k": 0}
    return fields | {"generation_config": json.dumps(config)}


def _sent(prompt: Prompt) -> list[dict[str, Any]]:
    def part(name: str) -> dict[str, Any]:
        return {"type": "image_url", "image_url": {"url": data_url(cached(name))}}

    chat = _as_chat(prompt)
    return chat.messages_in_parts(part) if prompt.pictures else chat.messages()


def _as_chat(prompt: Prompt) -> Prompt:
    """Few servers can continue a started reply, so its words end the user's turn."""
    return replace(prompt, text="\n\n".join(filter(None, [prompt.text, prompt.reply_start])))
