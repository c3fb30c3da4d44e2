"""Which options each command takes, for both `--help` and Python's `help`."""

import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from pagella.core.declared import Declared, declaration, option
from pagella.core.options import Options
from pagella.models.settings import LOADING, ModelSettings, Recipe

F = TypeVar("F", bound=Callable[..., Any])
Fields = Mapping[str, FieldInfo]


class _Selection(Declared):
    task: str | None = option("Selection", "TASK", "Only this task or group.")
    evaluation: str | None = option("Selection", "NAME", "Only evaluations whose name starts so.")


def _fields_of(*commands: str) -> Fields:
    declared = Options.declarations.items()
    names = (name for name, option in declared if option.group and {*commands} & {*option.commands})
    return {name: Options.model_fields[name] for name in names} | ModelSettings.model_fields


RUN, SCORE = _fields_of("run"), _fields_of("score")
AUDIT = _fields_of("order", "wording", "contamination", "pictures")
CHECK = {n: f for n, f in ModelSettings.model_fields.items() if declaration(f).group == "Model"}
TUNE = Recipe.model_fields | {name: ModelSettings.model_fields[name] for name in LOADING}
TOKENS = {name: Options.model_fields[name] for name in ("limit", "seed", "column")}
TOKENS["trust_remote_code"] = ModelSettings.model_fields["trust_remote_code"]
SELECTION = _Selection.model_fields


def documenting(fields: Fields) -> Callable[[F], F]:
    """End a function's docstring with the `**options` that it takes."""

    def documented(function: F) -> F:
        groups: dict[str, list[str]] = {}
        for name, field in fields.items():
            line = textwrap.fill(f"{name}: {declaration(field).help}", 90, subsequent_indent="    ")
            groups.setdefault(declaration(field).group, []).append(textwrap.indent(line, "  "))
        listed = "".join("\n".join([f"\n\n{title}:", *lines]) for title, lines in groups.items())
        function.__doc__ = (function.__doc__ or "").rstrip() + textwrap.indent(listed, "    ")
        return function

    return documented
