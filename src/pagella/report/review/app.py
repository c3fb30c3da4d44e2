"""The review page's routes, and who may use them."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from hmac import compare_digest
from typing import Any

from flask import Flask, Response, abort, request
from pydantic import BaseModel, StrictBool, ValidationError
from werkzeug.exceptions import HTTPException

from pagella.core.errors import InputError, PagellaError
from pagella.report.review.sheets import Sheet
from pagella.results.conditions import differences
from pagella.store.grades import Act, undo_last_change

Json = dict[str, Any]
_MOST_MATCHES = 100
# Any port, since an SSH tunnel may change it. Another name is a site that resolves to here.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Change(BaseModel):
    grader: str | None = None  # whom the page took itself to be grading for


class _Verdict(_Change):
    correct: StrictBool | None


def create_app(sheets: Sequence[Sheet], grader: str, token: str) -> Flask:
    app = Flask(__name__, static_folder="page")
    app.config["MAX_CONTENT_LENGTH"] = 1024
    _guard(app, token)
    by_name, run = {sheet.name: sheet for sheet in sheets}, sheets[0].result.run

    def find(name: str, row: int | None = None) -> Sheet:
        if name not in by_name or not (row is None or row in by_name[name].answers):
            abort(404, "That answer is not under review.")
        return by_name[name]

    def check_grader(change: _Change) -> None:
        if change.grader not in (None, grader):
            remedy = f"start it again with --grader {shlex.quote(change.grader)}"
            problem = f"This was done as {change.grader}, and Pagella now grades as {grader}"
            abort(409, f"{problem}: {remedy}, and paste its link here.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/sheets")
    def list_sheets() -> Json:
        listed = []
        for sheet, settings in zip(sheets, differences([s.result for s in sheets]), strict=True):
            result = sheet.result
            about = {"name": sheet.name, "model": result.model, "predictions": result.predictions}
            settings = ", ".join(filter(None, [settings, result.sample]))
            queue = [{"row": row, "doubtful": a.item.doubtful} for row, a in sheet.answers.items()]
            listed.append({**about, "settings": settings, "queue": queue})
        return {"model": run.model, "grader": grader, "sheets": listed}

    @app.get("/api/sheets/<name>/answers/<int:row>")
    def show_answer(name: str, row: int) -> Json:
        return find(name, row).answers[row].card(run)

    @app.get("/api/sheets/<name>/answers")
    def search(name: str) -> Json:
        sheet = find(name)
        rows = sheet.search(request.args.get("search", ""))
        listed = [{"row": r, "excerpt": sheet.answers[r].excerpt} for r in rows[:_MOST_MATCHES]]
        return {"count": len(rows), "found": listed}

    @app.get("/api/sheets/<name>/grades")
    def list_grades(name: str) -> list[Json]:
        """List the grades. The page asks with `?own`, so that it never holds other graders'."""
        grades = [{"row": row} | asdict(grade) for row, grade in find(name).grades()]
        return [grade for grade in grades if grade["grader"] == grader or "own" not in request.args]

    @app.get("/api/sheets/<name>/disagreements")
    def list_disagreements(name: str) -> list[Json]:
        return list(find(name).disagreements(grader))

    @app.put("/api/sheets/<name>/grades/<int:row>", defaults={"act": "grade"})
    @app.put("/api/sheets/<name>/disagreements/<int:row>", defaults={"act": "settle"})
    def save(name: str, row: int, act: Act) -> list[Json]:
        sheet, verdict = find(name, row), _Verdict.model_validate_json(request.get_data())
        check_grader(verdict)
        sheet.grade(row, verdict.correct, grader, act)
        return list_grades(name) if act == "grade" else list_disagreements(name)

    @app.post("/api/undo")
    def undo() -> Json:
        """Undo the grader's last change, in whichever tab or evaluation it was made."""
        check_grader(_Change.model_validate_json(request.get_data()))
        answers = [(s.name, row, a.graded) for s in sheets for row, a in s.answers.items()]
        undone = undo_last_change(run.folder, grader, {graded for *_, graded in answers})
        places = [{"sheet": name, "row": row} for name, row, key in answers if key == undone.of]
        return {"act": undone.act, "places": places}

    return app


def _guard(app: Flask, token: str) -> None:
    """Admit only the page, by a token in a header: a cookie would go to every local port."""

    @app.before_request
    def admit() -> None:
        host = request.headers.get("Host", "")
        origin = request.headers.get("Origin", f"http://{host}")
        if not _LOOPBACK.fullmatch(host) or origin != f"http://{host}":
            abort(403, "Only the review page itself may ask this.")
        if request.endpoint in ("page", "static"):  # they hold nothing of the run
            return
        authorization = request.headers.get("Authorization", "")
        if not compare_digest(authorization.encode(), f"Bearer {token}".encode()):
            abort(403, "Open the whole link that pagella review printed, with its part after #.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(ValidationError)
    @app.errorhandler(OSError)
    @app.errorhandler(PagellaError)
    def explain(error: Exception) -> tuple[Json, int]:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 500
        if isinstance(error, ValidationError):
            return {"error": "A grade is true, false or null."}, 400
        remedy = ". Every grader must be able to write to the run's folder, and to that file."
        message = f"{error}{remedy}" if isinstance(error, PermissionError) else str(error)
        return {"error": message}, 409 if isinstance(error, InputError) else 503
