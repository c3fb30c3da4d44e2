"""The keys of a task file that are well formed and yet cannot work, each with its remedy."""

from collections.abc import Iterator, Sequence

from pagella.core.errors import listing
from pagella.core.task import (
    KindName,
    Task,
    TaskPrompt,
)
from pagella.stats.scorers import SCORERS
from pagella.stats.texts import TEXT_METRICS
from pagella.task.labels import class_key, labels_of, repeated_word
from pagella.task.rows import cells_in_prompts
from pagella.task.templates import lookalikes, part_templates, placeholders

Problem = tuple[str, str]  # a key, and what is wrong with it
_OF_ONE_KIND = {"gold_as": "choice", "gold_optional": "label", "answer": "text"}
_PREPARED = ("entities", "relations", "substitutes")  # scorers
EXAMS = ("exam", "invalsi", "olimpiadi")  # readers that find a row's choices by themselves
_OF_LABELS = ("macro_f1", "accuracy", "f1_positive", "mcc")
# Those that a kind has, and those that it reports if the file names none.
METRICS: dict[KindName, tuple[Sequence[str], tuple[str, ...]]] = {
    "choice": (
        ["accuracy", "accuracy_norm", "accuracy_paper_matcher"],
        ("accuracy", "accuracy_norm"),
    ),
    "label": ([*_OF_LABELS, *(f"{each}_calibrated" for each in _OF_LABELS)], ("macro_f1",)),
    "text": ([*TEXT_METRICS, "accuracy"], ("exact_match", "token_f1")),
    "constraints": ([], ()),
}


def problems(task: Task) -> Iterator[Problem]:
    """The first is the one to report: later checks count on the earlier ones."""
    if task.kind == "constraints":
        return
    if not task.prompts:
        yield "prompts", "it is missing, so add a [[prompts]] table with a text"
    for key, kind in _OF_ONE_KIND.items():
        if getattr(task, key) and task.kind != kind:
            yield key, f'only kind = "{kind}" has it, so remove it'
    yield from _gold_problems(task)
    yield from _scoring_problems(task)
    yield from _cell_problems(task)
    for number, prompt in enumerate(task.prompts, 1):
        for key, problem in _prompt_problems(task, prompt):
            yield f"prompts[{number}].{key}", problem


def _gold_problems(task: Task) -> Iterator[Problem]:
    if task.gold_as == "first" and task.gold:
        yield "gold", 'with gold_as = "first" no column holds it, so remove one of the two'
    if task.gold_as != "first" and not task.gold:
        pairs = ', or set gold_as = "first" if the first choice is always right'
        yield "gold", "it is missing, so name the gold's column" + pairs * (task.kind == "choice")
    if len(task.gold) > 1 and task.kind != "label":
        yield "gold", "name one column"
    for name in {name for names in task.subtasks.values() for name in names} - {*task.gold}:
        yield "subtasks", f"{name} is no label, so add it to gold"


def _scoring_problems(task: Task) -> Iterator[Problem]:
    scorers = listing(name for name, own in SCORERS.items() if own.kind == task.kind) or "none"
    scorer = SCORERS.get(task.scorer)
    if task.scorer and (scorer is None or scorer.kind != task.kind):
        yield "scorer", f"a {task.kind} task has {scorers}, so change or remove it"
    if task.scorer in _PREPARED and (task.prepare, task.gold) != (task.scorer, ("wanted",)):
        yield "scorer", f'it has its own gold, so set prepare = "{task.scorer}" and gold = "wanted"'
    if task.scorer == "sentiment" and any(len(each.choices) != 4 for each in task.prompts):
        yield "scorer", "it needs four choices: positive, negative, neutral and mixed"
    known = dict.fromkeys([*METRICS[task.kind][0], *(scorer.metrics if scorer else ())])
    if task.prepare not in EXAMS:
        known.pop("accuracy_paper_matcher", None)
    for metric in (each for each in task.metrics if each not in known):
        yield "metrics", f"a {task.kind} task has no {metric!r}, so choose from {listing(known)}"
    for number, table in enumerate(task.published, 1):
        if any(len(values) != len(table.columns) for values in table.rows.values()):
            yield f"published[{number}].rows", "give each row one figure for each column"


def _cell_problems(task: Task) -> Iterator[Problem]:
    shown = sorted({*cells_in_prompts(task), *task.columns})
    for key, names in {"passage": filter(None, [task.passage]), "trimmed": task.trimmed}.items():
        for name in (each for each in names if each not in shown):
            yield key, f"no prompt shows {{{name}}}, so choose from {listing(shown)}"
    if task.trimmed and not task.verbatim:
        yield "trimmed", "without verbatim = true every cell is, so remove it"
    yield from (("answer", problem) for problem in _template_problems(task.answer))
    for name, part in task.parts.items():
        for problem in (p for text in part_templates(part) for p in _template_problems(text)):
            yield f"parts.{name}", problem
        inner = {each for text in part_templates(part) for each in placeholders(text)}
        for other in sorted(inner & task.parts.keys()):
            yield f"parts.{name}", f"it uses the part {{{other}}}, so write that one out in it"


def _template_problems(template: str) -> Iterator[str]:
    for found in lookalikes(template):
        yield (
            f"{found} is no placeholder, so write {{column}}, {{column.field}} or {{column[0]}}, "
            "with _ for a space, or double the braces to keep them"
        )


def _prompt_problems(task: Task, prompt: TaskPrompt) -> Iterator[Problem]:
    choices = () if isinstance(prompt.choices, str) else prompt.choices
    for key, templates in {
        "text": [prompt.text],
        "reply": [prompt.reply],
        "description": [prompt.description],
        "choices": choices,
    }.items():
        yield from ((key, each) for text in templates for each in _template_problems(text))
    used = placeholders(prompt.text)
    owners = {"labels": "label", "choices": "choice", "listing": "choice"}
    for key in (key for key, kind in owners.items() if getattr(prompt, key) and task.kind != kind):
        yield key, f'only kind = "{owners[key]}" has it, so remove it or change the kind'
    if "number" in prompt.model_fields_set:
        yield "number", "prompts are numbered in their order, so remove it"
    if not used and (task.kind != "choice" or (not any(map(placeholders, choices)) and choices)):
        yield "text", "it shows nothing of the item, so add a placeholder such as {column}"
    if used.count("mask") > (task.kind == "label"):
        yield "text", 'only kind = "label" has {mask}, and only once'
    if task.kind == "choice" and task.prepare not in EXAMS:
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
        wanted = task.positive or any("f1_positive" in metric for metric in task.metrics)
        if wanted and label.positive is None:
            yield f'none is the positive class, so set positive = "{label.classes[0]}" or another'
