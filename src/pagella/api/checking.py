"""`pagella.check`: comparing Pagella with plain transformers, on one model and machine."""

import platform
from typing import Any

from pagella.core.errors import InputError
from pagella.core.replies import MARKS
from pagella.models.local.backend import TransformersBackend
from pagella.models.opening import open_model
from pagella.models.settings import ModelSettings
from pagella.models.traits import TokenizerTraits
from pagella.store.runs import library_versions

_REMOTE_OPTIONS = ("endpoint", "workers", "scheduler")
_SHOWN = 8  # tokens at each end of a prompt


def check(model: Any, **options: Any) -> dict[str, Any]:
    """Compare the path that a run would take with plain transformers, on bundled prompts.

    `model` and the options for loading it are as for `run`. Returns the object that `--json`
    prints, in which `passed` says whether everything agreed.
    """
    remote = ModelSettings.of("a check", {name: options.get(name) for name in _REMOTE_OPTIONS})
    remote.refuse(_REMOTE_OPTIONS, "on a check, which loads the model in this process")
    backend = open_model(model, options)
    if not isinstance(backend, TransformersBackend):
        raise InputError("Only a model that transformers loads can be checked against it.")
    from pagella.models.local.checking import compare_with_transformers, sample_tokens
    from pagella.models.local.hardware import device_name, if_memory_runs_out

    loaded = backend.loaded
    with if_memory_runs_out("A plain pass of transformers does not fit: lower --max-length."):
        comparisons = list(compare_with_transformers(loaded))
    return {
        "passed": all(comparison["passed"] for comparison in comparisons),
        "model": {name: value for name, value in backend.identity.items() if name != "origin"},
        "kind": backend.kind,
        "architecture": type(loaded.network.module).__name__,
        "device": device_name(loaded.network.device),
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "libraries": library_versions(),
        "comparisons": comparisons,
        "tokens": {
            form: {"count": len(tokens), "first": tokens[:_SHOWN], "last": tokens[-_SHOWN:]}
            for form, tokens in sample_tokens(loaded).items()
        },
        "reasoning": None if backend.kind == "masked" else _describe_reasoning(backend.traits),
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
