import json
from contextlib import ExitStack
from threading import Thread

import pandas
import pytest
from scripted import Scripted, job

import pagella
from pagella.core.requests import Generated
from pagella.report.review import listen
from pagella.report.review.sheets import select_reviewable, sheets_of

HTML = '<img src=x onerror="window.struck=1"><script>window.struck=1</script></mark>{{x}}'
# The gold is always B. Rows 2 and 5 cannot be read, and row 3 is wrong.
REPLIES = [
    f"😀𝒜😀 {HTML}\r\nRisposta: B",
    "Non saprei.",
    "<think>forse B</think>Risposta: A",
    "Risposta: B",
    "",
    *["Risposta: B"] * 15,
]


JUDGED = """kind = "text"
scorer = "judge"
rubric = "Conta la cortesia. {prompt} {fonte} {reply}"
[[prompts]]
turns = "turns"
description = "Sii breve."
"""
VERDICT = "PARERE"  # is in all that the judge writes


def sheets_in(run):
    results, _ = select_reviewable(pagella.load(run).results)
    return [sheet for result in results for sheet in sheets_of(result)]


@pytest.fixture
def judged(tmp_path):
    """Runs conversations of two turns on a judged task, and gives the run's sheets.

    This run's model always says "mela", after a thought, and the one in `against` says "pera".
    """

    def writer(words):
        return Scripted(lambda r: Generated("", f"{words} {r.prompt.text}"), name=words[-4:])

    def run(scale=None, against=False, judge="giudice", questions=12, **options):
        (task := tmp_path / "chat.toml").write_text(
            (f"scale = {scale}\n" if scale else "") + JUDGED
        )
        turns = [[f"Primo {n}?", f"Secondo {n}?"] for n in range(1, questions + 1)]
        data = pandas.DataFrame({"turns": turns, "fonte": f"La fonte {HTML}"})
        if against:
            job(str(task), data, writer("pera"), judge="none").run(tmp_path / "base")
            options["against"] = str(tmp_path / "base")
        verdict = "A" if against else "5" if scale else "yes"

        def opine(request):  # with no verdict on row 3, which is then doubtful
            is_lost = "Primo 3?" in request.prompt.text
            return Generated("", VERDICT if is_lost else f"{VERDICT} [[{verdict}]]")

        others = {"judge": Scripted(opine, name=judge)} if judge != "none" else {}
        model = writer("<think>Ci penso.</think>mela")
        job(str(task), data, model, others, judge=judge, **options).run(tmp_path / "judged")
        return sheets_in(tmp_path / "judged")

    return run


@pytest.fixture
def run(tmp_path):
    rows = [
        {"question": f"<b>Domanda {row}</b>?", "options": ["sì", "<i>no</i>"], "answer": "B"}
        | {"response": reply}
        for row, reply in enumerate(REPLIES, 1)
    ]
    path = tmp_path / "esame.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return pagella.score("exam", path, data=path, out=tmp_path / "run").runs[0]


@pytest.fixture
def sheets(run):
    return lambda: sheets_in(run)


@pytest.fixture
def serve(request):
    """Starts a server for a grader, by default of `run`, and gives it with its link."""
    with ExitStack() as servers:

        def start(grader="prima", port=0, sheets=None):
            server, link = listen(sheets or request.getfixturevalue("sheets")(), grader, port)
            server.thread = Thread(target=server.serve_forever, args=[0.01], daemon=True)
            server.thread.start()
            servers.callback(server.shutdown)
            return server, link

        yield start
