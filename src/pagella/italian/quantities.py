"""Read an answer that is a number, and compare it with the gold."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import pairwise, takewhile

from text_to_num import alpha2digit

from pagella.italian import prose
from pagella.italian.claims import Claim, Firmness, Reading, final_reading, read_reply, starting_in
from pagella.italian.numbers import MAX_DIGITS, Number, find_numbers

_OPERATOR = r"(?:[+×·⋅÷/]|\^(?!\{?\\circ)|\\times|\\cdot|\\div)"
_AFTER_OPERATOR = re.compile(
    rf"(?:{_OPERATOR}|√|\\sqrt|[0-9)%] ?[-−x*]|[0-9)](?: :|:\Z)|\b[a-z] ?[-−]"
    r"|[0-9] (?:più|meno|per|diviso)|radice(?: quadrata)? di)[ ({]{0,3}\Z"
)
_BEFORE_OPERATOR = re.compile(
    rf"[ )]{{0,2}}(?:{_OPERATOR}|(?:[-−x*] ?|:|(?<= ): )\(?[0-9]|(?:più|meno|per|diviso) [0-9]"
    r"|[√π]|\\pi|\\sqrt|pi greco|al (?:quadrato|cubo)|elevato|alla (?:seconda|terza|quarta)\b)"
    r"|[abcnxyz]\b|! ?="
)
_AFTER_EQUALS = re.compile(r"=[ (€]{0,9}\Z")
_AFTER_UNKNOWN = re.compile(r"\b[a-z]\w? *= *\Z")
_BOUND = re.compile(
    r"(?:\b(?:(?:più|meno|maggiore|minore)(?: o uguale)? (?:di|a)|(?:superiore|inferiore) a|oltre"
    r"|(?:more|less|greater|fewer) than)|(?<![-=>\w])[<>]=?|(?<=\b\w)[<>]=?"
    r"|[≤≥⩽⩾≠±∓]|!=|\+/?-|\\(?:[lg]eq?(?:slant)?|[lg]t|neq?|pm|mp))[ €]{0,3}\Z",
    re.I,
)
_BOUND_AFTER = re.compile(r" {0,2}(?:[<≤≥±]|\\(?:[lg]eq?|lt|pm)\b|o (?:più|meno)\b|in su\b)")
_MODIFIED = re.compile(
    r"(?:\b(?:doppio|triplo|metà|quadrato|cubo|terzo|quarto|opposto|inverso|reciproco) di|\\?log"
    r"|\\?ln|\bs[ei]n|\bcos|\btan|\bhalf of|\btwice|\bnegative|\bminus|\+/?|∛"
    r"|\\overline)[ (]{0,3}\Z",
    re.I,
)
_MODIFIED_AFTER = re.compile(
    r" ?(?:decin|centinai|migliai|pai[oa]|k\b|hundred|dozen"
    r"|periodic|fattorial|negativ|(?:mezz|terz|quart|quint|decim)i\b|a\. ?C\.|and a half"
    r"|(?:\w+ )?(?:sotto|in meno|di (?:perdita|debito)))"
    r"|,?\([0-9]|[.,]\\(?:overline|bar)|\u0305|(?<=[0-9]{3})(?:\.\.\.|…)",
    re.I,
)
_MORE_TO_COME = re.compile(r"\b(?:ma|però|o|oppure|forse|ed?|più|meno|poi|but|or|and|su|di cui)\b")
_ENUMERATION = re.compile(r"(?: \w{1,15})?(?:: |, (?:cioè|ovvero|ossia) )[0-9]+(?:, | e )[0-9]")
_APPOSITION = re.compile(r"[^,0-9]{0,15}, (?:l'unic|come |il più|che è)")
_OUT_OF = re.compile(r" (?:\w{1,12} )?(?:su|out of|in) ([1-9][0-9]{0,8})\b(?![.,][0-9])")
_CHANCE = re.compile(r"probabilit|frazione|rapporto|chance", re.I)
_APPROXIMATE = re.compile(r"≈|≃|~|\\approx|\b(?:circa|about)", re.I)
_FILLER = r"(?:[ :,€]|\b(?:di|del|circa|in tutto|pari a|uguale a|quindi|dunque|esattamente|il)\b)"
_GIVES = re.compile(
    r"(?:\b(?:è|sono|sarà|saranno|fa|fanno|vale|misura|costa(?:no)?|resta(?:no)?|riman(?:e|gono)"
    r"|servono|viene|ottengo|ottiene|otteniamo|totale|in tutto|ha|avrà|spende|paga|impiega|dura"
    rf"|percorre|pesa|riceve|is|are|equals|get)|=){_FILLER}{{1,9}}\Z",
    re.I,
)
_LEADS_TO = re.compile(
    rf"(?:\b(?:quindi|dunque|perciò|per cui|allora|ma|bensì|anzi|so|but)|:){_FILLER}{{1,9}}\Z", re.I
)
_CLAUSE_ENDS = re.compile(r"(?: {0,3}[^\s0-9.,;!]{1,15})? {0,9}(?:[.,;!(\n]|\Z)")
_ENGLISH = re.compile(r"\b(?:the|is|are|answer|there|total)\b", re.I)
_OTHER_WORDS = {
    "un'ora e mezza": "3/2",
    "un'ora": "1",
    "mezz'ora": "1/2",
    "mezzo": "1/2",
    "metà": "1/2",
    "nessuno": "0",
    "nessuna": "0",
    "mezza dozzina": "6",
    "un paio": "2",
}
_OTHER_WORD = re.compile(
    rf"(?<![\w-])(?:{'|'.join(_OTHER_WORDS)}|[a-z-]{{3,20}})"
    r"(?![\w-]| (?:me|il|lo|la|l|i|of|delle|dei)\b)",
    re.I | re.ASCII,
)

_UNITS = {
    "length": {
        "mm|millimetr[oi]": 1,
        "cm|centimetr[oi]": 10,
        "dm|decimetr[oi]": 100,
        "m|metr[oi]|meters?": 1000,
        "km|chilometr[oi]": 10**6,
    },
    "mass": {
        "mg|milligramm[oi]": 1,
        "g|gramm[oi]|grams?": 1000,
        "hg|ett[oi]": 10**5,
        "kg|chil[oi]|chilogramm[oi]": 10**6,
        "q|quintal[ei]": 10**8,
        "t|tonnellat[ae]": 10**9,
    },
    "capacity": {"ml|millilitr[oi]": 1, "cl|centilitr[oi]": 10, "dl": 100, "l|litr[oi]": 1000},
    "time": {
        "s|sec|second[ois]": 1,
        "min|minut[oie]|minutes": 60,
        "h|or[ae]|hours?": 3600,
        "giorn[oi]|days?": 86400,
        "settiman[ae]|weeks?": 7 * 86400,
    },
    "calendar": {"mes[ei]|months?": 1, "ann[oi]|years?": 12},
    "money": {"cent|centesim[oi]": 1, "€|euro": 100},
}
_UNIT_NAMES = "|".join(names for sizes in _UNITS.values() for names in sizes)
_UNIT = re.compile(
    rf" {{0,12}}(?P<name>{_UNIT_NAMES})"
    r"(?:(?P<square>²| ?\^ ?2|2|q| quadrat[oi])|(?P<cube>³| ?\^ ?3|3| cub[oi]| cubic[oi]))?(?!\w)",
    re.I,
)
_ANY_UNIT = (
    rf"(?:{_UNIT_NAMES}|° ?[CF]?|grad[oi]|[$£]|eur|dollar[oi]|lire|ettar[oi]|kwh?|k?cal)"
    r"(?:\^?[23]|[²³q]| quadrat[oi]| cub(?:ic)?[oi])?(?:/(?:h|s|min|kg|l|m)[²³]?| all'ora| orari)?"
)
_MEASURE = re.compile(rf"(?:(?:[€$£]|euro|eur) ?)?#(?: ?{_ANY_UNIT})?\.?", re.I)
_THAT_IS = re.compile(
    rf"(?: {{0,12}}{_ANY_UNIT})? {{0,9}}(?:,? ?\(|=|≈|≃|\\approx|,? (?=cioè|ovvero|ossia|o\b|oppure"
    r"|pari|equival|vale a|che|circa|or\b|i\.e))"
    r"(?:[ =≈~]|\b(?:cioè|ovvero|ossia|o|oppure|pari|equival\w+|vale a dire|che|sono|corrispond\w+"
    r"|a|il|circa|or|about)\b|i\.e\.){0,12}",
    re.I,
)
_LIST_LABEL = re.compile(r"^[ .:]{0,40}+([0-9]{1,2})[.)] {1,9}\S", re.M)
_STEP_OR_DENIAL = re.compile(
    r"\b(?:passo|passaggio|step|punto|fase|domanda|figura"
    r"|non(?: è| sono| fa)?|not|anziché|invece di|né|isn't) {1,4}\Z",
    re.I,
)
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|dopo|per|con|su|ogni|tra|fra|da|d[ae]i|d[ae]lle|degli|i|le|gli|after|for|of"
    r"|per \w+re) {1,3}\Z",
    re.I,
)
_JOINED = re.compile(
    r"(?: ?(?:[\w°']{1,12} )?(?:e|o|oppure|and|or)| ?[,;]) +(?:[a-z]\w? *= *)?"
    r"|(?: \w{1,12})?(?:,? (?:o|oppure|or) (?:forse |maybe )|–| to | a |(?:(?<=h)|(?<=ore)) )"
)
_PLAN = re.compile(
    r"\b(?!otteniamo|abbiamo|troviamo|ricaviamo|concludiamo|possiamo (?:dire|concludere|affermare))"
    r"(?:devo|bisogna|occorre|\w{3,20}iamo|we need|let's|let us)\b",
    re.I,
)
# `Se ne tolgo 3 restano 7` is how Italians do sums, and supposes nothing.
_REAL_CONDITION = re.compile(r"\W*(?:se|if)\b(?!.*(?:ss[ei]|ssero|ssimo|rebbe|were|would)\b)", re.I)
_ROUGHLY = re.compile(r"(?:[\s\"'({€]|\b(?:di|il|circa|pari a|uguale a|about)\b){0,20}", re.I)
_ARTICLE_OR_VERB = re.compile(r"(?:[Uu]n[oa]?|Sei) +(?!sol[oa]\b)\w")
_TERSE = 5  # words
_CLOCK = re.compile(r"(?<![0-9:])[0-2]?[0-9]:[0-5][0-9](?![0-9]| ?=)")


def read_number(reply: str) -> Reading:
    """Read the number in `reply` as `1250`, `2,5`, `1/3`, `25%` or `10:30`, with no unit."""
    return read_reply(reply, _read)


def _read(reply: prose.Reply) -> Reading:
    text = reply.text
    quantities = _find_quantities(reply)
    numbers = quantities or _find_other_words(text)
    closing = _closing_claim(reply, numbers)
    claims = [closing] if closing else []
    for start, end in reply.sentences[:1]:
        claim = _sentence_claim(reply, numbers, start, end)
        if claim and _is_alone(text, claim, start, end):  # with the reasons after it
            doubtful = claim.doubtful or (closing or claim).answer != claim.answer
            claims.append(replace(claim.as_opening(), doubtful=doubtful))
    for announcement in reply.announcements:
        if claim := _sentence_claim(reply, numbers, announcement.start, announcement.end):
            is_last = claim.answer and (not closing or closing.start < announcement.end)
            is_direct = _ROUGHLY.fullmatch(text, announcement.start, claim.start)
            if announcement.final or is_last or (is_direct and not announcement.may_be_step):
                doubtful = claim.doubtful or not (is_direct or _is_outcome(text, claim))
                claims.append(replace(claim, firmness=Firmness.ANNOUNCED, doubtful=doubtful))
    reading = final_reading(text, claims)
    return reading if quantities else replace(reading, doubtful=True)


def _find_quantities(reply: prose.Reply) -> list[Number]:
    """Find the numbers that are asserted, and are no step's label, article or verb (`Sei`)."""
    text = reply.text
    labels = {label.start(1): int(label[1]) for label in _LIST_LABEL.finditer(text)}
    next_labels = {1, *(label + 1 for label in labels.values())}
    return [
        number
        for number in find_numbers(reply.raw)
        if labels.get(number.start) not in next_labels
        and not (number.homograph and _ARTICLE_OR_VERB.match(text, number.start))
        and not _STEP_OR_DENIAL.search(_before(text, number))
        and not prose.REJECTED.match(text, number.end)
        and (
            not prose.is_hypothetical(text, number.start, number.end)
            or _REAL_CONDITION.match(prose.clause_before(text, number.start))
        )
    ]


def _find_other_words(text: str) -> list[Number]:
    """Find `nessuno`, `terzo` or `seven`, which count only in a reply with no other number."""
    numbers = []
    for match in _OTHER_WORD.finditer(text):
        word = match[0].lower()
        ordinal = alpha2digit(word, "it", 0)
        value = ordinal[:-1] if ordinal.endswith("º") else alpha2digit(word, "en", 0)
        if word in _OTHER_WORDS or value.isdecimal():
            numbers.append(Number(Fraction(_OTHER_WORDS.get(word, value)), *match.span()))
    return numbers


def _closing_claim(reply: prose.Reply, numbers: list[Number]) -> Claim | None:
    """Return the number that the reply ends on, apart from checks and one parting sentence."""
    text = reply.text
    sentences = [span for span in reply.statements if not prose.POSTSCRIPT.match(text, *span)]
    for distance, (start, end) in enumerate(reversed(sentences)):
        if not (claim := _sentence_claim(reply, numbers, start, end)):
            continue
        has_sum = "=" in text[start:end]
        if _PLAN.search(text, end if has_sum else start):
            return replace(claim, answer=None)
        if distance == 0 and _is_alone(text, claim, start, end):
            return claim.with_firmness(Firmness.ANNOUNCED)
        # A sum that ends a longer reply may be only a step.
        is_outcome = distance == 0 and _is_outcome(text, claim) and not (has_sum and sentences[1:])
        is_terse = len(numbers) == 1 and len(text.split()) <= _TERSE and text.startswith(".", end)
        if is_outcome or is_terse or prose.CONCLUSION.search(text, start, end):
            return claim.with_firmness(Firmness.IMPLIED)
        return claim if distance < 2 else None
    return None


def _is_alone(text: str, claim: Claim, start: int, end: int) -> bool:
    """Whether the sentence `start:end` holds only the number, and perhaps a unit."""
    before, after = text[start : claim.start], text[claim.end : end]
    return bool(claim.answer) and not before.strip(" :,€") and len(after.split()) <= 1


def _is_outcome(text: str, number: Claim | Number) -> bool:
    """Whether the number is what something is or makes: `l'area misura 12`."""
    before = text[max(0, number.start - 40) : number.start]
    ends_clause = _CLAUSE_ENDS.match(text, number.end)
    return bool(_GIVES.search(before) or (ends_clause and _LEADS_TO.search(before)))


def _sentence_claim(
    reply: prose.Reply, numbers: list[Number], start: int, end: int
) -> Claim | None:
    """Return the number that the sentence `start:end` gives as its outcome, if it has numbers."""
    text = reply.text
    if not (stated := _numbers_before_reasons(text, starting_in(numbers, start, end), end)):
        return None
    restated = {second for first, second in pairwise(stated) if _restates(text, first, second)}
    numbers = [number for number in stated if number not in restated]
    numbers = [n for n in numbers if not prose.is_in_brackets(text, n.start)] or numbers
    if clock := _CLOCK.search(text, numbers[-1].start - 3, numbers[-1].end + 3):
        return Claim(clock[0], *clock.span(), doubtful=True)
    results = _drop_operands(reply.raw, text, numbers)
    no_number = Claim(None, numbers[0].start, numbers[-1].end)
    if not results or (len(results) > 1 and _are_joined(text, *results[-2:])):
        return no_number
    number, has_rival = _choose_number(reply, results, end)
    before = _before(text, number)
    if _BOUND.search(before) or _BOUND_AFTER.match(text, number.end):  # `x ≤ 5`, `più di 10`, `±7`
        return no_number
    if (ratio := _OUT_OF.match(text, number.end)) and _CHANCE.search(text, start, end):
        number, has_rival = Number(number.value / int(ratio[1]), number.start, ratio.end()), True
    # `Il doppio di 6`, `0,(3)` and `1.250` may not be worth what was read.
    is_modified = _MODIFIED.search(before) or _MODIFIED_AFTER.match(text, number.end)
    doubtful = bool(has_rival or is_modified or number.english)
    if number.english and _ENGLISH.search(text, max(0, start - prose.WINDOW), end):
        number = replace(number, value=number.english)
    repeats = takewhile(restated.__contains__, starting_in(stated, number.end, end))
    claim = Claim(_format(number), number.start, number.end, doubtful=doubtful)
    return replace(claim, alternatives=tuple(map(_format, repeats)))


def _numbers_before_reasons(text: str, numbers: Sequence[Number], end: int) -> Sequence[Number]:
    """Stop at a `perché` that leads to no conclusion, or at a gloss: `sono 4: 2, 3, 5 e 7`."""
    reason = prose.EXPLANATION.search(text, numbers[0].end, end) if numbers else None
    if reason and not prose.CONCLUSION.search(text, reason.end(), end):
        end = reason.start()
    glossed = (
        number.end
        for number in numbers
        if _ENUMERATION.match(text, number.end, end)
        or (_APPOSITION.match(text, number.end) and _is_outcome(text, number))
    )
    return starting_in(numbers, 0, next(glossed, end))


def _choose_number(reply: prose.Reply, numbers: Sequence[Number], end: int) -> tuple[Number, bool]:
    """Return the likeliest of a sentence's numbers, and whether another could be meant."""
    text = reply.text
    if all(_same_amount(number, numbers[0]) for number in numbers):
        return numbers[0], False
    if conclusion := prose.CONCLUSION.search(text, numbers[0].end, numbers[-1].start):
        numbers = starting_in(numbers, conclusion.end(), end)
    central = [n for n in numbers if not _CIRCUMSTANCE.search(_before(text, n))] or numbers
    stressed = [n for n in numbers if reply.raw.endswith("**", 0, n.start)]
    stressed = stressed or [n for n in central if _is_outcome(text, n)]
    chosen = (stressed or central)[-1]
    return chosen, stressed != [central[-1]] or bool(_MORE_TO_COME.search(text, chosen.end, end))


def _restates(text: str, first: Number, second: Number) -> bool:
    """Whether `second` converts or rounds `first`. The 7 of `12 (7 rosse)` does neither."""
    gap = text[first.end : second.start]
    if first.value == second.value or not _THAT_IS.fullmatch(gap):
        return False
    (dimension, size), (other_dimension, other_size) = _unit(text, first), _unit(text, second)
    if dimension and other_dimension and dimension != other_dimension:
        return False
    converted = first.value * (size / other_size if dimension == other_dimension else 1)
    places = len(_format(second).rstrip("%").partition(",")[2])
    may_round = places > 0 or _APPROXIMATE.search(gap)
    return second.value == (round(converted, places) if may_round else converted)


def _unit(text: str, number: Number) -> tuple[str | None, Fraction]:
    """Return what the number measures, if that is known, and the size of its unit."""
    inside = text.find(" ", number.start, number.end)  # `2 ore e mezza`
    if unit := _UNIT.match(text, number.end) or (inside > 0 and _UNIT.match(text, inside)):
        power = 2 if unit["square"] else 3 if unit["cube"] else 1
        for dimension, sizes in _UNITS.items():
            for names, size in sizes.items():
                if re.fullmatch(names, unit["name"], re.I):
                    return f"{dimension} {power}", Fraction(size**power)
    return None, Fraction(1, 100 if number.percent else 1)


def _before(text: str, number: Number) -> str:
    return text[max(0, number.start - 24) : number.start]


def _drop_operands(raw: str, text: str, numbers: Sequence[Number]) -> list[Number]:
    """Keep what remains of a sentence's numbers once its sums are done: `7` of `3 + 4 = 7`."""
    results: list[Number] = []
    for number in numbers:
        # `x = 2 e x = 5` gives two solutions, where `2x = 8 e x = 4` works towards one.
        follows_solution = results and _AFTER_UNKNOWN.search(_before(text, results[-1]))
        is_rival = follows_solution and _are_joined(text, results[-1], number)
        if _AFTER_OPERATOR.search(_before(raw, number)) or _BEFORE_OPERATOR.match(raw, number.end):
            results = []
        elif _AFTER_EQUALS.search(_before(text, number)) and not is_rival:
            results = [number]
        else:
            results.append(number)
    return results


def _are_joined(text: str, first: Number, second: Number) -> bool:
    """Whether two numbers make one answer together: `5 o 6`, `2 ore e 30 minuti`."""
    gap = text[first.end : second.start]
    return not _same_amount(first, second) and bool(_JOINED.fullmatch(gap))


def _format(number: Number) -> str:
    """Write decimals where they end within 20 places, and a fraction where they do not."""
    value = number.value
    with localcontext(prec=2 * MAX_DIGITS):
        decimal = f"{Decimal(value.numerator) / value.denominator:f}".replace(".", ",")
    written = decimal if 10**20 % value.denominator == 0 else str(value)
    return f"{written}%" if number.percent else written


def same_number(answer: str, gold: str) -> bool:
    """Whether the values are exactly equal, whatever their notation and unit.

    A gold such as `1.250` is matched by both 1250 and 1,25; see `ambiguous_number`.
    """
    numbers, gold_numbers = find_numbers(answer), find_numbers(gold)
    if not gold_numbers or len(numbers) != len(gold_numbers) or _is_formula(gold, gold_numbers):
        return False
    return all(
        any(_same_amount(number, value) for value in _values(gold, gold_number))
        for number, gold_number in zip(numbers, gold_numbers, strict=True)
    )


def plain_number(gold: str) -> str | None:
    """Return the number of a gold such as `12 cm`, `€ 3,50` or `25%`, and None for `5 maggio`.

    It is returned as written, so that `1.250` keeps both its readings.
    """
    numbers = find_numbers(gold)
    if len(numbers) != 1:
        return None
    [number] = numbers
    before, after = (" ".join(p.split()) for p in (gold[: number.start], gold[number.end :]))
    written = gold[number.start : number.end]
    # A gold in words may be about the words: `sei`, `un secondo`, `venti`.
    is_plain = not written[0].isalpha() and _MEASURE.fullmatch(f"{before}#{after}")
    return re.sub("[€£] ?", "", written) if is_plain else None


def final_answer(gold: str) -> str:
    """Return what follows the `####` that ends a worked gold, as in GSM8K, or else the gold."""
    _, mark, last = gold.rpartition("####")
    answer = last.strip()
    return answer if mark and answer and "\n" not in answer else gold


def ambiguous_number(gold: str) -> bool:
    """Whether a person should check grades against `gold`: `1.250`, or not one plain number."""
    numbers = find_numbers(gold)
    return len(numbers) != 1 or _is_formula(gold, numbers) or len(_values(gold, numbers[0])) > 1


def _is_formula(gold: str, numbers: list[Number]) -> bool:
    return not _CLOCK.search(gold) and not _drop_operands(gold, gold, numbers)


def _values(gold: str, number: Number) -> list[Number]:
    """Return what a gold's number may mean. Only a dot can be read in two ways."""
    if number.english is None or "." not in gold[number.start : number.end]:
        return [number]
    return [number, replace(number, value=number.english)]


def _same_amount(one: Number, other: Number) -> bool:
    """Compare two values. `25%` is both 25 and 0,25, since the question may print the sign."""
    if one.percent == other.percent:
        return one.value == other.value
    percentage, bare = (one, other) if one.percent else (other, one)
    return percentage.value in (bare.value, bare.value * 100)
