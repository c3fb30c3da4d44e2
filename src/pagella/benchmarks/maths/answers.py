"""Parse a mathematical answer in LaTeX, and compare two by their values.

An answer is an expression, an equation, or a compound of answers: a set, a tuple, an interval, a
union or a chain of inequalities. What cannot be evaluated stays text, and equals only itself.
"""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

from pagella.benchmarks.maths.expressions import FormulaError, Number, Values, evaluate

MAX_LENGTH = 300  # characters; a longer answer stays text
_MAX_DEPTH = 4  # of compounds in compounds
_FEWEST_POINTS = 3  # at which two expressions must both have a value
_FLOAT_NOISE = 1e-12


@dataclass(frozen=True)
class Expression:
    text: str
    values: Values | None  # None if it cannot be evaluated


@dataclass(frozen=True)
class Equation:
    left: Expression
    right: "Answer"


@dataclass(frozen=True)
class Compound:
    shape: str  # its brackets, as in "[)", its signs, as in "< ≤", or one of _UNORDERED
    parts: tuple["Answer", ...]


Answer = Expression | Equation | Compound
_SET, _UNION = _UNORDERED = "{}", "∪"

_WORDS = r"\\(?:text(?:bf|rm|it)?|mbox|mathrm)"
_CONJUNCTION = r"(?:e|ed|o|oppure|and|or)"
_DEGREES = r"\^ ?(?:\\circ|\{\\(?:circ|degree)\})|\\degree|°"
_PI = r"\\pi(?![a-z])|π"
# Not the constants e and i, nor words that change the number.
_UNIT = r"(?! *[ei] *\}|[^{}]*\b(?:mil(?:a|ion|iard|lion)|mezz|più|meno))[^{}0-9]*"
# Each pattern with what replaces it, in this order.
_SPELLINGS = {
    r"\\?\$|\\[()]|\\(?:left|right|[bB]igg?[lr]?|displaystyle)(?![a-z])|\\!|€": "",
    r"\\[,;: ]|\\q?quad|~|\s": " ",
    _DEGREES: "",
    rf",? *(?:{_WORDS}\{{ *(?:ed|o|oppure|and|or| e) *\}}|\\(?:lor|vee)\b) *": ", ",
    rf"(?<=[\w)}}\]]),? +{_CONJUNCTION} +(?!mezz)(?=[\w(\\]|-\S)": ", ",
    # A unit follows a number. `n pari` has none.
    rf"(?:(?<=[0-9)}}])|(?<=\\pi)) *{_WORDS}\{{{_UNIT}\}}(?:\^\{{?[23]\}}?)? *\Z": "",
    rf"(?:{_WORDS}|\\mathbf|\\boldsymbol)\{{([^{{}}]*)\}}": r"\1",
    r"\\[dt](frac|binom)": r"\\\1",
    r"\\([\[\]])": r"\1",
    r"\\[lr]?vert(?![a-z])": "|",
    r"(?<= )!=": r"\\ne ",
    r"\\le(?:q|qslant)?(?![a-z])|<=": "≤",
    r"\\ge(?:q|qslant)?(?![a-z])|>=": "≥",
    r"\\in(?![a-z])": "∈",
    r"\\cup(?![a-z])": "∪",
    r"\\pm(?![a-z])": "±",
    r"(?:\\approx|≈).*(?<=[0-9])|\. *\Z": "",
    r" +": " ",
}
_SYMBOLS = str.maketrans(
    {"−": "-", "×": "*", "·": "*", "²": "^2", "³": "^3"}
    | {"π": r"\pi ", "√": r"\sqrt ", "∞": r"\infty "}
)
_NAME = re.compile(r"\\?[a-zA-Z]+(?:_\{?\w+\}?)?(?:\([a-z, ]+\))?")  # `x`, `a_n`, `f(x)`
_VARIABLE = re.compile(r"(?!e\Z|\\pi\Z|\\infty\Z)(?:[a-zA-Z]|\\[a-z]+)(?:_\{?\w+\}?)?")
_DEPTH = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_REVERSED = {">": "<", "≥": "≤"}


def in_one_angle_unit(*answers: str) -> list[str]:
    """Turn radians into degrees, if some answer is in degrees and none mixes those with π."""
    in_degrees = [answer for answer in answers if re.search(_DEGREES, answer)]
    if not in_degrees or any(re.search(_PI, answer) for answer in in_degrees):
        return list(answers)
    return [re.sub(_PI, "{(180)}", answer) for answer in answers]


def tidy(latex: str) -> str:
    """Remove what is only layout or a unit, and give each sign one spelling."""
    latex = latex.translate(_SYMBOLS).strip()
    for pattern, replacement in _SPELLINGS.items() if len(latex) <= 2 * MAX_LENGTH else ():
        latex = re.sub(pattern, replacement, latex).strip()
    return latex


def parse(text: str, depth: int = 0) -> Answer:
    """Parse a tidy answer whose decimal mark is the dot."""
    text = text.strip()
    if len(text) > MAX_LENGTH or depth > _MAX_DEPTH:
        return Expression(text, None)

    def compound(shape: str, parts: list[str]) -> Compound:
        return Compound(shape, tuple(parse(part, depth + 1) for part in parts))

    if len(members := _members(text)) > 1:
        return compound(_SET, members)
    if len(sides := _split(text, "=∈")[0]) > 1:
        return Equation(_expression(sides[0]), parse(sides[-1], depth + 1))
    if len(pieces := _split(text, "∪")[0]) > 1:
        return compound(_UNION, pieces)
    if (chain := _split(text, "<≤>≥"))[1]:
        return compound(*_inequality(*chain))
    if bracketed := re.fullmatch(r"(\\?\{|[(\[])(.+?)(\\?\}|[)\]])", text):
        opening, inside, closing = bracketed.groups()
        if min(accumulate(_DEPTH.get(character, 0) for character in inside)) >= 0:
            if opening.endswith("{"):
                return parse(inside, depth + 1)
            if len(parts := _split(inside, ",;")[0]) > 1:
                return compound(opening + closing, parts)
    return _expression(text)


def _expression(text: str) -> Expression:
    try:
        return Expression(text, evaluate(text))
    except FormulaError:
        return Expression(text, None)


def _split(text: str, signs: str) -> tuple[list[str], list[str]]:
    """Split at the signs that stand outside all brackets. Return the pieces and those signs."""
    depths = accumulate(_DEPTH.get(character, 0) for character in text)
    cuts = [n for n, depth in enumerate(depths) if depth == 0 and text[n] in signs]
    spans = zip([-1, *cuts], [*cuts, len(text)], strict=True)
    return [text[start + 1 : end].strip() for start, end in spans], [text[cut] for cut in cuts]


def _members(text: str) -> list[str]:
    """Split a list at its commas, and make two members of one with a `±`."""
    members = []
    for member in _split(text, ",;")[0]:
        has_two_values = member.count("±") == 1 and not member.startswith(("{", r"\{"))
        members += [member.replace("±", sign) for sign in "+-"] if has_two_values else [member]
    return members


def _inequality(terms: list[str], signs: list[str]) -> tuple[str, list[str]]:
    """Return the shape and parts of a chain, in rising order. Bounds on x give their interval."""
    if all(sign in _REVERSED for sign in signs):
        terms, signs = terms[::-1], [_REVERSED[sign] for sign in reversed(signs)]
    is_variable = [bool(_VARIABLE.fullmatch(term)) for term in terms]
    if is_variable == [True, False]:
        terms, signs = [r"-\infty", *terms], ["<", *signs]
    elif is_variable == [False, True]:
        terms, signs = [*terms, r"\infty"], [*signs, "<"]
    elif is_variable != [False, True, False] or {*signs} & _REVERSED.keys():
        return " ".join(signs), terms
    return ("(" if signs[0] == "<" else "[") + (")" if signs[1] == "<" else "]"), terms[::2]


def same_answer(answer: Answer, gold: Answer, tolerance: float = 0.0) -> bool:
    """Whether an answer has the gold's value. Without a `tolerance`, rationals must be equal."""

    def has_match(part: Answer, golds: tuple[Answer, ...]) -> bool:
        return any(same_answer(part, gold, tolerance) for gold in golds)

    match answer, gold:
        case Expression(), Expression():
            is_verbatim = answer.text.replace(" ", "") == gold.text.replace(" ", "")
            return is_verbatim or _same_values(answer.values, gold.values, tolerance)
        case Equation(), Equation():
            is_alike = same_answer(answer.left, gold.left) and has_match(
                answer.right, (gold.right,)
            )
            return is_alike or _are_proportional(_residuals(answer), _residuals(gold))
        case Equation(), _:  # `m + n = 113`
            return same_answer(answer.right, gold, tolerance)
        case _, Equation() if _NAME.fullmatch(gold.left.text):
            return same_answer(answer, gold.right, tolerance)
        case Compound(), Compound() if answer.shape == gold.shape:
            if len(answer.parts) != len(gold.parts):
                return False
            if gold.shape not in _UNORDERED:
                pairs = zip(answer.parts, gold.parts, strict=True)
                return all(same_answer(*pair, tolerance) for pair in pairs)
            return all(has_match(part, gold.parts) for part in answer.parts) and all(
                any(has_match(part, (wanted,)) for part in answer.parts) for wanted in gold.parts
            )
    return False


def _same_values(first: Values | None, second: Values | None, tolerance: float) -> bool:
    points = zip(first or (), second or (), strict=False)
    pairs = [(a, b) for a, b in points if a is not None and b is not None]
    return len(pairs) >= _FEWEST_POINTS and all(_is_close(a, b, tolerance) for a, b in pairs)


def _is_close(a: Number, b: Number, tolerance: float) -> bool:
    if a == b or (isinstance(a, Fraction) and isinstance(b, Fraction) and not tolerance):
        return a == b
    try:
        near_zero = 0 if a and b else _FLOAT_NOISE
        return math.isclose(a, b, rel_tol=tolerance or _FLOAT_NOISE, abs_tol=near_zero)
    except OverflowError:
        return False


def _residuals(equation: Equation) -> Values:
    """Return the values of the left side less the right."""
    if not isinstance(equation.right, Expression):
        return ()
    return _expression(f"({equation.left.text})-({equation.right.text})").values or ()


def _are_proportional(first: Values, second: Values) -> bool:
    """Whether one equation is a multiple of the other, and neither is about numbers alone."""
    pairs = [(a, b) for a, b in zip(first, second, strict=False) if a is not None and b is not None]
    if len({*pairs}) < _FEWEST_POINTS or not all(map(any, zip(*pairs, strict=True))):
        return False
    x, y = max(pairs, key=lambda pair: pair[0] * pair[0])
    try:
        return all(_is_close(a * y, b * x, 0) for a, b in pairs)
    except OverflowError:
        return False


def are_comparable(answer: Answer, gold: Answer) -> bool:
    """Whether unequal values prove a mistake. A list may stand for a tuple or for a union."""
    shapes = {part.shape for part in (answer, gold) if isinstance(part, Compound)}
    return _is_evaluated(answer) and _is_evaluated(gold) and not {_SET} < shapes


def _is_evaluated(answer: Answer) -> bool:
    """Whether the answer is compared by its values throughout, and nowhere as text."""
    if isinstance(answer, Expression):
        return answer.values is not None
    return all(map(_is_evaluated, answer.parts if isinstance(answer, Compound) else [answer.right]))


def plain_value(answer: Answer) -> str:
    """Write an answer so that equal numbers look the same: `0,5` for a half, however it came."""
    if isinstance(answer, Equation):
        right = plain_value(answer.right)
        is_solved = _NAME.fullmatch(answer.left.text) or isinstance(answer.right, Compound)
        return right if is_solved else f"{plain_value(answer.left)} = {right}"
    if isinstance(answer, Compound):
        parts = list(map(plain_value, answer.parts))
        if answer.shape == _UNION:
            return " ∪ ".join(sorted(parts))
        if answer.shape[0] in "([{":
            inside = "; ".join(sorted(parts) if answer.shape == _SET else parts)
            return answer.shape[0] + inside + answer.shape[1]
        signs = [*answer.shape.split(), ""]
        return " ".join(f"{a} {b}" for a, b in zip(parts, signs, strict=True)).strip()
    value, *others = {*(answer.values or [None])}
    if value is None or others or not (value == 0 or 1e-99 < abs(value) < 1e99):
        return answer.text.replace(" ", "")
    is_whole = isinstance(value, Fraction) and value.denominator == 1
    return str(value) if is_whole else f"{float(value):.12g}".replace(".", ",")
