"""A row's conversation: what has been said already, and the user's turns to answer."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Any

from pagella.core import limits
from pagella.data.tables import RowError
from pagella.data.text import storable

History = tuple[tuple[str, str], ...]  # each of the user's turns, with its reply
_LIST_START = re.compile(r"""\[\s*[]{"']""")


@dataclass(frozen=True)
class Conversation:
    turns: tuple[str, ...]  # the model answers each, and sees its own earlier replies
    history: History = ()
    system: str = ""

    def as_cell(self) -> str:
        return storable(json.dumps(astuple(self), ensure_ascii=False))


@lru_cache(maxsize=1024)
def from_cell(cell: str) -> Conversation:
    turns, history, system = json.loads(cell)
    return Conversation(tuple(turns), tuple(map(tuple, history)), system)


def read_conversation(text: str, column: str) -> Conversation:
    """Read a list of the user's turns, a list of messages, or the text of a single turn."""
    entries = as_list(text, column)
    if len(entries) > limits.TURNS:
        raise RowError(f"{column} goes past the limit of {limits.TURNS} turns or messages")
    if entries and all(isinstance(entry, dict) for entry in entries):
        return _read_messages(entries, column)
    if not entries or not all(isinstance(entry, str) and entry.strip() for entry in entries):
        raise RowError(f"{column} is empty, or has a turn that is empty or is not text")
    return Conversation(tuple(entries))


def as_list(text: str, column: str) -> list[Any]:
    """In a CSV file a list is text: JSON or, as pandas writes it, Python."""
    if not _LIST_START.match(text):
        return [text]
    with suppress(ValueError, RecursionError):
        return list(json.loads(text, strict=False))  # a typed turn may hold a line break
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # numpy omits the commas, and Python would then join the turns into one.
        if len(entries := ast.literal_eval(text)) > 1 or repr(entries) == text:
            return list(entries)
    raise RowError(f"{column} starts as a list, but is not a valid one")


def _read_messages(messages: list[dict[str, Any]], column: str) -> Conversation:
    fields = [{str(key).casefold(): value for key, value in entry.items()} for entry in messages]
    roles = [str(message.get("role")).casefold() for message in fields]
    texts: list[Any] = [message.get("content") for message in fields]
    if not all(isinstance(text, str) for text in texts):
        raise RowError(f"a message in {column} has no text as its content")
    system = ""
    if roles[0] == "system":
        system, roles, texts = texts[0], roles[1:], texts[1:]
    if roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
        raise RowError(
            f"the roles in {column} must alternate from user to assistant, and end with user"
        )
    return Conversation((texts[-1],), tuple(zip(texts[:-1:2], texts[1::2], strict=True)), system)
