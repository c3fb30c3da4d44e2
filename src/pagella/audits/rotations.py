"""Moving a question's options from letter to letter, where that leaves its meaning alone."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from pagella.core.digests import digest
from pagella.task.items import Question
from pagella.task.templates import Span

_OPTION = r"(?:rispost[ae]|opzion[ei]|alternativ[ae]|scelt[ae]|answers?|options?)"
_ELSEWHERE = r"(?:precedenti|seguenti|successive|suddett[ei]|sopra\w{0,9}|altr[ei]|quest[ei]|above)"
_QUANTIFIER = r"(?:nessun[ao]?|tutt[ei]|entramb[ei]|ambedue|none|all|both)"
_VERDICT = r"(?:corrett|esatt|giust|ver|fals|errat|sbagliat|valid)[aeio]"
_ABOUT_OTHERS = re.compile(
    # Tutte le risposte sono corrette
    rf"\b{_QUANTIFIER}\b(?: \w+){{0,4}} {_OPTION}\b"
    # Nessuna delle precedenti, but not: tutti gli altri leoni
    rf"|\b{_QUANTIFIER}\b(?: \w+){{0,4}} {_ELSEWHERE}(?:$| (?:è|sono|indicat|elencat|propost))"
    # Sono tutte vere; entrambe
    rf"|^(?:sono )?{_QUANTIFIER}(?: e \w+)?(?: è| sono)? {_VERDICT}$"
    r"|^(?:entramb[ei]|ambedue|tutt[ei] e (?:due|tre|quattro)|nessun[ao] de(?:lle|i) (?:due|tre))$"
    # La risposta precedente; le prime due
    rf"|\b{_OPTION} (?:precedent|seguent|successiv)[aei]\b|\b(?:prim|ultim)[ae](?: \w+)? {_OPTION}"
    r"|^(?:solo )?le (?:prime|ultime) (?:due|tre)\b|^come sopra\b"
)
_NAMED_LETTER = re.compile(rf"\b(?i:{_OPTION}) (?:\(?([A-Z])\b|\(?([a-z])\))")
# All that stands around the letters in `sia la A che la C` or `A e B sono corrette`.
_AROUND_LETTERS = re.compile(
    rf"e|ed|o|oppure|sia|che|né|ma|non|solo|soltanto|anche|la|le|l|è|sono|and|or|only|{_VERDICT}"
    rf"|{_QUANTIFIER}|{_OPTION}"
)
_NEW_LINE = re.compile(r"\n\S")  # a wrapped option goes on indented


def obstacle(question: Question) -> str | None:
    """Why the question's options cannot be moved, if they cannot."""
    options = question.options
    if question.form != "letter" or not options:
        return "no lettered options"
    if question.gold not in options:
        return "the gold is not among the printed options"
    *others, last = options.values()
    if _NEW_LINE.search(last) and not any(map(_NEW_LINE.search, others)):
        return "other text may follow the last option"
    if list(question.option_spans) != sorted(question.option_spans):
        return "the options are not printed in the order of their letters"
    whole = question.text + question.reply
    stem = whole[question.stem[0] : question.option_spans[0][0]].rsplit("\n", 1)[0]
    if _names_a_letter(stem, options):
        return "the question names an option's letter"
    if any(_is_about_others(option, options) for option in options.values()):
        return "an option refers to other options"
    return None


def rotated(question: Question, steps: int) -> Question:
    """Each option moved `steps` letters on, the last ones round to A. The layout stays."""
    if not steps:
        return question
    whole, spans = _turned(question.text + question.reply, question.option_spans, steps)
    item, gold = question.item, moved(question.gold, steps, question)
    key = digest(question.key, steps)
    if item.form:  # an exam's key is that of the same question in any file
        asked = _turned(item.cells["question"], item.option_spans, steps)[0]
        key = digest(item.cells["passage"], asked, gold)
    text, reply = whole[: len(question.text)], whole[len(question.text) :]
    # Where the longest cell stands in for the passage, it may be an option.
    passage = question.passage if question.passage not in question.option_spans else (0, 0)
    changes = {"key": key[:16], "text": text, "reply": reply, "gold": gold}
    return replace(question, option_spans=spans, passage=passage, **changes)  # type: ignore[arg-type]


def moved(letter: str, steps: int, question: Question) -> str:
    letters = list(question.options)
    return letters[(letters.index(letter) + steps) % len(letters)]


def _turned(text: str, spans: Sequence[Span], steps: int) -> tuple[str, tuple[Span, ...]]:
    turned, new_spans, done = "", [], 0
    for position, (start, end) in enumerate(spans):
        option = text[slice(*spans[(position - steps) % len(spans)])]
        turned += text[done:start] + option
        new_spans.append((len(turned) - len(option), len(turned)))
        done = end
    return turned + text[done:], tuple(new_spans)


def _is_about_others(option: str, letters: Collection[str]) -> bool:
    words = re.findall(r"\w+", option.casefold())
    if _ABOUT_OTHERS.search(" ".join(words)) or _names_a_letter(option, letters):
        return True
    # `a + b` is a formula, and a lone `B` is a point or a vitamin.
    named = [word for word in words if not _AROUND_LETTERS.fullmatch(word)]
    is_a_phrase = len(words) > 1 and re.fullmatch(r"[\w\s,.;()'’]+", option)
    return bool(is_a_phrase and named and all(word.upper() in letters for word in named))


def _names_a_letter(text: str, letters: Collection[str]) -> bool:
    return any((big or small).upper() in letters for big, small in _NAMED_LETTER.findall(text))
