"""The arguments that several commands share, and the way from the API's options to flags."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from pydantic.fields import FieldInfo
from rich.markup import escape

from pagella.api.options import Fields
from pagella.cli.line_breaks import with_line_breaks
from pagella.core.declared import declaration, flag

Command = Callable[..., None]

Tasks = Annotated[
    list[str],
    typer.Argument(metavar="TASK", help="A task, a group or a task file: see pagella tasks."),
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
