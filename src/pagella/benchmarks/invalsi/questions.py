"""From a table's rows to an exam's questions, each of which says how it is answered."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from string import ascii_lowercase, ascii_uppercase

from pagella.core.digests import digest
from pagella.core.errors import InputError, listing
from pagella.core.task import GoldReading, Slice
from pagella.data.tables import Row, RowError, Table, column_name, usable_rows
from pagella.task import golds
from pagella.task.choices import (
    checked_options,
    inline_options,
    listed_options,
    twin_letters,
    with_options,
    without_options,
)
from pagella.task.columns import has_content, read_id
from pagella.task.golds import Form
from pagella.task.items import Item
from pagella.task.rows import Doubt, Layout
from pagella.task.templates import Span


@dataclass(frozen=True)
class Schema:
    """What is known of a file before it is read."""

    is_published: bool = False  # its golds are letters, and its types are stated
    letters: str = "ABCD"  # scored in every multiple-choice question, however many are printed
    is_olympiad: bool = False


ANY_EXAM, INVALSI, OLIMPIADI = Schema(), Schema(True), Schema(True, "ABCDE", True)
CELLS = ("passage", "question", "type")
_ALTERNATIVES = ("alt1", "alt2", "alt3")
NAMES = (*_ALTERNATIVES, *"abcde")
_OPTION_COLUMN = re.compile(
    r"(?:(option|opzione|choice|scelta|answer|risposta|alternativa)_?)?\(?([a-z1-9])[.):]?"
)
_FORMS: dict[str, Form] = {
    "multipla": "letter",
    "vero/falso": "truth",
    "binaria": "choice",
    "numero": "number",
    "completa frase": "words",
    "aperta": "words",
}
_TYPES = {form: name for name, form in _FORMS.items()}
_MONTHS = "gen|feb|mar|apr|mag|giu|lug|ago|set|ott|nov|dic|jan|may|jun|jul|aug|sep|oct|dec"
_FRACTION_AS_DATE = re.compile(rf"\d\d?-(?:{_MONTHS})|(?:{_MONTHS})-\d\d", re.IGNORECASE)
_FULL_DATE = re.compile(r"\d\d/\d\d/20\d\d|20\d\d-\d\d-\d\d")
_TEST_ID = re.compile(r"\d{4}_(\d{1,2})_.+")  # year, grade, test
_SET = re.compile(r"(?<![a-z])(?:(b)(?:iennio)?|(t)(?:riennio)?)(?![a-z])")
# What teachers' sheets hold besides questions.
_NO_GOLD = re.compile(r"(?:domanda )?(?:annullat[ao]|eliminat[ao])|n\.?/?[ad]\.|n/[ad]|[-–—/?]+")
_TOTAL = re.compile(r"(?:punteggio |sub)?(?:totale|total|tot\.?|media|somma)(?: \w+)?:?")
_SAYS_TRUE_OR_FALSE = re.compile(r"\b(?:ver[oa]|true|v)(?: o | or | ?/ ?)(?:fals[oae]|f)\b", re.I)
_ASKS_A_NUMBER = re.compile(
    r"\b(?:quant[oaie]|qual[ei]?|calcola|trova|determina|risolvi|how m\w+|what)\b|=[\s?_.…]*$", re.I
)
_LINKED_PICTURE = re.compile(r"!\[[^]\n]{0,200}\]\(\S|data:image/[\w+]+;base64,")

# A benchmark keeps such rows, so that its scores compare with the published ones.
_SUSPECT: dict[str, Callable[[Item], bool]] = {
    "without a question": lambda item: not item.cells["question"],
    "without lettered options": lambda item: item.form == "letter" and not item.option_spans,
    "whose gold is not among the printed options": lambda item: (
        bool(item.option_spans) and item.gold[0] not in _printed(item)
    ),
    "with the same choice twice": lambda item: any(
        len(set(texts)) < len(texts) for texts in (item.choices, list(_printed(item).values()))
    ),
}


def own_columns(table: Table) -> dict[str, Sequence[str]]:
    return {
        "lettered options": _lettered(table),
        "alternatives": [name for name in _ALTERNATIVES if table.find(name)],
        "test": [name for name in ("test_id", "sorgente") if table.find(name)],
    }


def read_questions(
    schema: Schema, table: Table, layout: Layout
) -> tuple[list[Item], list[str], list[Doubt]]:
    """Every usable question, warnings that name the rows skipped, and the rows in doubt."""
    own, question = own_columns(table), layout.columns["question"]
    if not has_content(table, question) and not all(row.problem for row in table.rows):
        raise InputError(
            f"In {table.path}, {question} is empty in every row: fill it, or pass "
            "--column question=NAME."
        )

    def draft(row: Row) -> Item:
        return _draft(row, schema, layout, own["lettered options"], own["alternatives"])

    drafts: dict[int, Item] = {}
    for row in table.rows:
        with suppress(RowError):  # it is named when the row is read for good
            drafts[row.number] = draft(row)
    is_stated = layout.gold_as or schema.is_published
    unclear = set() if is_stated else _perhaps_true_or_false(table, layout, drafts)
    reading = layout.gold_as or ("letter" if schema.is_published else _gold_reading(table, drafts))
    as_text = getattr(layout.settings, "choices", "") == "text"
    answers_no = any(golds.yes_or_no(item.gold[0]) is False for item in drafts.values())

    def read_row(row: Row) -> Item:
        if row.number in unclear:
            raise RowError("its gold could be a number, or true or false; say which in tipo")
        item = _resolved(drafts.get(row.number) or draft(row), reading)
        if not schema.is_published:
            _refuse_the_unanswerable(item)
        if item.form == "letter" and not schema.is_published and not as_text:
            twins = twin_letters(_option_texts(item), item.choices.index(item.gold[0]))
            item = replace(item, accepted=twins)
        if item.form == "words":
            yes = golds.spellings_of_yes(item.gold[0], item.cells["question"], answers_no)
            item = replace(item, accepted=(*(item.accepted or item.gold), *yes)) if yes else item
        return _by_text(item) if as_text and item.form == "letter" else item

    items, warnings = usable_rows(table, read_row)
    doubts = [
        Doubt(fault, [item.row for item in items if applies(item)])
        for fault, applies in _SUSPECT.items()
    ]
    return list(map(_finished, items)), warnings, doubts


def _refuse_the_unanswerable(item: Item) -> None:
    if any(map(_LINKED_PICTURE.search, item.cells.values())):
        raise RowError("its text embeds a picture; name the file in a column called immagine")
    if item.form == "letter" and item.gold[0] not in _printed(item):
        raise RowError("its gold is not among its lettered options; see --column options=NAME")


def _perhaps_true_or_false(table: Table, layout: Layout, drafts: Mapping[int, Item]) -> set[int]:
    """The rows whose gold of 0 or 1 may mean false or true. If any row's may, the user is asked."""
    typed = {row.number for row in table.rows if row.number in drafts and _type(row, layout)}
    numeric = [
        item
        for item in drafts.values()
        if item.row not in typed
        and golds.form_of(item.gold) == "number"
        and (item.form == "number" or _runs_on(item.cells["question"], item.option_spans))
    ]
    binary = [item for item in numeric if golds.zero_or_one(item.gold[0])]
    unclear = [item for item in binary if not _ASKS_A_NUMBER.search(item.cells["question"])]
    if unclear and len(binary) == len(numeric) > 1:
        raise InputError(
            f"In {table.path}, the golds 0 and 1 (row {listing((i.row for i in unclear), 4)}) "
            "could be false and true, or numbers: write F and V, or add a column tipo that says "
            "vero/falso. For numbers pass --gold-as text, and for options --gold-as index0."
        )
    # Among other numbers, only a statement is in doubt.
    stated = (item for item in unclear if "?" not in item.cells["question"])
    return {item.row for item in stated if item.form == "number"}


def _runs_on(question: str, spans: Sequence[Span]) -> bool:
    """Whether its letters stand on one line, as they do in a sentence about (A) and (B)."""
    return bool(spans) and "\n" not in question[spans[0][0] : spans[1][0]]


def _finished(item: Item) -> Item:
    """A repeated choice is scored once."""
    assert item.form is not None
    asks = "completa frase" if item.slice["type"] == "completa frase" else _TYPES[item.form]
    return replace(
        item,
        key=digest(item.cells["passage"], item.cells["question"], item.gold[0])[:16],
        cells=item.cells | {"type": asks},
        choices=tuple(dict.fromkeys(item.choices)),
    )


def _lettered(table: Table) -> list[str]:
    """The longest run A, B, C... or 1, 2, 3... of columns that each hold one option."""
    marks = [
        (found[1], found[2], found[0])
        for found in map(_OPTION_COLUMN.fullmatch, table.columns)
        if found
    ]
    runs = []
    for labels in (ascii_lowercase, "123456789"):
        for prefix in dict.fromkeys(prefix for prefix, _, _ in marks):
            # Its own prefix first, since a sheet may have `Opzione D` beside `A`, `B` and `C`.
            alike = sorted(marks, key=lambda mark: mark[0] == prefix)
            by_label = {label: name for own, label, name in alike if own or label.isalpha()}
            names = [by_label.get(label) for label in labels]
            runs.append(list(filter(None, names[: [*names, None].index(None)])))
    longest = max(runs, key=len, default=[])
    return longest if len(longest) > 1 else []


def _gold_reading(table: Table, drafts: Mapping[int, Item]) -> GoldReading:
    lettered = [(i.gold[0], _option_texts(i)) for i in drafts.values() if i.form == "letter"]
    return golds.settle_reading(table.path, lettered)


def _draft(
    row: Row, schema: Schema, layout: Layout, lettered: Sequence[str], alts: Sequence[str]
) -> Item:
    """The question, with its gold still as the file has it."""
    columns, origin = layout.columns, row.text("sorgente").casefold()
    if schema.is_published and origin and (origin == "olimpiadi") != schema.is_olympiad:
        raise RowError("sorgente puts it in another benchmark")
    passage, text = row.text(columns.get("passage")), row.text(columns["question"])
    answers = golds.answers_in(row.cell(columns["gold"]), columns["gold"])
    if not answers:
        raise RowError(f"{columns['gold']} is empty")
    if not text and not passage:
        raise RowError("it has neither question nor passage")
    stated = _type(row, layout)
    if not text and not schema.is_published and stated != "completa frase":
        raise RowError(f"{columns['question']} is empty")
    if (column_name(text), column_name(answers[0])) == (columns["question"], columns["gold"]):
        raise RowError("it repeats the header")
    listed = listed_options(row.cell(columns.get("options"))) or checked_options(
        [row.text(column) for column in lettered]
    )
    alternatives = tuple(filter(None, map(row.text, alts)))
    text, spans = with_options(text, listed) if listed else (text, inline_options(text))
    if not listed and not stated and _only_mentions_letters(text, spans, answers[0]):
        spans = ()
    if len(listed) == 1:
        raise RowError("it has only one option")
    if not spans and not alternatives:
        _refuse_what_is_no_question(text or passage, answers[0])

    if schema.is_olympiad and stated not in ("", "multipla") and not layout.settings.is_written:
        raise RowError("the paper scores only the type multipla by likelihood")
    default: Form = "letter" if schema.is_olympiad else "words"
    if stated in _FORMS or (schema.is_published and (stated or schema.is_olympiad)):
        form = _FORMS.get(stated, default)
    elif not spans and not alternatives and _asks_true_or_false(text, answers[0]):
        form = "truth"
    else:
        form = _apparent_form(answers, bool(spans), alternatives)
    _refuse_dates([*answers, *alternatives, *listed], form)
    if len(answers) > 1 and form not in ("words", "number"):
        raise RowError("it has several right options, and only one can be chosen")

    choices: Sequence[str] = alternatives
    if form == "letter":
        fixed = (stated in _FORMS or schema.is_published) and not listed
        choices = ascii_uppercase[: max(len(spans), len(schema.letters) if fixed else 0)]
    return Item(
        row=row.number,
        key="",
        cells={"passage": passage, "question": text},
        gold=(answers[0],),
        id=read_id(row, columns.get("id")),
        slice=_slice(row, layout, stated or _TYPES[form], schema.is_olympiad),
        group=layout.group_of(row, passage),
        choices=tuple(choices),
        form=form,
        option_spans=spans if form == "letter" else (),
        accepted=tuple(answers) if len(answers) > 1 else (),
    )


def _type(row: Row, layout: Layout) -> str:
    typed = " ".join(row.text(layout.columns.get("type")).casefold().split()).removesuffix(".")
    is_truth = _SAYS_TRUE_OR_FALSE.fullmatch(re.sub("[_-]", "/", typed)) or typed in ("vf", "tf")
    return "vero/falso" if is_truth else re.sub(" ?/ ?", "/", typed)


def _only_mentions_letters(question: str, spans: Sequence[Span], gold: str) -> bool:
    """Whether (A) and (B) are part of its sentence, and no options: the gold names neither."""
    texts = [question[start:end] for start, end in spans]
    if any(golds.gold_position(gold, texts, way) is not None for way in ("letter", "text")):
        return False
    if golds.truth_value(gold):
        return True
    if not _runs_on(question, spans):
        return False
    is_one_question = question.endswith("?") and not re.search("[?:]", question[: spans[0][0]])
    is_a_verdict = _asks_true_or_false(question, gold) and not any(map(golds.truth_value, texts))
    return is_one_question or is_a_verdict or golds.yes_or_no(gold) is not None


def _asks_true_or_false(question: str, gold: str) -> bool:
    return bool(golds.zero_or_one(gold) and _SAYS_TRUE_OR_FALSE.search(question))


def _refuse_what_is_no_question(text: str, gold: str) -> None:
    if _TOTAL.fullmatch(text.casefold()):
        raise RowError("it is a total, not a question")
    if _NO_GOLD.fullmatch(gold.casefold()):
        raise RowError("its gold says that it was withdrawn, or has none")


def _apparent_form(answers: Sequence[str], has_options: bool, alternatives: Sequence[str]) -> Form:
    if alternatives and golds.matching_text(answers[0], alternatives) is not None:
        return "choice"
    if has_options:
        return "letter"
    if re.fullmatch("[A-E]", answers[0]):
        raise RowError("its gold is a letter, but no options were found; see --column options=NAME")
    return golds.form_of(answers)


def _refuse_dates(texts: Sequence[str], form: Form) -> None:
    for text in texts:
        if _FRACTION_AS_DATE.fullmatch(text) or (form == "number" and _FULL_DATE.fullmatch(text)):
            raise RowError(
                f"{text} looks like a fraction that a spreadsheet turned into a date; "
                "format the column as text and type it again"
            )


def _slice(row: Row, layout: Layout, stated_type: str, is_olympiad: bool) -> Slice:
    test = row.text("test_id").casefold()
    in_test_id = None if is_olympiad else _TEST_ID.fullmatch(test)
    grade = row.text(layout.columns.get("grade")) or (in_test_id[1] if in_test_id else "")
    # B is for grades 9 and 10, T for the rest.
    sets = {b or t for b, t in _SET.findall(test)} or set(test) & {"b", "t"}
    found = {
        "type": stated_type,
        "grade": grade,
        "set": sets.pop().upper() if is_olympiad and len(sets) == 1 else "",
        **layout.slice_of(row),
    }
    place: Slice = {name: value for name, value in found.items() if value}
    if whole := re.fullmatch(r"(\d{1,2})(?:[.,]0)?", str(found["grade"])):
        place["grade"] = int(whole[1])
    return place


def _printed(item: Item) -> dict[str, str]:
    spans = zip(ascii_uppercase, item.option_spans, strict=False)
    return {letter: item.cells["question"][start:end] for letter, (start, end) in spans}


def _option_texts(item: Item) -> list[str]:
    printed = _printed(item)
    return [printed.get(letter, "") for letter in item.choices]


def _resolved(draft: Item, reading: GoldReading) -> Item:
    """The question with its gold as one of its choices."""
    [gold] = draft.gold
    if draft.form == "letter":
        position = golds.gold_position(gold, _option_texts(draft), reading)
        if position is None:
            raise RowError(f"its gold names none of its options (golds are read as {reading})")
        return replace(draft, gold=(draft.choices[position],))
    if draft.form == "truth":
        if (is_true := golds.flag_value(gold)) is None or gold.casefold() == "x":
            raise RowError("its gold is neither V nor F")
        return replace(draft, gold=("vero" if is_true else "falso",), choices=("vero", "falso"))
    if draft.form == "choice":
        position = golds.matching_text(gold, draft.choices)
        if position is None:
            raise RowError("its gold is none of alt1, alt2 and alt3")
        return replace(draft, gold=(draft.choices[position],))
    if draft.form == "number":
        number, *others = map(_with_point, [gold, *draft.choices])
        # 1.250 could be read as thousands, so the written answer is held against 1,250.
        typed = (gold,) if number != gold and number[-4:-3] == "." else ()
        choices = (number, *others) if others else ()
        return replace(draft, gold=(number,), choices=choices, accepted=draft.accepted or typed)
    return replace(draft, choices=())


def _by_text(item: Item) -> Item:
    printed = _printed(item)
    if item.gold[0] not in printed:
        raise RowError("its options' texts cannot be found, which --choices text needs")
    stem = without_options(item.cells["question"], item.option_spans)
    return replace(
        item,
        form="choice",
        cells=item.cells | {"question": stem},
        gold=(printed[item.gold[0]],),
        choices=tuple(printed.values()),
        option_spans=(),
    )


def _with_point(number: str) -> str:
    """The benchmark writes 2.5, which Italian Excel saves as 2,5."""
    return number.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", number) else number
