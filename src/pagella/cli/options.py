"""The arguments that several commands share, and the way from the API's options to flags."""

import inspect
from collections.abc import Callable
from functools import wraps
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
Model = Annotated[
    str, typer.Option("--model", "-m", help="A Hub id, a folder, a PEFT adapter or a served name.")
]
Out = Annotated[Path | None, typer.Option(metavar="RUN", help="By default, runs/<model>.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Metric = Annotated[str | None, typer.Option(metavar="NAME", help="This one, not the headline.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check everything, print one prompt and stop.")
]


def with_options(fields: Fields) -> Callable[[Command], Command]:
    """Add declared options to a command, which gets those that were given as `**options`."""
    multiline = [name for name, field in fields.items() if declaration(field).metavar == "TEXT"]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {n: v for n, v in arguments.items() if n not in fields or v not in (None, [])}
            command(**given | {n: with_line_breaks(given[n]) for n in multiline if n in given})

        fixed = inspect.signature(command).parameters.values()
        parameters = [p for p in fixed if p.kind != p.VAR_KEYWORD]
        parameters += [_parameter(name, field) for name, field in fields.items()]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """An option that is left out is None, so that defaults and checks live in the API alone."""
    option, types = declaration(field), (field.annotation, *get_args(field.annotation))
    kind: Any = next((kind for kind in (bool, int, float) if kind in types), str)
    is_negatable = kind is bool and field.default is None
    declared = typer.Option(
        f"{flag(name)}/{flag('no_' + name)}" if is_negatable else flag(name),
        metavar=option.metavar,
        help=escape(option.help),  # rich reads square brackets as styles
        rich_help_panel=option.group,
    )
    kind = list[kind] if option.repeatable else kind
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, declared],
    )
