"""Answers that are a number."""

import re
from bisect import bisect_left
from dataclasses import replace
from fractions import Fraction

from pagella.italian import prose
from pagella.italian.claims import Claim, Firmness, Reading, read_reply, settle
from pagella.italian.numbers import Number, find_numbers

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
    r"|(?:more|less|greater|fewer) than)|(?<![-=\w])[<>]=?|(?<=\b\w)[<>]=?"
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
_WAVERING = re.compile(
    r"\b(?:ma|però|o|oppure|forse|e|ed|più|meno|poi|but|or|and|su|di cui)\b", re.I
)
_APPOSITION = re.compile(r"[^,0-9]{0,15}, (?:l'unic|come |il più|che è)")
_OUT_OF = re.compile(r" (?:\w{1,12} )?(?:su|out of|in) ([1-9][0-9]{0,8})\b(?![.,][0-9])")
_CHANCE = re.compile(r"probabilit|frazione|rapporto|chance", re.I)
_ENUMERATION = re.compile(
    r"(?: \w{1,15})?(?:: |, (?:cioè|ovvero|ossia) )[0-9]+(?:, [0-9]+| e [0-9]+)+"
)
_APPROXIMATE = re.compile(r"≈|≃|~|\\approx|\b(?:circa|arrotond|approssim|about|approx)", re.I)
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
_ONES = "zero one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ENGLISH_WORDS = [*_ONES.split(), *_TEENS.split()] + [
    f"{tens}-{ones}".removesuffix("-zero") for tens in _TENS.split() for ones in _ONES.split()
]
_ORDINALS = "primo secondo terzo quarto quinto sesto settimo ottavo nono decimo"
_OTHER_WORDS = {
    **{word: str(value) for value, word in enumerate(_ENGLISH_WORDS)},
    **{word: str(place) for place, word in enumerate(_ORDINALS.split(), 1)},
    "un'ora e mezza": "3/2",
    "un'ora": "1",
    "mezz'ora": "1/2",
    "mezzo": "1/2",
    "metà": "1/2",
    "nessuno": "0",
    "nessuna": "0",
    "una dozzina": "12",
    "mezza dozzina": "6",
    "un paio": "2",
}
_OTHER_WORD = re.compile(
    rf"(?<![\w-])(?:{'|'.join(_OTHER_WORDS)})(?![\w-]| (?:me|il|lo|la|l|i|of|delle|dei)\b)",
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
_LIST_LABEL = re.compile(r"[.)] {1,9}\S")
_STEP = re.compile(r"\b(?:passo|passaggio|step|punto|fase|domanda|figura) {1,3}\Z", re.I)
_DENIED = re.compile(r"\b(?:non(?: è| sono| fa)?|not|anziché|invece di|né|isn't) {1,4}\Z", re.I)
_DISOWNED = re.compile(
    r" (?:non è (?:la |il )?(?:soluzione|risposta|risultato|corretto|giusto)"
    r"|è (?:sbagliato|errato))\b"
)
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|dopo|per|con|su|ogni|tra|fra|da|d[ae]i|d[ae]lle|degli|i|le|gli|after|for|of"
    r"|per \w+re) {1,3}\Z",
    re.I,
)
_JOINED = re.compile(r"(?: ?(?:[\w°']{1,12} )?(?:e|o|oppure|and|or)| ?[,;]) +(?:[a-z]\w? *= *)?")
_RANGE_OR_GUESS = re.compile(
    r"(?: \w{1,12})?(?:,? (?:o|oppure|or) (?:forse |maybe )|–| to | a |(?:(?<=h)|(?<=ore)) )"
)
_PLAN = re.compile(
    r"\b(?!otteniamo|abbiamo|troviamo|ricaviamo|concludiamo|possiamo (?:dire|concludere|affermare))"
    r"(?:devo|bisogna|occorre|\w{3,20}iamo|we need|let's|let us)\b",
    re.I,
)
_REAL_CONDITION = re.compile(r"\W*(?:se|if)\b(?!.*(?:ss[ei]|ssero|ssimo|rebbe|were|would)\b)", re.I)
_ROUGHLY = re.compile(r"(?:[\s\"'({€]|\b(?:di|il|circa|pari a|uguale a|about)\b){0,20}", re.I)
_TERSE = 5  # words
_CLOCK = re.compile(r"(?<![0-9:])[0-2]?[0-9]:[0-5][0-9](?![0-9]| ?=)")


def read_number(reply: str) -> Reading:
    """The number that `reply` gives, as `1250`, `2,5`, `1/3`, `25%` or `10:30`, with no unit."""
    return read_reply(reply, _read)


def _read(reply: str) -> Reading:
    text = prose.plain(reply)
    statements = prose.statements(reply, text)
    numbers = _without_list_labels(text, find_numbers(reply))
    numbers = [number for number in numbers if _is_quantity(text, number)]
    numbers = numbers or _other_words(text)
    closing = _closing_claim(reply, text, numbers)
    opening = _opening_claim(reply, text, numbers)
    if opening and closing and closing.answer != opening[0].answer:
        opening = [replace(opening[0], doubtful=True)]
    claims = [closing] if closing else []
    for statement in statements:
        claim = _claim(reply, text, numbers, statement.start, statement.end)
        if not claim:
            continue
        is_last = not closing or closing.start < statement.end
        is_direct = bool(_ROUGHLY.fullmatch(text, statement.start, claim.start))
        if statement.final or (is_direct and not statement.working) or (is_last and claim.answer):
            is_clear = is_direct or _is_given(text, claim)
            doubtful = claim.doubtful or not is_clear
            claims.append(replace(claim, firmness=Firmness.STATED, doubtful=doubtful))
    return settle(text, claims + opening)


def _other_words(text: str) -> list[Number]:
    """`Nessuno`, `mezz'ora` or `seven`, which count only in a reply with no other number."""
    return [
        Number(Fraction(_OTHER_WORDS[word[0].lower()]), *word.span())
        for word in _OTHER_WORD.finditer(text)
    ]


def _is_given(text: str, number: Claim | Number) -> bool:
    """Whether the number is what something is or makes: `l'area misura 12`."""
    before = text[max(0, number.start - 40) : number.start]
    ends_clause = _CLAUSE_ENDS.match(text, number.end)
    return bool(_GIVES.search(before) or (ends_clause and _LEADS_TO.search(before)))


def _without_list_labels(text: str, numbers: list[Number]) -> list[Number]:
    """Drop the `1.`, `2.`, `3.` that number the steps."""
    kept = []
    next_label = 1
    for number in numbers:
        looks_like_label = number.value in (1, next_label) and _LIST_LABEL.match(text, number.end)
        if looks_like_label and not prose.line_before(text, number.start).strip(" .:"):
            next_label = int(number.value) + 1
        else:
            kept.append(number)
    return kept


def _is_quantity(text: str, number: Number) -> bool:
    """Not the number of a step, a number that is denied, an article or the verb of `Sei sicuro`."""
    if _STEP.search(_before(text, number)) or _DENIED.search(_before(text, number)):
        return False
    if _DISOWNED.match(text, number.end):
        return False
    if prose.is_supposed(text, number.start, number.end) and not _is_worked_out(text, number):
        return False
    if number.homograph and (next_word := re.match(r" +(\w+)", text[number.end : number.end + 9])):
        is_article = number.value == 1 and next_word[1] not in ("solo", "sola")
        return not is_article and text[number.start : number.end] != "Sei"
    return True


def _is_worked_out(text: str, number: Number) -> bool:
    """`Se ne tolgo 3 restano 7` is how Italians do sums, and supposes nothing."""
    clause = prose.clause_before(text, number.start)
    is_asked = text.startswith("?", prose.sentence_end(text, number.end))
    return not is_asked and bool(_REAL_CONDITION.match(clause))


def _closing_claim(reply: str, text: str, numbers: list[Number]) -> Claim | None:
    """The number that the reply ends on, checks and a parting sentence aside."""
    spans = [
        (start, end)
        for start, end in prose.sentences(text)
        if not prose.AFTERWORD.match(text, start, end) and not text.startswith("?", end)
    ]
    for distance, (start, end) in enumerate(reversed(spans)):
        claim = _claim(reply, text, numbers, start, end)
        if not claim:
            continue
        is_plan = _PLAN.search(text, start, end) and "=" not in text[start:end]
        if is_plan or _PLAN.search(text, end):
            return replace(claim, answer=None)
        if distance == 0 and _is_bare(text, claim, start, end):
            return replace(claim, firmness=Firmness.STATED)
        # A sum that ends a longer reply may be only a step.
        is_step = len(spans) > 1 and "=" in text[start:end]
        is_outcome = distance == 0 and not is_step and _is_given(text, claim)
        is_terse = len(spans) == 1 and len(numbers) == 1 and len(text.split()) <= _TERSE
        if (
            is_outcome
            or (is_terse and text.startswith(".", end))
            or prose.CONCLUSION.search(text, start, end)
        ):
            return replace(claim, firmness=Firmness.IMPLIED)
        return claim if distance < 2 else None
    return None


def _opening_claim(reply: str, text: str, numbers: list[Number]) -> list[Claim]:
    """A number that comes first and alone, with the reasons after it."""
    for start, end in prose.sentences(text)[:1]:
        claim = _claim(reply, text, numbers, start, end)
        if claim and _is_bare(text, claim, start, end):
            return [replace(claim, firmness=Firmness.IMPLIED, opens=True)]
    return []


def _is_bare(text: str, claim: Claim, start: int, end: int) -> bool:
    before, after = text[start : claim.start], text[claim.end : end]
    return bool(claim.answer) and not before.strip(" :,€") and len(after.split()) <= 1


def _claim(reply: str, text: str, numbers: list[Number], start: int, end: int) -> Claim | None:
    """The number that the sentence `start:end` gives as its outcome, if it has numbers."""
    first, last = (bisect_left(numbers, edge, key=lambda n: n.start) for edge in (start, end))
    found = numbers[first:last]
    if not found:
        return None
    if reason := prose.EXPLANATION.search(text, found[0].end, end):
        end = end if prose.CONCLUSION.search(text, reason.end(), end) else reason.start()
    found = [number for number in found if number.start < end]
    # `Sono 4: 2, 3, 5 e 7` goes on to list what it has counted.
    if count := next((n for n in found if _ENUMERATION.match(text, n.end, end)), None):
        found = found[: found.index(count) + 1]
    found, restated = _without_restatements(text, found)
    found = [number for number in found if not _is_aside(text, start, number)] or found
    if clocks := list(_CLOCK.finditer(text, found[-1].start - 3, found[-1].end + 3)):
        return Claim(clocks[0][0], *clocks[0].span(), Firmness.MENTIONED, doubtful=True)
    results = _results(reply, text, found)
    no_number = Claim(None, found[0].start, found[-1].end, Firmness.MENTIONED)
    # In `è 7, l'unico primo tra 6 e 10` the answer is complete at the comma.
    if results and _is_given(text, results[0]) and _APPOSITION.match(text, results[0].end):
        results = results[:1]
    if not results or _are_joined(text, results):
        return no_number
    chosen, is_contested = _outcome(reply, text, results, end)
    if _is_bound(text, chosen):
        return no_number
    if (ratio := _OUT_OF.match(text, chosen.end)) and _CHANCE.search(text, start, end):
        odds = _italian(chosen.value / int(ratio[1]))
        return Claim(odds, chosen.start, ratio.end(), Firmness.MENTIONED, doubtful=True)
    doubtful = is_contested or _may_mean_more(text, chosen)
    if chosen.english and _ENGLISH.search(text, start, end):
        chosen = replace(chosen, value=chosen.english)
    alternatives = tuple(map(_canonical, restated.get(chosen.start, [])))
    return Claim(
        _canonical(chosen), chosen.start, chosen.end, Firmness.MENTIONED, doubtful, alternatives
    )


def _outcome(reply: str, text: str, results: list[Number], end: int) -> tuple[Number, bool]:
    """The likeliest of a sentence's numbers, and whether another could be meant."""
    if all(_same_amount(number, results[0]) for number in results):
        return results[0], False
    if conclusion := prose.CONCLUSION.search(text, results[0].end, results[-1].start):
        results = [number for number in results if number.start >= conclusion.end()]
    stressed = [number for number in results if reply.endswith("**", 0, number.start)]
    central = [number for number in results if not _CIRCUMSTANCE.search(_before(text, number))]
    given = [number for number in results if _is_given(text, number)]
    chosen = (stressed or [n for n in given if n in central] or given or central or results)[-1]
    stands_out = (
        len(stressed or given) == 1
        and (not central or central[-1].start <= chosen.start)
        and not _WAVERING.search(text, chosen.end, end)
    )
    return chosen, not stands_out


def _may_mean_more(text: str, number: Number) -> bool:
    """`Il doppio di 6`, `0,(3)` and `1.250` may not be worth what was read."""
    return bool(
        number.english
        or _MODIFIED.search(_before(text, number))
        or _MODIFIED_AFTER.match(text, number.end)
        or text[number.start : number.end].lower() in _OTHER_WORDS
    )


def _is_bound(text: str, number: Number) -> bool:
    """`x ≤ 5`, `più di 10` and `±7` give no one number."""
    # The minus of `+/-7` was taken for the number's own.
    before = _before(text, number) + (
        "-" if text.endswith(("+", "+/"), 0, number.start) and number.value < 0 else ""
    )
    return bool(_BOUND.search(before) or _BOUND_AFTER.match(text, number.end))


def _without_restatements(
    text: str, numbers: list[Number]
) -> tuple[list[Number], dict[int, list[Number]]]:
    """Set apart the 300 of `3 m (300 cm)`, under the start of the number that it repeats."""
    kept: list[Number] = []
    restated: dict[int, list[Number]] = {}
    for previous, number in zip([None, *numbers], numbers, strict=False):
        if previous and _restates(text, previous, number):
            restated.setdefault(kept[-1].start, []).append(number)
        else:
            kept.append(number)
    return kept, restated


def _restates(text: str, first: Number, second: Number) -> bool:
    """The two must really be equal, or `12 (7 rosse)` would be two tries at the answer."""
    gap = text[first.end : second.start]
    if len(gap) > 60 or not _THAT_IS.fullmatch(gap) or _BEFORE_OPERATOR.match(text, second.end):
        return False
    if _AFTER_OPERATOR.search(_before(text, first)) or first.value == second.value:
        return False
    (kind, size), (other_kind, other_size) = _unit(text, first), _unit(text, second)
    if kind and other_kind:
        if kind != other_kind:
            return False
        converted = first.value * size / other_size
    else:
        converted = first.value * (size if first.percent else 1)
        converted /= other_size if second.percent else 1
    places = len(_italian(second.value).partition(",")[2])
    may_round = places > 0 or bool(_APPROXIMATE.search(gap))
    return converted == second.value or (may_round and round(converted, places) == second.value)


def _unit(text: str, number: Number) -> tuple[str | None, Fraction]:
    """What the number measures, if that is known, and the size of its unit."""
    if number.percent:
        return None, Fraction(1, 100)
    inside = text.find(" ", number.start, number.end)  # `2 ore e mezza`
    if unit := _UNIT.match(text, number.end) or (inside > 0 and _UNIT.match(text, inside)):
        power = 2 if unit["square"] else 3 if unit["cube"] else 1
        for kind, sizes in _UNITS.items():
            for names, size in sizes.items():
                if re.fullmatch(names, unit["name"], re.I):
                    return f"{kind} {power}", Fraction(size**power)
    return None, Fraction(1)


def _before(text: str, number: Number) -> str:
    return text[max(0, number.start - 24) : number.start]


def _is_aside(text: str, start: int, number: Number) -> bool:
    before = text[max(start, number.start - prose.REACH) : number.start]
    return before.count("(") > before.count(")")


def _results(reply: str, text: str, numbers: list[Number]) -> list[Number]:
    """What remains of a sentence's numbers once its sums are done: `7` of `3 + 4 = 7`."""
    results: list[Number] = []
    for number in numbers:
        is_operand = _AFTER_OPERATOR.search(_before(reply, number))
        if is_operand or _BEFORE_OPERATOR.match(reply, number.end):
            results = []
        elif _AFTER_EQUALS.search(_before(text, number)) and not _is_rival(text, results, number):
            results = [number]
        else:
            results.append(number)
    return results


def _is_rival(text: str, results: list[Number], number: Number) -> bool:
    """`x = 2 e x = 5` gives two solutions, where `2x = 8 e x = 4` works towards one."""
    follows_solution = results and _AFTER_UNKNOWN.search(_before(text, results[-1]))
    return bool(follows_solution) and _are_joined(text, [results[-1], number])


def _are_joined(text: str, numbers: list[Number]) -> bool:
    """`5 o 6`, `2 ore e 30 minuti`: the answer is not one number."""
    if len(numbers) < 2 or _same_amount(numbers[-2], numbers[-1]):
        return False
    gap = text[numbers[-2].end : numbers[-1].start]
    return bool(_JOINED.fullmatch(gap) or _RANGE_OR_GUESS.fullmatch(gap))


def _canonical(number: Number) -> str:
    return _italian(number.value) + ("%" if number.percent else "")


def _italian(value: Fraction) -> str:
    """Decimals where they end within a few places, and a fraction where they do not."""
    if value.denominator == 1:
        return str(value)
    for places in range(1, 21):
        if 10**places % value.denominator == 0:
            whole, decimals = divmod(int(abs(value) * 10**places), 10**places)
            return f"{'-' if value < 0 else ''}{whole},{decimals:0{places}}"
    return str(value)


def same_number(answer: str, gold: str) -> bool:
    """Whether the values are exactly equal, whatever their notation and unit.

    A gold such as `1.250` is matched by both 1250 and 1,25; see `ambiguous_number`.
    """
    given, wanted = find_numbers(answer), find_numbers(gold)
    if not wanted or len(given) != len(wanted) or _is_formula(gold, wanted):
        return False
    return all(
        any(_same_amount(number, reading) for reading in _readings(gold, expected))
        for number, expected in zip(given, wanted, strict=True)
    )


def plain_number(gold: str) -> str | None:
    """The number of a gold such as `12 cm`, `€ 3,50` or `25%`, and None for `5 maggio`.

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
    """What follows the `####` that ends a worked gold, as in GSM8K; otherwise the gold itself."""
    _, mark, last = gold.rpartition("####")
    answer = last.strip()
    return answer if mark and answer and "\n" not in answer else gold


def ambiguous_number(gold: str) -> bool:
    """Whether a person should check grades against `gold`: `1.250`, or not one plain number."""
    numbers = find_numbers(gold)
    return len(numbers) != 1 or _is_formula(gold, numbers) or len(_readings(gold, numbers[0])) > 1


def _is_formula(gold: str, numbers: list[Number]) -> bool:
    return not _CLOCK.search(gold) and not _results(gold, gold, numbers)


def _readings(gold: str, number: Number) -> list[Number]:
    """Golds come with decimal points or decimal commas, so only a dot can be read in two ways."""
    if number.english is None or "." not in gold[number.start : number.end]:
        return [number]
    return [number, replace(number, value=number.english)]


def _same_amount(one: Number, other: Number) -> bool:
    """`25%` is both 25 and 0,25, since a question may or may not print the sign."""
    if one.percent == other.percent:
        return one.value == other.value
    percentage, bare = (one, other) if one.percent else (other, one)
    return percentage.value in (bare.value, bare.value * 100)
