"""Tuning a model on instructions."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pagella.api.results import Folder
from pagella.core.errors import InputError
from pagella.models import tuning
from pagella.report.terminal import warn


def tune(model: Folder, data: Folder, out: Folder, **options: Any) -> Path:
    """Train a LoRA adapter on rows of instruction, input and output. The same call resumes.

    `model` is a Hub id or a folder. `options` are the command line's, with underscores. Returns
    the adapter's folder, which `run` takes as a model; its tuning.json has the held-out loss.
    """
    if not isinstance(model, str | PathLike):
        raise InputError("An adapter has to name its base: save the model, and pass its folder.")
    folder = Path(out).expanduser()
    tuning.tune(fspath(model), fspath(data), folder, options, warn)
    return folder
