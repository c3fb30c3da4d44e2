"""Choose the final answer among all those that a reply gives along the way."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice
from operator import attrgetter
from typing import TypeVar

from pagella.italian import prose
from pagella.italian.numbers import Number


@dataclass(frozen=True)
class Reading:
    answer: str | None
    """None if the reply is unreadable."""
    span: tuple[int, int] | None
    """The part of the reply that the answer was read from."""
    doubtful: bool
    """A person should look: no answer was announced, or there were several."""
    alternatives: tuple[str, ...] = ()
    """Other forms of the answer, any of which may match the gold: `300` in `3 m (300 cm)`."""


UNREADABLE = Reading(None, None, doubtful=True)


class Firmness(IntEnum):
    MENTIONED = 0  # `Fellini girò La strada`
    IMPLIED = 1  # `quindi resta la C`
    ANNOUNCED = 2  # `Risposta: C`


@dataclass(frozen=True)
class Claim:
    """An answer that the reply gives, or just mentions, at `start:end`."""

    answer: str | None
    """None where an answer is announced but is not one: `Risposta: A oppure B`."""
    start: int
    end: int
    firmness: Firmness = Firmness.MENTIONED
    doubtful: bool = False
    alternatives: tuple[str, ...] = ()
    opens_reply: bool = False
    """It stands alone at the start, so what follows is its explanation."""

    def with_firmness(self, firmness: Firmness) -> "Claim":
        return replace(self, firmness=firmness)

    def as_opening(self) -> "Claim":
        return replace(self, firmness=Firmness.IMPLIED, opens_reply=self.answer is not None)


Reader = Callable[[prose.Reply], Reading]
Located = TypeVar("Located", Claim, Number)

_NEW_QUESTION = re.compile(
    r"""
    (?P<heading>
      ^[ *\#>]{0,9} (?:(?:nuov[oa]|prossim[oa]|altr[oa]|next)\ )?
      (?:testo|domanda|frase|affermazione|quesito|quiz|esercizio|problema|esempio(?=\ [0-9])
        |question|problem|exercise|statement|Q|utente|user|human|istruzione|instruction)
      (?:(?:\ (?:n[.\ ]\ ?)?[0-9]{1,3}|\ successiv[oa])[ *]{0,4}(?:[:.)\r\n]|-\ ) | [ *]{0,4}:)
      | (?-i:\b(?:DOMANDA|QUESTION):) | <\|(?:im_end|im_start|endoftext|eot_id)\|> | </s> | \[INST\]
      | ^D:(?=[^\n]{1,200}+\nR:))
    | ^[ *0-9.)]{0,6}(?:(?:ora|adesso)\ (?:prova|tocca)|completa|indica|scegli|calcola|traduci
        |inserisci|individua|stabilisci|vero\ o\ falso|true\ or\ false
        |(?:qual[ei]?|chi|quant[oaie]|dove|quando|what|which|who)\ [^\n?]{9,200}+\?\s?$)(?!\w)
    | ^[^\n?]{12,200}+\?\s{1,6}+(?=\(?A[).:]\ |(?:risposta|answer|R):)
    """,
    re.I | re.M | re.VERBOSE,
)
_HEADINGS_TRIED = 4  # each costs one more reading
_FINAL_MARK = re.compile(rf"\\boxed|{prose.RESULT_MARK}|(?i:risposta finale)")
_FIRST_STEP = re.compile(r"^[ *#]{0,6}1[.)][ *]{1,4}[^\W\d]{2,20} [^\W\d]", re.M)
_LATER_STEP = re.compile(r"[ *]{0,3}(?:[2-9]|1[0-9])[.)]")
_GIVENS = re.compile(r"\b(?:dati|sappiamo|given|opzioni)\b[ *]{0,3}(?::|che\b)", re.I)
# A chat model restates the problem under a bold heading, or after a list of its givens.
_BOLD_HEADING = re.compile(r"\*\*(?:testo|domanda|quesito|esercizio|problema) ?[:*]", re.I)
_LISTED_GIVENS = re.compile(
    r"^[ *#]{0,6}dati\b[^\n]{0,30}+\s++(?:[-*•] [^\n]++\s++){1,30}+", re.I | re.M
)
# An order that is carried out at once, as in `Calcola il totale: 3 + 4 = 7`.
_WORKED = re.compile(r"[^\n:]{12,200}+:[\s*]{0,9}+(?!.{0,200}\?)[^\n=]{1,200}+=")
_FIELD = re.compile(
    r"""(?:[{,]\s{0,40}+["']|<)
    (?:(?P<final>(?:final|correct)[_ ]?answer|risposta[_ ]?(?:finale|corretta|esatta))
      | (?P<answer>risposta|answer)
      | risultato|result|soluzione|solution|scelta(?:[_\ ]finale)?|choice|opzione|option|lettera
      | letter|verdetto|verdict|esito|valore|value|totale)
    (?:["']\ {0,3}:\s{0,9}+|>\s{0,9}+(?=[^<]{1,200}+</))
    (?P<value>(?<=[>\s])[^<{]{1,200}+(?=</)|"[^"\n]{0,200}"|'[^'\n]{0,200}'|\[[^\]{]{0,200}\]
      |[^,{}\n]{1,200})""",
    re.I | re.VERBOSE,
)
_BOX = r"(?:\[[ xX✓✔]?\]|\([ xX✓✔]\)|[☐☑☒□])"
_TICKED = re.compile(
    rf"(?:\[[xX✓✔]\]|(?<!\w)\([xX✓✔]\)|[☑☒])(?P<value>(?:(?!{_BOX})[^\n]){{0,200}})"
)
_UNTICKED = re.compile(r"\[ ?\]|\( \)|[☐□]")
_ANNOUNCEMENT = "Risposta: "
# Of a longer reply, only its start, its end and the place of its last answer are read.
_LONG_REPLY, _START, _END = 8000, 1000, 2500  # characters
_BREAK = re.compile(r"[.!?]\s|\n")
_ANSWER_WORD = re.compile(r"\\boxed|(?:risposta|answer)(?: \w+)?[ *]{0,3}(?:è|is\b|:)", re.I)


def read_reply(reply: str, read: Reader) -> Reading:
    """Apply `read` to the part of `reply` that answers the question that was asked."""
    after_thinking = reply.rpartition("</think>")[2].lstrip()
    return _shift_span(_read_first_answer(after_thinking, read), len(reply) - len(after_thinking))


def _read_first_answer(reply: str, read: Reader) -> Reading:
    """Read up to a new question, since a base model goes on to invent some and answer them."""
    questions = list(islice(_new_questions(reply), _HEADINGS_TRIED))
    for index, question in enumerate(questions):
        before = reply[: question.start()]
        is_bold = _BOLD_HEADING.search(question[0]) and not _FINAL_MARK.search(before)
        if is_bold and _FINAL_MARK.search(reply):
            continue
        reading = _read_fields(before, read)
        is_heading = question["heading"] and not is_bold
        may_restate_question = index > 0 or _GIVENS.search(before) or not is_heading
        is_answered = reading.answer and not (reading.doubtful and may_restate_question)
        if is_answered or (not may_restate_question and prose.REFUSAL.search(before)):
            is_unsure = index > 0 or is_bold or prose.SECOND_THOUGHT.search(reply, question.start())
            return replace(reading, doubtful=reading.doubtful or bool(is_unsure))
    reading = _read_fields(reply, read)
    # The question that was answered may be the model's own, unless the reply opens by copying it.
    is_invented = any(question.start() > 0 for question in questions)
    return replace(reading, doubtful=reading.doubtful or is_invented)


def _new_questions(reply: str) -> Iterator[re.Match[str]]:
    """Find the questions and orders that are not steps of the solution, as `2. Calcola ...` is.

    Without a heading, one is a step if it goes on a numbered list, is carried out at once, or leads
    to the first box.
    """
    after_givens = {givens.end() for givens in _LISTED_GIVENS.finditer(reply)}
    first_step, final = _FIRST_STEP.search(reply), _FINAL_MARK.search(reply)
    for question in _NEW_QUESTION.finditer(reply):
        is_listed = first_step and first_step.start() < question.start()
        is_before_result = final and question.start() < final.start()
        is_step = is_before_result or (is_listed and _LATER_STEP.match(question[0]))
        is_step = is_step or _WORKED.match(reply, question.start())
        if (question["heading"] or not is_step) and question.start() not in after_givens:
            yield question


def _read_fields(reply: str, read: Reader) -> Reading:
    """Read the ticked box or the answer's field in JSON or XML, or else the whole reply."""
    ticked = list(_TICKED.finditer(reply)) if _UNTICKED.search(reply) else []
    fields = list(_FIELD.finditer(reply))
    fields = [f for f in fields if f["final"]] or [f for f in fields if f["answer"]] or fields
    fields = ticked or fields
    if not fields or len(ticked) > 1:
        return UNREADABLE if ticked else _read_prose(reply, read)
    field = fields[-1]
    reading = read(prose.Reply(_ANNOUNCEMENT + field["value"]))
    is_readable = reading.span and reading.span[0] >= len(_ANNOUNCEMENT)
    if not is_readable or prose.SECOND_THOUGHT.search(reply, field.end()):
        return replace(_read_prose(reply, read), doubtful=True)
    rest = _read_prose(reply[field.end() :].partition("}")[2], read)
    if field["value"] != fields[0]["value"] or rest.answer not in (None, reading.answer):
        reading = replace(reading, doubtful=True)
    return _shift_span(reading, field.start("value") - len(_ANNOUNCEMENT))


def _read_prose(reply: str, read: Reader) -> Reading:
    """Read a reply or, of a very long one, the parts that may hold the answer."""
    if len(reply) <= _LONG_REPLY:
        return read(prose.Reply(reply))
    spans = _excerpts(reply)
    reading = read(prose.Reply("\n".join(reply[start:end] for start, end in spans)))
    positions = [position for start, end in spans for position in range(start, end + 1)]
    span = reading.span and (positions[reading.span[0]], positions[reading.span[1] - 1] + 1)
    return replace(reading, span=span)


def _excerpts(reply: str) -> list[tuple[int, int]]:
    """Return the spans of the start, of the last announced answer, and of the end."""
    tail = len(reply) - _END
    spans = [(0, _START)]
    answers = [word.start() for word in _ANSWER_WORD.finditer(reply, _START)]
    if answers and answers[-1] < tail + prose.WINDOW:
        spans.append((max(answers[-1] - 2 * prose.WINDOW, _START), answers[-1] + 2 * prose.WINDOW))
    spans.append((max(tail, spans[-1][1]), len(reply)))
    return [_whole_sentences(reply, *span) for span in spans]


def _whole_sentences(reply: str, start: int, end: int) -> tuple[int, int]:
    """Drop what a cut has left of a sentence, in which `125` may have become `25`."""
    breaks = [match.end() for match in _BREAK.finditer(reply, start, end)]
    first = breaks[0] if start > 0 and breaks and breaks[0] < start + prose.WINDOW else start
    last = breaks[-1] if end < len(reply) and breaks and breaks[-1] > end - prose.WINDOW else end
    return first, max(first, last)


def _shift_span(reading: Reading, offset: int) -> Reading:
    span = reading.span and (reading.span[0] + offset, reading.span[1] + offset)
    return replace(reading, span=span)


def starting_in(ordered: Sequence[Located], start: int, end: int) -> Sequence[Located]:
    """Return the claims or numbers that start in `start:end`."""
    first, last = (bisect_left(ordered, edge, key=attrgetter("start")) for edge in (start, end))
    return ordered[first:last]


_SHORT_REPLY = 20  # characters: too few to have been cut off
_TAKEN_BACK = re.compile(r"[ .…,)!]{1,9}(?:anzi\b|no[,.!:…]|cioè,? no\b)", re.I)
_CONFIRMATION = re.compile(
    r"\b(?:conferm(?:at)?[oa]|confirmed|torna(?:no)?|è (?:giusto|corretto)(?=[.!]))\b", re.I
)
_LINE_ENDS = re.compile(r"[.)]?[ ]?\n")
_REGARDLESS = re.compile(r"\b(?:ma|però|comunque|credo|direi|quindi|but|guess)\b", re.I)
_WAVERING = re.compile(
    r"\A[ \")]{0,4}non è\b|\b(?:non lo è|non è così|e invece|o forse|or maybe|it isn't)\b"
    rf"|\A{prose.REJECTED.pattern}|{prose.SECOND_THOUGHT.pattern}|{prose.REFUSAL.pattern}",
    re.I,
)
_UNCERTAIN = re.compile(
    r"\b(?:non|né|not|no|se|if|forse|maybe|\w+rebbe(?:ro)?|tranne|eccetto|senza|meno|least"
    r"|nessun\w?|errat\w|sbagliat\w|wrong|esclu\w+|scart\w+)\b|n't",
    re.I,
)


def final_reading(text: str, claims: list[Claim]) -> Reading:
    """Choose the last of the firmest claims that the reply has not taken back."""
    start = _last_change_of_mind(text, claims)
    claims = sorted((claim for claim in claims if claim.start >= start), key=attrgetter("start"))
    chosen = _choose_claim(text, claims) if claims else None
    if not chosen or chosen.answer is None:
        return UNREADABLE
    agreeing = [claim for claim in claims if claim.answer == chosen.answer]
    is_firm = chosen.firmness == Firmness.ANNOUNCED or any(c.opens_reply for c in agreeing)
    # What a refusal mentions is no answer, unless it goes on with `ma direi ...`.
    refusal = prose.REFUSAL.search(text, start)
    if refusal and not is_firm and not _REGARDLESS.search(text, refusal.end(), chosen.start):
        return UNREADABLE
    if chosen.firmness == Firmness.IMPLIED and agreeing == claims and not refusal:
        is_firm = is_firm or _is_plain_ending(text, chosen)
    doubtful = chosen.doubtful or not is_firm or _is_contradicted(text, chosen, claims)
    alternatives = dict.fromkeys(value for claim in agreeing for value in claim.alternatives)
    return Reading(chosen.answer, (chosen.start, chosen.end), doubtful, tuple(alternatives))


def _choose_claim(text: str, claims: list[Claim]) -> Claim:
    firmest = max(claims, key=attrgetter("firmness", "start"))
    last = max(claims, key=lambda claim: (claim.firmness > Firmness.MENTIONED, claim.start))
    first = next((claim for claim in claims if claim.opens_reply), firmest)
    # A base model's answer is its first line; what it says next is about something else.
    is_first_line = first.start <= 1 and _LINE_ENDS.match(text, first.end)
    is_reconsidered = prose.CONCLUSION.search(text, first.end, firmest.end)
    if first.answer != firmest.answer and is_first_line and not is_reconsidered:
        return replace(first, doubtful=True)
    return last if last.answer and prose.BUT.search(text, firmest.end, last.start) else firmest


def _last_change_of_mind(text: str, claims: list[Claim]) -> int:
    """Return the position before which no claim counts.

    `Ho sbagliato` takes back all that came before, and `aspetta` only if an answer follows.
    A bare `anzi` takes back only an answer just given: `non è triste, anzi` is no retraction.
    """
    last_answer = max((claim.start for claim in claims if claim.answer), default=0)
    starts = [retraction.start() for retraction in prose.RETRACTION.finditer(text)]
    starts += [claim.end for claim in claims if _TAKEN_BACK.match(text, claim.end)]
    starts += [match.start() for match in prose.SECOND_THOUGHT.finditer(text, 0, last_answer)]
    start = max(starts, default=0)
    is_restated = any(c.start >= start and c.firmness > Firmness.MENTIONED for c in claims)
    return 0 if _CONFIRMATION.search(text, start) and not is_restated else start


def _is_plain_ending(text: str, claim: Claim) -> bool:
    """Whether the claim is implied by a last sentence that is finished and has no ifs."""
    end = prose.sentence_end(text, claim.end)
    rest = text[claim.end : end]
    # Closing markup, which `text` has blanked, ends a reply as well as a full stop does.
    is_closed = len(rest.split()) <= 1 and (len(text) < _SHORT_REPLY or text[-1].isspace())
    is_finished = is_closed or end < len(text.rstrip())
    is_last = not re.search(r"\w", text[end:]) or bool(prose.POSTSCRIPT.match(text, end))
    clause = prose.clause_before(text, claim.start) + re.split("[,;:(]", rest)[0]
    return is_finished and is_last and not _UNCERTAIN.search(clause)


def _is_contradicted(text: str, chosen: Claim, claims: list[Claim]) -> bool:
    """Whether the reply also claims something else, or wavers after its answer."""
    rivals = [claim for claim in claims if claim.answer != chosen.answer]
    later = [claim for claim in rivals if claim.start > chosen.start]
    return bool(
        any(claim.firmness >= chosen.firmness or claim.opens_reply for claim in rivals)
        or any(claim.firmness == Firmness.IMPLIED for claim in later)
        or (later and prose.BUT.search(text, chosen.end))
        or _WAVERING.search(text[chosen.end :])
    )
