"""Read the answer to a true-or-false question."""

import re
from dataclasses import replace

from pagella.italian import prose
from pagella.italian.claims import UNREADABLE, Claim, Firmness, Reading, final_reading, read_reply
from pagella.italian.mentions import announced_mentions, claim_if_unanimous, option_claims

_VERDICT = re.compile(
    r"\b(?:(?P<true>ver(?:issim|itier)?[oa]|true|(?-i:V))|fals(?:issim)?[oae]|(?-i:F))\b(?!'\w"
    r"|\(| {0,3}=)"
    r"|\b(?P<judgement>(?P<right>(?:corrett|giust|esatt)[oa]|correct)"
    r"|(?:errat|sbagliat|scorrett|inesatt)[oa]|incorrect|wrong)\b",
    re.I,
)
_NO_VERDICT = re.compile(
    r"\b(?:ver[oa]|true|V)\W{0,6}(?:(?:o|oppure|or|e|né) (?:è )?)?\W{0,3}(?:fals[oae]|F)\b"
    r"|\bver[oa] e propri[oa]|\ba dire il vero|\b(?:il|lo|un|una|la) ver[oa] (?=\w)",
    re.I,
)
_SUBJECT = re.compile(
    r"\b(?:frase|affermazione|enunciato|asserzione|proposizione|statement|sentence|claim)\b", re.I
)
_NO_SUBJECT = re.compile(r"(?:\A\W*|, |\b(?:quindi|dunque|perciò|ma) )(?:non )?è +\Z", re.I)
_BARE_SUBJECT = re.compile(
    r"\W*(?:(?:no|sì), )?(?:non è(?: affatto)?|it's|that's|that is)(?: not)? ", re.I
)
_PREDICATE = re.compile(
    r"(?:\b(?:è|e'|sia|risulta|essere|is|considerarsi|considerata|ritenersi)|:)[ \"']{0,6}"
    r"(?:(?:quindi|dunque|pertanto|\w+mente|sempre|affatto|tutt'altro che|not"
    r"|del tutto)[ \"']{1,6})?\Z",
    re.I,
)
_QUALIFIED = re.compile(r" {1,4}(?:che|se|solo|soltanto|quando|that|if|only)\b", re.I)
_YES_OR_NO = re.compile(
    r"\b(?:(?P<yes>sì|si'?|yes|yep|hai ragione|(?:è )?proprio così|esattamente|certamente|certo"
    r"|giusto|esatto|corretto|confermo|correct|right|exactly)"
    r"|no|nope|ti sbagli|macché|non proprio|non esattamente|sbagliato|errato|wrong|incorrect"
    r"|niente affatto|per niente|non è così)"
    r"(?= {0,3}(?:[,.:;!\n—–]|\Z))",
    re.I,
)
_OPENING_WORDS = re.compile(
    r"\W*(?:(?:assolutamente|certo che|direi di|credo di|penso di|è)\W+)?", re.I
)
_BUT = re.compile(r"\b(?:ma|però|tuttavia|vediamo|analizziamo|but|however|let)\b", re.I)
_AFTER_QUESTION = re.compile(r"\b(?:ver|corrett|giust)[oa] *\? +(?:\w+mente |direi di )?\Z", re.I)
_DEPENDS = re.compile(r"\W*(?:dipende|it depends)\b", re.I)
_IN_PART = re.compile(
    r"\b(?:in parte|parzialmente|potrebbe|might|could|partly|partially|quasi|dipende|depends)\b",
    re.I,
)
_ANOTHER_CLAIM = re.compile(
    r" {1,4}(?:(?:invece|però|semmai|piuttosto|anche),? )?(?:(?:dire|affermare) )?(?:che|that)\b"
    r"|, (?:invece|però|semmai), (?:il contrario|l'opposto|che)"
)
_DOUBLE_NEGATION = re.compile(
    r"(?:\bno[nt]\b|n't).*(?:\bno[nt]\b|n't)|\b(?:(?:vero|falso|sbagliato|errato)(?: \w+)? che"
    r"|neg(?:o|are)|dubito|escludo|(?:true|false) that|far from)\b[^,;:]*\Z",
    re.I,
)
_FALSE_THAT = re.compile(r"(?<!non )\bè (?:falso|sbagliato) (?:dire )?che (?:[\w']+ ){1,3}\Z", re.I)
_REVERSAL = re.compile(
    r",? (?:ma|però) (?:in realtà )?non lo è\b"
    r"| {1,4}(?:(?:invece|semmai|esattamente) )?(?:il contrario|l'opposto)"
)
_EVIDENCE = re.compile(
    r"\b(?:(?P<supports>conferma(?:t[oa])?|corrisponde|coerente con|trova riscontro|regge)"
    r"|smentisce|smentit[oa]|contraddice|contraddett[oa]|non lo è|non è così)\b",
    re.I,
)
_OTHER_SUBJECT = re.compile(
    r"\b(?:contrari[oa]|oppost[oa]|invers[oa]|negazione|viceversa|converse|opposite|negation)\b",
    re.I,
)


def read_truth(reply: str) -> Reading:
    """Read `reply` as `vero` or `falso`."""
    return read_reply(reply, _read)


def _read(reply: prose.Reply) -> Reading:
    text = reply.text
    if _DEPENDS.match(text) and not reply.announcements:
        return UNREADABLE
    verdicts = _find_verdicts(text)
    yes_or_no = _yes_or_no_claims(reply)
    # In `Falso. È vero invece che ...`, the second verdict is on another sentence.
    direct = [verdict for verdict in verdicts if not _ANOTHER_CLAIM.match(text, verdict.end)]
    if direct or yes_or_no:
        verdicts = direct
    claims = option_claims(reply, verdicts) + yes_or_no
    claims += [claim for verdict in verdicts if (claim := _predicate_claim(text, verdict))]
    reading = final_reading(text, claims or _evidence_claims(text))
    is_hedged = _IN_PART.search(text) or not (direct or yes_or_no)
    return replace(reading, doubtful=True) if is_hedged else reading


def _mention(match: re.Match[str], is_true: bool, doubtful: bool = False) -> Claim:
    return Claim("vero" if is_true else "falso", *match.span(), doubtful=doubtful)


def _find_verdicts(text: str) -> list[Claim]:
    """Find each asserted `vera` or `falsa`. A `non` reverses it."""
    text = _NO_VERDICT.sub(lambda phrase: " " * len(phrase[0]), text)
    verdicts = []
    for match in _VERDICT.finditer(text):
        clause = prose.clause_before(text, match.start())
        if (
            prose.is_hypothetical(text, *match.span())
            or _OTHER_SUBJECT.search(clause)
            or (match["judgement"] and not _judges_the_sentence(text, match.start()))
            or (len(match[0]) == 1 and re.search(r"(?<!\\boxe)[^\Wè] +\Z", clause))  # `il punto F`
        ):
            continue
        is_true = bool(match["true"] or match["right"]) != prose.is_denied(text, match.start())
        is_true ^= bool(_REVERSAL.match(text, match.end()) or _FALSE_THAT.search(clause))
        doubtful = bool(_DOUBLE_NEGATION.search(prose.sentence_before(text, match.start())))
        verdicts.append(_mention(match, is_true, doubtful))
    return verdicts


def _evidence_claims(text: str) -> list[Claim]:
    """Read a verdict without its usual words: `il testo lo conferma`, `è smentita dai dati`."""
    mentions = [
        _mention(match, bool(match["supports"]) != prose.is_denied(text, match.start()))
        for match in _EVIDENCE.finditer(text)
        if not prose.is_hypothetical(text, *match.span())
    ]
    return claim_if_unanimous(mentions)


def _judges_the_sentence(text: str, position: int) -> bool:
    sentence = prose.sentence_before(text, position)
    if subject := _SUBJECT.search(sentence):
        return bool(_PREDICATE.search(sentence, subject.end()))
    return bool(_BARE_SUBJECT.fullmatch(sentence) or _NO_SUBJECT.search(sentence))


def _predicate_claim(text: str, verdict: Claim) -> Claim | None:
    """Rate a verdict: `la frase è falsa` announces, `è falso` implies, `è vero che` may concede."""
    if _QUALIFIED.match(text, verdict.end):
        return None
    if _BARE_SUBJECT.fullmatch(text, 0, verdict.start):
        return verdict.as_opening()
    if _SUBJECT.search(sentence := prose.sentence_before(text, verdict.start)):
        return verdict.with_firmness(Firmness.ANNOUNCED) if _PREDICATE.search(sentence) else None
    is_predicate = _PREDICATE.search(prose.clause_before(text, verdict.start))
    return verdict.with_firmness(Firmness.IMPLIED) if is_predicate else None


def _yes_or_no_claims(reply: prose.Reply) -> list[Claim]:
    """Read a `sì`, `no` or `giusto` that opens the reply, is announced, or answers `È vero?`."""
    text = reply.text
    words = [_mention(match, bool(match["yes"])) for match in _YES_OR_NO.finditer(text)]
    claims = [word.with_firmness(Firmness.ANNOUNCED) for word in announced_mentions(reply, words)]
    if words and _OPENING_WORDS.fullmatch(text, 0, words[0].start):
        # In `Sì, è falsa`, the verdict in words outranks the `sì`.
        first = words[0] if _VERDICT.search(text, words[0].end) else words[0].as_opening()
        # Chat models open with `Certo!` whatever they go on to say.
        doubtful = bool(_BUT.search(text)) or text[words[0].start :].lower().startswith("cert")
        claims.append(replace(first, doubtful=doubtful))
    elif words and _AFTER_QUESTION.search(prose.line_before(text, words[0].start)):
        claims.append(words[0])
    return claims
