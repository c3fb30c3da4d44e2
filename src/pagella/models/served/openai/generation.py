"""Generating a reply by the run's settings, and not by the server's defaults."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pagella.core.errors import InputError
from pagella.core.replies import has_thought, stop_position
from pagella.core.requests import Decoding, Generated, GenerateRequest, Prompt, marked
from pagella.data.pictures import cache_path, data_url
from pagella.models.served.openai.api import CHAT, COMPLETIONS, OpenAIApi, Reply
from pagella.models.served.server import Fields, InternalServerError, RefusalError

# Not in OpenAI's protocol, and some servers drop in silence what they do not know.
_EXTENSIONS = {"repetition_penalty": "--repetition-penalty", "min_tokens": "--preset paper"}
# As vLLM and SGLang spell it, then as hosted APIs do.
_THINKING_SWITCHES: dict[bool, list[Fields]] = {
    True: [{"chat_template_kwargs": {"enable_thinking": True}}, {"reasoning_effort": "medium"}],
    False: [{"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"}],
}
_PROBE = "Quanto fa 17 per 23?"
_FILLER = "Leggi con attenzione. " * 8
_MAX_CHARACTERS_PER_TOKEN = 5
_MIN_TOKENS_PER_PICTURE = 4
_MIN_ROOM = 256  # tokens


@dataclass(frozen=True)
class Generator:
    api: OpenAIApi
    switch: Fields  # the fields that turn this server's thinking on or off

    @classmethod
    def probe(cls, api: OpenAIApi, request: GenerateRequest) -> "Generator":
        """Try the server, and refuse any setting that it would not follow."""
        thinking, trial = request.prompt.thinking, probe_request(request)
        generator = cls(api, {}) if thinking is None else cls.find_switch(api, trial, thinking)
        if generator is None:
            raise InputError(
                f"The model at {api.url} thinks in spite of --no-thinking: leave that out, "
                "or turn thinking off in the server."
            )
        for name in _extensions(request.decoding):
            with suppress(RefusalError):  # a server that checks a value knows the field
                generator.complete(trial, **{name: -1})
                raise InputError(f"{api.url} ignores {name}: leave out {_EXTENSIONS[name]}.")
        if request.prompt.pictures:
            generator.check_vision(trial, request.prompt.pictures[0])
        return generator

    @classmethod
    def find_switch(cls, api: OpenAIApi, trial: GenerateRequest, think: bool) -> "Generator | None":
        """Find the fields that turn thinking on or off. None if the model thinks regardless."""
        switches, refusals = _THINKING_SWITCHES[think], []
        # Unless the user chose, a server gets a switch only if it needs one.
        switches = [{}, *switches] if trial.prompt.thinking is None else [*switches, {}]
        for switch in switches:
            try:
                reply = cls(api, switch).complete(trial)
            except RefusalError as refusal:
                refusals.append(refusal)
                continue
            if think or not (reply.hidden_tokens or has_thought(Generated("", reply.raw_text))):
                return cls(api, switch)
        if len(refusals) == len(switches):
            raise refusals[0]
        return None

    def check_vision(self, trial: GenerateRequest, picture: str) -> None:
        """Refuse a server that drops pictures, which only its count of tokens shows."""
        remedy = "serve a vision-language model, or leave those questions out with --skip-pictures"
        prompt = replace(trial.prompt, text=marked([picture]) + _PROBE, pictures=(picture,))
        without = self.complete(trial, max_tokens=1).prompt_tokens
        try:
            with_picture = self.complete(replace(trial, prompt=prompt), max_tokens=1).prompt_tokens
        except (RefusalError, InternalServerError) as error:
            raise InputError(f"The server takes no picture: {remedy}. {error}") from None
        if not without:
            raise InputError(
                f"{self.api.url} does not count tokens, so nothing shows that it reads a "
                f"picture: {remedy}."
            )
        if (with_picture or 0) < without + _MIN_TOKENS_PER_PICTURE:
            raise InputError(f"The model at {self.api.url} ignores pictures: {remedy}.")

    def generate(self, request: GenerateRequest) -> Generated:
        reply = self._complete_within_window(request)
        text = reply.raw_text
        # The server gets no stop strings, since it would match them inside a think block too.
        stop = stop_position(text, request.decoding.stop)
        return Generated(
            prompt=prompt_as_sent(request.prompt),
            text=text[:stop],
            cut_off=stop is None and not reply.is_finished,
            tokens=reply.completion_tokens or 0,
            truncated=self.was_truncated(request, reply.prompt_tokens or 0),
            path="endpoint",
            prompt_tokens=reply.prompt_tokens or 0,
            hidden_tokens=reply.hidden_tokens,
            overran=stop is not None and not reply.is_finished,
        )

    def _complete_within_window(self, request: GenerateRequest) -> Reply:
        """Halve the room to think while it is refused, since few servers tell their window."""
        room, limit = request.decoding.room, request.decoding.max_tokens - request.decoding.room
        while room:
            try:
                return self.complete(request, max_tokens=limit + room)
            except RefusalError as refusal:
                if not re.search("context|tokens|too (long|large)", refusal.reason, re.IGNORECASE):
                    raise
            room = room // 2 if room > _MIN_ROOM else 0
        return self.complete(request, max_tokens=limit)

    def complete(self, request: GenerateRequest, **changes: Any) -> Reply:
        prompt, decoding = request.prompt, request.decoding
        fields: dict[str, Any] = {"max_tokens": decoding.max_tokens, **_extensions(decoding)}
        fields["temperature"] = decoding.temperature
        if decoding.top_p < 1:
            fields["top_p"] = decoding.top_p
        if prompt.chat is False:
            fields["prompt"] = prompt_as_sent(prompt)
        else:
            fields |= {"messages": _messages(prompt), **self.switch}
        optional = {name: value for name, value in _defaults(request).items() if name not in fields}
        route = COMPLETIONS if prompt.chat is False else CHAT
        reply = self.api.complete(route, fields | changes, optional)
        if route == COMPLETIONS and reply.system_fingerprint == "fp_ollama":
            raise InputError(
                f"Ollama wraps plain text in its chat template at {self.api.url}: leave out "
                "--no-chat, or pass Ollama's own address, where its /api routes are in reach."
            )
        return reply

    def was_truncated(self, request: GenerateRequest, prompt_tokens: int) -> bool:
        """Whether the server silently cut the prompt, which only its count of tokens shows.

        A count is suspect if it is low for the text, or as round as a window. It is then put to
        the test: a server that has cut a prompt counts no more tokens in a longer one.
        """
        prompt = request.prompt
        is_low = len(prompt.plain()) > _MAX_CHARACTERS_PER_TOKEN * prompt_tokens
        is_round = (prompt_tokens + 4) % 256 <= 8
        if not prompt_tokens or not (is_low or is_round):
            return False
        longer = replace(request, prompt=replace(prompt, text=_FILLER + prompt.text))
        try:
            tokens = max(1, request.decoding.min_tokens)
            return self.complete(longer, max_tokens=tokens).prompt_tokens == prompt_tokens
        except RefusalError:
            return False  # a server that refuses a long prompt does not cut it


def probe_request(request: GenerateRequest) -> GenerateRequest:
    prompt = Prompt(_PROBE, chat=request.prompt.chat, thinking=request.prompt.thinking)
    return GenerateRequest(prompt, replace(request.decoding, max_tokens=64))


def prompt_as_sent(prompt: Prompt) -> str:
    """Show the prompt as it is sent. The server's chat template around it is not known."""
    if prompt.chat is False:
        # A space belongs to the word after it.
        return prompt.plain() if prompt.verbatim else prompt.plain().rstrip(" ")
    turns = _as_chat(prompt).messages()
    return "\n\n".join(f"[{turn['role']}]\n{turn['content']}" for turn in turns)


def _extensions(decoding: Decoding) -> dict[str, float]:
    """The settings outside OpenAI's protocol that differ from their defaults."""
    default = Decoding(decoding.max_tokens)
    values = {name: getattr(decoding, name) for name in _EXTENSIONS}
    return {name: value for name, value in values.items() if value != getattr(default, name)}


def _defaults(request: GenerateRequest) -> dict[str, Any]:
    """Fields that keep a server from using the checkpoint's generation_config.json."""
    fields: dict[str, Any] = {"repetition_penalty": 1.0, "top_p": 1.0}
    # `transformers serve` takes these in a field of its own, and without it may never sample.
    config: dict[str, Any] = {"repetition_penalty": 1.0, "num_beams": 1}
    if request.decoding.temperature > 0:
        fields |= {"seed": request.seed, "top_k": -1, "min_p": 0.0}
        config |= {"do_sample": True, "top_k": 0}
    return fields | {"generation_config": json.dumps(config)}


def _messages(prompt: Prompt) -> list[dict[str, Any]]:
    def part(name: str) -> dict[str, Any]:
        return {"type": "image_url", "image_url": {"url": data_url(cache_path(name))}}

    chat = _as_chat(prompt)
    return chat.messages_in_parts(part) if prompt.pictures else chat.messages()


def _as_chat(prompt: Prompt) -> Prompt:
    """Move a started reply to the end of the user's turn, since few servers can continue one."""
    return replace(prompt, text="\n\n".join(filter(None, [prompt.text, prompt.reply_start])))
