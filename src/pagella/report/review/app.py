"""The page's routes, and who may use them."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from hmac import compare_digest
from typing import Any, TypeVar

from flask import Flask, Response, abort, request
from pydantic import BaseModel, StrictBool, ValidationError
from werkzeug.exceptions import HTTPException

from pagella.core.errors import InputError, PagellaError
from pagella.report.review.sheets import Answer, Sheet, card
from pagella.results.conditions import differences
from pagella.store.grades import Act, undo_last_change

Json = dict[str, Any]

# Any port, since an SSH tunnel may change it. Another name is a site that resolves to here.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


_MOST_FOUND = 100


class _Change(BaseModel):
    grader: str | None = None  # whom the page took itself to be grading for


class _Verdict(_Change):
    correct: StrictBool | None


Sent = TypeVar("Sent", bound=_Change)


def create_app(sheets: Sequence[Sheet], grader: str, token: str) -> Flask:
    app = Flask(__name__, static_folder="page")
    app.config["MAX_CONTENT_LENGTH"] = 1024
    _guard(app, token)
    by_name = {sheet.name: sheet for sheet in sheets}

    def find(name: str, row: int | None = None) -> Sheet:
        if name not in by_name or not (row is None or row in by_name[name].answers):
            abort(404, "That answer is not under review.")
        return by_name[name]

    def sent(kind: type[Sent]) -> Sent:
        try:
            change = kind.model_validate_json(request.get_data())
        except ValidationError:
            abort(400, "A grade is true, false or null.")
        if change.grader not in (None, grader):
            abort(
                409,
                f"This was done as {change.grader}, and Pagella now grades as {grader}: start it "
                f"again with --grader {shlex.quote(change.grader)}, and paste its link here.",
            )
        return change

    def save(name: str, row: int, act: Act) -> None:
        find(name, row).grade(row, sent(_Verdict).correct, grader, act)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/sheets")
    def list_sheets() -> Json:
        settings = differences([sheet.result for sheet in sheets])
        listed = [
            {
                "name": sheet.name,
                "settings": ", ".join(filter(None, [own, sheet.result.sample])),
                "model": sheet.result.model,
                "predictions": sheet.result.predictions,
                "queue": list(map(_entry, sheet.answers.values())),
            }
            for sheet, own in zip(sheets, settings, strict=True)
        ]
        return {"model": sheets[0].result.run.model, "grader": grader, "sheets": listed}

    @app.get("/api/sheets/<name>/answers/<int:row>")
    def show_answer(name: str, row: int) -> Json:
        sheet = find(name, row)
        return card(sheet.answers[row]) | {"pictures": sheet.pictures(row)}

    @app.get("/api/sheets/<name>/answers")
    def search(name: str) -> Json:
        sheet = find(name)
        rows = sheet.find(request.args.get("search", ""))
        listed = [{"row": row, "excerpt": sheet.answers[row].excerpt} for row in rows[:_MOST_FOUND]]
        return {"count": len(rows), "found": listed}

    @app.get("/api/sheets/<name>/grades")
    def list_grades(name: str) -> list[Json]:
        """The page asks for its grader's `own`, so that it never holds the others'."""
        return [
            {"row": row} | asdict(grade)
            for row, grade in find(name).grades()
            if grade.grader == grader or "own" not in request.args
        ]

    @app.put("/api/sheets/<name>/grades/<int:row>")
    def save_grade(name: str, row: int) -> list[Json]:
        save(name, row, "grade")
        return list_grades(name)

    @app.get("/api/sheets/<name>/disagreements")
    def list_disagreements(name: str) -> list[Json]:
        return list(find(name).disagreements(grader))

    @app.put("/api/sheets/<name>/disagreements/<int:row>")
    def settle(name: str, row: int) -> list[Json]:
        save(name, row, "settle")
        return list_disagreements(name)

    @app.post("/api/undo")
    def undo() -> Json:
        """Whichever tab or evaluation the change was made in, the file knows which was last."""
        sent(_Change)
        known = {answer.graded for sheet in sheets for answer in sheet.answers.values()}
        undone = undo_last_change(sheets[0].result.run.folder, grader, known)
        places = [
            {"sheet": sheet.name, "row": row}
            for sheet in sheets
            for row, answer in sheet.answers.items()
            if answer.graded == undone.of
        ]
        return {"act": undone.act, "places": places}

    return app


def _entry(answer: Answer) -> Json:
    return {"row": answer.outcome.row, "doubtful": answer.doubtful}


def _guard(app: Flask, token: str) -> None:
    """The token comes in a header: a cookie would go to every port of this machine."""

    @app.before_request
    def admit() -> None:
        host = request.headers.get("Host", "")
        origin = request.headers.get("Origin", f"http://{host}")
        if not _OWN_HOST.fullmatch(host) or origin != f"http://{host}":
            abort(403, "Only the review page itself may ask this.")
        if request.endpoint in ("page", "static"):  # they hold nothing of the run
            return
        given = request.headers.get("Authorization", "")
        if not compare_digest(given.encode(), f"Bearer {token}".encode()):
            abort(403, "Open the whole link that pagella review printed, with its part after #.")

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(OSError)
    @app.errorhandler(PagellaError)
    def refuse(error: Exception) -> tuple[Json, int]:
        remedy = ". Every grader must be able to write to the run's folder, and to that file."
        told = str(error) + remedy * isinstance(error, PermissionError)
        return {"error": told}, 409 if isinstance(error, InputError) else 503
