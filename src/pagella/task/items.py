"""An item, which is a row as it was read, and a question, which is an item under one prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import ascii_uppercase

from pagella.core.errors import InputError
from pagella.core.task import Part, Slice, Task, TaskPrompt
from pagella.data.tables import RowError
from pagella.task.conversations import History, from_cell
from pagella.task.golds import Form, form_of
from pagella.task.labels import all_words, labels_of
from pagella.task.templates import Span, render, substituted

_LETTER_MARK = re.compile(r"(?<!\w)\(?([A-Za-z])[.):]?[ \t]*(?:- )?$")


@dataclass(frozen=True)
class Item:
    row: int
    key: str  # a digest of its content, which pairs it across runs and files
    cells: dict[str, str]  # what each placeholder stands for
    # A class for each label, the letter of a choice's place, or the answers that count.
    gold: tuple[str, ...]
    id: str = ""  # as a submission names it
    slice: Slice = field(default_factory=dict)
    group: str = ""  # shared by items that are not independent
    columns: dict[str, str] = field(default_factory=dict)  # others that are kept
    choices: tuple[str, ...] = ()  # where the row has them, and not the prompt
    letters: str = ""  # of those choices, where they are not A, B, C...
    pictures: tuple[str, ...] = ()  # by their names in core/pictures.py

    # An exam's row says how it is answered. Its gold is then the answer itself.
    form: Form | None = None
    option_spans: tuple[Span, ...] = ()  # of each lettered option's own words in its question
    accepted: tuple[str, ...] = ()  # the answers that count, if not just the gold


@dataclass(frozen=True)
class Question:
    item: Item
    key: str  # the item's, unless its options were moved
    form: Form
    text: str  # the user's turn
    separator: str  # between it and the reply, in plain text
    reply: str  # the reply's first words
    choices: tuple[str, ...]
    gold: str  # one of the choices, if there are any
    ending: str = ""  # follows each choice
    # These spans are in text + reply.
    passage: Span = (0, 0)
    stem: Span = (0, 0)  # the question proper, without instruction or passage
    option_spans: tuple[Span, ...] = ()
    synonyms: tuple[str, ...] = ()  # all the words of the gold's class
    description: str = ""
    shadowed: bool = False  # an earlier choice has the gold's words, and so wins every tie
    turn: int = 0  # from 1, in a conversation
    history: History = ()  # the turns before it

    @cached_property
    def options(self) -> dict[str, str]:
        """The words after each letter."""
        spans = zip(self.choices, self.option_spans, strict=False)
        return {letter: (self.text + self.reply)[start:end] for letter, (start, end) in spans}

    @cached_property
    def accepted(self) -> tuple[str, ...]:
        """The answers that count."""
        if self.form == "letter" and self.item.accepted and self.options:
            # By their words, since an audit moves the options.
            right = self.options[self.gold]
            return tuple(letter for letter, text in self.options.items() if text == right)
        if self.item.form:
            return self.item.accepted or (self.gold,)
        return self.synonyms or ((self.gold,) if self.choices else self.item.gold)

    @cached_property
    def bare_gold(self) -> str:
        """The gold without what only an example shows, such as its workings or brackets."""
        [first, *others] = self.item.gold
        return first if first in self.gold and not (others or self.choices) else self.gold

    @property
    def shown_choices(self) -> tuple[str, ...]:
        """The answers that a writer chooses from. A number's distractors are not shown."""
        if self.form == "truth":
            return "vero", "falso"
        return () if self.form == "number" else tuple(self.options) or self.choices

    @property
    def answer(self) -> str:
        """What follows the question where it is an example."""
        return self.gold + self.ending

    @cached_property
    def continuations(self) -> tuple[str, ...]:
        return tuple(choice + self.ending for choice in self.choices)


@dataclass(frozen=True)
class FilledTemplate:
    """A prompt's text and reply for one item, as one text."""

    text: str
    turn_end: int
    spans: dict[str, Span]
    passage: Span  # what may be cut: the task's passage, or else the longest cell


def fill_template(
    task: Task, prompt: TaskPrompt, item: Item, cells: dict[str, str]
) -> FilledTemplate:
    templates = {n: part_template(f"parts.{n}", part, cells) for n, part in task.parts.items()}
    if prompt.listing:
        texts = option_texts(prompt, item)
        letters = letters_of(item, len(texts))
        lines = [
            substituted(prompt.listing, {"letter": letter, "text": f"{{choices[{n}]}}"})
            for n, letter in enumerate(letters)
        ]
        templates |= {"choices": "\n".join(lines), "letters": letters}
        cells = cells | {f"choices[{n}]": text for n, text in enumerate(texts)}
    text, reply = (substituted(template, templates) for template in (prompt.text, prompt.reply))
    whole, spans = render(text + reply, cells | {"mask": ""})
    turn_end = len(render(text, cells | {"mask": ""})[0]) if reply else len(whole)
    cell_spans = [span for name, span in spans.items() if name != "mask"]
    longest = max(cell_spans, key=lambda span: span[1] - span[0], default=(0, 0))
    passage = spans.get(task.passage, (0, 0)) if task.passage else longest
    return FilledTemplate(whole, turn_end, spans, passage)


def option_texts(prompt: TaskPrompt, item: Item) -> tuple[str, ...]:
    """Return the texts of the choices, less empty ones at the end, since their number may vary."""
    if isinstance(prompt.choices, str):
        return item.choices
    texts = [render(template, item.cells)[0] for template in prompt.choices]
    while texts and not texts[-1]:
        texts.pop()
    return tuple(texts)


def letters_of(item: Item, count: int) -> str:
    return item.letters or ascii_uppercase[:count]


def render_question(task: Task, prompt: TaskPrompt, item: Item, written: bool = False) -> Question:
    if item.form:
        return _exam_question(task, prompt, item, written)
    if prompt.turns:
        return render_turn(task, prompt, item, ())
    filled = fill_template(task, prompt, item, item.cells)
    text, reply, ending = filled.text[: filled.turn_end], filled.text[filled.turn_end :], ""
    separator = "\n\n" if reply else " " if text else ""
    separator = separator if prompt.separator is None else prompt.separator
    form: Form
    synonyms: tuple[str, ...] = ()
    shadowed = False
    if task.kind == "label":
        labels = labels_of(task, prompt)
        form, choices = "choice", all_words(labels)
        synonyms = labels[0].words[labels[0].find(item.gold[0]) or ""] if item.gold else ("",)
        gold = synonyms[0]
        if "mask" in filled.spans:
            text, separator, reply, ending = _split_at_mask(filled)
    elif task.kind == "choice":
        texts = option_texts(prompt, item)
        choices = tuple(letters_of(item, len(texts))) if prompt.listing else texts
        gold = choices[position := ascii_uppercase.index(item.gold[0])]
        shadowed = task.ties == "first" and choices.index(gold) < position
        form, choices = "choice", tuple(dict.fromkeys(choices))
    else:
        form, choices = form_of(item.gold), ()
        gold = render(task.answer, item.cells)[0] or "".join(item.gold[:1])
    spans: tuple[Span, ...] = ()
    if choices and all(len(choice) == 1 and choice in ascii_uppercase for choice in choices):
        form, spans = "letter", _lettered_spans(filled, choices)
    return Question(
        item,
        item.key,
        form,
        text,
        separator,
        reply,
        choices,
        gold,
        ending,
        passage=filled.passage,
        stem=(0, len(text + reply)),
        option_spans=spans,
        synonyms=synonyms,
        description=render(prompt.description, item.cells)[0],
        shadowed=shadowed,
    )


def count_turns(prompt: TaskPrompt, item: Item) -> int:
    """Count the replies that the model gives to an item."""
    return len(from_cell(item.cells[prompt.turns]).turns) if prompt.turns else 1


def render_turn(task: Task, prompt: TaskPrompt, item: Item, replies: Sequence[str]) -> Question:
    """Render the turn of a conversation that follows the model's `replies` so far."""
    conversation = from_cell(item.cells[prompt.turns])
    single = prompt.model_copy(update={"turns": ""})
    *earlier, cells = (
        item.cells | {prompt.turns: turn} for turn in conversation.turns[: len(replies) + 1]
    )
    question = render_question(task, single, replace(item, cells=cells))
    filled = (fill_template(task, single, item, cells) for cells in earlier)
    answered = zip((turn.text[: turn.turn_end] for turn in filled), replies, strict=True)
    return replace(
        question,
        item=item,
        description="\n\n".join(filter(None, [question.description, conversation.system])),
        turn=len(replies) + 1,
        history=(*conversation.history, *answered),
    )


def _exam_question(task: Task, prompt: TaskPrompt, item: Item, written: bool) -> Question:
    assert item.form is not None
    # Likelihood needs no list of these, but a writer has to be told what to choose from.
    listed = "".join(
        f"\n- {choice}" for choice in item.choices if written and item.form == "choice"
    )
    filled = fill_template(
        task, prompt, item, item.cells | {"question": item.cells["question"] + listed}
    )
    text, reply = filled.text[: filled.turn_end], filled.text[filled.turn_end :]
    stem = filled.spans["question"]
    return Question(
        item,
        item.key,
        item.form,
        text,
        "\n\n" if reply else " ",
        reply,
        item.choices,
        item.gold[0],
        passage=filled.passage,
        stem=stem,
        option_spans=tuple((stem[0] + start, stem[0] + end) for start, end in item.option_spans),
    )


def part_template(key: str, part: str | Part, cells: dict[str, str]) -> str:
    if isinstance(part, str):
        return part
    value = cells[part.by]
    matching = (text for case, text in part.cases.items() if value in (case, *case.split("|")))
    if (template := next(matching, part.otherwise)) is None:
        raise RowError(f"its {part.by} is none of the cases of {key}")
    return template


def _split_at_mask(filled: FilledTemplate) -> tuple[str, str, str, str]:
    """Split a prompt into the user's turn, a gap, the reply's first words, and what follows.

    In a chat the reply starts at the template's last line, or else at its first word after the
    last cell. As plain text the parts join up into the template again.
    """
    *cells, (last, (mask, _)) = filled.spans.items()
    if last != "mask":
        raise InputError(
            f"A causal model must read the text first: put {{{last}}} before {{mask}}."
        )
    last_cell_end = max((end for _, (_, end) in cells), default=0)
    gaps = list(re.compile(r"\s+").finditer(filled.text, last_cell_end, mask))
    gap = next((gap for gap in reversed(gaps) if "\n" in gap[0]), gaps[0] if gaps else None)
    start, end = gap.span() if gap else (mask, mask)
    return filled.text[:start], filled.text[start:end], filled.text[end:mask], filled.text[mask:]


def _lettered_spans(filled: FilledTemplate, letters: tuple[str, ...]) -> tuple[Span, ...]:
    """Find the cell that the template prints after each of these letters, if it prints them all."""
    after = {}
    for start, end in filled.spans.values():
        if mark := _LETTER_MARK.search(filled.text, max(start - 8, 0), start):
            after[mark[1].upper()] = (start, end)
    return tuple(after[letter] for letter in letters) if after.keys() >= set(letters) else ()
