"""A command's --help: its examples, its common options, and then the others by group."""

import inspect
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_COMMON = ("data", "limit", "shots", "method", "chat", "endpoint", "dtype")
_FLAG_WIDTH = 28


def help_of(command: Any, context: Any) -> str:
    """The first paragraph of its docstring says what it does, and the rest are examples."""
    summary, _, examples = inspect.cleandoc(command.help).partition("\n\n")
    groups: defaultdict[str, list[Any]] = defaultdict(list, {"Arguments": [], "Options": []})
    for each in sorted(command.params, key=lambda each: each.name in _COMMON):
        is_common = each.name in _COMMON or not each.rich_help_panel
        title = "Options" if is_common else each.rich_help_panel
        groups["Arguments" if each.param_type_name == "argument" else title].append(each)
    lines = [summary, "", "Examples:", textwrap.indent(examples, "  "), ""]
    arguments = " ".join(map(_spelling, groups["Arguments"]))
    lines.append(" ".join(filter(None, ["Usage:", context.command_path, arguments, "[OPTIONS]"])))
    for title, own in groups.items():
        lines += ["", f"{title}:", *(line for each in own for line in _lines(each))] if own else []
    return "\n".join(lines)


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper())
    if parameter.secondary_opts:
        return "--[no-]" + str(parameter.opts[0]).removeprefix("--")
    flags = ", ".join(sorted(parameter.opts, key=len))
    value = parameter.metavar or parameter.name.upper().removesuffix("S")
    return flags if parameter.is_flag else f"{flags} {value}"


def _lines(parameter: Any) -> Iterator[str]:
    default = parameter.default
    is_told = default not in (None, False) and parameter.show_default
    text = f"{parameter.help or ''}" + f" Default: {default}." * bool(is_told)
    yield from textwrap.wrap(
        text or "-",
        min(shutil.get_terminal_size((100, 0)).columns, 110),
        initial_indent=f"  {_spelling(parameter)} ".ljust(_FLAG_WIDTH),
        subsequent_indent=" " * _FLAG_WIDTH,
        break_on_hyphens=False,
        break_long_words=False,
    )
