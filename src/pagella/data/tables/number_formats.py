"""Applying a spreadsheet's number formats."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from pagella.data.tables.rows import Unreadable

_LITERAL = r"""(?:"[^"]*"|[\\_*].|\[[^]<>=]*\]|[^"\\_*\[0#?.,;@/G])*"""
_NUMBER_FORMAT = re.compile(
    rf"(?P<before>{_LITERAL})(?:"
    r"(?P<general>General|@)"
    r"|(?P<mixed>[#0?,]+(?:\\? |\" \"))?[#0?]+/(?:(?P<over>[1-9]\d*)|(?P<places>[#0?]+))"
    r"|(?P<whole>[#0?,]*[#0?])(?:\.(?P<decimals>[#0?]*))?(?P<exponent>[Ee][+-]0+)?"
    rf")(?P<after>{_LITERAL})"
)
_UNSUPPORTED = Unreadable("has a number format that cannot be followed; type it as text")
_EVERY_DIGIT = Context(prec=1000, rounding=ROUND_HALF_UP)


def format_number(number: float, code: str) -> object:
    """Format a number as an Italian sheet does, but without thousands separators."""
    if code.lower() == "general":
        return number
    try:
        if is_date_format(code):
            return from_excel(number, timedelta=is_timedelta_format(code))
        return _apply_format(number, code)
    except (ArithmeticError, ValueError):
        return _UNSUPPORTED


def _apply_format(number: float, code: str) -> object:
    sections = re.findall(r'(?:"[^"]*"|\\.|[^;])+', code) or [""]
    # A minus that is shown only by colour or brackets is written out.
    signed = number < 0 and len(sections) > 1 and "-" in _literal_text(sections[1])
    if not (parts := _NUMBER_FORMAT.fullmatch(sections[signed])):
        return _UNSUPPORTED
    before, after = _literal_text(parts["before"]), _literal_text(parts["after"])
    whole, decimals = parts["whole"] or "", parts["decimals"] or ""
    # Ids, classes and indices stay whole, with every digit, however many decimals are shown.
    plain = (
        whole and whole.count("0") <= 1 and (not parts["exponent"] or 1e11 <= abs(number) < 1e21)
    )
    if not (before + after).strip() and (parts["general"] or (plain and number.is_integer())):
        return number

    magnitude = Decimal(f"{abs(number):.15g}")  # as many digits as a spreadsheet keeps
    if "%" in re.sub(r'"[^"]*"|\\.', "", parts[0]):
        magnitude *= 100
    if parts["general"]:
        digits = f"{magnitude.normalize():f}"
    elif parts["exponent"]:
        digits = f"{float(magnitude):.{len(decimals)}E}"
    elif whole:
        rounded = _EVERY_DIGIT.quantize(magnitude, Decimal(10) ** -len(decimals))
        units, _, rest = f"{rounded:f}".partition(".")
        rest = rest.rstrip("0").ljust(decimals.count("0"), "0")
        digits = f"{units.zfill(whole.count('0'))}.{rest}".rstrip(".")
    else:
        digits = _fraction(Fraction(magnitude), parts)
    sign = "-" if number < 0 and not signed and digits.strip("0.") else ""
    return sign + before + digits.replace(".", ",") + after


def _fraction(magnitude: Fraction, parts: re.Match[str]) -> str:
    if parts["over"]:
        denominator = int(parts["over"])
        numerator = int(magnitude * denominator + Fraction(1, 2))
    else:
        nearest = magnitude.limit_denominator(10 ** len(parts["places"]) - 1)
        numerator, denominator = nearest.as_integer_ratio()
    if not parts["mixed"]:
        return f"{numerator}/{denominator}"
    units, numerator = divmod(numerator, denominator)
    return f"{units or ''} {numerator}/{denominator}".strip() if numerator else str(units)


def _literal_text(code: str) -> str:
    """Extract the literal text of a format, without quotes, padding, colours or locale."""
    marks = r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*\]|\[[^]]*\]|[_*].'
    return re.sub(marks, r"\1\2\3", code)
