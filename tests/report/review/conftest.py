import json
from contextlib import ExitStack
from threading import Thread

import pytest

import pagella
from pagella.report.review import listen
from pagella.report.review.sheets import sheets_of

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
    return lambda: [sheet for result in pagella.load(run).results for sheet in sheets_of(result)]


@pytest.fixture
def serve(sheets):
    """Starts a server for a grader, and gives it with its link."""
    with ExitStack() as servers:

        def start(grader="prima", port=0):
            server, link = listen(sheets(), grader, port)
            server.thread = Thread(target=server.serve_forever, args=[0.01], daemon=True)
            server.thread.start()
            servers.callback(server.shutdown)
            return server, link

        yield start
