"""Reading a text file, however it was saved."""

import unicodedata
from math import inf
from pathlib import Path

from pagella.core import limits
from pagella.core.errors import InputError


def check_file(path: Path) -> None:
    if not path.is_file():
        problem = "is a folder: name a file in it" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {problem}.")
    limits.enforce(path, path.stat().st_size, limits.FILE_BYTES, "bytes")


def read_text(path: Path) -> str:
    """The file's text, with composed accents and every line ended by a line feed."""
    return normalise(decoded(path))


def decoded(path: Path) -> str:
    """Its accents as they are, for a table, whose cells are composed one by one."""
    from charset_normalizer import from_bytes

    check_file(path)
    # Whatever is valid UTF-8 was meant as that, however odd its text looks.
    fitting = from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=inf
    )
    match = min(fitting, key=lambda found: found.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text: save it as UTF-8.")
    return _with_line_feeds(str(match))


def normalise(text: str) -> str:
    return unicodedata.normalize("NFC", _with_line_feeds(text))


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
