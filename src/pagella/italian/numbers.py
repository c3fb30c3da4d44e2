"""Find numbers in running text, as Italians write them.

The comma is the decimal mark. A dot is one too (`6.12`, `0.125`), unless it stands where Italians
group thousands: `1.250` is 1250. Where an English writer would have meant something else (`1.250`,
`1,250`), that value is kept in `Number.english`.
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

from text_to_num import alpha2digit

MAX_DIGITS = 1000
"""What has more digits than this, written out or as a power, is not taken for a number."""


@dataclass(frozen=True)
class Number:
    value: Fraction
    """What is written: 25 for `25%`."""
    start: int
    end: int
    percent: bool = False
    english: Fraction | None = None
    """The value with English separators, where it differs."""
    homograph: bool = False
    """A word that is often no number: un, uno, una (articles), sei (a verb), venti (winds)."""


_TOO_LARGE = 10**MAX_DIGITS
_GAP = r"(?:[ \u00a0\u2009\u202f'’˙]|\\[, ])"
_JOINER = "\u2060"  # stands for the spaces between a sign and its number
_DOT = r"(?:\.|\{\.\})"
_COMMA = r"(?:,|\{,\})"
_LEAD = r"[1-9][0-9]{0,2}"
_RUN = rf"[0-9]{{1,{MAX_DIGITS}}}+(?![0-9])"
_NUMERAL = rf"""(?:
    (?<![0-9][.,])  # `1,2,3` is a list and `1.2.2020` a date, with no decimals in them
    (?: {_LEAD} (?:{_GAP}[0-9]{{3}}){{1,20}} (?:(?:{_COMMA}|{_DOT}){_RUN})?
      | {_LEAD} (?:{_DOT}[0-9]{{3}}){{1,20}} (?:{_COMMA}{_RUN})?
      | {_LEAD} (?:{_COMMA}[0-9]{{3}}){{1,20}} (?:{_DOT}{_RUN})?
      | {_RUN} (?:{_COMMA}|{_DOT}) {_RUN}
    ) (?![.,]?[0-9])
    | (?<![^\s=(*$:{{−-]) \.{_RUN} (?![.,][0-9])
    | {_RUN})"""
_INTEGER = rf"[-−+]?{_RUN}(?![.,][0-9])"
_EXPONENT = rf"(?:\ ?\^\ ?(?:{_INTEGER}|\{{{_INTEGER}\}}|\({_INTEGER}\))|⁻?[⁰¹²³⁴-⁹]{{1,9}}+)"
_POWER = rf"{_NUMERAL}{_EXPONENT}?"
_ARGUMENT = rf"[0-9]|\{{[-−]?{_JOINER}*{_POWER}\}}"  # without braces, one digit: `\frac12`
_PROPER = "|".join(f"[1-{below - 1}]/{below}" for below in range(2, 11)) + "|[1-9]/[1-9][0-9]"
_WORD = r"""(?:zero|un[oa]?|(?:undici|due|tre|quatt|quaran|quind|cinqu|se[idst]|ott|nov|dieci
    |dodici|dici|vent|cent|mil)[a-zéè]{0,60}+)(?![\w'’])"""

_NUMBER = re.compile(
    rf"""
    (?<![\w^])(?<![\^_][{{(])(?<!\^[-−])(?<!\^[{{(][-−])  # not the 2 of `cm2`, `cm^2` or `x_{{2}}`
    (?P<minus> (?<![)\]%°-])[-−–]{_JOINER}*+ | (?:^|(?<=\*))(?:meno|−)[ ] | (?<=\ a\ )meno[ ]
      | (?:(?<=\ di\ )|(?<=[=:è]\ ))(?:meno|[-−])\ )?
    (?(minus)(?:(?:[€£]|\\?\$)\ ?)?)
    (?: (?P<whole>{_RUN}\ ?)?
        (?: \\[dt]?frac\ ?(?P<top>{_ARGUMENT})\ ?(?P<bottom>{_ARGUMENT}) | (?P<vulgar>[¼-¾⅐-⅞]))
      | (?P<units>[0-9]{{1,3}})\ (?:e\ )?(?P<proper>{_PROPER})(?![0-9/^]|[.,][0-9])
      | (?P<digits>{_POWER})
        (?: (?<!/[0-9])(?<!/[0-9]{{2}}) \ ?[/⁄]\ ?(?P<divisor>{_POWER})(?!/[0-9])
          | \ ?(?:[×x·⋅*]|\\times|\\cdot)\ ?(?P<times>10{_EXPONENT})
          | e(?P<e>{_INTEGER}))?
      | (?P<words>{_WORD}(?:\ (?:e\ |virgola\ )?{_WORD}){{0,7}})
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_FORMULA = re.compile(
    r"\$\$[^$]{1,200}+\$\$|(?<![0-9])(?<![0-9] )\$[^$\n]{1,200}+\$|\\[(\[][\s\S]{1,200}?\\[)\]]"
    r"|\\boxed\{[^\n]{1,200}"
)
_SPACED_SIGN = re.compile(r"((?:\A\$+|[=({\[]|\\approx)\s*+[-−])((?:\s|\\[,; ])+)")
_AMBIGUOUS = re.compile(rf"{_LEAD}[.,][0-9]{{3}}")
_SCALES = {"mila": 10**3, "milion": 10**6, "miliard": 10**9, "dozzin": 12}
_SCALES |= {"mln": 10**6, "mld": 10**9, "million": 10**6, "billion": 10**9, "thousand": 10**3}
_SCALE = re.compile(
    r" ?(mila|milion(?=[ei])|miliard(?=[oi])|dozzin(?=[ae])"
    r"|ml[nd]|[mb]illion|thousand)[aeio]?\b",
    re.IGNORECASE | re.ASCII,
)
_AND_A_PART = re.compile(
    r"(?: (?!e )[^\W\d]{1,12})? e (?:(?P<half>mezz[oa])|(?P<quarter>un quarto)|tre quarti)\b"
    r"(?! (?:di |chil|litr|metr|or[ae])|')",
    re.IGNORECASE,
)
_AND_CENTS = re.compile(r" (?:euro|€) e ([0-9]{1,2})(?: centesimi\b|(?= ?(?:[.!\n](?![0-9])|\Z)))")
_BELOW_ZERO = re.compile(
    r" ?(?:° ?C?|grad[oi](?: centigradi| Celsius)?|degrees)?[ *]{0,3}"
    r"(?:sotto ?(?:lo )?|al di sotto dello |below )zero\b",
    re.IGNORECASE,
)
# `Dieci centesimi` nearly always counts cents.
_PARTS = re.compile(
    r" (?!centes)(mezz|terz|quart|quint|sest|settim|ottav|non|\w{1,20}[cs]im)[oi]\b"
)
_PERCENT = re.compile(r"(?:\s|\\[, ])?(?:\\?%|per ?cento\b)", re.IGNORECASE)
_HOMOGRAPHS = {"un", "uno", "una", "sei", "venti"}
_FROM_SUPERSCRIPT = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--", "{}() ")


def find_numbers(text: str) -> list[Number]:
    """Find every number in `text`, in order. One without a value, such as `1/0`, is skipped."""
    # In `$- 8$` the dash is a sign, and not the bullet that it is in `- 8 mele`.
    text = _FORMULA.sub(lambda formula: _SPACED_SIGN.sub(_join_sign, formula[0]), text)
    numbers = []
    position = 0
    while match := _NUMBER.search(text, position):
        try:
            number = _parse_words(text, match) if match["words"] else _parse_digits(text, match)
        except (ZeroDivisionError, OverflowError):
            position = match.end()
            continue
        if number:
            numbers.append(number)
        position = number.end if number else match.start("words") + 1
    return numbers


def _join_sign(sign: re.Match[str]) -> str:
    return sign[1] + _JOINER * len(sign[2])


def _parse_digits(text: str, match: re.Match[str]) -> Number:
    if match[0].isdecimal():  # most are, and this is far quicker
        value = english = Fraction(int(match[0]))
    else:
        value, english = _evaluate(match, english=False), _evaluate(match, english=True)
    number = _with_suffixes(text, match, value, match.end())
    if max(map(abs, number.value.as_integer_ratio())) >= _TOO_LARGE:
        raise OverflowError(match[0])
    if english == value:
        return number
    return replace(number, english=_with_suffixes(text, match, english, match.end()).value)


def _parse_words(text: str, match: re.Match[str]) -> Number | None:
    """Parse the longest run of the matched words that is one number: `tre` of `tre e quattro`."""
    words = match["words"].split(" ")
    for count in range(len(words), 0, -1):
        phrase = " ".join(words[:count])
        value = _words_value(phrase)
        if value is None:
            continue
        end = match.start("words") + len(phrase)
        if parts := _PARTS.match(text, end):  # `tre quarti`
            ordinal = alpha2digit(parts[1].replace("mezz", "second") + "o", "it", 0)
            if ordinal.endswith("º"):
                value, end = value / int(ordinal[:-1]), parts.end()
        number = _with_suffixes(text, match, value, end)
        return replace(number, homograph=text[number.start : number.end].lower() in _HOMOGRAPHS)
    return None


def _with_suffixes(text: str, match: re.Match[str], value: Fraction, end: int) -> Number:
    """Include the `milioni`, `ore e mezza`, `sotto zero` and `%` that follow a number."""
    if scale := _SCALE.match(text, end):
        value, end = value * _SCALES[scale[1].lower()], scale.end()
    if part := _AND_A_PART.match(text, end):
        divided = _SCALE.search(text, match.start(), end)
        quarters = 2 if part["half"] else 1 if part["quarter"] else 3
        value += Fraction(quarters, 4) * (_SCALES[divided[1].lower()] if divided else 1)
        end = part.end()
    elif cents := _AND_CENTS.match(text, end):
        value, end = value + Fraction(int(cents[1]), 100), cents.end()
    if below := _BELOW_ZERO.match(text, end):
        value, end = value if match["minus"] else -value, below.end()
    if percent := _PERCENT.match(text, end):
        end = percent.end()
    return Number(-value if match["minus"] else value, match.start(), end, percent=bool(percent))


@lru_cache(maxsize=4096)
def _words_value(phrase: str) -> Fraction | None:
    digits = alpha2digit(phrase.lower().replace("è", "é"), "it", 0)
    if not re.fullmatch(r"(?:0|[1-9][0-9]*)(?:,[0-9]+)?", digits):
        return None
    return Fraction(digits.replace(",", "."))


def _evaluate(match: re.Match[str], english: bool) -> Fraction:
    whole = int(match["whole"] or 0)
    if match["vulgar"]:
        return whole + Fraction(unicodedata.numeric(match["vulgar"])).limit_denominator(10)
    if match["proper"]:
        return int(match["units"]) + Fraction(match["proper"])
    if match["top"]:
        return whole + _power(match["top"], english) / _power(match["bottom"], english)
    value = _power(match["digits"], english)
    if match["divisor"]:
        return value / _power(match["divisor"], english)
    return value * _power(match["times"] or f"10^{match['e'] or 0}", english)


@lru_cache(maxsize=4096)
def _power(written: str, english: bool) -> Fraction:
    sign = -1 if written.lstrip("{")[0] in "-−" else 1
    numeral, *raised = re.split(r"\^|(?=[⁻⁰¹²³⁴-⁹])", written.lstrip(f"{{-−{_JOINER}"), maxsplit=1)
    base = _numeral(numeral, english)
    exponent = int(raised[0].translate(_FROM_SUPERSCRIPT)) if raised else 1
    if abs(exponent) * max(base.as_integer_ratio()).bit_length() > 2 * _TOO_LARGE.bit_length():
        raise OverflowError(written)
    return sign * base**exponent


def _numeral(written: str, english: bool) -> Fraction:
    bare = re.sub(rf"{_GAP}|[{{}}]", "", written)
    marks = re.findall("[.,]", bare)
    if _AMBIGUOUS.fullmatch(bare):
        has_decimals = marks[0] == ("." if english else ",")
    else:
        has_decimals = bool(marks) and marks.count(marks[-1]) == 1
    groups = re.split("[.,]", bare)
    return Fraction(int("".join(groups)), 10 ** len(groups[-1]) if has_decimals else 1)
