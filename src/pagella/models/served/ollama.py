"""Ollama through its own routes.

Its OpenAI routes wrap plain text in the chat template, leave some sampling to the model's
defaults, and drop the start of a long prompt in silence.
"""

import re
from typing import Any

from pydantic import ValidationError

from pagella.core.errors import InputError
from pagella.models.served.protocol import Reply
from pagella.models.served.server import CHAT, FailureError, Fields, RefusalError, Server

_NEUTRAL = {
    "top_k": 0,
    "min_p": 0.0,
    "typical_p": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repeat_penalty": 1.0,  # no other is passed on, since it would cover only the last tokens
}
_OPTIONS = {
    "max_tokens": "num_predict",
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
}


class Ollama(Server):
    def ask(self, path: str, fields: Fields, optional: Fields, is_probe: bool = False) -> Reply:
        given = {**optional, **fields}
        if given.get("echo"):
            raise RefusalError(self.url, 400, "Ollama does not echo a prompt")
        route = "chat" if path == CHAT else "generate"
        try:
            sent = self.call(f"{self.root}/api/{route}", _request(given))
        except (RefusalError, FailureError) as error:
            if not re.search("exceeds the context|longer than the context", str(error)):
                raise
            reason = "the prompt is longer than Ollama's window"
            remedy = "start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
            raise RefusalError(self.url, 400, reason, remedy) from None
        if not isinstance(sent, dict) or not sent.get("done"):
            raise self.nonsense(sent)
        if sent.get("done_reason") == "load":
            raise InputError("Ollama cannot go on from an empty prompt: use the GGUF file itself.")
        try:
            return Reply.model_validate(_reply(sent))
        except ValidationError:
            raise self.nonsense(sent) from None


def _request(given: Fields) -> Fields:
    options = {own: given[name] for name, own in _OPTIONS.items() if name in given}
    body: dict[str, Any] = {"options": _NEUTRAL | options, "stream": False}
    body |= {"truncate": False, "shift": False}
    if "messages" in given:
        body["messages"] = list(map(_turn, given["messages"]))
    else:
        body |= {"prompt": given["prompt"], "raw": True}
    if switch := given.get("chat_template_kwargs"):
        body["think"] = switch["enable_thinking"]
    if given.get("logprobs"):
        body |= {"logprobs": True, "top_logprobs": given.get("top_logprobs", given["logprobs"])}
    return body


def _turn(turn: Fields) -> Fields:
    """Ollama takes a turn's pictures beside its text, as bare Base64."""
    if isinstance(parts := turn["content"], str):
        return turn
    addresses = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return {
        "role": turn["role"],
        "content": "".join(part.get("text", "") for part in parts),
        "images": [address.partition(",")[2] for address in addresses],
    }


def _reply(sent: Fields) -> Fields:
    message = sent.get("message") or {"content": sent.get("response"), **sent}
    choice = {
        "message": {"content": message.get("content"), "reasoning": message.get("thinking")},
        "finish_reason": sent.get("done_reason"),
        "logprobs": {"content": sent.get("logprobs")},
    }
    read, written = sent.get("prompt_eval_count"), sent.get("eval_count")
    return {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": written}}
