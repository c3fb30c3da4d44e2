"""A task in other words: those of --template, --label or an audit, or with its choices listed."""

import re
from collections.abc import Sequence

from pagella.core.errors import InputError
from pagella.core.task import Task, TaskPrompt
from pagella.data.text import normalise
from pagella.task.labels import reworded
from pagella.task.rows import cells_in_prompts
from pagella.task.templates import part_templates, placeholders, role_of, substituted


def worded(task: Task, template: str | None, words: Sequence[str]) -> Task:
    if template is None and not words:
        return task
    if template is not None and len(task.prompts) > 1:
        raise InputError(
            f"{task.name} has several prompts: pick the one to reword with --prompt N."
        )
    prompts = [reworded(task, prompt, words) for prompt in task.prompts]
    if template is not None:
        prompts = [prompts[0].model_copy(update={"text": _checked(task, template)})]
    return task.changed(prompts=tuple(prompts))


def with_choices_listed(task: Task, system: str | None) -> Task:
    """Likelihood needs no list of the choices, but a writer has to be told what they are."""
    prompts = tuple(
        prompt if _shows_choices(task, prompt, system) else _listing(prompt)
        for prompt in task.prompts
    )
    return task.changed(prompts=prompts, version=task.version + (prompts != task.prompts))


def _shows_choices(task: Task, prompt: TaskPrompt, system: str | None) -> bool:
    if not prompt.text or not prompt.choices:  # minimal pairs, or an exam, which lists its own
        return True
    shown = "\n".join([prompt.description, prompt.text, prompt.reply])
    parts = [task.parts[name] for name in placeholders(shown) if name in task.parts]
    shown = "\n".join([shown, *(text for part in parts for text in part_templates(part))])
    used = set(placeholders(shown))
    if prompt.listing:
        return "choices" in used
    if isinstance(prompt.choices, str):
        return sum(role_of(name) == role_of(prompt.choices) and "[" in name for name in used) > 1

    def is_shown(choice: str) -> bool:
        if cells := placeholders(choice):
            return used >= set(cells)
        # A bare letter or digit points at an option that a cell prints.
        words = rf"(?<!\w){re.escape(choice.strip())}(?!\w)"
        is_a_mark = re.fullmatch(r"\W*\w\W*", choice)
        return bool(is_a_mark or re.search(words, f"{system or ''}\n{shown}", re.IGNORECASE))

    return all(map(is_shown, prompt.choices))


def _listing(prompt: TaskPrompt) -> TaskPrompt:
    """The list goes before a last line such as `Risposta:`, or else at the end with that line."""
    question, _, cue = prompt.text.rstrip().rpartition("\n")
    if not question or placeholders(cue):
        question, cue = prompt.text.rstrip(), "Risposta:"
    changes = {"text": f"{question}\n{{choices}}\n{cue}"}
    return prompt.model_copy(update=changes | {"listing": prompt.listing or "{letter}. {text}"})


def _checked(task: Task, template: str) -> str:
    """It may use what the task's own prompts do, and must where the item would be lost."""
    [prompt], cells = task.prompts, list(cells_in_prompts(task))
    if task.kind == "label":
        template = re.sub(r"(?i)\[mask\]", "{mask}", normalise(template))
    aliases = {name: part for name, part in task.parts.items() if isinstance(part, str)}
    used = placeholders(substituted(template, aliases))
    allowed = [
        *cells,
        *["mask"] * (task.kind == "label"),
        *["choices", "letters"] * bool(prompt.listing),
    ]
    for name in used:
        if name not in (*allowed, *task.parts):
            choices = ", ".join(f"{{{known}}}" for known in allowed)
            raise InputError(f"The template has {{{name}}}, which is not one of {choices}.")
    own = [name for name in placeholders(prompt.text) if name not in (*task.parts, task.passage)]
    # A user's own task may well be asked with less; a bundled one has just its item and its mask.
    for name in own if not task.own_file else ():
        if name not in used:
            raise InputError(f"The template has no {{{name}}}: add it where that should stand.")
    if task.kind == "label" and len(used) > len(set(used)):
        raise InputError("The template has a placeholder twice: keep one of each.")
    if not set(used) - {"mask"}:
        raise InputError(
            f"The template shows nothing of the item: add {{{allowed[0]}}} or another."
        )
    return template
