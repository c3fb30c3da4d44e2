"""`pagella.check`: comparing Pagella with a plain computation, on one model and machine."""

import platform
from contextlib import closing
from typing import Any

from pagella.core.errors import InputError
from pagella.core.replies import MARKS
from pagella.models.local.backend import TransformersBackend
from pagella.models.opening import open_model
from pagella.models.served import Endpoint
from pagella.models.served.vllm import VllmModel
from pagella.models.settings import ModelSettings
from pagella.models.traits import TokenizerTraits
from pagella.results.signature import without_path
from pagella.store.runs import library_versions

_CLUSTER_OPTIONS = ("workers", "scheduler")
_SHOWN = 8  # tokens at each end of a prompt


def check(model: Any, **options: Any) -> dict[str, Any]:
    """Compare the path that a run would take with a plain one, on bundled prompts.

    A local model is compared with plain transformers, and vLLM or SGLang with its own `echo`.
    `model` and the options for loading it are as for `run`. With `endpoint`, `dtype` says what the
    server computes in. Returns the object that `--json` prints, in which `passed` says whether
    everything agreed.
    """
    settings = ModelSettings.of("a check", options | {"tokenizer": None})
    settings.refuse(_CLUSTER_OPTIONS, "on a check, which loads the model in this process")
    backend = open_model(model, options | ({"dtype": None} if settings.endpoint else {}))
    with closing(backend):
        if isinstance(backend, Endpoint | VllmModel):
            report = _check_server(backend, backend.identity.get("dtype", settings.dtype))
        elif isinstance(backend, TransformersBackend):
            report = _check_locally(backend)
        else:
            raise InputError("Only a model that transformers loads can be checked against it.")
    identity = {name: value for name, value in backend.identity.items() if name != "origin"}
    if "endpoint" in identity:
        identity["endpoint"] = without_path(identity["endpoint"])
    return {
        "passed": all(comparison["passed"] for comparison in report["comparisons"]),
        "model": identity,
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "libraries": library_versions(),
        **report,
        "tokens": {
            form: {"count": len(tokens), "first": tokens[:_SHOWN], "last": tokens[-_SHOWN:]}
            for form, tokens in report["tokens"].items()
        },
    }


def _check_locally(backend: TransformersBackend) -> dict[str, Any]:
    from pagella.models.local.checking import compare_with_transformers, sample_tokens
    from pagella.models.local.hardware import device_name, if_memory_runs_out

    loaded = backend.loaded
    with if_memory_runs_out("A plain pass of transformers does not fit: lower --max-length."):
        comparisons = list(compare_with_transformers(loaded))
    return {
        "kind": backend.kind,
        "architecture": type(loaded.network.module).__name__,
        "device": device_name(loaded.network.device),
        "reference": "transformers",
        "comparisons": comparisons,
        "tokens": sample_tokens(loaded),
        "reasoning": None if backend.kind == "masked" else _describe_reasoning(backend.traits),
    }


def _check_server(backend: Endpoint | VllmModel, dtype: str) -> dict[str, Any]:
    from pagella.models.served.vllm.checking import compare_with_echo, sample_tokens

    backend.prepare()
    if (client := backend.vllm) is None:
        raise InputError(
            "Only vLLM and SGLang, with /tokenize in reach, have two routes to compare: check -m "
            "and --endpoint, or try this server with pagella run --dry-run."
        )
    encoder = backend.encoder_for([])
    return {
        "kind": "causal",
        "architecture": f"on {client.path}",
        "device": "the server's",
        "reference": "the server's echo",
        "comparisons": list(compare_with_echo(client, encoder, dtype == "float32")),
        "tokens": sample_tokens(encoder),
        "reasoning": _describe_reasoning(TokenizerTraits.of_template(encoder.template)),
    }


def _describe_reasoning(traits: TokenizerTraits) -> str:
    if traits.reasoning:
        marks = MARKS[traits.reasoning]
        when = "by default" if traits.thinks else "only with --thinking"
        opening, closing = marks.opening.strip(), marks.answer or marks.closing.strip()
        return f"It thinks {when}, from {opening} to {closing}. Only what follows is read."
    if traits.thinks:
        return (
            "It thinks by default, in marks that its template does not show. Read a few replies: "
            "a thought in marks that Pagella does not know is taken for the answer."
        )
    return "Its template shows none. A thought in any marks that Pagella knows is set apart."
