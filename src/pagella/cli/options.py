"""The arguments that several commands share, and the way from the API's options to flags."""

import re
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from pydantic.fields import FieldInfo
from rich.markup import escape

from pagella.api.options import Fields
from pagella.core.declared import declaration, flag

Command = Callable[..., None]

Tasks = Annotated[
    list[str],
    typer.Argument(
        metavar="TASK", help="A task or group from pagella tasks, a task file, or lm-eval:NAME."
    ),
]
Runs = Annotated[list[Path], typer.Argument(metavar="RUN", help="Folders that run wrote.")]
Out = Annotated[Path | None, typer.Option(metavar="RUN", help="By default, runs/<model>.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Metric = Annotated[str | None, typer.Option(metavar="NAME", help="This one, not the headline.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check everything, print one prompt and stop.")
]
ReportItems = Annotated[
    bool | None,
    typer.Option(
        "--items/--no-items",
        help="In the report: all the test items, or none. Default: all but gated ones.",
        show_default=False,
    ),
]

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


def with_options(fields: Fields) -> Callable[[Command], Command]:
    """Add declared options to a command as flags. It gets those that are set as `**options`."""
    multiline = [name for name, field in fields.items() if declaration(field).metavar == "TEXT"]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            values = {n: v for n, v in arguments.items() if n not in fields or v not in (None, [])}
            command(**values | {n: with_line_breaks(values[n]) for n in multiline if n in values})

        fixed = signature(command).parameters.values()
        parameters = [p for p in fixed if p.kind != p.VAR_KEYWORD]
        parameters += [_parameter(name, field) for name, field in fields.items()]
        wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def _parameter(name: str, field: FieldInfo) -> Parameter:
    """Make an option's flag. It defaults to None, since defaults and checks belong to the API."""
    option, types = declaration(field), (field.annotation, *get_args(field.annotation))
    value_type: Any = next((simple for simple in (bool, int, float) if simple in types), str)
    is_negatable = value_type is bool and field.default is None
    default = typer.Option(
        None,
        f"{flag(name)}/{flag('no_' + name)}" if is_negatable else flag(name),
        metavar=option.metavar,
        help=escape(option.help),  # rich reads square brackets as styles
        rich_help_panel=option.group,
    )
    annotation = (list[value_type] if option.repeatable else value_type) | None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def with_line_breaks(value: str | list[str]) -> str | list[str]:
    r"""Read the two characters \n from a shell as a line break, unless they start LaTeX."""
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
