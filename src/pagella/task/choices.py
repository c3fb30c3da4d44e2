"""Find a question's options: printed inside it, or listed in another cell, perhaps with flags."""

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase

from pagella.data.tables import Cell, Row, RowError, Table, Unreadable, cell_text, column_name
from pagella.task.golds import flag_value
from pagella.task.templates import Span

# In order of trust, since `A` and `E` are also Italian words and `a.` also numbers sub-questions.
_MARKS = (
    re.compile(r"^[ \t]*\(?([A-Z])[.):](?=\s|\w\w|$)", re.MULTILINE),  # A. Viola, A: 15 euro
    re.compile(r"^[ \t]*\(?([A-Z])[.):,]?(?=\s)", re.MULTILINE),  # A 5 ore
    re.compile(r"(?<!\S)\(?([A-Z])[.):](?=\s)"),  # all on one line
    re.compile(r"(?<!\S)\(?([a-z])[.)](?=\s)"),
)
_LEADING_LETTER = re.compile(r"\(?([A-Z])[.):,]\s*|\(?([a-z])[.)]\s+")
# The fields of an option that is an object.
_TEXT_FIELDS = (
    *("text", "testo", "option", "opzione", "choice", "scelta", "alternativa"),
    *("answer", "risposta", "content", "contenuto", "value", "valore"),
)
_LABEL_FIELDS = ("label", "letter", "lettera", "etichetta", "key", "id")
# The flag of an option, as in {"testo": "2", "corretta": true}.
_IS = r"(?:is|e|è|risposta|opzione)?_?"
_RIGHT = re.compile(
    rf"{_IS}(?:(?:corrett|giust|esatt|ver|valid)[ao]|correct|right|true|gold|ok|key"
    r"|answer|solution|soluzione)(?:_?(?:answer|option))?"
)
_WRONG = re.compile(
    rf"{_IS}(?:(?:errat|sbagliat|fals)[ao]|incorrect|wrong|false|distractor|distrattore)"
)


def inline_options(text: str) -> tuple[Span, ...]:
    """Find each option's text, in the longest (and then last) run A, B, C... of marks."""
    best: list[re.Match[str]] = []
    for pattern in _MARKS:
        run: list[re.Match[str]] = []
        longest: list[re.Match[str]] = []
        for mark in pattern.finditer(text):
            position = ascii_uppercase.index(mark[1].upper())
            if position == 0:
                run = [mark]
            elif position == len(run):
                run.append(mark)
            if len(run) >= len(longest):
                longest = run
        if len(longest) > max(len(best), 1):
            best = longest
    ends = [mark.start() for mark in best[1:]] + [len(text)]
    return tuple(_strip_span(text, mark.end(), end) for mark, end in zip(best, ends, strict=False))


def without_options(text: str, spans: Sequence[Span]) -> str:
    """Return the text before the first option's letter."""
    before = text[: spans[0][0]].rstrip().rstrip(".):,")
    return before[:-1].rstrip("(").rstrip()


def with_options(stem: str, options: Sequence[str]) -> tuple[str, tuple[Span, ...]]:
    """Append a line `A. text` for each option, and return the spans of those texts."""
    text, spans = stem, []
    for letter, option in zip(ascii_uppercase, options, strict=False):
        text += f"\n{letter}. {option}"
        spans.append((len(text) - len(option), len(text)))
    return text, tuple(spans)


def listed_options(cell: Cell) -> list[str]:
    """Read options from a list, an object keyed by letter, or either typed into a cell."""
    if isinstance(cell, dict):
        cell = cell["text"] if "text" in cell else [{key: text} for key, text in cell.items()]
    if not isinstance(cell, list):
        return _parse_options(cell_text(cell, "the options"))
    pairs = [_split_label(option) for option in cell]
    labels = [label.upper() for label, _ in pairs]
    if sorted(labels) == list(ascii_uppercase[: len(pairs)]):
        pairs.sort(key=lambda pair: pair[0].upper())
    elif pairs and all(len(label) == 1 and label.isalpha() for label in labels):
        raise RowError("its options are not lettered A, B, C... without a gap")
    return clean_options([text for _, text in pairs])


def letters_and_choices(cell: Cell) -> tuple[str, tuple[str, ...]]:
    """Read a list of choices as it stands, after its letters if they are not A, B, C..."""
    if isinstance(cell, dict) and isinstance(cell.get("text"), list):
        cell = cell["text"]
    if not isinstance(cell, list):
        return "", tuple(listed_options(cell))
    pairs = list(map(_split_label, cell))
    letters = "".join(label.upper() for label, _ in pairs if len(label) == 1 and label.isalpha())
    are_unusual = len(set(letters)) == len(pairs) and letters != ascii_uppercase[: len(pairs)]
    return letters if are_unusual else "", tuple(text for _, text in pairs)


def twin_letters(texts: Sequence[str], position: int) -> tuple[str, ...]:
    """Return the letters of the options that have this one's text, if there are several."""
    letters = tuple(ascii_uppercase[n] for n, text in enumerate(texts) if text == texts[position])
    return letters if len(letters) > 1 else ()


def clean_options(texts: Iterable[str]) -> list[str]:
    """Drop the empty options at the end, and the letters that the options start with."""
    options = list(texts)
    while options and not options[-1]:
        options.pop()
    if not all(options):
        raise RowError("an option is empty, so the later letters are in doubt")
    if len(options) > len(ascii_uppercase):
        raise RowError("it has more options than there are letters")
    marks = [_LEADING_LETTER.match(option) for option in options]
    letters = "".join((mark[1] or mark[2]).upper() for mark in marks if mark)
    if letters == ascii_uppercase[: len(options)]:
        bare = [mark.string[mark.end() :] for mark in marks if mark]
        return bare if all(bare) else options
    return options


def _split_label(option: Cell) -> tuple[str, str]:
    """Split an option into its label, which may be empty, and its text."""
    if not isinstance(option, dict):
        return "", cell_text(option, "an option")
    fields = {column_name(name): part for name, part in option.items()}
    named = [name for name in _TEXT_FIELDS if name in fields]
    others = [name for name in fields if name not in _LABEL_FIELDS]
    if named or (len(others) == 1 and len(fields) > 1):
        label = next((fields[name] for name in _LABEL_FIELDS if name in fields), "")
        return str(label), cell_text(fields[(named or others)[0]], "an option")
    label, text = next(iter(option.items())) if len(option) == 1 else ("", option)
    return label, cell_text(text, "an option")


def _parse_options(text: str) -> list[str]:
    if not text:
        return []
    if text.startswith(("[", "{")):
        return listed_options(_parse_literal(text))
    if spans := inline_options(text):
        return clean_options([text[start:end] for start, end in spans])
    for separator in "\n|;":
        if separator in text:
            return clean_options([part.strip() for part in text.split(separator)])
    raise RowError("its options cannot be told apart; put each on a line, or in a column")


def _parse_literal(text: str) -> Cell:
    """Parse a list or an object that is typed into a cell."""
    try:
        return _as_cell(ast.parse(text, mode="eval").body, text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise RowError("its options start like a list, but are not a valid one") from None


def _as_cell(node: ast.expr | None, source: str) -> Cell:
    """Convert a JSON or Python literal, as pandas writes them. Numbers stay as written."""
    match node:
        case ast.List(elts=parts) if len(parts) != 1:  # numpy omits the commas, which joins them
            return [_as_cell(part, source) for part in parts[: len(ascii_uppercase) + 1]]
        case ast.Dict(keys=keys, values=values) if len(keys) <= len(ascii_uppercase):
            pairs = zip(keys, values, strict=True)
            return {str(_as_cell(key, source)): _as_cell(part, source) for key, part in pairs}
        case ast.Constant(value=str(text)):
            return text.encode("utf-16", "surrogatepass").decode("utf-16").strip()
        case ast.Constant(value=int() | float()) | ast.UnaryOp() | ast.Name(id="true" | "false"):
            return ast.get_source_segment(source, node) or ""
    raise ValueError(node)


def _strip_span(text: str, start: int, end: int) -> Span:
    words = text[start:end]
    start += len(words) - len(words.lstrip())
    return start, start + len(words.strip())


def find_flagged_column(table: Table) -> str | None:
    """Find the column in which most rows have flagged options."""
    rows = [row for row in table.rows if not row.problem]
    for column in table.columns:
        if 2 * sum(_read_flags(row.cell(column)) is not None for row in rows) > len(rows):
            return column
    return None


def add_gold_column(table: Table, column: str, as_letters: bool) -> Table:
    """Leave plain options in the column, and put the right ones in a new, last column."""
    gold_column = f"flag_in_{column}"

    def split(row: Row) -> Row:
        options = _read_flags(row.cell(column)) or []
        right = [position for position, (_, is_right) in enumerate(options) if is_right]
        gold: Cell = [options[position][0] for position in right]
        if not right:
            gold = Unreadable("marks no option as right")
        elif as_letters and len(right) > 1:
            gold = Unreadable("marks several options, and only one can be chosen")
        elif as_letters:
            gold = ascii_uppercase[right[0] : right[0] + 1]
        texts: Cell = [text for text, _ in options] or row.cell(column)
        return replace(row, cells={**row.cells, column: texts, gold_column: gold})

    rows = [row if row.problem else split(row) for row in table.rows]
    return replace(table, columns=(*table.columns, gold_column), rows=rows)


def _read_flags(cell: Cell) -> list[tuple[str, bool]] | None:
    """Return each option's text and whether it is right, in the order of any letters."""
    with suppress(RowError):
        if isinstance(cell, str) and cell.startswith(("[{", "[ {")):
            cell = _parse_literal(cell)
        options = _read_objects(cell)
        if not (flag := _find_flag_field(options)):
            return None
        flagged = []
        for option in options:
            rest = {name: part for name, part in option.items() if name != flag}
            is_set = bool(flag_value(str(option.get(flag, ""))))
            flagged.append((*_split_label(rest), is_set != bool(_WRONG.fullmatch(flag))))
        if all(len(letter) == 1 and letter.isalpha() for letter, _, _ in flagged):
            flagged.sort(key=lambda option: option[0].upper())
        return [(text, is_right) for _, text, is_right in flagged]
    return None


def _read_objects(cell: Cell) -> list[dict[str, Cell]]:
    """Read options from a list of objects, an object of them, or the Hub's object of lists."""
    parts = list(cell.values()) if isinstance(cell, dict) else cell
    if not isinstance(parts, list):
        return []
    if isinstance(cell, dict) and all(isinstance(part, list) for part in parts):
        lists = [part for part in parts if isinstance(part, list)]
        parts = [dict(zip(cell, option, strict=True)) for option in zip(*lists, strict=False)]
    objects = [part for part in parts if isinstance(part, dict)]
    if len(objects) < len(parts):
        return []
    return [{column_name(name): part for name, part in fields.items()} for fields in objects]


def _find_flag_field(options: list[dict[str, Cell]]) -> str | None:
    def holds_a_flag(option: dict[str, Cell], name: str) -> bool:
        return not option.get(name) or flag_value(str(option[name])) is not None

    names = dict.fromkeys(name for option in options for name in option)
    flags = [
        name
        for name in names
        if (_RIGHT.fullmatch(name) or _WRONG.fullmatch(name))
        and all(holds_a_flag(option, name) for option in options)
    ]
    # In {"answer": "1", "correct": true}, both could be flags.
    flags.sort(key=lambda name: name in ("answer", "solution", "soluzione", "key"))
    return flags[0] if flags and len(names) > 1 else None
