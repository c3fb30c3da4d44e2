r"""A shell hands over \n as two characters. They are a line break, unless they start LaTeX."""

import re

_RELATIONS = (
    "eq|equiv|sim|simeq|cong|approx|asymp|mid|parallel|shortmid|shortparallel|exists|"
    "less|gtr|lesssim|gtrsim|lessgtr|gtrless|[lg]eq(?:q|slant)?|(?:prec|succ)(?:eq|curlyeq)?|"
    "su[bp]set(?:eqq?)?|sqsu[bp]seteq|triangle(?:left|right)(?:eq)?|[vV][dD]ash|"
    "(?:[lL]eft|[rR]ight|[lL]eftright|[eEwW])arrow"
)
_OTHERS = (
    "u|abla|eg|atural|ot|otin|otni|otag|otsmallowns|iplus|iobar|is|isd|orm|icefrac|um|umprint|umero|"
    "eg(?:thin|med|thick)space|ew(?:line|page|command|environment|theorem)|ormal(?:size|font)|"
    "o(?:indent|number|limits|break|linebreak|pagebreak|align|cite)"
)
_NO_LETTER = r"(?![^\W\d_])"
_COMMAND = re.compile(rf"\\n(?:{_RELATIONS}|{_OTHERS}){_NO_LETTER}")
# \ne and \ni may as well start a line with the Italian words e and i.
_COMMAND_OR_WORD = re.compile(rf"\\n[ei]{_NO_LETTER}")
# A dollar with a space inside it, or a digit outside it, belongs to a price.
_FORMULA = re.compile(
    r"\$\$.+?\$\$|(?<!\d)\$(?!\s)[^$]+(?<!\s)\$(?!\d)|\\\(.+?\\\)|\\\[.+?\\\]", re.DOTALL
)
_ESCAPE = re.compile(r"(?P<doubled>(?<!\\)\\\\n)|\\n")


def with_line_breaks(value: str | list[str]) -> str | list[str]:
    return list(map(_unescape, value)) if isinstance(value, list) else _unescape(value)


def _unescape(text: str) -> str:
    formulas = [range(*formula.span()) for formula in _FORMULA.finditer(text)]

    def replacement(escape: re.Match[str]) -> str:
        start = escape.start()
        is_operator = text[:start].endswith(" ") or any(start in formula for formula in formulas)
        is_command = _COMMAND.match(text, start) or (
            is_operator and _COMMAND_OR_WORD.match(text, start)
        )
        return r"\n" if escape["doubled"] or is_command else "\n"

    return _ESCAPE.sub(replacement, text)
