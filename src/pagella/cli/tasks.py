"""`pagella tasks`."""

from textwrap import wrap
from typing import Any

from typer import Argument

from pagella.cli.options import Json
from pagella.cli.printing import echo, print_json


def tasks(
    name: str = Argument("", help="A task, whose file is printed; a group; or a word to look for."),
    as_json: Json = False,
) -> None:
    """List the tasks, or describe one and print its file.

    pagella tasks
    pagella tasks invalsi
    """
    from pagella import benchmarks
    from pagella.api.tasks import describe_task

    rows = []
    if name.lower() not in {*benchmarks.bundled(), *benchmarks.groups()}:
        bundled = map(describe_task, benchmarks.bundled().values())
        rows = [row for row in bundled if _mentions(row, name)]
    if not rows:
        files = benchmarks.find([name])
        rows = list(map(describe_task, files))
        if len(files) == 1:
            _print_file(rows[0], files[0].path.read_text("utf-8", "replace"), as_json)
            return
    if as_json:
        print_json({"tasks": rows})
    else:
        _print_list(rows, with_data=bool(name))


def _mentions(row: dict[str, Any], word: str) -> bool:
    fields = (row[key] for key in ("task", "protocol", "title", "kind", "area", "metrics"))
    return word.casefold() in " ".join(map(str, filter(None, fields))).casefold()


def _print_list(rows: list[dict[str, Any]], with_data: bool) -> None:
    from rich.text import Text

    from pagella.report.terminal import console, table

    by_group: dict[str, list[dict[str, Any]]] = {}
    for row in sorted(rows, key=lambda row: row["task"]):
        alone = "your own data" if row["data"] == "your own file" else "without a group"
        by_group.setdefault(next(iter(row["groups"]), alone), []).append(row)
    lines: list[list[str | Text]] = []
    for group, members in sorted(by_group.items()):
        lines += [[""], [Text(group, "bold")]]
        for row in members:
            about = f"{row['title']}\n{row['kind']}; {row['data']}" if with_data else row["title"]
            size = f"{row['size']:,}" if row["size"] else ""
            lines.append([f"  {row['task']}", size, about])
    console().print(table(["task", "n", "what it is"], lines[1:]))
    if groups := dict.fromkeys(group for row in rows for group in row["groups"]):
        print(f"These groups each stand for their tasks: {', '.join(groups)}.")
    print("pagella tasks WORD lists the tasks that mention it, with their data.")
    print("pagella tasks NAME prints a task's file, to copy and change.")


def _print_file(about: dict[str, Any], text: str, as_json: bool) -> None:
    """Print a task's file under a comment that describes it, so the whole is still a task file."""
    if as_json:
        print_json(about | {"file": text})
        return
    size = f" of {about['size']:,} items" if about["size"] else ""
    scored = f", scored by {', '.join(about['metrics'])}" if about["metrics"] else ""
    description = (
        f"{about['task']} is a {about['kind']} task{size}{scored}. Its data: {about['data']}. "
        "Save this as NAME.toml, change it, and pass it to pagella run."
    )
    echo(*(f"# {line}" for line in wrap(description, 98)), "", text.removesuffix("\n"))
