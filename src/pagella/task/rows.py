"""From a table's rows to items, by the placeholders and the gold that a task file names."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from string import ascii_uppercase

from pagella.core.digests import digest
from pagella.core.errors import InputError, listing, rows_warning
from pagella.core.task import GoldReading, Slice, Task
from pagella.data.tables import (
    Row,
    RowError,
    Table,
    as_written,
    cell_text,
    column_name,
    unstyled,
    usable_rows,
)
from pagella.stats.intervals import passage_group
from pagella.task import golds
from pagella.task.choices import own_letters, twin_letters
from pagella.task.columns import has_content, read_id
from pagella.task.items import Item, option_texts, render_question
from pagella.task.labels import Label, class_key, labels_of
from pagella.task.settings import PromptSettings
from pagella.task.templates import part_templates, placeholders, role_of


@dataclass(frozen=True)
class Layout:
    """A task and its options, with the columns that they came to mean in one table."""

    task: Task
    settings: PromptSettings
    columns: Mapping[str, str]  # by role
    by: tuple[str, ...]
    group: str | None
    flagged: str = ""  # the gold's column, where it was made from flags on the options

    @property
    def gold_as(self) -> GoldReading | None:
        if self.flagged:
            return "letter"
        stated: GoldReading | None = getattr(self.settings, "gold_as", None)
        return stated or (None if self.task.gold_as == "first" else self.task.gold_as)

    def column(self, placeholder: str) -> str:
        role = role_of(placeholder)
        return self.columns.get(placeholder) or self.columns[role] + placeholder[len(role) :]

    def slice_of(self, row: Row) -> Slice:
        place: Slice = {column: row.text(column) or "(empty)" for column in self.by}
        subsets, subset = self.task.subsets, subset_of(self.task, row)
        if not (subsets and column_name(subsets.by) in row.cells):
            return place
        if subset not in subsets.values:
            raise RowError(f"its {subsets.by} is none of {listing(subsets.values)}")
        return {subsets.by: subset} | place

    def text(self, row: Row, placeholder: str) -> str:
        text = row.text(self.column(placeholder))
        if not self.task.verbatim:
            return text
        return as_written(text).strip() if placeholder in self.task.trimmed else as_written(text)

    def group_of(self, row: Row, passage: str) -> str:
        return row.text(self.group).casefold() if self.group else passage_group(passage)


@dataclass(frozen=True)
class Doubt:
    """A warning on rows that are scored, which waits until the sample is known."""

    what: str
    rows: Sequence[int]

    def warnings(self, asked: Container[int]) -> list[str]:
        rows = [row for row in self.rows if row in asked]
        return [rows_warning(f"{self.what}, scored all the same", rows)] if rows else []


def subset_of(task: Task, row: Row) -> str:
    return str(row.cells.get(column_name(task.subsets.by), "")) if task.subsets else ""


def cells_in_prompts(task: Task) -> dict[str, str]:
    """Each placeholder that the data fills, and the key of the file where it first stands."""

    def templates() -> Iterator[tuple[str, str]]:
        for number, prompt in enumerate(task.prompts, 1):
            choices = () if isinstance(prompt.choices, str) else prompt.choices
            own = {"mask"} | ({"choices", "letters"} if prompt.listing else set())
            shown = [prompt.description, prompt.text, prompt.reply]
            for key, texts in {"text": shown, "choices": choices}.items():
                names = (name for text in texts for name in placeholders(text) if name not in own)
                yield from (
                    (name, f"the {key} of prompt {prompt.number or number}") for name in names
                )
        yield from ((name, "answer") for name in placeholders(task.answer))
        for part, cases in task.parts.items():
            names = (name for text in part_templates(cases) for name in placeholders(text))
            yield from ((name, f"parts.{part}") for name in names)

    found: dict[str, str] = {}
    for name, key in templates():
        if name not in task.parts:
            found.setdefault(name, key)
    return found


def roles_in_prompts(task: Task) -> dict[str, str]:
    lists = {each.choices: "choices" for each in task.prompts if isinstance(each.choices, str)}
    names = cells_in_prompts(task) | lists
    return {role_of(name): key for name, key in names.items()}


def read_items(table: Table, layout: Layout) -> tuple[list[Item], list[str], list[Doubt]]:
    """Every usable item, warnings that name the rows skipped, and the rows in doubt."""
    task, names = layout.task, cells_in_prompts(layout.task)
    for name, key in names.items():
        if name != role_of(name) and not has_content(table, layout.column(name)):
            raise InputError(
                f"No row of {table.path} has anything at {{{name}}}: correct {key} in {task.where}."
            )
    has_gold = all(name in layout.columns for name in task.gold) and (
        not task.gold_optional or has_content(table, layout.column(task.gold[0]))
    )
    drafts: dict[int, Item] = {}
    for row in table.rows:
        with suppress(RowError):  # it is named when the row is read for good
            drafts[row.number] = _draft(row, layout, sorted(names), has_gold)
    reading = _gold_reading(table, layout, list(drafts.values())) if task.kind == "choice" else None
    labels = labels_of(task, task.prompts[0]) if task.kind == "label" and has_gold else ()
    if task.other_golds == "refuse":
        _refuse_other_golds(table, task, labels, drafts)

    def read_row(row: Row) -> Item:
        item = drafts.get(row.number) or _draft(row, layout, sorted(names), has_gold)
        if task.kind == "choice":
            place = _gold_place(task, item, reading)
            item = replace(item, gold=(ascii_uppercase[place],))
            if task.own_file and not task.rules:  # a benchmark is scored as its authors do
                item = replace(
                    item, accepted=twin_letters(option_texts(task.prompts[0], item), place)
                )
        elif labels:
            pairs = zip(item.gold, labels, strict=True)
            item = replace(item, gold=tuple(_class(*pair, layout) for pair in pairs))
        if task.kind != "label":  # a row that a prompt cannot be filled from is skipped now
            for prompt in task.prompts:
                render_question(task, prompt, item)
        return item

    items, warnings = usable_rows(table, read_row)
    doubts = [*_empty_cells(table, layout, items), *_twins(task, items)]
    items = _keyed(task, items)
    if task.kind == "text" and not task.verbatim:
        items = _with_spellings_of_yes(items)
    return items, warnings, doubts


def _with_spellings_of_yes(items: list[Item]) -> list[Item]:
    answers_no = any(golds.yes_or_no(item.gold[0]) is False for item in items)

    def spellings(item: Item) -> tuple[str, ...]:
        return golds.spellings_of_yes(item.gold[0], " ".join(item.cells.values()), answers_no)

    return [replace(item, gold=(*item.gold, *spellings(item))) for item in items]


def _draft(row: Row, layout: Layout, names: Sequence[str], has_gold: bool) -> Item:
    """The item, with its gold still as the file has it."""
    task = layout.task
    cells = {name: layout.text(row, name) for name in names}
    lists = [prompt.choices for prompt in task.prompts if isinstance(prompt.choices, str)]
    letters, choices = own_letters(row.cell(layout.column(lists[0]))) if lists else ("", ())
    choices = tuple(map(as_written, choices)) if task.verbatim else choices
    if not any(cells.values()) and not choices:
        raise RowError(f"{listing(map(layout.column, names))} is empty")
    gold: list[str] = []
    for column in map(layout.column, task.gold if has_gold else ()):
        column = layout.flagged or column
        cell = row.cell(column)
        if task.kind == "text":
            answers = golds.answers_in(cell, column, task.verbatim)
        else:
            answers = [unstyled(cell_text(cell, column))]
        if not any(answers):
            raise RowError(f"{column} is empty")
        gold += answers
    kept = [name for name in (*task.keep, layout.group, *layout.by) if name in row.cells]
    return Item(
        row=row.number,
        key="",
        cells=cells,
        gold=tuple(gold),
        id=read_id(row, layout.columns.get("id")) or str(row.number),
        slice=layout.slice_of(row),
        group=layout.group_of(row, cells.get(task.passage, "")),
        columns={name: row.text(name) for name in kept if name},
        choices=choices,
        letters=letters,
    )


def _gold_reading(table: Table, layout: Layout, drafts: Sequence[Item]) -> GoldReading | None:
    """None where the first choice is the right one."""
    task = layout.task
    if task.gold_as == "first":
        layout.settings.refuse(["gold_as"], "where the first choice is always the gold")
        return None
    if layout.gold_as:
        return layout.gold_as
    rows = [(item.gold[0], option_texts(task.prompts[0], item)) for item in drafts]
    in_the_file = f", or set gold_as in {task.own_file}" if task.own_file else ""
    return golds.settle_reading(table.path, rows, in_the_file)


def _gold_place(task: Task, item: Item, reading: GoldReading | None) -> int:
    """The same in every prompt, since they all list their choices in one order."""
    each = [option_texts(prompt, item) for prompt in task.prompts]
    if not all(map(all, each)):
        raise RowError("a choice is empty, so the later ones are in doubt")
    fewest = min(len(texts if task.rules else set(texts)) for texts in each)
    if fewest < 2 or max(map(len, each)) > len(ascii_uppercase):
        raise RowError("it has fewer than two different choices, or more than there are letters")
    if reading is None:
        return 0
    if reading == "letter" and item.letters:
        places = {item.letters.find(item.gold[0].upper()) if len(item.gold[0]) == 1 else -1} - {-1}
    else:
        found = (golds.gold_position(item.gold[0], texts, reading) for texts in each)
        places = {place for place in found if place is not None}
    if len(places) > 1:
        raise InputError(
            f"The prompts of {task.where} have the gold of row {item.row} in different places: "
            "list the choices of every prompt in the same order."
        )
    if not places or max(places) >= min(map(len, each)):
        raise RowError(f"its gold names none of its choices (golds are read as {reading})")
    return places.pop()


def _class(written: str, label: Label, layout: Layout) -> str:
    if not label.classes:  # `classify` before any --label is known
        return class_key(written)
    if (name := label.find(written)) is None:
        raise RowError(f"{layout.column(label.name)} is not one of {listing(label.classes)}")
    return name


def _refuse_other_golds(
    table: Table, task: Task, labels: Sequence[Label], drafts: Mapping[int, Item]
) -> None:
    for n, label in enumerate(labels):
        strays = {row: item.gold[n] for row, item in drafts.items() if not label.find(item.gold[n])}
        if strays:
            named = listing(dict.fromkeys(map(repr, strays.values())), 4)
            raise InputError(
                f"{table.path} has the gold {named} "
                f"(row {listing(strays, 4)}), which is no class in the labels of {task.where}, "
                f'{listing(label.classes)}: add it to labels, or set other_golds = "skip".'
            )


def _keyed(task: Task, items: Sequence[Item]) -> list[Item]:
    """Real test sets repeat some texts to classify, and each copy has a key of its own."""
    seen: Counter[str] = Counter()
    keyed = []
    for item in items:
        gold = list(map(class_key, item.gold)) if task.kind == "label" else item.gold
        key = digest(*item.cells.values(), *item.choices, gold)[:16]
        seen[key] += 1
        keyed.append(replace(item, key=f"{key}-{seen[key]}" if task.kind == "label" else key))
    return keyed


def _twins(task: Task, items: Sequence[Item]) -> Iterator[Doubt]:
    def has_twins(item: Item) -> bool:
        each = (option_texts(prompt, item) for prompt in task.prompts)
        return any(len(set(texts)) < len(texts) for texts in each)

    if task.kind == "choice" and (rows := [item.row for item in items if has_twins(item)]):
        yield Doubt("with the same choice twice", rows)


def _empty_cells(table: Table, layout: Layout, items: Sequence[Item]) -> Iterator[Doubt]:
    """A part may turn on an empty cell, and choices may run out, but a prompt's text has a hole."""
    task = layout.task
    shown = {name for prompt in task.prompts for name in placeholders(prompt.text)}
    rows = defaultdict(list)
    for item in items:
        for name in shown & item.cells.keys():
            if not item.cells[name]:
                rows[name].append(item.row)
    for name in sorted(rows):
        if len(rows[name]) == len(items) and not task.rules:
            raise InputError(
                f"In {table.path}, {layout.column(name)} is empty in every row: fill it, pass "
                f"--column {name}=NAME, or take {{{name}}} out of the prompt."
            )
        yield Doubt(f"with nothing for {{{name}}}", rows[name])
