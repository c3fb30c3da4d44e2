"""A spreadsheet's number as its format shows it."""

import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

from pagella.data.tables.rows import Unreadable

_WORDS = r"""(?:"[^"]*"|[\\_*].|\[[^]<>=]*\]|[^"\\_*\[0#?.,;@/G])*"""
_NUMBER_FORMAT = re.compile(
    rf"(?P<before>{_WORDS})(?:"
    r"(?P<general>General|@)"
    r"|(?P<mixed>[#0?,]+(?:\\? |\" \"))?[#0?]+/(?:(?P<over>[1-9]\d*)|(?P<places>[#0?]+))"
    r"|(?P<whole>[#0?,]*[#0?])(?:\.(?P<decimals>[#0?]*))?(?P<exponent>[Ee][+-]0+)?"
    rf")(?P<after>{_WORDS})"
)
_ODD_FORMAT = Unreadable("has a number format that cannot be followed; type it as text")
_EVERY_DIGIT = Context(prec=1000, rounding=ROUND_HALF_UP)


def shown_number(number: float, code: str) -> object:
    """A number as an Italian sheet shows it, but with no thousands' dots to be misread."""
    if code.lower() == "general":
        return number
    try:
        if is_date_format(code):
            return from_excel(number, timedelta=is_timedelta_format(code))
        return _formatted(number, code)
    except (ArithmeticError, ValueError):
        return _ODD_FORMAT


def _formatted(number: float, code: str) -> object:
    sections = re.findall(r'(?:"[^"]*"|\\.|[^;])+', code) or [""]
    # A minus that is shown only by colour or brackets is written out.
    signed = number < 0 and len(sections) > 1 and "-" in _words(sections[1])
    if not (form := _NUMBER_FORMAT.fullmatch(sections[signed])):
        return _ODD_FORMAT
    before, after = _words(form["before"]), _words(form["after"])
    whole, decimals = form["whole"] or "", form["decimals"] or ""
    # Ids, classes and indices stay whole, with every digit, however many decimals are shown.
    plain = whole and whole.count("0") <= 1 and (not form["exponent"] or 1e11 <= abs(number) < 1e21)
    if not (before + after).strip() and (form["general"] or (plain and number.is_integer())):
        return number

    size = Decimal(f"{abs(number):.15g}")  # as many digits as a spreadsheet keeps
    if "%" in re.sub(r'"[^"]*"|\\.', "", form[0]):
        size *= 100
    if form["general"]:
        digits = f"{size.normalize():f}"
    elif form["exponent"]:
        digits = f"{float(size):.{len(decimals)}E}"
    elif whole:
        rounded = _EVERY_DIGIT.quantize(size, Decimal(10) ** -len(decimals))
        units, _, rest = f"{rounded:f}".partition(".")
        rest = rest.rstrip("0").ljust(decimals.count("0"), "0")
        digits = f"{units.zfill(whole.count('0'))}.{rest}".rstrip(".")
    else:
        digits = _fraction(Fraction(size), form)
    sign = "-" if number < 0 and not signed and digits.strip("0.") else ""
    return sign + before + digits.replace(".", ",") + after


def _fraction(size: Fraction, form: re.Match[str]) -> str:
    if form["over"]:
        denominator = int(form["over"])
        numerator = int(size * denominator + Fraction(1, 2))
    else:
        nearest = size.limit_denominator(10 ** len(form["places"]) - 1)
        numerator, denominator = nearest.as_integer_ratio()
    if not form["mixed"]:
        return f"{numerator}/{denominator}"
    units, numerator = divmod(numerator, denominator)
    return f"{units or ''} {numerator}/{denominator}".strip() if numerator else str(units)


def _words(code: str) -> str:
    """What a format prints beside the digits: no quotes, padding, colours or locale."""
    marks = r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*\]|\[[^]]*\]|[_*].'
    return re.sub(marks, r"\1\2\3", code)
