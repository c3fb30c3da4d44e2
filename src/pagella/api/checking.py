"""Proving Pagella on one model and machine."""

import platform
from dataclasses import asdict
from typing import Any

from pagella.core.errors import InputError
from pagella.core.replies import MARKS
from pagella.models.local.model import Loadable, TokenizerTraits
from pagella.models.opening import open_model
from pagella.models.settings import ModelSettings
from pagella.store.runs import library_versions

_ELSEWHERE = ("endpoint", "workers", "scheduler")
_SHOWN = 8  # tokens at each end of a prompt


def check(model: Any, **options: Any) -> dict[str, Any]:
    """Compare the path that a run would take with plain transformers, on bundled prompts.

    `model` and the options for loading it are as for `run`. Returns the object that `--json`
    prints, in which `passed` says whether everything agreed.
    """
    from pagella.models.local.checking import agreements, sample_tokens
    from pagella.models.local.hardware import device_name, if_memory_runs_out

    elsewhere = ModelSettings.of("a check", {name: options.get(name) for name in _ELSEWHERE})
    elsewhere.refuse(_ELSEWHERE, "on a check, which loads the model in this process")
    opened = open_model(model, options)
    if not isinstance(opened, Loadable):
        raise InputError("Only a model that transformers loads can be checked against it.")
    loaded = opened.loaded
    with if_memory_runs_out("A plain pass of transformers does not fit: lower --max-length."):
        found = list(agreements(loaded))
    return {
        "passed": all(each.passed for each in found),
        "model": {name: value for name, value in opened.identity.items() if name != "origin"},
        "kind": opened.kind,
        "architecture": type(loaded.network.module).__name__,
        "device": device_name(loaded.network.device),
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "libraries": library_versions(),
        "comparisons": [asdict(each) | {"passed": each.passed} for each in found],
        "tokens": {
            form: {"count": len(tokens), "first": tokens[:_SHOWN], "last": tokens[-_SHOWN:]}
            for form, tokens in sample_tokens(loaded).items()
        },
        "reasoning": None if opened.kind == "masked" else _reasoning(opened.traits),
    }


def _reasoning(traits: TokenizerTraits) -> str:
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
