"""The HTTP client for every served model: retries, concurrency, and errors that name a remedy."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from math import inf
from queue import SimpleQueue
from threading import Condition, RLock, Thread
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import GenerateRequest, Output, Request, ScoreRequest
from pagella.models.first_token import check_distinct
from pagella.models.served.address import Address, Credentials, find_credentials

if TYPE_CHECKING:
    import openai  # slow to import, and local models do without it

Fields = Mapping[str, Any]
T = TypeVar("T")
Schema = TypeVar("Schema", bound=BaseModel)

# The library retries 408, 409, 429, 5xx and lost connections, and waits as Retry-After says.
RETRIES = 6
_RATE_LIMIT_ROUNDS = 5  # of those retries: two minutes, to outlast a quota
_POST_SECONDS, _GET_SECONDS, _CONNECT_SECONDS = 30 * 60, 60, 10
_MAX_QUOTE = 400  # characters of the server's own words in a message
_FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
_FILTER_MESSAGE = re.compile(
    r"(?is)\A(?!.*\b(account|key|organization)\b)"  # which is no fault of this item's
    r".*(\bflagged\b|content (management )?(filter|policy)|inappropriate|exists risk"
    r"|high risk|(unsafe|sensitive) content|violat.*(polic|guideline))"
)
_MAX_UNANSWERED = 20  # before the server, and not the item, is taken to be at fault


class ServerUnavailable(PagellaError):
    """Nothing answers there, or not yet."""


class InternalServerError(PagellaError):
    """The server took the request, and failed at it."""


class RateLimitError(PagellaError):
    """The requests are too many for now."""


class UnansweredError(PagellaError):
    """The server has no answer for this request, and may well have one for the next."""


class RefusalError(PagellaError):
    """The server will not take the request as it stands, so asking again is useless."""

    def __init__(self, url: str, status: int, reason: str, remedy: str = "") -> None:
        super().__init__(
            f"{url} refused the request ({status}: {reason[:_MAX_QUOTE]}): "
            f"{remedy or _remedy_for_refusal(status, reason)}."
        )
        self.status, self.reason = status, reason

    def mentions(self, field: str) -> bool:
        return re.search(rf"\b{field}\b", self.reason) is not None


class BlockedError(RefusalError):
    """A content filter refuses this text, and may well take the next."""


class Server:
    """A connection to one model on one server."""

    def __init__(self, address: Address, model: str, key: Credentials | None = None) -> None:
        import openai

        self.url, self.model = address.url, model
        self.root = address.url.removesuffix("/v1")  # of the routes outside OpenAI's protocol
        self._credentials = key or find_credentials(address)
        self._key_variable = address.key_variables[1 if address.is_typed else 0]
        self._throttle = Throttle()
        omitted = []
        if not address.is_openai:
            omitted += ["OpenAI-Organization", "OpenAI-Project"]
        if not (address.is_openai or address.is_typed):  # these may hold a secret
            lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            omitted += [line.partition(":")[0].strip() for line in lines]
        self._headers: dict[str, Any] = dict.fromkeys(omitted, openai.omit)
        self._headers["Authorization"] = self._credentials.authorization or openai.omit
        self._client = openai.OpenAI(
            base_url=address.url,
            api_key="unused",  # or else the library would take OPENAI_API_KEY to any host
            default_query=address.query,
            http_client=openai.DefaultHttpxClient(
                trust_env=not address.is_loopback,  # a cluster's proxy cannot reach these ports
                follow_redirects=False,
                event_hooks={"response": [lambda reply: self._throttle.update(reply.status_code)]},
            ),
        )

    def call(self, url: str, body: Fields | None = None, retries: int = RETRIES) -> Any:
        """GET a route, or POST `body` to it. Return the reply's JSON, or else its text."""
        import openai

        timeout = openai.Timeout(_POST_SECONDS if body else _GET_SECONDS, connect=_CONNECT_SECONDS)
        options: Any = {"headers": self._headers, "max_retries": retries, "timeout": timeout}
        # The library's errors are never chained, since they quote the server, keys and all.
        try:
            if body:
                body = {"model": self.model, **body}
                content = self._client.post(url, cast_to=bytes, body=body, options=options)
            else:
                content = self._client.get(url, cast_to=bytes, options=options)
        except openai.APIStatusError as error:
            raise self._status_error(error) from None
        except openai.APIConnectionError as error:
            cause = self.quote(str(error.__cause__ or "") or error.message).rstrip(".")
            message = f"{self.url} does not answer ({cause}): check that it is running."
            raise ServerUnavailable(message) from None
        try:
            return from_json(content)
        except ValueError:
            return content.decode(errors="replace")

    def ask(self, route: str, body: Fields | None, field: str, retries: int = RETRIES) -> Any:
        """Call a route outside OpenAI's protocol, and return one field of its reply."""
        reply = self.call(f"{self.root}/{route}", body, retries)
        if not (isinstance(reply, dict) and field in reply):
            raise self.unexpected(reply)
        return reply[field]

    def is_ready(self) -> bool:
        try:
            self.call(f"{self.root}/health", retries=0)
        except ServerUnavailable:
            return False
        return True

    def call_throttled(self, url: str, body: Fields, retries: int) -> Any:
        """Like `call`, but slow down and keep trying while the server limits the rate."""
        for _ in range(_RATE_LIMIT_ROUNDS - 1):
            with self._throttle.slot(), suppress(RateLimitError):
                return self.call(url, body, retries)
            retries = RETRIES
        with self._throttle.slot():
            return self.call(url, body, retries)

    def parse(self, schema: type[Schema], reply: Any) -> Schema:
        try:
            return schema.model_validate(reply)
        except ValidationError:
            raise self.unexpected(reply) from None

    def unexpected(self, reply: object) -> PagellaError:
        return PagellaError(
            f"{self.url} sent something other than a finished completion ({self.quote(reply)}): "
            "check the address, and the server's log."
        )

    def quote(self, words: object) -> str:
        """Shorten the server's words for a message, and hide any secret in them."""
        return self._credentials.hide(str(words))[:_MAX_QUOTE]

    def close(self) -> None:
        self._client.close()

    def _status_error(self, error: "openai.APIStatusError") -> PagellaError:
        status, body = error.status_code, error.body
        if isinstance(body, dict):
            body = body.get("message") or body.get("detail") or body
        reason = self._credentials.hide(str(body or error.response.reason_phrase)).rstrip(".")
        is_filtered = error.code in _FILTER_CODES or _FILTER_MESSAGE.match(reason[:2000])
        if status in (400, 403, 422) and is_filtered:
            return BlockedError(self.url, status, reason)
        if status in (400, 404, 405, 413, 422):
            return RefusalError(self.url, status, reason)
        error_type = {500: InternalServerError, 503: ServerUnavailable}.get(status, PagellaError)
        if status in (401, 403):
            source = self._credentials.source
            remedy = f"it was sent {source}, so put its key in {self._key_variable}"
        elif status == 429:
            remedy = "lower --concurrency, or try later"
            # A wait that the server names has been made, and a spent credit does not come back.
            if "retry-after" not in error.response.headers and error.code != "insufficient_quota":
                error_type = RateLimitError
        elif error.response.is_redirect:
            remedy = "pass the address that it has moved to"
        elif re.search("context size", reason, re.IGNORECASE):  # llama-server's slots share one
            remedy = "lower --concurrency"
        else:
            remedy = "see the server's log"
        return error_type(f"{self.url} failed ({status}: {reason[:_MAX_QUOTE]}): {remedy}.")


def check_servable(requests: Iterable[Request]) -> None:
    """Refuse the requests that no server can answer."""
    for request in requests:
        if isinstance(request, ScoreRequest) and request.first_token:
            check_distinct(request.continuations)
        elif isinstance(request, GenerateRequest) and request.decoding.beams > 1:
            raise InputError(
                "A server cannot do beam search: pass --beams 1, or use a transformers model."
            )


def _remedy_for_refusal(status: int, reason: str) -> str:
    if status in (404, 405):
        return "check -m, and that --endpoint has the whole path, which often ends in /v1"
    if re.search("chat.template", reason, re.IGNORECASE) and "kwargs" not in reason:
        return "pass --no-chat for a model without a chat template"
    if re.search("context|too (long|large)", reason, re.IGNORECASE):
        return "lower --max-tokens, or serve the model with a larger window"
    return "change the option that it objects to"


def answer_concurrently(
    answer: Callable[[Request], Output], requests: Mapping[str, Request], concurrency: int
) -> Iterator[tuple[str, Output]]:
    """Start the requests in order, and yield each key with its output as it arrives.

    After a failure no request starts, those in flight are still yielded, and then it is raised.
    The threads are daemons: Ctrl-C would have to wait minutes for a ThreadPoolExecutor's.
    """
    finished: SimpleQueue[tuple[str, Output | Exception]] = SimpleQueue()
    waiting, running = iter(requests), 0
    failures: list[tuple[str, Exception]] = []
    unanswered: list[tuple[str, Exception]] = []

    def run(key: str) -> None:
        try:
            finished.put((key, answer(requests[key])))
        except Exception as error:
            finished.put((key, error))

    while True:
        if not failures and len(unanswered) < _MAX_UNANSWERED:
            for key in islice(waiting, concurrency - running):
                Thread(target=run, args=[key], daemon=True).start()
                running += 1
        if not running:
            break
        key, outcome = finished.get()
        running -= 1
        if isinstance(outcome, UnansweredError):
            unanswered.append((key, outcome))
        elif isinstance(outcome, Exception):
            failures.append((key, outcome))
        else:
            yield key, outcome
    if errors := failures or unanswered:
        raise _with_item_name(*errors[0])


def _with_item_name(key: str, error: Exception) -> Exception:
    if isinstance(error, InputError):
        return InputError(f"Item {key}: {error}")
    if isinstance(error, PagellaError):
        remedy = "Finished answers are kept, and the same command resumes."
        return PagellaError(f"Item {key}: {error} {remedy}")
    return error


class shared_property(cached_property[T]):
    """A cached property that one thread computes, while the others that want it wait."""

    _lock = RLock()

    def __get__(self, instance: object, owner: Any = None) -> T:  # type: ignore[override]
        with self._lock:
            return super().__get__(instance, owner)


class Throttle:
    """A limit on the requests in flight. It halves at each 429, and grows back slowly."""

    def __init__(self) -> None:
        self._changed, self._running, self._limit = Condition(), 0, inf

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._running + 1 <= self._limit)
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def update(self, status: int) -> None:
        with self._changed:
            if status == 429:
                self._limit = max(min(self._limit, self._running) / 2, 1)
            elif status == 200:
                self._limit += 1 / self._limit
