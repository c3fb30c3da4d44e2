"""The review page's routes, and who may use them."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from hmac import compare_digest

from flask import Flask, Response, abort, request
from pydantic import AliasChoices, BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException

from pagella.core.errors import InputError, PagellaError
from pagella.report.review.answers import CORRECTNESS, Json
from pagella.report.review.sheets import Sheet
from pagella.results.conditions import differences
from pagella.results.random_sample import FEWEST_QUESTIONS
from pagella.store.grades import (
    Act,
    AlreadySettledError,
    Grade,
    current_grades,
    last_change,
    undo_last_change,
)

_MOST_MATCHES = 100
_NO_GRADE = "A grade is one of the choices of its evaluation, or null."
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


class _Change(BaseModel, strict=True):
    grader: str | None = None  # whom the page took itself to be grading for


class _Verdict(_Change):
    value: bool | int | str | None = Field(validation_alias=AliasChoices("value", "correct"))
    replaces: str | None = None  # the time of the settlement that the page showed


def create_app(sheets: Sequence[Sheet], grader: str, token: str) -> Flask:
    app = Flask(__name__, static_folder="page")
    app.config["MAX_CONTENT_LENGTH"] = 1024
    _guard(app, token)
    by_name, run = {sheet.name: sheet for sheet in sheets}, sheets[0].result.run

    def find(name: str, number: int | None = None) -> Sheet:
        if name not in by_name or not (number is None or number in by_name[name].answers):
            abort(404, "That answer is not under review.")
        return by_name[name]

    def check_grader(change: _Change) -> None:
        if change.grader not in (None, grader):
            remedy = f"start it again with --grader {shlex.quote(change.grader)}"
            problem = f"This was done as {change.grader}, and Pagella now grades as {grader}"
            abort(409, f"{problem}: {remedy}, and paste its link here.")

    def locate(change: Grade) -> Json:
        """Say what kind of change this was, and list the answers that it was made to."""
        places = [
            {"sheet": sheet.name} | sheet.entry(number)
            for sheet in sheets
            for number, answer in sheet.answers.items()
            if answer.graded == change.of
        ]
        return {"act": change.act, "places": places}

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
            scale = {"judged": sheet.is_judged, **asdict(sheet.scale)}
            listed.append({**about, **scale, "settings": settings, "queue": list(sheet.queue())})
        return {
            "model": run.model,
            "grader": grader,
            "sheets": listed,
            "fewest": FEWEST_QUESTIONS,
        }

    @app.get("/api/last")
    def show_last_change() -> Json:
        last = last_change(run.folder, grader)
        return locate(last) if last else {"places": []}

    @app.get("/api/progress")
    def show_progress() -> Json:
        current = current_grades(run.folder)
        return {sheet.name: sheet.progress(current, grader) for sheet in sheets}

    @app.get("/api/sheets/<name>/answers/<int:number>")
    def show_answer(name: str, number: int) -> Json:
        return find(name, number).answers[number].card(run)

    @app.get("/api/sheets/<name>/answers")
    def search(name: str) -> Json:
        sheet = find(name)
        numbers = sheet.search(request.args.get("search", ""))
        first = numbers[:_MOST_MATCHES]
        listed = [sheet.entry(n) | {"excerpt": sheet.answers[n].excerpt} for n in first]
        return {"count": len(numbers), "found": listed}

    @app.get("/api/sheets/<name>/grades")
    def list_grades(name: str) -> list[Json]:
        """List the grades. The page asks with `?own`, so that it never holds other graders'."""
        sheet = find(name)
        return [
            sheet.entry(number)
            | {"value": sheet.answers[number].to_show(grade.value), "grader": grade.grader}
            # Of a preference, the stored mark and checksums would tell which side is whose.
            | (asdict(grade) if sheet.scale is CORRECTNESS else {})
            for number, grade in sheet.grades()
            if grade.grader == grader or "own" not in request.args
        ]

    @app.get("/api/sheets/<name>/disagreements")
    def list_disagreements(name: str) -> list[Json]:
        return list(find(name).disagreements(grader))

    @app.put("/api/sheets/<name>/grades/<int:number>", defaults={"act": "grade"})
    @app.put("/api/sheets/<name>/disagreements/<int:number>", defaults={"act": "settle"})
    def save(name: str, number: int, act: Act) -> list[Json]:
        sheet, verdict = find(name, number), _Verdict.model_validate_json(request.get_data())
        check_grader(verdict)
        if not (verdict.value is None or sheet.scale.offers(verdict.value)):
            abort(400, _NO_GRADE)
        sheet.grade(number, verdict.value, grader, act, verdict.replaces)
        return list_grades(name) if act == "grade" else list_disagreements(name)

    @app.post("/api/undo")
    def undo() -> Json:
        """Undo the grader's last change, in whichever tab or evaluation it was made."""
        check_grader(_Change.model_validate_json(request.get_data()))
        among = {answer.graded for sheet in sheets for answer in sheet.answers.values()}
        return locate(undo_last_change(run.folder, grader, among))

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
            return {"error": _NO_GRADE}, 400
        if isinstance(error, AlreadySettledError):
            return {"error": str(error)}, 412
        remedy = ". Every grader must be able to write to the run's folder, and to that file."
        message = f"{error}{remedy}" if isinstance(error, PermissionError) else str(error)
        return {"error": message}, 409 if isinstance(error, InputError) else 503
