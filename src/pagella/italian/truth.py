"""True or false."""

import re
from dataclasses import replace

from pagella.italian import prose
from pagella.italian.claims import UNREADABLE, Claim, Firmness, Reading, read_reply, settle
from pagella.italian.mentions import Mention, opening, picks, unrivalled

_VERDICT = re.compile(
    r"\b(?:(?P<true>ver(?:issim|itier)?[oa]|true|(?-i:V))|fals(?:issim)?[oae]|(?-i:F))\b(?!'\w"
    r"|\(| {0,3}=)"
    r"|\b(?P<judgement>(?P<right>corrett|giust|esatt)[oa]|(?P<sound>correct)"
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
_LEAD = re.compile(r"\W*(?:(?:assolutamente|certo che|direi di|credo di|penso di|è)\W+)?", re.I)
_BUT = re.compile(r"\b(?:ma|però|tuttavia|vediamo|analizziamo|but|however|let)\b", re.I)
_AFTER_QUESTION = re.compile(
    r"\b(?:ver|corrett|giust)[oa] *\? +(?:assolutamente |direi di )?\Z", re.I
)
_DEPENDS = re.compile(r"\W*(?:dipende|it depends)\b", re.I)
_IN_PART = re.compile(
    r"\b(?:in parte|parzialmente|potrebbe|might|could|partly|partially|quasi|dipende|depends)\b",
    re.I,
)
_ANOTHER_CLAIM = re.compile(
    r" {1,4}(?:(?:invece|però|semmai|piuttosto|anche),? )?(?:(?:dire|affermare) )?(?:che|that)\b"
)
_NEGATION = re.compile(r"\b(?:non|not)\b|n't", re.I)
_NESTED = re.compile(
    r"\b(?:(?:vero|falso|sbagliato|errato)(?: \w+)? che|neg(?:o|are)|dubito|escludo"
    r"|(?:true|false) that|far from)\b",
    re.I,
)
_FALSE_THAT = re.compile(r"(?<!non )\bè (?:falso|sbagliato) (?:dire )?che (?:[\w']+ ){1,3}\Z", re.I)
_ON_THE_OPPOSITE = re.compile(r", (?:invece|però|semmai), (?:il contrario|l'opposto|che)")
_ONLY_SEEMS = re.compile(r",? (?:ma|però) (?:in realtà )?non lo è\b")
_BACKED = re.compile(
    r"\b(?:(?P<backed>conferma(?:t[oa])?|corrisponde|coerente con|trova riscontro|regge)"
    r"|smentisce|smentit[oa]|contraddice|contraddett[oa]|non lo è|non è così)\b",
    re.I,
)
_THE_OPPOSITE = re.compile(r" {1,4}(?:(?:invece|semmai|esattamente) )?(?:il contrario|l'opposto)")
_OTHER_SUBJECT = re.compile(
    r"\b(?:contrari[oa]|oppost[oa]|invers[oa]|negazione|viceversa|converse|opposite|negation)\b",
    re.I,
)


def read_truth(reply: str) -> Reading:
    """`vero` or `falso`."""
    return read_reply(reply, _read)


def _read(reply: str) -> Reading:
    text = prose.plain(reply)
    statements = prose.statements(reply, text)
    verdicts = _verdicts(text)
    short = _yes_or_no(text, statements)
    # In `Falso. È vero invece che ...`, the second verdict is on another sentence.
    own = [verdict for verdict in verdicts if not _ANOTHER_CLAIM.match(text, verdict.end)]
    if own or short:
        verdicts = own
    claims = picks(text, statements, verdicts)
    claims += [claim for verdict in verdicts if (claim := _predicated(text, verdict))]
    reading = settle(text, claims + short or _by_the_evidence(text))
    if _DEPENDS.match(text) and not statements:
        return UNREADABLE
    is_hedged = _IN_PART.search(text) or not (own or short)
    return replace(reading, doubtful=True) if is_hedged else reading


def _verdicts(text: str) -> list[Mention]:
    """Each asserted `vera` or `falsa`, turned over by a `non`."""
    text = _NO_VERDICT.sub(lambda phrase: " " * len(phrase[0]), text)
    verdicts = []
    for match in _VERDICT.finditer(text):
        clause = prose.clause_before(text, match.start())
        if prose.is_supposed(text, *match.span()) or _OTHER_SUBJECT.search(clause):
            continue
        if match["judgement"] and not _judges_the_sentence(text, match.start()):
            continue
        if _ON_THE_OPPOSITE.match(text, match.end()):
            continue
        if len(match[0]) == 1 and re.search(r"(?<!\\boxe)[^\Wè] +\Z", clause):  # `il punto F`
            continue
        is_true = bool(match["true"] or match["right"] or match["sound"])
        is_true ^= bool(_THE_OPPOSITE.match(text, match.end()))
        is_true ^= prose.is_denied(text, match.start())
        is_true ^= bool(_ONLY_SEEMS.match(text, match.end()))
        is_true ^= bool(_FALSE_THAT.search(clause))
        is_twisted = len(_NEGATION.findall(prose.sentence_before(text, match.start()))) > 1
        is_twisted |= bool(_NESTED.search(clause))
        verdicts.append(Mention("vero" if is_true else "falso", *match.span(), is_twisted))
    return verdicts


def _by_the_evidence(text: str) -> list[Claim]:
    """`Il testo lo conferma`, `è smentita dai dati`: a verdict without its usual words."""
    findings = []
    for match in _BACKED.finditer(text):
        if not prose.is_supposed(text, *match.span()):
            is_true = bool(match["backed"]) != prose.is_denied(text, match.start())
            findings.append(Mention("vero" if is_true else "falso", *match.span()))
    return unrivalled(findings, Firmness.MENTIONED)


def _judges_the_sentence(text: str, position: int) -> bool:
    sentence = prose.sentence_before(text, position)
    if _BARE_SUBJECT.fullmatch(sentence) or _NO_SUBJECT.search(sentence):
        return True
    subject = _SUBJECT.search(sentence)
    return bool(subject and _PREDICATE.search(sentence, subject.end()))


def _predicated(text: str, verdict: Mention) -> Claim | None:
    """`La frase è falsa` states the answer, `è falso` implies it, `è vero che` may just concede."""
    if _QUALIFIED.match(text, verdict.end):
        return None
    is_named = _SUBJECT.search(prose.sentence_before(text, verdict.start))
    if is_named and _judges_the_sentence(text, verdict.start):
        return verdict.claim(Firmness.STATED)
    if _BARE_SUBJECT.fullmatch(text, 0, verdict.start):
        return replace(verdict.claim(Firmness.IMPLIED), opens=True)
    if _PREDICATE.search(prose.clause_before(text, verdict.start)):
        return verdict.claim(Firmness.IMPLIED)
    return None


def _yes_or_no(text: str, statements: list[prose.Statement]) -> list[Claim]:
    """A `sì`, `no` or `giusto` that opens the reply, an announced answer or a rhetorical one."""
    words = [
        Mention("vero" if match["yes"] else "falso", *match.span())
        for match in _YES_OR_NO.finditer(text)
    ]
    claims = [word.claim(Firmness.STATED) for word in opening(text, statements, words)]
    if words and _LEAD.fullmatch(text, 0, words[0].start):
        # `Sì, è falsa` agrees with nobody: any verdict in words outranks the `sì`.
        is_alone = not _VERDICT.search(text, words[0].end)
        # Chat models open with `Certo!` whatever they go on to say.
        is_unsure = bool(_BUT.search(text)) or text[words[0].start :].lower().startswith("cert")
        first = words[0].claim(Firmness.IMPLIED if is_alone else Firmness.MENTIONED)
        claims.append(replace(first, opens=is_alone, doubtful=is_unsure))
    elif words and _AFTER_QUESTION.search(prose.line_before(text, words[0].start)):
        claims.append(words[0].claim(Firmness.MENTIONED))
    return claims
