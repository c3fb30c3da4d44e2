"""The list of commands, and what each kind of failure looks like."""

import atexit
import errno
import gc
import inspect
import os
import sys
from collections import Counter
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from pagella.cli import models, profile, results, running, tasks, tokens
from pagella.cli.printing import echo
from pagella.core.errors import InputError, PagellaError


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)
        for flag in (option for option in parameters if getattr(option, "is_flag", False)):
            flag.metavar = ""  # typer's "<bool>" would suggest that a flag takes a value
        return parameters

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse an option that is given twice, since the last would win in silence."""
        uses = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option in (option for option, count in uses.items() if count > 1):
            if not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} is given twice: run one command for each.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    running.demo,
    tasks.tasks,
    models.check,
    running.fetch,
    running.run,
    running.study,
    running.score,
    running.import_logs,
    results.show,
    results.review,
    results.compare,
    results.rank,
    results.diagnose,
    results.report,
    results.export,
    running.audit,
    profile.profile,
    tokens.tokens,
    models.tune,
):
    summary, _, examples = inspect.cleandoc(command.__doc__ or "").partition("\n\n")
    name = command.__name__.removesuffix("_logs")
    app.command(name, cls=_Command, help=summary, epilog=f"Examples:\n{examples}")(command)

_GC_THRESHOLD = 200_000
_REMEDIES = {
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some space",
    errno.EFBIG: "raise the limit on a file's size",
    errno.EACCES: "change the permissions, or choose another place",
    errno.EROFS: "choose another place",
}


def _print_version(is_set: bool) -> None:
    if is_set:
        from importlib.metadata import version

        print(f"pagella {version('pagella')}")
        raise typer.Exit


@app.callback()
def _options(
    debug: bool = typer.Option(False, "--debug", help="Show the traceback of an error."),
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Print the version."
    ),
) -> None:
    """Measure how well a language model knows Italian.

    Examples:
    pagella demo
    pagella run invalsi -m HuggingFaceTB/SmolLM2-360M-Instruct --limit 100
    pagella report runs/*
    pagella run --help
    """


def main() -> None:
    # Importing torch makes a million objects that live to the end. Looking among them for garbage,
    # as they come and again on leaving, takes a quarter of a short run.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    debug = "--debug" in sys.argv  # wherever it stands
    try:
        app([argument for argument in sys.argv[1:] if argument != "--debug"], prog_name="pagella")
    except SystemExit as stop:
        if stop.code == 130:
            _fail("Stopped. What was finished is kept, and the same command resumes.", 130)
        raise
    except (PagellaError, OSError) as error:
        if debug:
            raise
        if isinstance(error, OSError):
            _fail(f"Error: {_explain(error)}", 1)
        _fail(f"Error: {error}", 2 if isinstance(error, InputError) else 1)


def _explain(error: OSError) -> str:
    where = f" ({os.fsdecode(error.filename)})" if error.filename else ""
    remedy = _REMEDIES.get(error.errno or 0, "correct that")
    return f"{error.strerror or error}{where}: {remedy}, then resume with the same command."


def _fail(message: str, status: int) -> NoReturn:
    echo(message, stderr=True)
    raise SystemExit(status)
