"""Print a diagnosis: for each task, the models' weaknesses and then the test's."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from rich.console import Console

from pagella.core.errors import listing
from pagella.report.diagnosis import TaskDiagnosis
from pagella.report.formatting import metric_label, shortened
from pagella.report.terminal import console, plain, warn

_MOST_SPOTS = 5  # of one run on one task
_MOST_SUSPECTS = 10
_LONGEST_QUESTION = 240  # characters
_INDENT = "  "


def show(
    tasks: Sequence[TaskDiagnosis], warnings: Sequence[str], to: Console | None = None
) -> None:
    """Print the diagnosis. Warnings go to standard error, unless `to` is given."""
    out, titles_by_note = to or console(), defaultdict(list)
    for task in tasks:
        for note in task.notes:
            titles_by_note[note].append(task.title)
    # What holds for several tasks is said once, at the end.
    common = {note: titles for note, titles in titles_by_note.items() if len(titles) > 1}
    for task in tasks:
        metric = metric_label(task.sheet.reference.metric, {})
        sections = {
            f"Weak spots, by {metric}": list(_weak_spots(task, common)),
            f"How {'they fail' if task.sheet.runs[1:] else 'it fails'}": list(
                dict.fromkeys(failure.sentence for failure in task.failures)
            ),
            "What the test can tell": [p.sentence for p in (task.unanimity, task.separation) if p],
            "Items to check": list(_suspects(task, common)),
        }
        if any(sections.values()):
            out.print(plain(task.title, "bold"))
            for heading, sentences in (section for section in sections.items() if section[1]):
                _print_indented(out, _INDENT + heading, "underline")
                for sentence in sentences:
                    _print_indented(out, 2 * _INDENT + sentence)
            out.print()
    for note, titles in common.items():
        where = f"all {len(tasks)} tasks" if len(titles) == len(tasks) else listing(titles)
        out.print(plain(f"On {where}:", "bold"))
        _print_indented(out, _INDENT + note)
    warn(warnings, to)


def _weak_spots(task: TaskDiagnosis, common: Container[str]) -> Iterator[str]:
    for run in task.sheet.runs:
        spots = [spot for spot in task.weak_spots if spot.run is run]
        yield from (spot.sentence(task.slice_name(spot.slice)) for spot in spots[:_MOST_SPOTS])
        if more := spots[_MOST_SPOTS:]:
            yield f"{run.name} has {len(more):,} more, which --json lists."
    yield from (note for note in task.slice_notes if note not in common)


def _suspects(task: TaskDiagnosis, common: Container[str]) -> Iterator[str]:
    if not (suspects := task.suspects):
        return
    yield from (note for note in suspects.notes if note not in common)
    for suspect in suspects.items[:_MOST_SUSPECTS]:
        yield f"Row {suspect.item.row}: {shortened(suspect.text.question, _LONGEST_QUESTION)}"
        yield _INDENT + suspect.sentence
    if len(suspects.items) > _MOST_SUSPECTS:
        yield f"There are {len(suspects.items):,} in all: --out FILE.xlsx lists them."


def _print_indented(out: Console, text: str, style: str = "") -> None:
    """Wrap a text, and indent every line as far as the first."""
    words = text.lstrip(" ")
    indent = len(text) - len(words)
    for line in plain(words, style).wrap(out, max(out.width - indent, 20)):
        line.rstrip()
        out.print(plain(" " * indent) + line, soft_wrap=True)
