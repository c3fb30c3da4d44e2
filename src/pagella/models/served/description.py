"""Finding out which program a server is, and what it reports of its model."""

from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, Literal

from pagella.core import cache
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError, listing
from pagella.core.requests import Identity
from pagella.models.served.llama.client import LlamaApi
from pagella.models.served.llama.template import template_identity, template_traits
from pagella.models.served.recognition import is_near
from pagella.models.served.server import Server, ServerUnavailable

_REPLIES_VERSION = 2  # of the rules that tell a finished reply from one that was cut off
_FINGERPRINT_TEXT = "Nel mezzo del cammin di nostra vita mi ritrovai per una"


@dataclass(frozen=True)
class Description:
    program: Literal["llama.cpp", "ollama", "other"] = "other"
    name: str | None = None  # of its model, where the server would answer to any
    identity: Identity = field(default_factory=dict)
    capabilities: dict[str, Any] = field(default_factory=dict)
    root: str | None = None  # a checksum of the weights' path, where the server reports it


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
    return Description(identity={"replies": _REPLIES_VERSION}, capabilities=capabilities, root=root)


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
    name = identity["file"] if client.model.id == properties.model_path else client.model.id
    return Description("llama.cpp", str(name), identity, capabilities)


def _fingerprint(client: LlamaApi, identity: Identity) -> str:
    """Checksum the model's predictions, since two checkpoints of a model have the same size."""
    tokens = client.tokenize(_FINGERPRINT_TEXT, add_special=True)
    logprobs = sorted(token.logprob for token in client.next_tokens(tokens, 8, cached=False))
    key = f"predictions of {digest(identity)}"
    predictions: list[list[float]] = cache.get(key) or []
    for earlier in predictions:  # rounding noise must not make another model of it
        if all(map(is_near, earlier, logprobs)):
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
