"""Find the keys of a task file that are well formed and yet cannot work, each with its remedy."""

from collections.abc import Iterable, Iterator

from pagella.core.errors import listing
from pagella.core.task import EXAM_READERS, JUDGE, PROMPTED, Task, TaskPrompt
from pagella.scorers import BY_NAME, available, load, named_scorer
from pagella.scorers.base import Problem
from pagella.task.labels import class_key, labels_of, repeated_word
from pagella.task.templates import cells_in_prompts, lookalikes, part_templates, placeholders

_OTHER_REMEDY = {
    "choice": ', or set gold_as = "first" if the first choice is always right',
    "label": "",
    "text": ", or name no metrics and pass --scorer FILE.py:NAME",
}
_CORPUS_KEYS = {"title", "groups", "area", "citation", "licence", "data", "columns", "kind"}
_CORPUS_KEYS |= {"version", "name", "own_file"}
_KINDS = {"gold_as": "choice", "gold_optional": "label", "positives": "label", "answer": "text"}
_PROMPT_KINDS = {"labels": "label", "choices": "choice", "listing": "choice", "turns": "text"}


def find_problems(task: Task, has_user_scorer: bool) -> Iterator[Problem]:
    """Yield each faulty key with its problem. Report only the first: later checks rely on it."""
    if task.kind == "corpus":
        unread = (key for key in Task.model_fields if key in task.model_fields_set - _CORPUS_KEYS)
        yield from ((key, "a corpus has no such key, so remove it") for key in unread)
    if task.kind not in PROMPTED:
        return
    if not task.prompts:
        yield "prompts", "it is missing, so add a [[prompts]] table with a text"
    for key, kind in _KINDS.items():
        if getattr(task, key) and task.kind != kind:
            yield key, f'only kind = "{kind}" has it, so remove it'
    yield from _gold_problems(task, has_user_scorer)
    yield from _scoring_problems(task)
    yield from _cell_problems(task)
    for number, prompt in enumerate(task.prompts, 1):
        for key, problem in _prompt_problems(task, prompt):
            yield f"prompts[{number}].{key}", problem


def _gold_problems(task: Task, has_user_scorer: bool) -> Iterator[Problem]:
    if task.gold_as == "first" and task.gold:
        yield "gold", 'with gold_as = "first" no column holds it, so remove one of the two'
    scorer = named_scorer(task)
    needs_no_gold = not scorer.needs_gold if scorer else has_user_scorer and not task.metrics
    if not (task.gold or task.gold_as == "first" or (task.kind == "text" and needs_no_gold)):
        yield "gold", "it is missing, so name the gold's column" + _OTHER_REMEDY[task.kind]
    if len(task.gold) > 1 and task.kind != "label":
        yield "gold", "name one column"
    for name in {name for names in task.subtasks.values() for name in names} - {*task.gold}:
        yield "subtasks", f"{name} is no label, so add it to gold"


def _scoring_problems(task: Task) -> Iterator[Problem]:
    scorer = named_scorer(task)
    if ".py:" in task.scorer:
        yield "scorer", f"a task file runs no code, so remove it and pass --scorer {task.scorer}"
    if task.scorer and not (scorer and scorer.suits(task)):
        names = listing(name for name, path in BY_NAME.items() if load(path).suits(task))
        yield "scorer", f"a {task.kind} task has {names or 'none'}, so change or remove it"
    for key in ("rubric", "scale"):
        if getattr(task, key) and task.scorer != JUDGE:
            yield key, 'only a judge reads it, so add scorer = "judge", or remove it'
    yield from _template_problems("rubric", part_templates(task.rubric))
    if scorer:
        yield from scorer.problems(task)
    valid = dict.fromkeys(metric.name for scorer in available(task) for metric in scorer.metrics)
    for metric in (name for name in task.metrics if name not in valid):
        yield "metrics", f"a {task.kind} task has no {metric!r}, so choose from {listing(valid)}"
    for number, table in enumerate(task.published, 1):
        if any(len(values) != len(table.columns) for values in table.rows.values()):
            yield f"published[{number}].rows", "give each row one figure for each column"


def _cell_problems(task: Task) -> Iterator[Problem]:
    shown = sorted({*cells_in_prompts(task), *task.columns})
    for key, names in {"passage": filter(None, [task.passage]), "trimmed": task.trimmed}.items():
        for name in (name for name in names if name not in shown):
            yield key, f"no prompt shows {{{name}}}, so choose from {listing(shown)}"
    if task.trimmed and not task.verbatim:
        yield "trimmed", "without verbatim = true every cell is, so remove it"
    yield from _template_problems("answer", [task.answer])
    for name, part in task.parts.items():
        yield from _template_problems(f"parts.{name}", part_templates(part))
        inner = {used for text in part_templates(part) for used in placeholders(text)}
        for other in sorted(inner & task.parts.keys()):
            yield f"parts.{name}", f"it uses the part {{{other}}}, so write that one out in it"


def _template_problems(key: str, templates: Iterable[str]) -> Iterator[Problem]:
    remedy = "write {column}, {column.field} or {column[0]}, with _ for a space"
    for text in (text for template in templates for text in lookalikes(template)):
        yield key, f"{text} is no placeholder, so {remedy}, or double the braces to keep them"


def _prompt_problems(task: Task, prompt: TaskPrompt) -> Iterator[Problem]:
    choices = () if isinstance(prompt.choices, str) else prompt.choices
    for key in ("text", "reply", "description"):
        yield from _template_problems(key, [getattr(prompt, key)])
    yield from _template_problems("choices", choices)
    used = placeholders(prompt.text)
    for key, kind in _PROMPT_KINDS.items():
        if getattr(prompt, key) and task.kind != kind:
            yield key, f'only kind = "{kind}" has it, so remove it or change the kind'
    if prompt.turns != task.prompts[0].turns or (prompt.turns and prompt.turns not in used):
        yield "turns", "every prompt must have the same turns, and its text that placeholder"
    if "number" in prompt.model_fields_set:
        yield "number", "prompts are numbered in their order, so remove it"
    if not used and (task.kind != "choice" or (not any(map(placeholders, choices)) and choices)):
        yield "text", "it shows nothing of the item, so add a placeholder such as {column}"
    if used.count("mask") > (1 if task.kind == "label" else 0):
        yield "text", 'only kind = "label" has {mask}, and only once'
    if task.kind == "choice" and task.prepare not in EXAM_READERS:
        if not prompt.choices or len(choices) == 1:
            yield "choices", "give a list of two or more templates, or a column that holds a list"
        if prompt.listing and "choices" not in used:
            yield "listing", "the text has no {choices}, so add it where the list should stand"
        if {*placeholders(prompt.listing)} - {"letter", "text"}:
            yield "listing", "it may hold only {letter} and {text}"
    if task.kind == "label" and (prompt.labels or not task.gold_optional):
        yield from (("labels", problem) for problem in _label_problems(task, prompt))


def _label_problems(task: Task, prompt: TaskPrompt) -> Iterator[str]:
    nested = [isinstance(words, dict) for words in prompt.labels.values()]
    if len(task.gold) > 1 and not (all(nested) and prompt.labels.keys() == {*task.gold}):
        yield f"give a table of classes for each of {listing(task.gold)}"
    if len(task.gold) == 1 and any(nested):
        yield 'give each class its words, as in { SI = "Sì", NO = "No" }'
    for label, first in zip(labels_of(task, prompt), labels_of(task, task.prompts[0]), strict=True):
        keys = set(map(class_key, label.classes))
        if len(keys) < max(len(label.classes), 2):
            yield 'give two or more different classes, as in { SI = "Sì", NO = "No" }'
        if not all(words and all(map(str.strip, words)) for words in label.words.values()):
            yield "a class has no word, so give it one"
        if repeated := repeated_word(label.words):
            yield f"{repeated!r} stands twice, so give each class its own words"
        if keys != set(map(class_key, first.classes)):
            yield f"the first prompt has the classes {listing(first.classes)}, so give it the same"
        needs_positive = task.positive or any("f1_positive" in metric for metric in task.metrics)
        if needs_positive and label.positive is None:
            yield f'none is the positive class, so set positive = "{label.classes[0]}" or another'
