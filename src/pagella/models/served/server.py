"""One request to a server: its retries, its dialect, and its faults put into words."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import httpx2
import openai
from pydantic import ValidationError

from pagella.core.errors import PagellaError
from pagella.models.served.address import Address, Credentials, find_credentials
from pagella.models.served.pool import UnansweredError
from pagella.models.served.protocol import Choice, Message, Reply
from pagella.models.served.throttle import Throttle

CHAT, COMPLETIONS = "/chat/completions", "/completions"
Fields = Mapping[str, Any]

# The library retries 408, 409, 429, 5xx and lost connections, and waits as Retry-After says.
_RETRIES, _FEW_RETRIES = 6, 2
_TIMEOUT = httpx2.Timeout(30 * 60, connect=10)
_TIMEOUT_TO_TELL = httpx2.Timeout(60, connect=10)
_LONGEST_REASON = 400
_ROUNDS_OF_RETRIES = 5  # where the requests are too many: two minutes, to outlast a quota
_PAUSES = (0.5, 2, 8)  # seconds, before asking again for what came back without an answer
_FILTERS = ("content_filter", "content_policy_violation", "invalid_prompt")  # as an error's code
_FILTERED = re.compile(
    r"(?is)\A(?!.*\b(account|key|organization)\b)"  # which is no fault of this item's
    r".*(\bflagged\b|content (management )?(filter|policy)|inappropriate|exists risk"
    r"|high risk|(unsafe|sensitive) content|violat.*(polic|guideline))"
)
_OUTPUT_LIMIT = re.compile("output limit was reached", re.IGNORECASE)


class ServerUnavailable(PagellaError):
    """Nothing answers there, or not yet."""


class FailureError(PagellaError):
    """The server took the request, and failed at it."""


class RefusalError(PagellaError):
    """The server will not take the request as it stands, so asking again is useless."""

    def __init__(self, url: str, status: int, reason: str, remedy: str = "") -> None:
        super().__init__(
            f"{url} refused the request ({status}: {reason[:_LONGEST_REASON]}): "
            f"{remedy or _remedy(status, reason)}."
        )
        self.status, self.reason = status, reason

    def names(self, field: str) -> bool:
        return re.search(rf"\b{field}\b", self.reason) is not None


class BlockedError(RefusalError):
    """A content filter refuses this text, and may well take the next."""


class RateLimitError(PagellaError):
    """The requests are too many for now."""


class Server:
    def __init__(self, address: Address, model: str, key: Credentials | None = None) -> None:
        self.url, self.model = address.url, model
        self.root = address.url.removesuffix("/v1")  # of the routes that are a program's own
        self._credentials = key or find_credentials(address)
        self._key_variable = address.key_variables[address.is_typed]
        self._throttle = Throttle()
        self.replies_from: str | None = None  # the model that its replies name
        self._unknown: frozenset[str] = frozenset()  # fields that it has been found to refuse
        headers: dict[str, Any] = {"Authorization": self._credentials.authorization or openai.omit}
        if not address.is_openai:
            headers |= {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        if not (address.is_openai or address.is_typed):  # the library's own may hold a secret
            lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            headers = {line.partition(":")[0].strip(): openai.omit for line in lines} | headers
        self._headers = headers
        self._client = openai.OpenAI(
            base_url=address.url,
            api_key="unused",  # or else the library would take OPENAI_API_KEY to any host
            default_query=address.query,
            max_retries=_RETRIES,
            timeout=_TIMEOUT,
            # A cluster's HTTP_PROXY cannot reach this machine's own ports.
            http_client=openai.DefaultHttpxClient(
                trust_env=not address.is_loopback,
                follow_redirects=False,
                event_hooks={"response": [lambda sent: self._throttle.note(sent.status_code)]},
            ),
        )

    def call(self, url: str, body: Fields | None = None, retries: int = _RETRIES) -> Any:
        """The JSON at a route of the server's own, or None. With a body, it is a POST."""
        try:
            return self._send(url, body, retries).json()
        except ValueError:
            return None

    def ask(self, path: str, fields: Fields, optional: Fields, is_probe: bool = False) -> Reply:
        """`optional` fields only restate a default, so one that is refused by name is left out.

        A probe takes whatever reply comes.
        """
        unknown = self._unknown
        while True:
            body = {name: value for name, value in optional.items() if name not in unknown}
            body |= fields
            if "max_tokens" in unknown and path == CHAT:
                body["max_completion_tokens"] = body.pop("max_tokens")
            try:
                reply = (
                    self._reply(path, body, _FEW_RETRIES) if is_probe else self._answer(path, body)
                )
            except RefusalError as refusal:
                named = {name for name in optional if refusal.names(name)}
                if path == CHAT and refusal.names("max_completion_tokens"):
                    named.add("max_tokens")
                if named <= unknown:
                    raise
                unknown |= named
            else:
                self._unknown |= unknown  # only now, since a refusal may quote sound fields too
                return reply

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def nonsense(self, sent: object) -> PagellaError:
        start = self._credentials.hide(str(sent))[:_LONGEST_REASON]
        return PagellaError(
            f"{self.url} sent something other than a finished completion ({start}): "
            "check the address, and the server's log."
        )

    def _answer(self, path: str, body: Fields) -> Reply:
        for pause in (*_PAUSES, None):
            reply = self._reply(path, body)
            if reply.choice.is_filtered:
                raise BlockedError(self.url, 200, "its content filter stopped the reply")
            if reply.is_an_answer:
                return reply
            if pause:
                time.sleep(pause)
        ending = self._credentials.hide(str(reply.choice.finish_reason))[:_LONGEST_REASON]
        raise UnansweredError(
            f"{self.url} keeps sending no answer (its finish_reason is {ending}): try later."
        )

    def _reply(self, path: str, body: Fields, retries: int = _RETRIES) -> Reply:
        try:
            response = self._send_in_turn(path, body, retries)
            reply = Reply.model_validate_json(response.content)
        except ValidationError:
            raise self.nonsense(response.text) from None
        except RefusalError as refusal:
            if not _OUTPUT_LIMIT.search(refusal.reason):
                raise
            return Reply(choices=[Choice(message=Message(), finish_reason="length")])
        self.replies_from = self.replies_from or reply.model
        if reply.model not in (None, "", self.replies_from):
            raise PagellaError(
                f"{self.url} answered as {self.replies_from!s:.80}, and now as "
                f"{reply.model!s:.80}: name one model with -m."
            )
        return reply

    def _send_in_turn(self, path: str, body: Fields, retries: int) -> httpx2.Response:
        for _ in range(_ROUNDS_OF_RETRIES - 1):
            with self._throttle.turn(), suppress(RateLimitError):
                return self._send(path, body, retries)
            retries = _RETRIES
        with self._throttle.turn():
            return self._send(path, body, retries)

    def _send(self, url: str, body: Fields | None, retries: int) -> httpx2.Response:
        options: openai.RequestOptions = {"headers": self._headers, "max_retries": retries}
        # The library's errors are never chained, since they quote the server, keys and all.
        try:
            if body is None:
                options["timeout"] = _TIMEOUT_TO_TELL
                return self._client.get(url, cast_to=httpx2.Response, options=options)
            body = {"model": self.model, **body}
            return self._client.post(url, cast_to=httpx2.Response, body=body, options=options)
        except openai.APIStatusError as error:
            raise self._fault(error) from None
        except openai.APIConnectionError as error:
            raise self._silence(error) from None

    def _fault(self, error: openai.APIStatusError) -> PagellaError:
        status, body = error.status_code, error.body
        if isinstance(body, dict):
            body = body.get("message") or body.get("detail") or body
        reason = self._credentials.hide(str(body or error.response.reason_phrase)).rstrip(".")
        if status in (400, 403, 422) and (error.code in _FILTERS or _FILTERED.match(reason[:2000])):
            return BlockedError(self.url, status, reason)
        if status in (400, 404, 405, 413, 422):
            return RefusalError(self.url, status, reason)
        if status in (401, 403):
            remedy = (
                f"it was sent {self._credentials.source}, so put its key in {self._key_variable}"
            )
        elif status == 429:
            remedy = "lower --concurrency, or try later"
        elif error.response.is_redirect:
            remedy = "pass the address that it has moved to"
        elif re.search("context size", reason, re.IGNORECASE):  # llama-server's slots share one
            remedy = "lower --concurrency"
        else:
            remedy = "see the server's log"
        kind = {500: FailureError, 503: ServerUnavailable}.get(status, PagellaError)
        # A wait that the server names has been made, and a spent credit does not come back.
        will_pass = (
            "retry-after" not in error.response.headers and error.code != "insufficient_quota"
        )
        kind = RateLimitError if status == 429 and will_pass else kind
        return kind(f"{self.url} failed ({status}: {reason[:_LONGEST_REASON]}): {remedy}.")

    def _silence(self, error: openai.APIConnectionError) -> PagellaError:
        cause = self._credentials.hide(str(error.__cause__ or "") or error.message).rstrip(".")
        return ServerUnavailable(f"{self.url} does not answer ({cause}): check that it is running.")


def _remedy(status: int, reason: str) -> str:
    if status in (404, 405):
        return "check -m, and that --endpoint has the whole path, which often ends in /v1"
    if re.search("chat.template", reason, re.IGNORECASE) and "kwargs" not in reason:
        return "pass --no-chat for a model without a chat template"
    if re.search("context|too (long|large)", reason, re.IGNORECASE):
        return "lower --max-tokens, or serve the model with a larger window"
    return "change the option that it objects to"
