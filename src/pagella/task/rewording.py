"""Change a task's prompts: apply --template and --label, or add the list of choices."""

import re
from collections.abc import Sequence

from pagella.core.errors import InputError
from pagella.core.task import Task, TaskPrompt
from pagella.data.text import normalise
from pagella.task.labels import apply_label_options
from pagella.task.templates import (
    cells_in_prompts,
    part_templates,
    placeholders,
    role_of,
    substituted,
)


def reword_task(task: Task, template: str | None, words: Sequence[str]) -> Task:
    """Apply a template, and the words of each --label, to the task's prompts."""
    if template is not None and len(task.prompts) > 1:
        remedy = "pick the one to reword with --prompt N"
        raise InputError(f"{task.name} has several prompts: {remedy}.")
    prompts = [apply_label_options(task, prompt, words) for prompt in task.prompts]
    if template is not None:
        prompts = [prompts[0].model_copy(update={"text": _check_template(task, template)})]
    return task.changed(prompts=tuple(prompts))


def with_choices_listed(task: Task, system: str | None) -> Task:
    """Add the choices to each prompt that lacks them, since a model that writes must see them."""
    prompts = tuple(
        prompt if _shows_choices(task, prompt, system) else _add_listing(prompt)
        for prompt in task.prompts
    )
    is_changed = prompts != task.prompts
    return task.changed(prompts=prompts, version=task.version + 1) if is_changed else task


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


def _add_listing(prompt: TaskPrompt) -> TaskPrompt:
    """List the choices before a last line such as `Risposta:`, which is added if need be."""
    question, _, cue = prompt.text.rstrip().rpartition("\n")
    if not question or placeholders(cue):
        question, cue = prompt.text.rstrip(), "Risposta:"
    changes = {"text": f"{question}\n{{choices}}\n{cue}"}
    return prompt.model_copy(update=changes | {"listing": prompt.listing or "{letter}. {text}"})


def _check_template(task: Task, template: str) -> str:
    """Refuse a template with an unknown placeholder, or without one that shows the item."""
    [prompt], allowed = task.prompts, list(cells_in_prompts(task))
    if prompt.listing:
        allowed += ["choices", "letters"]
    if task.kind == "label":
        allowed.append("mask")
        template = re.sub(r"(?i)\[mask\]", "{mask}", normalise(template))
    aliases = {name: part for name, part in task.parts.items() if isinstance(part, str)}
    used = placeholders(substituted(template, aliases))
    for name in used:
        if name not in (*allowed, *task.parts):
            choices = ", ".join(f"{{{other}}}" for other in allowed)
            raise InputError(f"The template has {{{name}}}, which is not one of {choices}.")
    # A user's own task may well be asked with less; a bundled one has just its item and its mask.
    for name in [] if task.own_file else placeholders(prompt.text):
        if name not in (*used, *task.parts, task.passage):
            raise InputError(f"The template has no {{{name}}}: add it where that should stand.")
    if task.kind == "label" and len(used) > len(set(used)):
        raise InputError("The template has a placeholder twice: keep one of each.")
    if not set(used) - {"mask"}:
        remedy = f"add {{{allowed[0]}}} or another"
        raise InputError(f"The template shows nothing of the item: {remedy}.")
    return template
