"""Read a row by its task's placeholders. The gold is a choice, a class or a text."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase

from pagella.core.digests import digest
from pagella.core.errors import InputError, listing
from pagella.core.task import GoldReading, Task
from pagella.data.tables import Cell, Row, RowError, as_written, cell_text, unstyled
from pagella.data.tables.rows import as_json
from pagella.stats.intervals import passage_group
from pagella.task import golds
from pagella.task.choices import letters_and_choices, twin_letters
from pagella.task.items import Item, option_texts, render_question
from pagella.task.labels import Label, class_key, labels_of
from pagella.task.rows import Doubts, Finish, Layout, RowReader
from pagella.task.templates import placeholders


def _parse_row(read_gold: Callable[[Task, Cell, str], list[str]], layout: Layout, row: Row) -> Item:
    task = layout.task
    cells = {name: row.text(layout.column(name)) for name in layout.placeholders}
    lists = [prompt.choices for prompt in task.prompts if isinstance(prompt.choices, str)]
    letters, choices = letters_and_choices(row.cell(layout.column(lists[0])) if lists else "")
    if task.verbatim:
        cells = {name: as_written(text) for name, text in cells.items()}
        cells |= {name: cells[name].strip() for name in task.trimmed if name in cells}
        choices = tuple(map(as_written, choices))
    if not any(cells.values()) and not choices:
        raise RowError(f"{listing(map(layout.column, cells))} is empty")
    gold: list[str] = []
    for column in layout.gold_columns:
        if not any(answers := read_gold(task, row.cell(column), column)):
            raise RowError(f"{column} is empty")
        gold += answers
    kept = [name for name in (*task.keep, layout.group, *layout.by) if name and name in row.cells]
    return Item(
        row=row.number,
        key="",
        cells=cells,
        gold=tuple(gold),
        id=str(row.number),
        group=passage_group(cells.get(task.passage, "")),
        columns={name: row.text_or_json(name) for name in kept},
        choices=choices,
        letters=letters,
    )


def _read_one_gold(task: Task, cell: Cell, column: str) -> list[str]:
    return [unstyled(cell_text(cell, column))]


def _read_text_golds(task: Task, cell: Cell, column: str) -> list[str]:
    # An object with a field `text` holds the answers, as in SQuAD, unless its fields are scored.
    if isinstance(cell, dict) and ("text" not in cell or "json_fields" in task.metrics):
        return [as_json(cell)]
    # lm-eval's rules keep cells as written, but its GSM8K is scored on the number alone.
    return golds.read_answers(
        cell, column, task.verbatim, cut=bool(task.rules or not task.verbatim)
    )


def _choice_finisher(layout: Layout, drafts: Sequence[Item]) -> Finish:
    """Turn each gold into the letter of its choice's position."""
    task, reading = layout.task, layout.gold_as
    if task.gold_as == "first":
        reading = None
    elif not reading:
        rows = [(draft.gold[0], option_texts(task.prompts[0], draft)) for draft in drafts]
        remedy = f", or set gold_as in {task.own_file}" if task.own_file else ""
        reading = golds.infer_reading(layout.table.path, rows, remedy)

    def finish(draft: Item) -> Item:
        position = _gold_position(task, draft, reading)
        item = replace(draft, gold=(ascii_uppercase[position],))
        if task.own_file and not task.rules:  # a benchmark is scored as its authors do
            texts = option_texts(task.prompts[0], item)
            item = replace(item, accepted=twin_letters(texts, position))
        return _check_and_key(task, item)

    return finish


def _gold_position(task: Task, draft: Item, reading: GoldReading | None) -> int:
    """Find the gold among the choices of every prompt. Without a reading it is the first."""
    choices = [option_texts(prompt, draft) for prompt in task.prompts]
    if not all(map(all, choices)):
        raise RowError("a choice is empty, so the later ones are in doubt")
    fewest = min(len(texts if task.rules else set(texts)) for texts in choices)
    if fewest < 2 or max(map(len, choices)) > len(ascii_uppercase):
        raise RowError("it has fewer than two different choices, or more than there are letters")
    if reading is None:
        return 0
    if reading == "letter" and draft.letters:
        positions = {n for n, letter in enumerate(draft.letters) if letter == draft.gold[0].upper()}
    else:
        matches = (golds.gold_position(draft.gold[0], texts, reading) for texts in choices)
        positions = {position for position in matches if position is not None}
    if len(positions) > 1:
        raise InputError(
            f"The prompts of {task.where} have the gold of row {draft.row} in different places: "
            "list the choices of every prompt in the same order."
        )
    if not positions or max(positions) >= min(map(len, choices)):
        raise RowError(f"its gold names none of its choices (golds are read as {reading})")
    return positions.pop()


def _label_finisher(layout: Layout, drafts: Sequence[Item]) -> Finish:
    """Turn each gold into the name of its class."""
    task = layout.task
    labels = labels_of(task, task.prompts[0]) if layout.gold_columns else ()
    for index, label in enumerate(labels if task.other_golds == "refuse" else ()):
        if unknown := {d.row: d.gold[index] for d in drafts if not label.find(d.gold[index])}:
            names = listing(dict.fromkeys(map(repr, unknown.values())), 4)
            raise InputError(
                f"{layout.table.path} has the gold {names} (row {listing(unknown, 4)}), "
                f"which is no class in the labels of {task.where}, {listing(label.classes)}: "
                'add it to labels, or set other_golds = "skip".'
            )
    copies: Counter[str] = Counter()

    def find_class(gold: str, label: Label) -> str:
        if not label.classes:  # `classify` before any --label is known
            return class_key(gold)
        if (name := label.find(gold)) is None:
            raise RowError(f"{layout.column(label.name)} is not one of {listing(label.classes)}")
        return name

    def finish(draft: Item) -> Item:
        gold = tuple(map(find_class, draft.gold, labels))
        key = _content_key(draft, list(map(class_key, gold)))
        copies[key] += 1  # real test sets repeat some texts, and each copy needs a key of its own
        return replace(draft, gold=gold, key=f"{key}-{copies[key]}")

    return finish


def _text_finisher(layout: Layout, drafts: Sequence[Item]) -> Finish:
    """Add the other spellings of a gold that means yes."""
    if not layout.gold_columns:  # a scorer may need none
        return partial(_check_and_key, layout.task)
    has_no = any(golds.yes_or_no(draft.gold[0]) is False for draft in drafts)

    def finish(draft: Item) -> Item:
        item = _check_and_key(layout.task, draft)
        spellings = golds.spellings_of_yes(item.gold[0], " ".join(item.cells.values()), has_no)
        return item if layout.task.verbatim else replace(item, gold=(*item.gold, *spellings))

    return finish


def _check_and_key(task: Task, item: Item) -> Item:
    for prompt in task.prompts:  # a row that cannot fill a prompt is skipped now
        render_question(task, prompt, item)
    return replace(item, key=_content_key(item, item.gold))


def _content_key(item: Item, gold: Sequence[str]) -> str:
    return digest(*item.cells.values(), *item.choices, gold)[:16]


def _find_doubts(layout: Layout, items: Sequence[Item]) -> Doubts:
    """Find the rows that leave a hole in a prompt's text, or that repeat a choice."""
    task, doubts = layout.task, {}
    shown = {name for prompt in task.prompts for name in placeholders(prompt.text)}
    for name in sorted(shown & {*layout.placeholders}):
        rows = [item.row for item in items if not item.cells[name]]
        if len(rows) == len(items) and not task.rules:
            raise InputError(
                f"In {layout.table.path}, {layout.column(name)} is empty in every row: fill it, "
                f"pass --column {name}=NAME, or take {{{name}}} out of the prompt."
            )
        doubts[f"with nothing for {{{name}}}"] = rows

    def repeats_a_choice(item: Item) -> bool:
        choices = (option_texts(prompt, item) for prompt in task.prompts)
        return any(len(set(texts)) < len(texts) for texts in choices)

    return doubts | {"with the same choice twice": [i.row for i in items if repeats_a_choice(i)]}


_parse_one_gold = partial(_parse_row, _read_one_gold)
ROW_READERS = {  # by the task's kind
    "choice": RowReader(_parse_one_gold, _choice_finisher, _find_doubts, flags_as="letter"),
    "label": RowReader(
        _parse_one_gold, _label_finisher, _find_doubts, max_slices=100, shows_pictures=False
    ),
    "text": RowReader(
        partial(_parse_row, _read_text_golds), _text_finisher, _find_doubts, flags_as="text"
    ),
}
