"""Which program a server is, and what it tells of its model."""

from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, Literal

from pagella.core import cache
from pagella.core.digests import digest
from pagella.core.errors import InputError, PagellaError, listing
from pagella.core.requests import Identity
from pagella.models.served.llama.client import Client
from pagella.models.served.recognition import is_near
from pagella.models.served.server import Server, ServerUnavailable

# These end a reply for no reason but OpenAI's. Other servers' replies were once misread as
# finished, so their identity names the reading, and those records are not reused.
_REGULAR = ("vllm", "sglang")
_READING = 2
_PROBE = "Nel mezzo del cammin di nostra vita mi ritrovai per una"


@dataclass(frozen=True)
class Description:
    program: Literal["llama.cpp", "ollama", "other"] = "other"
    name: str | None = None  # of its model, where the server would answer to any
    identity: Identity = field(default_factory=dict)
    capabilities: dict[str, Any] = field(default_factory=dict)
    root: str | None = None  # a checksum of the weights' own path, where the server tells it


def describe(server: Server, retries: int) -> Description:
    """Raises SilenceError if the server is not there to tell."""
    models = _entries(_told(server, "/models", retries), "data")
    owners = {str(model.get("owned_by")) for model in models}
    if "llamacpp" in owners and _told(server, f"{server.root}/health", retries):
        return _llama_server(server, models)
    own = next((model for model in models if model.get("id") == server.model), {})
    root, window = own.get("root") and digest(own["root"])[:8], own.get("max_model_len")
    capabilities = {"window": window} if isinstance(window, int) else {}
    if owners.intersection(_REGULAR):
        return Description(capabilities=capabilities, root=root)
    version = _told(server, f"{server.root}/api/version", retries).get("version")
    if version and "models" in (tags := _told(server, f"{server.root}/api/tags", retries)):
        return _ollama(server, version, _entries(tags, "models"))
    return Description(identity={"replies": _READING}, capabilities=capabilities, root=root)


def _llama_server(server: Server, models: list[dict[str, Any]]) -> Description:
    from pagella.models.served.llama.template import habits_of, treatment_of

    client = Client(server)
    properties = client.properties
    if len(models) > 1 or "meta" not in models[0]:  # a router, which has now loaded the model
        models = _entries(server.call("/models"), "data")
    model = next((each for each in models if each.get("id") == server.model), models[0])
    meta = model.get("meta") or {}
    told = {
        "file": PureWindowsPath(properties.model_path).name,  # which knows both separators
        "bytes": meta.get("size"),
        "llama.cpp": properties.build_info,
        "window": properties.window,
        "template": digest(properties.chat_template)[:8],
    }
    told["weights"] = _fingerprint(client, told)
    traits = habits_of(properties.chat_template, properties.bos_token, properties.eos_token)
    told |= treatment_of(traits)
    if "<|end|>" in properties.chat_template and not traits.reasoning:
        told["reasoning"] = "none"  # records without this took it for gpt-oss
    capabilities = {"thinks": traits.thinks, "chats": traits.chats, "window": properties.window}
    name = told["file"] if model.get("id") == properties.model_path else model.get("id")
    return Description("llama.cpp", str(name), told, capabilities)


def _fingerprint(client: Client, told: Identity) -> str:
    """Two checkpoints of one model have the same size, and differ only in what they predict."""
    tokens = client.tokenize(_PROBE, add_special=True)
    found = sorted(each.logprob for each in client.next_tokens(tokens, 8, cached=False))
    question = f"predictions of {digest(told)}"
    seen: list[list[float]] = cache.get(question) or []
    for earlier in seen:
        if all(is_near(a, b) for a, b in zip(earlier, found, strict=False)):
            return digest(earlier)[:8]
    found = [round(each, 2) for each in found]
    cache.put(question, [*seen, found])
    return digest(found)[:8]


def _ollama(server: Server, version: str, models: list[dict[str, Any]]) -> Description:
    names = {server.model.lower(), f"{server.model}:latest".lower()}
    for model in models:
        if str(model.get("name")).lower() in names:
            told = {"ollama": version, "digest": str(model.get("digest"))[:12]}
            return Description("ollama", identity=told)
    held = listing(model.get("name") for model in models) or "none"
    raise InputError(f"Ollama has no model {server.model} (it has {held}): check -m, or pull it.")


def _told(server: Server, url: str, retries: int) -> dict[str, Any]:
    try:
        found = server.call(url, retries=retries)
    except ServerUnavailable:
        raise
    except PagellaError:
        return {}  # something listens, and not every server has this route
    return found if isinstance(found, dict) else {}


def _entries(told: dict[str, Any], name: str) -> list[dict[str, Any]]:
    found = told.get(name)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
