"""Expected errors. Each is one sentence that names the cause and the remedy."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec


class PagellaError(Exception):
    """A failure at run time: the network, the disk, a server, a model's arithmetic."""


class InputError(PagellaError):
    """A mistake in the arguments or in an input file."""


class MissingDataError(InputError):
    """A task's files are not where they were looked for. A group of tasks goes on without it."""


def unknown(noun: str, name: str, choices: Iterable[str]) -> InputError:
    """Make the error for a misspelt name. It suggests the nearest choice, or lists them all."""
    names = list(choices)
    nearest = get_close_matches(name.lower(), names, n=1)
    remedy = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}."
    return InputError(f"There is no {noun} called {name!r}: {remedy}")


def require_extra(extra: str, module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f"{purpose} needs {module}: in your clone of Pagella, run pip install '.[{extra}]'."
        )


def require_full_install(module: str, purpose: str) -> None:
    """Explain a dependency that the install without PyTorch leaves out."""
    if find_spec(module) is None:
        raise InputError(
            f"{purpose} needs {module}: in your clone of Pagella, run pip install . to add it."
        )


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join the first few rows or ids for a message, and say how many more there are."""
    shown = [str(name) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def rows_warning(problem: str, rows: Sequence[int]) -> str:
    noun = "row" if len(rows) == 1 else "rows"
    return f"{len(rows):,} {noun} {problem} ({noun} {listing(rows)})."
