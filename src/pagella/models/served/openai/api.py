"""Asking for a completion, in the dialect of OpenAI's protocol that a server turns out to speak."""

import time

from pagella.core.errors import PagellaError
from pagella.models.served.concurrency import UnansweredError
from pagella.models.served.openai.protocol import Reply
from pagella.models.served.server import RETRIES, BlockedError, Fields, RefusalError, Server

CHAT, COMPLETIONS = "/chat/completions", "/completions"
_PROBE_RETRIES = 2
_PAUSES = (0.5, 2, 8)  # seconds, before asking again for what came back without an answer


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
