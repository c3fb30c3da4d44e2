"""Read an exam's row as a question, with the form in which it is answered."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase

from pagella.core.digests import digest
from pagella.core.errors import InputError, listing
from pagella.core.task import GoldReading
from pagella.data.tables import Row, RowError, Table, column_name
from pagella.stats.intervals import passage_group
from pagella.task import choices, golds
from pagella.task.columns import Roles, has_content
from pagella.task.golds import Form
from pagella.task.items import Item
from pagella.task.layout import Reader
from pagella.task.rows import Doubts, RowReader
from pagella.task.templates import Span

_ALTERNATIVES = ("alt1", "alt2", "alt3")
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
_DECIMAL_COMMA = re.compile(r"\A(-?\d+),(\d+)\Z")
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


class ExamReader(RowReader):
    """Reads a user's exam, in which a question's type and the reading of golds are inferred."""

    is_published = False  # its golds are letters, and its types are stated
    is_olympiad = False
    letters = 4  # scored in every multiple-choice question, however many are printed

    def read_items(self) -> tuple[list[Item], list[str], Doubts]:
        table, column = self.table, self.columns["question"]
        if not has_content(table, column) and not all(row.problem for row in table.rows):
            problem = f"In {table.path}, {column} is empty in every row"
            raise InputError(f"{problem}: fill it, or pass --column question=NAME.")
        items, skipped, doubts = super().read_items()
        # A repeated choice is a doubt, and is then scored once.
        return [replace(i, choices=tuple(dict.fromkeys(i.choices))) for i in items], skipped, doubts

    def parse(self, row: Row) -> Item:
        """Read a row's question, its options and its form."""
        columns, origin = self.columns, row.text("sorgente").casefold()
        if self.is_published and origin and (origin == "olimpiadi") != self.is_olympiad:
            raise RowError("sorgente puts it in another benchmark")
        passage, text = row.text(columns.get("passage")), row.text(columns["question"])
        answers = golds.read_answers(row.cell(columns["gold"]), columns["gold"])
        if not answers:
            raise RowError(f"{columns['gold']} is empty")
        if not text and not passage:
            raise RowError("it has neither question nor passage")
        stated_type = self._read_type(row)
        if not text and not self.is_published and stated_type != "completa frase":
            raise RowError(f"{columns['question']} is empty")
        if (column_name(text), column_name(answers[0])) == (columns["question"], columns["gold"]):
            raise RowError("it repeats the header")

        listed = choices.listed_options(row.cell(columns.get("options")))
        lettered = map(row.text, self.extra_columns["lettered options"])
        listed = listed or choices.clean_options(lettered)
        alternatives = tuple(filter(None, map(row.text, self.extra_columns["alternatives"])))
        if len(listed) == 1:
            raise RowError("it has only one option")
        text, spans = choices.with_options(text, listed)
        if not listed:
            spans = choices.inline_options(text)
            if not stated_type and _only_mentions_letters(text, spans, answers[0]):
                spans = ()
        if not spans and not alternatives:
            if _TOTAL.fullmatch((text or passage).casefold()):
                raise RowError("it is a total, not a question")
            if _NO_GOLD.fullmatch(answers[0].casefold()):
                raise RowError("its gold says that it was withdrawn, or has none")

        form = self._stated_form(stated_type) or _infer_form(text, answers, spans, alternatives)
        _refuse_dates([*answers, *alternatives, *listed], form)
        if len(answers) > 1 and form not in ("words", "number"):
            raise RowError("it has several right options, and only one can be chosen")
        has_fixed_letters = (stated_type in _FORMS or self.is_published) and not listed
        letters = ascii_uppercase[: max(len(spans), self.letters if has_fixed_letters else 0)]
        return Item(
            row=row.number,
            key="",
            cells={"passage": passage, "question": text},
            gold=(answers[0],),
            slice={"type": stated_type or _TYPES[form], **self._read_level(row)},
            group=passage_group(passage),
            choices=tuple(letters) if form == "letter" else alternatives,
            form=form,
            option_spans=spans if form == "letter" else (),
            accepted=tuple(answers) if len(answers) > 1 else (),
        )

    def finish(self, draft: Item) -> Item:
        if draft.row in self._ambiguous_rows:
            raise RowError("its gold could be a number, or true or false; say which in tipo")
        item = _resolve_gold(draft, self._reading)
        if not self.is_published:
            _refuse_unanswerable(item)
        if item.form == "letter" and self.options.choices == "text":
            item = _with_texts_as_choices(item)
        elif item.form == "letter" and not self.is_published:
            twins = choices.twin_letters(_option_texts(item), item.choices.index(item.gold[0]))
            item = replace(item, accepted=twins)
        elif item.form == "words":
            yes = golds.spellings_of_yes(item.gold[0], item.cells["question"], self.has_gold_no)
            item = replace(item, accepted=(*(item.accepted or item.gold), *yes)) if yes else item
        return _with_key_and_type(item)

    def find_doubts(self, items: Sequence[Item]) -> Doubts:
        """Find faulty rows that a benchmark keeps, so that its scores match published ones."""
        doubts = defaultdict(list)
        for item in items:
            printed = _printed_options(item)
            if not item.cells["question"]:
                doubts["without a question"].append(item.row)
            if item.form == "letter" and not printed:
                doubts["without lettered options"].append(item.row)
            if printed and item.gold[0] not in printed:
                doubts["whose gold is not among the printed options"].append(item.row)
            if any(len(set(texts)) < len(texts) for texts in (item.choices, printed.values())):
                doubts["with the same choice twice"].append(item.row)
        return doubts

    def _read_type(self, row: Row) -> str:
        name = " ".join(row.text(self.columns.get("type")).casefold().split()).removesuffix(".")
        is_truth = _SAYS_TRUE_OR_FALSE.fullmatch(re.sub("[_-]", "/", name)) or name in ("vf", "tf")
        return "vero/falso" if is_truth else re.sub(" ?/ ?", "/", name)

    def _stated_form(self, stated_type: str) -> Form | None:
        """Return the form of a question of this type, or None if it must be inferred."""
        if not self.is_olympiad:
            return _FORMS.get(stated_type, "words" if self.is_published and stated_type else None)
        if stated_type not in ("", "multipla") and not self.options.is_written:
            raise RowError("the paper scores only the type multipla by likelihood")
        return _FORMS.get(stated_type, "letter")

    def _read_level(self, row: Row) -> dict[str, str]:
        """Read the school grade, and the olympiad's set: B for grades 9 and 10, T for the rest."""
        test, grade = row.text("test_id").casefold(), row.text(self.columns.get("grade"))
        if not self.is_olympiad:
            return {"grade": grade or (match[1] if (match := _TEST_ID.fullmatch(test)) else "")}
        sets = {b or t for b, t in _SET.findall(test)} or set(test) & {"b", "t"}
        return {"grade": grade, "set": sets.pop().upper() if len(sets) == 1 else ""}

    @cached_property
    def _reading(self) -> GoldReading:
        if self.gold_as or self.is_published:
            return self.gold_as or "letter"
        rows = [(d.gold[0], _option_texts(d)) for d in self.drafts.values() if d.form == "letter"]
        return golds.infer_reading(self.table.path, rows)

    @cached_property
    def _ambiguous_rows(self) -> set[int]:
        """The rows whose gold of 0 or 1 may mean false or true. If all may, the user is asked."""
        if self.gold_as or self.is_published:
            return set()
        rows = (row for row in self.table.rows if row.number in self.drafts)
        untyped = (self.drafts[row.number] for row in rows if not self._read_type(row))
        numeric = list(filter(_may_be_numeric, untyped))
        binary = [item for item in numeric if golds.zero_or_one(item.gold[0])]
        unclear = [item for item in binary if not _ASKS_A_NUMBER.search(item.cells["question"])]
        if unclear and len(binary) == len(numeric) > 1:
            raise InputError(
                f"In {self.table.path}, the golds 0 and 1 "
                f"(row {listing((item.row for item in unclear), 4)}) could be false and true, or "
                "numbers: write F and V, or add a column tipo that says vero/falso. "
                "For numbers pass --gold-as text, and for options --gold-as index0."
            )
        # Among other numbers, only a statement is in doubt.
        return {i.row for i in unclear if i.form == "number" and "?" not in i.cells["question"]}


class InvalsiReader(ExamReader):
    is_published = True


class OlympiadReader(InvalsiReader):
    is_olympiad, letters = True, 5


def _find_columns(table: Table) -> Roles:
    return {
        "lettered options": _find_option_columns(table),
        "alternatives": [name for name in _ALTERNATIVES if table.find(name)],
        "test": [name for name in ("test_id", "sorgente") if table.find(name)],
    }


def _find_option_columns(table: Table) -> list[str]:
    """Find the longest run A, B, C... or 1, 2, 3... of columns that each hold one option."""
    matches = list(filter(None, map(_OPTION_COLUMN.fullmatch, table.columns)))
    runs = []
    for labels in (ascii_lowercase, "123456789"):
        for prefix in dict.fromkeys(match[1] for match in matches):
            # This prefix wins, but a sheet may have `Opzione D` beside `A`, `B` and `C`.
            ranked = sorted(matches, key=lambda match: match[1] == prefix)
            columns = {match[2]: match[0] for match in ranked if match[1] or match[2].isalpha()}
            runs.append([columns[label] for label in takewhile(columns.get, labels)])
    longest = max(runs, key=len, default=[])
    return longest if len(longest) > 1 else []


def _may_be_numeric(item: Item) -> bool:
    has_no_list = _letters_share_a_line(item.cells["question"], item.option_spans)
    return golds.form_of(item.gold) == "number" and (item.form == "number" or has_no_list)


def _only_mentions_letters(question: str, spans: Sequence[Span], gold: str) -> bool:
    """Whether (A) and (B) are part of its sentence, and no options: the gold names neither."""
    texts = [question[start:end] for start, end in spans]
    if any(golds.gold_position(gold, texts, as_) is not None for as_ in ("letter", "text")):
        return False
    if golds.truth_value(gold):
        return True
    if not _letters_share_a_line(question, spans):
        return False
    is_one_question = question.endswith("?") and not re.search("[?:]", question[: spans[0][0]])
    is_a_verdict = _asks_true_or_false(question, gold) and not any(map(golds.truth_value, texts))
    return is_one_question or is_a_verdict or golds.yes_or_no(gold) is not None


def _letters_share_a_line(question: str, spans: Sequence[Span]) -> bool:
    return bool(spans) and "\n" not in question[spans[0][0] : spans[1][0]]


def _asks_true_or_false(question: str, gold: str) -> bool:
    return bool(golds.zero_or_one(gold) and _SAYS_TRUE_OR_FALSE.search(question))


def _infer_form(
    question: str, answers: Sequence[str], spans: Sequence[Span], alternatives: Sequence[str]
) -> Form:
    if alternatives and golds.find_option(answers[0], alternatives) is not None:
        return "choice"
    if spans:
        return "letter"
    if not alternatives and _asks_true_or_false(question, answers[0]):
        return "truth"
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


def _printed_options(item: Item) -> dict[str, str]:
    spans = zip(ascii_uppercase, item.option_spans, strict=False)
    return {letter: item.cells["question"][start:end] for letter, (start, end) in spans}


def _option_texts(item: Item) -> list[str]:
    printed = _printed_options(item)
    return [printed.get(letter, "") for letter in item.choices]


def _resolve_gold(draft: Item, reading: GoldReading) -> Item:
    """Rewrite the gold as one of the question's choices."""
    [gold] = draft.gold
    if draft.form == "letter":
        if (position := golds.gold_position(gold, _option_texts(draft), reading)) is None:
            raise RowError(f"its gold names none of its options (golds are read as {reading})")
        return replace(draft, gold=(draft.choices[position],))
    if draft.form == "truth":
        if (is_true := golds.flag_value(gold)) is None or gold.casefold() == "x":
            raise RowError("its gold is neither V nor F")
        return replace(draft, gold=("vero" if is_true else "falso",), choices=("vero", "falso"))
    if draft.form == "choice":
        if (position := golds.find_option(gold, draft.choices)) is None:
            raise RowError("its gold is none of alt1, alt2 and alt3")
        return replace(draft, gold=(draft.choices[position],))
    if draft.form == "number":
        # The benchmark writes 2.5, which Italian Excel saves as 2,5.
        number, *others = (_DECIMAL_COMMA.sub(r"\1.\2", text) for text in [gold, *draft.choices])
        # 1.250 could be read as thousands, so a written answer is compared with 1,250.
        as_typed = (gold,) if number != gold and number[-4:-3] == "." else ()
        numbers = (number, *others) if others else ()
        return replace(draft, gold=(number,), choices=numbers, accepted=draft.accepted or as_typed)
    return replace(draft, choices=())


def _refuse_unanswerable(item: Item) -> None:
    if any(map(_LINKED_PICTURE.search, item.cells.values())):
        raise RowError("its text embeds a picture; name the file in a column called immagine")
    if item.form == "letter" and item.gold[0] not in _printed_options(item):
        raise RowError("its gold is not among its lettered options; see --column options=NAME")


def _with_texts_as_choices(item: Item) -> Item:
    """Take the options out of the question, to score their texts in place of their letters."""
    printed = _printed_options(item)
    if item.gold[0] not in printed:
        raise RowError("its options' texts cannot be found, which --choices text needs")
    stem = choices.without_options(item.cells["question"], item.option_spans)
    return replace(
        item,
        form="choice",
        cells=item.cells | {"question": stem},
        gold=(printed[item.gold[0]],),
        choices=tuple(printed.values()),
        option_spans=(),
    )


def _with_key_and_type(item: Item) -> Item:
    """Add the key, and the type that picks the prompt's instruction, and tidy the slice."""
    assert item.form is not None
    is_cloze = item.slice["type"] == "completa frase"
    values = {name: value for name, value in item.slice.items() if value}
    if grade := re.fullmatch(r"(\d{1,2})(?:[.,]0)?", str(item.slice["grade"])):
        values["grade"] = int(grade[1])
    return replace(
        item,
        key=digest(item.cells["passage"], item.cells["question"], item.gold[0])[:16],
        cells=item.cells | {"type": "completa frase" if is_cloze else _TYPES[item.form]},
        slice=values,
    )


_ROW_READERS = {"exam": ExamReader, "invalsi": InvalsiReader, "olimpiadi": OlympiadReader}
EXAM_READERS = {
    name: Reader(exam=rows, extra_columns=_find_columns, header=(*_ALTERNATIVES, *"abcde"))
    for name, rows in _ROW_READERS.items()
}
