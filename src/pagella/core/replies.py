"""Telling what a model said from what it thought."""

import re

from pagella.core.requests import Generated

# Opening and closing marks: most reasoning models', then Mistral's.
THINK_MARKS = {"<think>": "</think>", "[THINK]": "[/THINK]"}
_MARK = re.compile("|".join(re.escape(mark) for pair in THINK_MARKS.items() for mark in pair))


def answer_span(text: str, starts_thinking: bool = False) -> tuple[int, int]:
    """Where the reply proper lies: after the last think block, and before one left open."""
    start, opened = 0, 0 if starts_thinking else None
    for mark in _MARK.finditer(text):
        if mark[0] not in THINK_MARKS:
            start, opened = mark.end(), None
        elif opened is None:
            opened = mark.start()
    return start, len(text) if opened is None else opened


def spoken(reply: Generated) -> str:
    start, end = answer_span(reply.text, reply.starts_thinking)
    return reply.text[start:end]


def stop_position(text: str, stop: tuple[str, ...], starts_thinking: bool = False) -> int | None:
    """Where a stop string ends the reply. White space before its first word does not."""
    start, end = answer_span(text, starts_thinking)
    start = end - len(text[start:end].lstrip())
    found = [position for string in stop if (position := text.find(string, start, end)) >= 0]
    return min(found, default=None)
