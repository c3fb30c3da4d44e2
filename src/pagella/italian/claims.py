"""What a reply claims along the way, and which claim is its final answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import islice

from pagella.italian import prose


@dataclass(frozen=True)
class Reading:
    answer: str | None
    """None if the reply is unreadable."""
    span: tuple[int, int] | None
    """The part of the reply that the answer was read from."""
    doubtful: bool
    """A person should look: no answer was announced, or there were several."""
    alternatives: tuple[str, ...] = ()
    """Other values stated as the same answer: `300` in `3 m (300 cm)`."""


UNREADABLE = Reading(None, None, doubtful=True)


class Firmness(IntEnum):
    MENTIONED = 0  # `Fellini girò La strada`
    IMPLIED = 1  # `quindi resta la C`
    STATED = 2  # `Risposta: C`


@dataclass(frozen=True)
class Claim:
    answer: str | None
    """None where an answer is announced but is not one: `Risposta: A oppure B`."""
    start: int
    end: int
    firmness: Firmness
    doubtful: bool = False
    alternatives: tuple[str, ...] = ()
    opens: bool = False
    """It stands alone at the start, so what follows is its explanation."""


Reader = Callable[[str], Reading]

_NEW_QUESTION = re.compile(
    r"""
    (?P<heading>
      ^[ *\#>]{0,9} (?:(?:nuov[oa]|prossim[oa]|altr[oa]|next)\ )?
      (?:testo|domanda|frase|affermazione|quesito|quiz|esercizio|problema|esempio(?=\ [0-9])
        |question
        |problem|exercise|statement|Q|utente|user|human|istruzione|instruction)
      (?:(?:\ (?:n\.\ ?)?[0-9]{1,3}|\ successiv[oa])[ *]{0,4}(?:[:.)\r\n]|-\ ) | [ *]{0,4}:)
      | (?-i:\b(?:DOMANDA|QUESTION):) | <\|(?:im_end|im_start|endoftext|eot_id)\|> | </s> | \[INST\]
      | ^D:(?=[^\n]{1,200}+\nR:))
    | ^[ *0-9.)]{0,6}(?:(?:ora|adesso)\ (?:prova|tocca)|completa|indica|scegli|calcola|traduci
      |inserisci|individua|stabilisci
        |vero\ o\ falso|true\ or\ false|qual[ei]?\ [^\n?]{9,200}+\?\s?$
        |(?:chi|quant[oaie]|dove|quando|what|which|who)\ [^\n?]{9,200}+\?\s?$)(?!\w)
    | ^[^\n?]{12,200}+\?\s{1,6}+(?=\(?A[).:]\ |(?:risposta|answer|R):)
    """,
    re.I | re.M | re.VERBOSE,
)
_SHORT_REPLY = 20  # too short to have been cut off
_HEADINGS_TRIED = 4  # each costs one more reading
_GIVENS = re.compile(r"\b(?:dati|sappiamo|given|opzioni)\b[ *]{0,3}(?::|che\b)", re.I)
_FIELD = re.compile(
    r"""(?:[{,]\s{0,40}+["']|<)
    (?:(?P<final>final[_ ]?answer|risposta[_ ]?(?:finale|corretta|esatta)|correct[_ ]?answer)
      | (?P<answer>risposta|answer)
      | risultato|result|soluzione|solution|scelta(?:[_\ ]finale)?|choice|opzione|option|lettera
        |letter|verdetto|verdict|esito
      | valore|value|totale)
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


def read_reply(reply: str, read: Reader) -> Reading:
    """Apply `read` to the part of `reply` that answers the question that was asked."""
    spoken = reply.rpartition("</think>")[2].lstrip()
    return _shifted(_read_first_answer(spoken, read), len(reply) - len(spoken))


def _read_first_answer(reply: str, read: Reader) -> Reading:
    """A model that does not stop goes on to invent questions, and to answer those too."""
    questions = list(islice(_NEW_QUESTION.finditer(reply), _HEADINGS_TRIED))
    for place, question in enumerate(questions):
        before = reply[: question.start()]
        reading = _read_form(before, read)
        is_restating = place > 0 or _GIVENS.search(before) or not question["heading"]
        if reading.answer is None:
            if place == 0 and prose.REFUSAL.search(before):
                return UNREADABLE
        elif not (reading.doubtful and is_restating):
            is_unsure = place > 0 or prose.SECOND_THOUGHT.search(reply, question.start())
            return replace(reading, doubtful=reading.doubtful or bool(is_unsure))
    reading = _read_form(reply, read)
    # The question that was answered may be the model's own, unless the reply opens by copying it.
    is_copied = len(questions) == 1 and not reply[: questions[0].start()].strip()
    return replace(reading, doubtful=True) if questions and not is_copied else reading


def _read_form(reply: str, read: Reader) -> Reading:
    """A ticked box, or the answer's field in JSON or XML, counts for more than the text around."""
    ticked = list(_TICKED.finditer(reply)) if _UNTICKED.search(reply) else []
    if len(ticked) > 1:
        return UNREADABLE
    fields = list(_FIELD.finditer(reply))
    fields = [f for f in fields if f["final"]] or [f for f in fields if f["answer"]] or fields
    if not (filled := ticked or fields):
        return read(reply)
    field = filled[-1]
    reading = read(_ANNOUNCEMENT + field["value"])
    if prose.SECOND_THOUGHT.search(reply, field.end()) or (ticked and reading.answer is None):
        return replace(read(reply), doubtful=True)
    if reading.span is None or reading.span[0] < len(_ANNOUNCEMENT):
        return UNREADABLE
    rest = read(reply[field.end() :].partition("}")[2])
    if len({f["value"] for f in filled}) > 1 or rest.answer not in (None, reading.answer):
        reading = replace(reading, doubtful=True)
    return _shifted(reading, field.start("value") - len(_ANNOUNCEMENT))


def _shifted(reading: Reading, offset: int) -> Reading:
    if reading.span is None:
        return reading
    return replace(reading, span=(reading.span[0] + offset, reading.span[1] + offset))


_TAKEN_BACK = re.compile(r"[ .…,)!]{1,9}(?:anzi\b|no[,.!:…]|cioè,? no\b)", re.I)
_CONFIRMATION = re.compile(
    r"\b(?:confermo|confermat[oa]|(?:era|è) (?:giusto|corretto)(?= {0,3}[.!])|torna(?:no)?"
    r"|avevo ragione|confirmed|checks out)\b",
    re.I,
)
_OBJECTION = re.compile(r"\b(?:ma|però|tuttavia|eppure|invece|oppure|but|however|though)\b", re.I)
_LINE_ENDS = re.compile(r"[.)]?[ ]?\n")
_DISOWNED = re.compile(
    r"[ \")]{0,4}(?:(?:è|is|sarebbe|era) (?:sbagliat|errat|wrong|incorrect|un errore)|non è\b)",
    re.I,
)
_REGARDLESS = re.compile(r"\b(?:ma|però|comunque|credo|direi|quindi|but|guess)\b", re.I)
_TURNED_OVER = re.compile(r"\b(?:non lo è|non è così|e invece|o forse|or maybe|it isn't)\b", re.I)
_UNCERTAIN = re.compile(
    r"\b(?:non|né|not|no|se|if|forse|maybe|\w+rebbe(?:ro)?|tranne|eccetto|senza|meno|least"
    r"|nessun\w?"
    r"|errat\w|sbagliat\w|wrong|esclu\w+|scart\w+)\b|n't",
    re.I,
)


def settle(text: str, claims: list[Claim]) -> Reading:
    """The last of the firmest claims that the reply has not taken back."""
    claims = sorted(claims, key=lambda claim: claim.start)
    start = _fresh_start(text, claims)
    standing = [claim for claim in claims if claim.start >= start]
    if not standing:
        return UNREADABLE
    chosen = _prevailing(text, standing)
    if chosen.answer is None or _is_refused(text, start, chosen):
        return UNREADABLE
    is_firm = (
        chosen.firmness == Firmness.STATED
        or _is_plain_opening(chosen, standing)
        or _is_plain_ending(text, chosen, standing)
    )
    doubtful = chosen.doubtful or not is_firm or _is_undermined(text, chosen, standing)
    alternatives = dict.fromkeys(
        value for claim in standing if claim.answer == chosen.answer for value in claim.alternatives
    )
    return Reading(chosen.answer, (chosen.start, chosen.end), doubtful, tuple(alternatives))


def _prevailing(text: str, claims: list[Claim]) -> Claim:
    firmest = max(claims, key=lambda claim: (claim.firmness, claim.start))
    first = next((claim for claim in claims if claim.opens), firmest)
    last = max(claims, key=lambda claim: (claim.firmness > Firmness.MENTIONED, claim.start))
    # A base model's answer is its first line; what it says next is about something else.
    is_first_line = first.start <= 1 and _LINE_ENDS.match(text, first.end)
    goes_on = prose.CONCLUSION.search(text, first.end, firmest.end)
    if first.answer != firmest.answer and is_first_line and not goes_on:
        return replace(first, doubtful=True)
    if last.answer and last.firmness == Firmness.IMPLIED and last.answer != firmest.answer:
        return last if _OBJECTION.search(text, firmest.end, last.start) else firmest
    return firmest


def _fresh_start(text: str, claims: list[Claim]) -> int:
    """Where the reply last changes its mind.

    `Ho sbagliato` takes back all that came before, and `aspetta` only if an answer follows.
    A bare `anzi` takes back only an answer just given: `non è triste, anzi` is no retraction.
    """
    starts = [retraction.start() for retraction in prose.RETRACTION.finditer(text)]
    starts += [claim.end for claim in claims if _TAKEN_BACK.match(text, claim.end)]
    answered = max((claim.start for claim in claims if claim.answer), default=0)
    starts += [p.start() for p in prose.SECOND_THOUGHT.finditer(text) if p.start() < answered]
    start = max(starts, default=0)
    is_restated = any(c.start >= start and c.firmness > Firmness.MENTIONED for c in claims)
    return 0 if _CONFIRMATION.search(text, start) and not is_restated else start


def _is_refused(text: str, start: int, chosen: Claim) -> bool:
    """What a refusal mentions is no answer, unless it goes on with `ma direi ...`."""
    refusal = prose.REFUSAL.search(text, start)
    if not refusal or chosen.firmness == Firmness.STATED or chosen.opens:
        return False
    return not _REGARDLESS.search(text, refusal.end(), chosen.start)


def _is_plain_opening(chosen: Claim, claims: list[Claim]) -> bool:
    implied = [claim for claim in claims if claim.firmness == Firmness.IMPLIED]
    return any(c.opens for c in implied) and all(c.answer == chosen.answer for c in implied)


def _is_plain_ending(text: str, chosen: Claim, claims: list[Claim]) -> bool:
    """An implied answer is safe in a finished last sentence that has no ifs and no rival."""
    if chosen.firmness != Firmness.IMPLIED:
        return False
    end = prose.sentence_end(text, chosen.end)
    # Closing markup, which `text` has blanked, ends a reply as well as a full stop does.
    ends_on_it = len(text[chosen.end : end].split()) <= 1
    is_finished = end < len(text.rstrip()) or (
        ends_on_it and (len(text) < _SHORT_REPLY or text[-1].isspace())
    )
    clause = prose.clause_before(text, chosen.start) + re.split("[,;:(]", text[chosen.end : end])[0]
    return (
        is_finished
        and (not re.search(r"\w", text[end:]) or bool(prose.AFTERWORD.match(text, end)))
        and not _UNCERTAIN.search(clause)
        and not prose.REFUSAL.search(text)
        and all(claim.answer == chosen.answer for claim in claims)
    )


def _is_undermined(text: str, chosen: Claim, claims: list[Claim]) -> bool:
    """Whether the reply also claims something else, or wavers after its answer."""
    rivals = [claim for claim in claims if claim.answer != chosen.answer]
    later = [claim for claim in rivals if claim.start > chosen.start]
    return bool(
        any(claim.firmness == Firmness.STATED or claim.opens for claim in rivals)
        or any(claim.firmness == Firmness.IMPLIED for claim in later)
        or (later and _OBJECTION.search(text, chosen.end))
        or _DISOWNED.match(text, chosen.end)
        or prose.SECOND_THOUGHT.search(text, chosen.end)
        or _TURNED_OVER.search(text, chosen.end, chosen.end + prose.REACH)
        or prose.REFUSAL.search(text, chosen.end)
    )
