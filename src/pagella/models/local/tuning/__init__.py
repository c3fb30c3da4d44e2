"""LoRA instruction tuning, with the recipe of Camoscio (Santilli and Rodolà 2023)."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pagella.core.digests import digest
from pagella.core.errors import InputError, require_extra
from pagella.models.local.model import LocalModel
from pagella.models.local.tuning.folder import CHECKPOINTS, RECORD, TuningRecord, claim
from pagella.models.local.tuning.instructions import read_instructions
from pagella.models.settings import LOADING, ModelSettings, Recipe

Warn = Callable[[Iterable[str]], None]
# The keys of a model's identity that do not affect training.
_ONLY_FOR_PROMPTS = ("attention", "date", "reasoning", "parts", "gap", "switch", "ending")


def tune(name: str, data: str, out: Path, options: Mapping[str, Any], warn: Warn) -> None:
    """Write an adapter to `out`, going on from its last checkpoint if it has one."""
    recipe = Recipe.of("tuning", {n: value for n, value in options.items() if n not in LOADING})
    loading = ModelSettings.of("tuning", {n: options[n] for n in LOADING if n in options})
    require_extra("tune", "peft", "Tuning")
    instructions = read_instructions(data, recipe)
    warn(instructions.warnings)
    model = _open_for_tuning(name, loading)
    requested = TuningRecord(
        model={n: value for n, value in model.identity.items() if n not in _ONLY_FOR_PROMPTS},
        data=data,
        data_digest=digest(instructions.training, instructions.held_out),
        recipe=recipe.model_dump(),
    )
    with claim(out, requested) as record:
        if record.outcome is None:
            from pagella.models.local.tuning.training import train

            record.outcome = train(model, instructions, recipe, out, warn)
            record.write(out / RECORD)
            shutil.rmtree(out / CHECKPOINTS, ignore_errors=True)


def _open_for_tuning(name: str, settings: ModelSettings) -> LocalModel:
    if ":" in settings.device:
        raise InputError("Tuning uses the first GPU: choose another with CUDA_VISIBLE_DEVICES.")
    model = LocalModel(name, settings)
    if model.adapter:
        raise InputError(f"{name} is an adapter: tune its base, or merge the two first.")
    if model.kind != "causal":
        raise InputError(f"{name} is not a causal model, and only those can be tuned.")
    return model
