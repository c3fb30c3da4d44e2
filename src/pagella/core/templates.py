"""Prompt templates with {placeholders}. What fills a placeholder is never read as one."""

import re
from collections.abc import Collection, Mapping, Sequence

from pagella.core.errors import InputError

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}")


def check_template(template: str, allowed: Collection[str], required: Sequence[str]) -> None:
    used = placeholders(template)
    for name in used:
        if name not in allowed:
            choices = ", ".join(f"{{{known}}}" for known in allowed)
            raise InputError(f"The template has {{{name}}}, which is not one of {choices}.")
    for name in required:
        if name not in used:
            raise InputError(f"The template has no {{{name}}}: add it where that should stand.")


def placeholders(template: str) -> list[str]:
    return [match[1] for match in _PLACEHOLDER.finditer(template) if match[1]]


def render(template: str, values: Mapping[str, str]) -> tuple[str, dict[str, tuple[int, int]]]:
    """The filled template, and the span of each value in it. `{{` and `}}` are braces."""
    text, spans, done = "", {}, 0
    for match in _PLACEHOLDER.finditer(template):
        text += template[done : match.start()]
        value = values[match[1]] if match[1] else match[0][0]
        spans[match[1]] = (len(text), len(text) + len(value))
        text, done = text + value, match.end()
    return text + template[done:], spans
