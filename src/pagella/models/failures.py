"""Turning transformers' failures to load into one sentence each."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import transformers
from safetensors import SafetensorError

from pagella.core.errors import InputError


@contextmanager
def explain_failure(subject: str) -> Iterator[None]:
    """Name what cannot be loaded and why, and silence transformers' load report."""
    verbosity = transformers.logging.get_verbosity()
    had_bar = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{subject} brings its own code: read it, then pass --trust-remote-code."
            ) from error
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{subject} cannot be loaded: {reason}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_bar:
            transformers.logging.enable_progress_bar()
