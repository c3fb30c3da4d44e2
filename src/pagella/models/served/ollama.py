"""Ollama, through its own routes, with requests and replies translated from and to OpenAI's.

Its OpenAI routes wrap plain text in the chat template, leave some sampling to the model's
defaults, and drop the start of a long prompt in silence.
"""

import re
from typing import Any

from pagella.core.errors import InputError
from pagella.models.served.openai.api import CHAT, OpenAIApi, Reply
from pagella.models.served.server import Fields, InternalServerError, RefusalError

_NEUTRAL_SAMPLING = {
    "top_k": 0,
    "min_p": 0.0,
    "typical_p": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repeat_penalty": 1.0,  # no other is passed on, since it would cover only the last tokens
}


class OllamaApi(OpenAIApi):
    def complete(self, route: str, fields: Fields, optional: Fields, probe: bool = False) -> Reply:
        if fields.get("echo"):
            raise RefusalError(self.url, 400, "Ollama does not echo a prompt")
        url = f"{self.server.root}/api/{'chat' if route == CHAT else 'generate'}"
        try:
            reply = self.server.call(url, _translate_request({**optional, **fields}))
        except (RefusalError, InternalServerError) as error:
            if not re.search("exceeds the context|longer than the context", str(error)):
                raise
            reason = "the prompt is longer than Ollama's window"
            remedy = "start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
            raise RefusalError(self.url, 400, reason, remedy) from None
        if not isinstance(reply, dict) or not reply.get("done"):
            raise self.server.unexpected(reply)
        if reply.get("done_reason") == "load":
            raise InputError("Ollama cannot go on from an empty prompt: use the GGUF file itself.")
        return self.server.parse(Reply, _translate_reply(reply))


def _translate_request(fields: Fields) -> Fields:
    options = {name: fields[name] for name in ("temperature", "top_p", "seed") if name in fields}
    options["num_predict"] = fields["max_tokens"]
    body: dict[str, Any] = {"options": _NEUTRAL_SAMPLING | options, "stream": False}
    body |= {"truncate": False, "shift": False}
    if "messages" in fields:
        body["messages"] = list(map(_translate_turn, fields["messages"]))
    else:
        body |= {"prompt": fields["prompt"], "raw": True}
    if switch := fields.get("chat_template_kwargs"):
        body["think"] = switch["enable_thinking"]
    if fields.get("logprobs"):
        body |= {"logprobs": True, "top_logprobs": fields.get("top_logprobs", fields["logprobs"])}
    return body


def _translate_turn(turn: Fields) -> Fields:
    """Ollama takes a turn's pictures beside its text, as bare Base64."""
    if isinstance(parts := turn["content"], str):
        return turn
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return {
        "role": turn["role"],
        "content": "".join(part.get("text", "") for part in parts),
        "images": [url.partition(",")[2] for url in urls],
    }


def _translate_reply(reply: Fields) -> Fields:
    message = reply.get("message") or {"content": reply.get("response"), **reply}
    choice = {
        "message": {"content": message.get("content"), "reasoning": message.get("thinking")},
        "finish_reason": reply.get("done_reason"),
        "logprobs": {"content": reply.get("logprobs")},
    }
    read, written = reply.get("prompt_eval_count"), reply.get("eval_count")
    return {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": written}}
