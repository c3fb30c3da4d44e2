"""Find a question's options, whether they are printed inside it or listed in another cell."""

import ast
import re
from collections.abc import Sequence
from string import ascii_uppercase

from pagella.data.tables import Cell, RowError, cell_text, column_name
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
    pairs = [split_label(option) for option in cell]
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
    pairs = list(map(split_label, cell))
    letters = "".join(label.upper() for label, _ in pairs if len(label) == 1 and label.isalpha())
    are_unusual = len(set(letters)) == len(pairs) and letters != ascii_uppercase[: len(pairs)]
    return letters if are_unusual else "", tuple(text for _, text in pairs)


def twin_letters(texts: Sequence[str], position: int) -> tuple[str, ...]:
    """Return the letters of the options that have this one's text, if there are several."""
    letters = tuple(ascii_uppercase[n] for n, text in enumerate(texts) if text == texts[position])
    return letters if len(letters) > 1 else ()


def clean_options(texts: Sequence[str]) -> list[str]:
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


def split_label(option: Cell) -> tuple[str, str]:
    """Split an option into its label, which may be empty, and its text."""
    fields = (
        {column_name(k): part for k, part in option.items()} if isinstance(option, dict) else {}
    )
    named = [name for name in _TEXT_FIELDS if name in fields]
    others = [name for name in fields if name not in _LABEL_FIELDS]
    if named or (len(others) == 1 and len(fields) > 1):
        label = next((fields[name] for name in _LABEL_FIELDS if name in fields), "")
        return str(label), cell_text(fields[(named or others)[0]], "an option")
    if isinstance(option, dict) and len(option) == 1:
        [(label, text)] = option.items()
        return label, cell_text(text, "an option")
    return "", cell_text(option, "an option")


def _parse_options(text: str) -> list[str]:
    if not text:
        return []
    if text.startswith(("[", "{")):
        return listed_options(parse_literal(text))
    if spans := inline_options(text):
        return clean_options([text[start:end] for start, end in spans])
    for separator in "\n|;":
        if separator in text:
            return clean_options([part.strip() for part in text.split(separator)])
    raise RowError("its options cannot be told apart; put each on a line, or in a column")


def parse_literal(text: str) -> Cell:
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
