"""Prompt templates with {placeholders}. What fills a placeholder is never read as one."""

import re
from collections.abc import Collection, Iterable, Mapping

from pagella.core.task import Part, Task

Span = tuple[int, int]
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+(?:\.\w+|\[\d+\])*)\}")
# What a user may have meant as one: with a format, a filter, a space, or Jinja's braces.
_LOOKALIKE = re.compile(r"\{\{|\}\}|(\{\s?\w[^{}\"\n]{0,80}\})")


def placeholders(template: str) -> list[str]:
    return list(filter(None, _PLACEHOLDER.findall(template)))


def lookalikes(template: str) -> list[str]:
    """Find what looks like a placeholder, but would be printed as it stands."""
    texts = filter(None, _LOOKALIKE.findall(template))
    return [text for text in texts if not _PLACEHOLDER.fullmatch(text)]


def role_of(placeholder: str) -> str:
    """Return the role that a placeholder reads: `answers` for `answers.text[0]`."""
    return re.split(r"[.\[]", placeholder)[0]


def substituted(template: str, templates: Mapping[str, str]) -> str:
    """Replace some placeholders with other templates."""
    return _PLACEHOLDER.sub(lambda match: templates.get(match[1], match[0]), template)


def part_templates(part: str | Part) -> list[str]:
    """List the templates that a part can stand for, and the placeholder that picks one."""
    if isinstance(part, str):
        return [part]
    return [f"{{{part.by}}}", *part.cases.values(), part.otherwise or ""]


def render(template: str, values: Mapping[str, str]) -> tuple[str, dict[str, Span]]:
    """Fill a template, and return the span of each value too. `{{` and `}}` are braces."""
    text, spans, done = "", {}, 0
    for match in _PLACEHOLDER.finditer(template):
        text, done = text + template[done : match.start()], match.end()
        if name := match[1]:
            spans[name] = (len(text), len(text) + len(values[name]))
        text += values[name] if name else match[0][0]
    return text + template[done:], spans


def cells_in_prompts(task: Task) -> dict[str, str]:
    """Map each placeholder that the data fills to the key of the task file that first has it."""
    keys: dict[str, str] = {}

    def add(key: str, templates: Iterable[str], built_in: Collection[str] = ()) -> None:
        for name in (name for template in templates for name in placeholders(template)):
            if name not in built_in and name not in task.parts:
                keys.setdefault(name, key)

    for position, prompt in enumerate(task.prompts, 1):
        number = prompt.number or position
        built_in = {"mask", "choices", "letters"} if prompt.listing else {"mask"}
        texts = [prompt.description, prompt.text, prompt.reply]
        add(f"the text of prompt {number}", texts, built_in)
        if not isinstance(prompt.choices, str):
            add(f"the choices of prompt {number}", prompt.choices, built_in)
    add("answer", [task.answer])
    for name, part in task.parts.items():
        add(f"parts.{name}", part_templates(part))
    return keys


def roles_in_prompts(task: Task) -> dict[str, str]:
    """Map each role that the prompts read to a key of the task file that has it."""
    lists = {p.choices: "choices" for p in task.prompts if isinstance(p.choices, str)}
    return {role_of(name): key for name, key in (cells_in_prompts(task) | lists).items()}
