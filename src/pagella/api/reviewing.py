"""Grading written answers in a browser."""

from getpass import getuser

from pagella.api.results import Folder, Results, load, unwrap
from pagella.core.errors import InputError

_LONGEST_NAME = 100


def review(
    run: Folder,
    *,
    grader: str | None = None,
    port: int = 0,
    task: str | None = None,
    evaluation: str | None = None,
) -> Results:
    """Serve a page on which a person grades a run's written answers, until interrupted.

    `grader` is stored with each grade, and is the login name by default. Port 0 is any free
    one. Returns the scores as they stand at the end.
    """
    from pagella.report.review import serve
    from pagella.report.review.sheets import is_written, sheet_of
    from pagella.report.terminal import warn

    name = (getuser() if grader is None else grader).strip()
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InputError(f"--grader takes a name of 1 to {_LONGEST_NAME} printable characters.")
    if not 0 <= port <= 65535:
        raise InputError(f"--port cannot be {port}: ports go up to 65535, and 0 is any free one.")
    results, warnings = unwrap(load(run, task=task, evaluation=evaluation))
    warn(warnings)
    written = list(filter(is_written, results))
    if not written:
        raise InputError(
            f"There are no written answers to review in {run}: they come from an exam that was "
            "run with --method written, or from pagella score."
        )
    serve([sheet_of(result) for result in written], name, port)
    reviewed, _ = unwrap(load(run, task=task, evaluation=evaluation))
    return Results(list(filter(is_written, reviewed)))
