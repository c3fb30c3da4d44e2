"""The arguments that several commands share, and the way from the API's options to flags."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.markup import escape

from pagella.api.options import Group, Option
from pagella.cli.line_breaks import with_line_breaks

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


_MULTILINE = ("template", "system", "stop", "cue")


def with_options(*groups: Group) -> Callable[[Command], Command]:
    """Add the groups' options to a command, which gets those that were given as `**options`."""
    shared = {
        name: _parameter(name, each, panel)
        for panel, group in groups
        for name, each in group.items()
    }

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {
                n: value
                for n, value in arguments.items()
                if n not in shared or value not in (None, [])
            }
            command(**given | {n: with_line_breaks(given[n]) for n in _MULTILINE if n in given})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        parameters = [*own, *shared.values()]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


def _parameter(name: str, option: Option, panel: str) -> inspect.Parameter:
    flag = name.replace("_", "-")
    declared = typer.Option(
        f"--{flag}/--no-{flag}" if option.negatable else f"--{flag}",
        metavar=option.metavar,
        help=escape(option.help),  # rich reads square brackets as styles
        rich_help_panel=panel,
    )
    annotation = Annotated[option.kind | None, declared]  # type: ignore[name-defined]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
