"""Limits on input, far above real use. Anything past one is refused before it is read."""

from pathlib import Path

from pagella.core.errors import InputError

FILE_BYTES = 1_000_000_000  # also for a spreadsheet or Parquet file once unpacked
TASK_FILE_BYTES = 1_000_000
CELL_CHARACTERS = 1_000_000
DOCUMENT_CHARACTERS = 5_000_000  # of a corpus, in text files
SHEET_CELLS = 50_000_000
NESTING = 20
TURNS = 200  # or messages, in one conversation
REPLIES = 1_000_000  # of one task with --samples: items x prompts x turns x samples
PICTURE_BYTES = 30_000_000
PICTURE_PIXELS = 50_000_000
PICTURES_AN_ITEM = 32
ARCHIVE_BYTES = 4_000_000_000
ARCHIVE_FILES = 20_000


def enforce(path: Path | str, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise exceeded(path, limit, unit)


def enforce_replies(task: str, replies: int) -> None:
    if replies > REPLIES:
        raise InputError(
            f"{task} would take {replies:,} replies, past the limit of {REPLIES:,}: "
            "lower --samples, or ask for fewer items."
        )


def exceeded(path: Path | str, limit: int, unit: str) -> InputError:
    return InputError(f"{path} goes past the limit of {limit:,} {unit}: split or trim it.")
