r"""Evaluate a LaTeX expression, such as `\frac{n(n+1)}{2}`, at fixed values of its variables.

Two expressions with the same values are taken to be the same. Nothing is simplified and no number
may grow past a limit, so the time is bounded, which that of computer algebra is not.
"""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from random import Random

Number = Fraction | float  # a float once an irrational has entered
Values = tuple[Number | None, ...]  # one for each point, and None where it is undefined

# Whole, since answers in n hold factorials and floors. Each variable takes them in its own order.
_POINTS = (2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 31, -3)
_MAX_BITS = 20_000  # enough for 2024!
_MAX_FACTORIAL = 2_100

_NUMERAL = re.compile(r"[0-9]*\.?[0-9]+")
_TOKEN = re.compile(rf"{_NUMERAL.pattern}|\\[a-zA-Z]+|\S")
_BARE_DIGITS = re.compile(r"(\\frac|\\binom) ?([0-9]) ?([0-9])?")  # `\frac12`
_TWO_NUMERALS = re.compile(r"(?<![\w^])[0-9]+(?: +|\.[0-9]+\.)[0-9]")  # `2 3` is no product
_MIXED_NUMBER = re.compile(r"(?<![\w^.])([0-9]+) ?(\\frac\{[0-9]+\}\{[0-9]+\})")  # `2\frac{1}{2}`
_VARIABLE = re.compile(
    r"[a-zA-Z]|\\(?:alpha|beta|gamma|delta|theta|lambda|mu|rho|sigma|tau|(?:var)?phi|omega|ell)"
)
_CONSTANTS = {r"\pi": math.pi, "e": math.e, r"\infty": math.inf}
_FUNCTIONS: dict[str, Callable[[Number], float]] = {
    r"\sin": math.sin,
    r"\cos": math.cos,
    r"\tan": math.tan,
    r"\cot": lambda x: 1 / math.tan(x),
    r"\arcsin": math.asin,
    r"\arccos": math.acos,
    r"\arctan": math.atan,
    r"\exp": math.exp,
    r"\ln": math.log,
    r"\log": math.log,
    r"\lg": math.log10,
}
_BRACKETS: dict[str, tuple[str, Callable[[Number], Number]]] = {
    "(": (")", lambda x: x),
    "{": ("}", lambda x: x),
    "[": ("]", lambda x: x),
    "|": ("|", lambda x: max(x, -x)),
    r"\lfloor": (r"\rfloor", lambda x: Fraction(math.floor(_denoised(x)))),
    r"\lceil": (r"\rceil", lambda x: Fraction(math.ceil(_denoised(x)))),
}
_TIMES, _DIVIDED = ("*", r"\cdot", r"\times"), ("/", ":", r"\div")
_AFTER_A_FACTOR = {"", "+", "-", ")", "}", "]", r"\rfloor", r"\rceil", *_TIMES, *_DIVIDED}


class FormulaError(Exception):
    """The text is no expression that can be evaluated."""


@lru_cache(maxsize=4096)
def evaluate(latex: str) -> Values:
    """Return the expression's value at each point."""
    latex = _BARE_DIGITS.sub(
        lambda f: f[1] + "".join(f"{{{d}}}" for d in f.groups()[1:] if d), latex
    )
    if _TWO_NUMERALS.search(latex):
        raise FormulaError(latex)
    tokens = _TOKEN.findall(_MIXED_NUMBER.sub(r"(\1+\2)", latex))
    if any(_VARIABLE.fullmatch(token) for token in tokens):
        values = tuple(_value_at(tokens, point) for point in range(len(_POINTS)))
    else:
        values = (_value_at(tokens, 0),) * len(_POINTS)
    if all(value is None for value in values):
        raise FormulaError(latex)
    return values


def _value_at(tokens: list[str], point: int) -> Number | None:
    try:
        return _Evaluator(tokens, point).whole()
    except (ArithmeticError, ValueError, RecursionError):
        return None


class _Evaluator:
    """A recursive descent that computes as it goes. Its methods run from loosest to tightest."""

    def __init__(self, tokens: list[str], point: int) -> None:
        self.tokens, self.point = ["", *reversed(tokens)], point
        self.closing = ""  # the bracket that the innermost group waits for

    @property
    def next(self) -> str:
        return self.tokens[-1]

    def take(self, *expected: str) -> bool:
        """Move past the next token, if it is one of these."""
        return self.next in expected and bool(self.tokens.pop())

    def whole(self) -> Number:
        value = self.sum()
        if self.next:
            raise FormulaError(self.next)
        return value

    def sum(self) -> Number:
        value = self.product()
        while self.next in ("+", "-"):
            value = _bounded(value + self.product())  # which takes the sign
        return value

    def product(self) -> Number:
        value = self.signed()
        while True:
            if self.take(*_DIVIDED):
                value = _bounded(value / self.signed())
            elif self.take(*_TIMES) or self.has_juxtaposed_factor():
                value = _bounded(value * self.signed())
            else:
                return value

    def has_juxtaposed_factor(self) -> bool:
        return self.next not in _AFTER_A_FACTOR and self.next != self.closing

    def signed(self) -> Number:
        if self.take("-"):
            return -self.signed()
        return self.signed() if self.take("+") else self.power()

    def power(self) -> Number:
        value = self.atom()
        if self.take("!"):
            value = Fraction(math.factorial(_small_integer(value)))
        if self.take("^"):
            value = _raised(value, -self.atom() if self.take("-") else self.atom())
        return value

    def atom(self) -> Number:
        if not (token := self.tokens.pop()):
            raise FormulaError("it ends too early")
        if _NUMERAL.fullmatch(token):
            return Fraction(token)
        if token in _CONSTANTS:
            return _CONSTANTS[token]
        if token in _BRACKETS:
            return self.group(token)
        if token in _FUNCTIONS:
            return self.function(token)
        if _VARIABLE.fullmatch(token):
            name = f"{token}_{self.subscript()}" if self.take("_") else token
            return Fraction(_points_of(name)[self.point])
        return self.command(token)

    def group(self, opening: str) -> Number:
        outer, (self.closing, apply) = self.closing, _BRACKETS[opening]
        value = self.sum()
        if not self.take(self.closing):
            raise FormulaError(f"{opening} is not closed")
        self.closing = outer
        return apply(value)

    def function(self, name: str) -> Number:
        base = self.atom() if name == r"\log" and self.take("_") else None
        exponent = self.atom() if self.take("^") else Fraction(1)
        if exponent < 0:
            raise FormulaError(f"{name} may be inverted")
        is_bracketed = self.next in ("(", "{")
        argument = self.atom() if is_bracketed else self.power()
        while not is_bracketed and self.has_juxtaposed_factor() and self.next not in _FUNCTIONS:
            argument = _bounded(argument * self.power())  # `\sin 2x`
        value = _FUNCTIONS[name](argument)
        return _raised(value if base is None else value / math.log(base), exponent)

    def command(self, name: str) -> Number:
        if name == r"\frac":
            return _bounded(self.atom() / self.atom())
        if name == r"\binom":
            return Fraction(math.comb(_small_integer(self.atom()), _small_integer(self.atom())))
        if name == r"\sqrt":
            degree = self.atom() if self.next == "[" else Fraction(2)
            return _raised(self.atom(), 1 / degree)
        raise FormulaError(name)

    def subscript(self) -> str:
        """Return a subscript as it is written, since it only names a variable."""
        parts: list[str] = []
        is_braced = self.take("{")
        while self.next and not (parts and (not is_braced or self.take("}"))):
            parts.append(self.tokens.pop())
        return "".join(parts)


@lru_cache(maxsize=256)
def _points_of(variable: str) -> list[int]:
    return Random(variable).sample(_POINTS, len(_POINTS))


def _raised(base: Number, exponent: Number) -> Number:
    if isinstance(base, float) or isinstance(exponent, float) or exponent.denominator > 1:
        return math.pow(base, exponent)
    if abs(exponent) * (_bits(base) - 1) > _MAX_BITS:
        raise OverflowError
    return _bounded(base**exponent.numerator)


def _bounded(value: Number) -> Number:
    if isinstance(value, Fraction) and _bits(value) > _MAX_BITS:
        raise OverflowError
    return value


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _small_integer(value: Number) -> int:
    if value != int(value) or value > _MAX_FACTORIAL:
        raise ValueError
    return int(value)


def _denoised(value: Number) -> Number:
    """Round a float, or the floor of a logarithm that should be 3 may be 2."""
    return round(value, 9) if isinstance(value, float) else value
