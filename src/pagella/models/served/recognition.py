"""Finding out which program a server is, and which weights it serves.

llama.cpp and Ollama identify their weights. For other servers the run keeps the replies to a few
fixed probes, and a model counts as another only if replies that were stable are stably different.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from pagella.core import cache
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError, listing
from pagella.core.requests import Identity
from pagella.models.encoding import Encoder
from pagella.models.served.llama.client import LlamaApi
from pagella.models.served.llama.tokenizer import template_identity, template_traits
from pagella.models.served.openai.api import CHAT, COMPLETIONS, OpenAIApi
from pagella.models.served.server import Server, ServerUnavailable
from pagella.models.served.sglang import SglangApi
from pagella.models.served.vllm.client import VllmApi
from pagella.models.served.vllm.tokenizer import Tokenizer

TOKEN_APIS = {"vllm": VllmApi, "sglang": SglangApi}  # by `owned_by` in /v1/models
_REPLIES_VERSION = 2  # of the rules that tell a finished reply from one that was cut off
_FINGERPRINT_TEXT = "Nel mezzo del cammin di nostra vita mi ritrovai per una"
# Open questions, on which two checkpoints of one training soon part.
PROBES = (
    "Inventa il titolo e la prima frase di un romanzo.",
    "Continua: Nel cassetto, sotto le chiavi, c'era",
    "Scrivi otto parole a caso.",
    "Descrivi un colore che non esiste.",
)
_TOKENS, _TOKENS_TO_THINK = 24, 1024  # the latter where a thought is not shown
_TOLERANCE = 0.02  # in a log-probability, between two passes of the same weights
_CONFIRMATIONS = 3  # equal replies, before one counts as the new one


@dataclass(frozen=True)
class Description:
    program: Literal["llama.cpp", "ollama", "vllm", "sglang", "other"] = "other"
    name: str | None = None  # of its model, where the server would answer to any
    identity: Identity = field(default_factory=dict)
    capabilities: dict[str, Any] = field(default_factory=dict)
    root: str | None = None  # a checksum of the weights' path, where the server reports it
    weights_path: str | None = None

    @property
    def identifies_weights(self) -> bool:
        return self.program in ("llama.cpp", "ollama")


def describe(server: Server, retries: int) -> Description:
    """Ask a server about itself. Raises ServerUnavailable if it is down."""
    models = _entries(_get(server, "/models", retries), "data")
    is_llama = any(model.get("owned_by") == "llamacpp" for model in models)
    if is_llama and _get(server, f"{server.root}/health", retries):
        return _describe_llama(LlamaApi(server))
    version = _get(server, f"{server.root}/api/version", retries).get("version")
    if version and "models" in (tags := _get(server, f"{server.root}/api/tags", retries)):
        return _describe_ollama(server.model, version, _entries(tags, "models"))
    model = next((model for model in models if model.get("id") == server.model), {})
    root, window = model.get("root") and digest(model["root"])[:8], model.get("max_model_len")
    capabilities = {"window": window} if isinstance(window, int) else {}
    plain = Description("other", None, {"replies": _REPLIES_VERSION}, capabilities, root)
    base = next((base for base in models if base.get("id") == model.get("parent")), model)
    if base.get("owned_by") in TOKEN_APIS and isinstance(base.get("max_model_len"), int):
        try:
            return _with_token_routes(plain, server, base)
        except ServerUnavailable:
            raise
        except PagellaError:
            pass  # a gateway that passes on only OpenAI's routes
    return plain


def _with_token_routes(plain: Description, server: Server, base: dict[str, Any]) -> Description:
    """Describe vLLM or SGLang. `base` is the model's entry in /v1/models, or its adapter's base."""
    program, window, path = base["owned_by"], base["max_model_len"], base.get("root")
    if not (client := TOKEN_APIS[program](server)).takes_tokens():
        return plain
    tokenizer = Tokenizer(client, path)
    encoder = Encoder(tokenizer, window)
    identity = plain.identity | {"bos": encoder.supplies_bos or None, "window": window}
    capabilities = {"window": window}
    if tokenizer.keeps_chats or not tokenizer.has_template:
        identity["template"] = encoder.template.checksum
        capabilities |= {"thinks": encoder.template.thinks, "chats": tokenizer.keeps_chats}
        capabilities["scores_chats"] = True
    return Description(program, None, identity, capabilities, plain.root, path)


def _describe_llama(client: LlamaApi) -> Description:
    properties = client.properties  # first, since this makes a router load the model
    identity = {
        "file": PureWindowsPath(properties.model_path).name,  # which knows both separators
        "bytes": client.model.size,
        "llama.cpp": properties.build_info,
        "window": properties.window,
        "template": digest(properties.chat_template)[:8],
    }
    identity["weights"] = _fingerprint(client, identity)
    traits = template_traits(properties)
    identity |= template_identity(traits)
    if "<|end|>" in properties.chat_template and not traits.reasoning:
        identity["reasoning"] = "none"  # records without this misread the model as gpt-oss
    capabilities = {"thinks": traits.thinks, "chats": traits.chats, "window": properties.window}
    capabilities["scores_chats"] = True
    name = identity["file"] if client.model.id == properties.model_path else client.model.id
    return Description("llama.cpp", str(name), identity, capabilities)


def _fingerprint(client: LlamaApi, identity: Identity) -> str:
    """Checksum the model's predictions, since two checkpoints of a model have the same size."""
    tokens = client.tokenize(_FINGERPRINT_TEXT, add_special=True)
    logprobs = sorted(token.logprob for token in client.next_tokens(tokens, 8, cached=False))
    key = f"predictions of {digest(identity)}"
    predictions: list[list[float]] = cache.get(key) or []
    for earlier in predictions:  # rounding noise must not make another model of it
        if all(map(_is_near, earlier, logprobs)):
            return digest(earlier)[:8]
    logprobs = [round(logprob, 2) for logprob in logprobs]
    cache.put(key, [*predictions, logprobs])
    return digest(logprobs)[:8]


def _describe_ollama(name: str, version: str, models: list[dict[str, Any]]) -> Description:
    for model in models:
        if str(model.get("name")).lower() in (name.lower(), f"{name}:latest".lower()):
            identity = {"ollama": version, "digest": str(model.get("digest"))[:12]}
            return Description("ollama", identity=identity)
    names = listing(model.get("name") for model in models) or "none"
    raise InputError(f"Ollama has no model {name} (it has {names}): check -m, or pull it.")


def _get(server: Server, url: str, retries: int) -> dict[str, Any]:
    """GET a route that not every server has."""
    try:
        page = server.call(url, retries=retries)
    except ServerUnavailable:
        raise
    except PagellaError:
        return {}
    return page if isinstance(page, dict) else {}


def _entries(page: dict[str, Any], name: str) -> list[dict[str, Any]]:
    entries = page[name] if isinstance(page.get(name), list) else []
    return [entry for entry in entries if isinstance(entry, dict)]


@dataclass(frozen=True)
class ServedModel:
    """An entry of a run's served.json. What varied between two replies is None."""

    origin: str
    told: dict[str, str]  # checksums of the labels that the server and its address give it
    texts: list[str | None]  # a checksum of the reply to each probe
    logprobs: list[float | None]  # of each reply's first token
    weights: str | None  # as its evaluations' signatures have it


class Prober:
    """Puts the probes to a server, no more often than is needed."""

    def __init__(self, api: OpenAIApi, labels: dict[str, str]) -> None:
        self._api, self._labels, self._max_tokens = api, labels, _TOKENS
        self._replies: dict[str, list[dict[str, Any]]] = {probe: [] for probe in PROBES}

    @property
    def labels(self) -> dict[str, str]:
        """A hosted API's replies also name the release that an alias stands for."""
        model = self._api.reported_model if self._route else None
        return self._labels | ({"model": digest(model)[:8]} if model else {})

    def measure(self, feature: str) -> list[Any]:
        """Get each probe's "text" or "logprob", or None where two replies disagree."""
        return [self._stable_value(probe, feature, 2) for probe in PROBES] if self._route else []

    def matches(self, model: ServedModel) -> bool:
        if any(self.labels.get(name, value) != value for name, value in model.told.items()):
            return False
        for feature, values in ("text", model.texts), ("logprob", model.logprobs):
            pairs = zip(PROBES, values, strict=False)
            changes = sum(self._has_changed(probe, feature, value) for probe, value in pairs)
            if 2 * changes >= len(PROBES):
                return False
        return True

    def _has_changed(self, probe: str, feature: str, earlier: Any) -> bool:
        if earlier is None or _is_near(self._stable_value(probe, feature, 1), earlier):
            return False
        return self._stable_value(probe, feature, _CONFIRMATIONS) is not None

    def _stable_value(self, probe: str, feature: str, times: int) -> Any:
        replies = self._replies[probe]
        while len(replies) < times:
            replies.append(self._ask(self._route or CHAT, probe))
        first, *others = (reply.get(feature) for reply in replies[:times])
        return first if all(_is_near(other, first) for other in others) else None

    @cached_property
    def _route(self) -> str | None:
        for route in CHAT, COMPLETIONS:
            with suppress(PagellaError):
                self._replies[PROBES[0]].append(self._ask(route, PROBES[0]))
                return route
        return None  # the run's own requests will fail with the reason, if they do

    def _ask(self, route: str, probe: str) -> dict[str, Any]:
        turns = [{"role": "user", "content": probe}]
        fields: dict[str, Any] = {"messages": turns} if route == CHAT else {"prompt": probe}
        fields["max_tokens"] = self._max_tokens
        optional = {"temperature": 0, "seed": 0, "logprobs": True if route == CHAT else 1}
        reply = self._api.complete(route, fields, optional, probe=True)
        if not reply.has_answer or reply.is_filtered:
            return {}
        if not reply.raw_text and not reply.is_finished and self._max_tokens == _TOKENS:
            self._max_tokens = _TOKENS_TO_THINK
            return self._ask(route, probe)
        checksum = digest(reply.raw_text)[:8] if reply.raw_text else None
        return {"text": checksum, "logprob": reply.first_logprob}


def identify_weights(run: Path, origin: str, prober: Prober, keep: bool) -> str | None:
    """Match the served model with one that the run has met, or name it anew. `keep` stores it."""
    stored = _read_models(run)
    candidates = [model for model in reversed(stored) if model.origin == origin]
    model = match = next(filter(prober.matches, candidates), None)
    if model is None or not model.texts:  # it is new, or answered no probe when it was
        texts, logprobs = prober.measure("text"), prober.measure("logprob")
        weights = model.weights if model else digest(prober.labels, texts, len(candidates))[:8]
        if not candidates and any(run.glob("*/manifest.json")):
            weights = None  # a run that never probed its model takes this one for it
        model = ServedModel(origin, prober.labels, texts, logprobs, weights)
    if keep and model not in candidates[:1]:
        models = [*(other for other in stored if other != match), model]
        content = TypeAdapter(list[ServedModel]).dump_json(models, indent=1)
        cache.write_whole(run / "served.json", [content, b"\n"])
    return model.weights


def last_weights(run: Path, origin: str) -> str | None:
    """Name the model that the run last met at a server that is now down."""
    return {model.origin: model.weights for model in _read_models(run)}.get(origin)


def _read_models(run: Path) -> list[ServedModel]:
    if not (path := run / "served.json").exists():
        return []
    try:
        return TypeAdapter(list[ServedModel]).validate_json(path.read_bytes())
    except ValidationError:
        raise PagellaError(f"{path} is damaged: restore it, or choose another --out.") from None


def _is_near(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return abs(first - second) < _TOLERANCE
    return bool(first == second)
