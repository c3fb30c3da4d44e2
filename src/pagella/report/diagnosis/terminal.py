"""Print a diagnosis: for each task, the models' weaknesses and then the test's."""

from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding

from pagella.report.diagnosis import TaskDiagnosis
from pagella.report.diagnosis.suspects import Suspects
from pagella.report.formatting import metric_label, shortened
from pagella.report.terminal import console, plain, warn

_MOST_SPOTS = 5  # of one run on one task
_MOST_SUSPECTS = 10
_LONGEST_TEXT = 240


def show(
    tasks: Sequence[TaskDiagnosis], warnings: Sequence[str], to: Console | None = None
) -> None:
    """Print the diagnosis. Warnings go to standard error, unless `to` is given."""
    out = to or console()
    for task in tasks:
        out.print(
            plain(f"{task.title}, by {metric_label(task.sheet.reference.metric, {})}", "bold")
        )
        sections = {
            "Weak spots": [*_weak_spots(task), *task.slice_notes],
            "How they fail" if task.sheet.runs[1:] else "How it fails": [
                failure.sentence for failure in task.failures
            ],
            "What the test can tell": [p.sentence for p in (task.unanimity, task.separation) if p],
        }
        for heading, sentences in (section for section in sections.items() if section[1]):
            out.print(plain(f"\n{heading}", "underline"))
            out.print(*map(_indented, sentences))
        if task.suspects and (task.suspects.items or task.suspects.notes):
            out.print(plain("\nItems to check", "underline"))
            out.print(*_suspects(task.suspects))
        out.print()
    warn(warnings, to)


def _weak_spots(task: TaskDiagnosis) -> Iterator[str]:
    for run in task.sheet.runs:
        spots = [spot for spot in task.weak_spots if spot.run is run]
        yield from (spot.sentence(task.slice_name(spot.slice)) for spot in spots[:_MOST_SPOTS])
        if more := spots[_MOST_SPOTS:]:
            yield f"{run.name} has {len(more):,} more, which --json lists."


def _suspects(suspects: Suspects) -> Iterator[RenderableType]:
    yield from map(_indented, suspects.notes)
    if suspects.voters and not suspects.items:
        yield _indented("They agree against no gold, and no item is there twice.")
    for suspect in suspects.items[:_MOST_SUSPECTS]:
        yield _indented(
            f"Row {suspect.item.row}: {shortened(suspect.text.question, _LONGEST_TEXT)}"
        )
        yield _indented(suspect.sentence, 4)
    if len(suspects.items) > _MOST_SUSPECTS:
        yield _indented(f"There are {len(suspects.items):,} in all: --out FILE.xlsx lists them.")


def _indented(text: str, spaces: int = 2) -> Padding:
    return Padding(plain(text), (0, 0, 0, spaces), expand=False)
