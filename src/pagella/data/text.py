"""Reading text files in UTF-8, UTF-16 or Windows-1252, gzipped or not."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import partial
from io import StringIO
from math import inf
from pathlib import Path

from pagella.core import limits
from pagella.core.errors import InputError

# Italian in UTF-8, in the MS-DOS code page or in UTF-16 without a BOM, read as Windows-1252.
_MOJIBAKE = re.compile(r"Ã[\xa0¨©¬²¹]|[a-z ]Š\W|ch‚|(?:\0[a-z]){3}")
_BROKEN_GZIP = gzip.BadGzipFile, zlib.error, EOFError
_LARGE_BYTES = 4_000_000


def is_large(path: Path) -> bool:
    """Whether a stream should take the file piece by piece. It must then be clean UTF-8."""
    return path.stat().st_size > _LARGE_BYTES


def check_file(path: Path) -> None:
    if not path.is_file():
        problem = (
            "is a folder: name a file in it" if path.is_dir() else "does not exist: check the path"
        )
        raise InputError(f"{path} {problem}.")
    limits.enforce(path, path.stat().st_size, limits.FILE_BYTES, "bytes")


def read_text(path: Path) -> str:
    """Read a file's text, with composed accents and every line ended by a line feed."""
    return normalise(read_raw_text(path))


def read_raw_text(path: Path) -> str:
    """Read a file's text, with line feeds, but leave its Unicode form as it is."""
    from charset_normalizer import from_bytes

    # With a sample of one byte the first encoding that fits wins. A larger sample is judged by
    # how natural it looks, and valid UTF-8 can then lose to Windows-1252.
    match = from_bytes(
        _read_bytes(path),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=inf,
        preemptive_behaviour=False,
    ).best()
    if match is None or (match.encoding == "cp1252" and _MOJIBAKE.search(str(match))):
        raise InputError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text: save it as UTF-8.")
    return _with_line_feeds(str(match))


def stream_lines(path: Path, longest: int) -> Iterator[str]:
    """Yield the lines of a file of any size. One over `longest` characters comes in pieces."""
    if not is_large(path):
        yield from StringIO(read_raw_text(path))
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from iter(partial(file.readline, longest), "")
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8, which a file of over {_LARGE_BYTES // 10**6} MB must be: "
            "save it as UTF-8."
        ) from None
    except _BROKEN_GZIP as error:
        raise _cannot_unpack(path, error) from None


def normalise(text: str) -> str:
    return unicodedata.normalize("NFC", _with_line_feeds(text))


def storable(text: str) -> str:
    """Replace half an emoji, which JSON can spell, and which cannot be tokenised or stored."""
    return text.encode(errors="replace").decode()


def _read_bytes(path: Path) -> bytes:
    check_file(path)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with gzip.open(path) as file:
            content = file.read(limits.FILE_BYTES + 1)
    except _BROKEN_GZIP as error:
        raise _cannot_unpack(path, error) from None
    limits.enforce(path, len(content), limits.FILE_BYTES, "bytes once unpacked")
    return content


def _cannot_unpack(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is cut short, or is no gzip file ({error}): download it again or, if it is not "
        "compressed, take .gz off its name."
    )


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
