"""One request to a server: its retries, its dialect, and its faults put into words."""

import re
from collections.abc import Mapping
from typing import Any

import httpx2
import openai
from pydantic import BaseModel, Field, ValidationError

from pagella.core.errors import PagellaError
from pagella.models.endpoint.address import Address, find_credentials

CHAT, COMPLETIONS = "/chat/completions", "/completions"
Fields = Mapping[str, Any]

# The library retries 408, 409, 429, 5xx and lost connections, and waits as Retry-After says.
_RETRIES = 6
_TIMEOUT = httpx2.Timeout(30 * 60, connect=10)
_LONGEST_REASON = 400


class Message(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None


class Logprobs(BaseModel):
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None


class Choice(BaseModel):
    message: Message | None = None
    text: str | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = None


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Reply(BaseModel):
    choices: list[Choice] = Field(min_length=1)
    usage: Usage | None = None

    @property
    def choice(self) -> Choice:
        return self.choices[0]

    @property
    def tokens_read(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0

    @property
    def tokens_written(self) -> int:
        return (self.usage and self.usage.completion_tokens) or 0


class RefusalError(PagellaError):
    """The server will not take the request as it stands, so asking again is useless."""

    def __init__(self, url: str, status: int, reason: str) -> None:
        super().__init__(
            f"{url} refused the request ({status}: {reason[:_LONGEST_REASON]}): "
            f"{_remedy(status, reason)}."
        )
        self.status, self.reason = status, reason

    def names(self, field: str) -> bool:
        return re.search(rf"\b{field}\b", self.reason) is not None


class Server:
    def __init__(self, address: Address, model: str) -> None:
        self.url, self._model = address.url, model
        self._credentials = find_credentials(address)
        self._unknown: frozenset[str] = frozenset()  # fields that it has been found to refuse
        headers: dict[str, Any] = {"Authorization": self._credentials.authorization or openai.omit}
        if not address.is_openai:
            headers |= {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        self._headers = headers
        self._client = openai.OpenAI(
            base_url=address.url,
            api_key="unused",  # or else the library would take OPENAI_API_KEY to any host
            default_query=address.query,
            max_retries=_RETRIES,
            timeout=_TIMEOUT,
            # A cluster's HTTP_PROXY cannot reach this machine's own ports.
            http_client=openai.DefaultHttpxClient(
                trust_env=not address.is_loopback, follow_redirects=False
            ),
        )

    def check_reachable(self) -> None:
        """A mistyped address should not take all the retries that a busy server deserves."""
        try:
            options: openai.RequestOptions = {"headers": self._headers, "max_retries": 2}
            self._client.get("/models", cast_to=httpx2.Response, options=options)
        except openai.APIStatusError:
            return  # something listens, and not every server lists its models
        except openai.APIConnectionError as error:
            raise self._silence(error) from None

    def ask(self, path: str, fields: Fields, optional: Fields) -> Reply:
        """`optional` fields only restate a default, so one that is refused by name is left out."""
        unknown = self._unknown
        while True:
            body = {name: value for name, value in optional.items() if name not in unknown}
            body |= fields
            if "max_tokens" in unknown and path == CHAT:
                body["max_completion_tokens"] = body.pop("max_tokens")
            try:
                reply = self._post(path, body)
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

    def close(self) -> None:
        self._client.close()

    def _post(self, path: str, body: Fields) -> Reply:
        # The library's errors are never chained, since they quote the server, keys and all.
        try:
            response = self._client.post(
                path,
                cast_to=httpx2.Response,
                body={"model": self._model, **body},
                options={"headers": self._headers},
            )
        except openai.APIStatusError as error:
            raise self._fault(error) from None
        except openai.APIConnectionError as error:
            raise self._silence(error) from None
        try:
            reply = Reply.model_validate_json(response.content)
        except ValidationError:
            raise self._nonsense(response) from None
        choice = reply.choice
        missing = (choice.message if path == CHAT else choice.text) is None
        if missing or choice.finish_reason in ("abort", "error"):
            raise self._nonsense(response)
        return reply

    def _fault(self, error: openai.APIStatusError) -> PagellaError:
        status, body = error.status_code, error.body
        if isinstance(body, dict):
            body = body.get("message") or body.get("detail") or body
        reason = self._credentials.hide(str(body or error.response.reason_phrase)).rstrip(".")
        if status in (400, 404, 405, 413, 422):
            return RefusalError(self.url, status, reason)
        if status in (401, 403):
            remedy = f"it was sent {self._credentials.source}, so put its key in PAGELLA_API_KEY"
        elif status == 429:
            remedy = "lower --concurrency, or try later"
        elif error.response.is_redirect:
            remedy = "pass the address that it has moved to"
        else:
            remedy = "see the server's log"
        return PagellaError(f"{self.url} failed ({status}: {reason[:_LONGEST_REASON]}): {remedy}.")

    def _silence(self, error: openai.APIConnectionError) -> PagellaError:
        cause = self._credentials.hide(str(error.__cause__ or "") or error.message).rstrip(".")
        return PagellaError(f"{self.url} does not answer ({cause}): check that it is running.")

    def _nonsense(self, response: httpx2.Response) -> PagellaError:
        start = self._credentials.hide(response.text)[:_LONGEST_REASON]
        return PagellaError(
            f"{self.url} sent something other than a finished completion ({start}): "
            "check the address, and the server's log."
        )


def _remedy(status: int, reason: str) -> str:
    if status in (404, 405):
        return "check -m, and that --endpoint has the whole path, which often ends in /v1"
    if re.search("chat.template", reason, re.IGNORECASE) and "kwargs" not in reason:
        return "pass --no-chat for a model without a chat template"
    if re.search("context|too (long|large)", reason, re.IGNORECASE):
        return "lower --max-tokens, or serve the model with a larger window"
    return "change the option that it objects to"
