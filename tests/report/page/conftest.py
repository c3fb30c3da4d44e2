"""Two scripted models on a small exam and a small classification, whose scores are known."""

import csv
import re

import pytest
from scripted import Scripted, evaluated

from pagella import score, write_report
from pagella.core.requests import Generated, Scored

SCRIPT = "<script>window.attacked = true</script>"
PASSAGE = "Il faro di Capo Spartivento è spento da martedì."
# The gold is A for 18 questions and B for the last 12, so always A scores 0.6 and always B 0.4.
QUESTIONS = [
    {
        "testo": PASSAGE if number < 3 else "",
        "domanda": f"Quesito {number} {SCRIPT if number == 0 else 'perché'}?\nA. uno\nB. due",
        "risposta": "A" if number < 18 else "B",
        "tipo": "multipla",
        "test_id": f"2020_{5 if number % 2 else 8}_1",
        "materia": r"$\frac{$ <b>" if number % 3 else "storia",
    }
    for number in range(30)
]
TEXTS = [{"text": f"Cronaca {n}", "label": "sport" if n < 7 else "musica"} for n in range(10)]
LABELS = {"template": "{text} Si parla di {mask}.", "label": ("sport", "musica")}


class Desk:
    """Makes runs, and their report, in one folder."""

    script, passage, questions, texts = SCRIPT, PASSAGE, QUESTIONS, TEXTS

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def table(self, name, rows):
        with (self.folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return self.folder / name

    def model(self, name, favourite=0, reply=lambda prompt: "La risposta è A."):
        def answer(request):
            prompt = request.prompt.plain()
            if request.verb == "generate":
                return Generated(prompt, reply(prompt))
            count = len(request.continuations)
            logprobs = tuple(-1.0 if n == favourite else -2.0 for n in range(count))
            return Scored(prompt, logprobs, (1,) * count)

        return Scripted(answer, name=name)

    def exam(self, run, model, task="exam", rows=QUESTIONS, **options):
        evaluated(task, self.table("exam.csv", rows), model, self.folder / run, **options)
        return self.folder / run

    def classify(self, run, model, rows=TEXTS):
        data = self.table("texts.csv", rows)
        evaluated("classify", data, model, self.folder / run, **LABELS)
        return self.folder / run

    def scored(self, run, replies, rows=QUESTIONS, file="replies.csv", **options):
        written = self.table(file, [{"response": reply} for reply in replies])
        data = self.table(f"{run}.csv", rows)
        return score("exam", written, data=data, out=self.folder / run, **options).runs[0]

    def knowing(self, name, right_count):
        """A model that is right on the first questions, and wrong on the others."""

        def answer(request):
            prompt = request.prompt.plain()
            number = int(re.search(r"Quesito (\d+)", prompt)[1])
            chosen = int((number < 18) != (number < right_count))
            return Scored(prompt, tuple(-1.0 if n == chosen else -2.0 for n in range(4)))

        return self.exam(name, Scripted(answer, name=name))

    def report(self, *runs, **options):
        return write_report(*runs, out=self.folder / "report.html", **options)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "Scrivania privata" / "bozze segrete")


@pytest.fixture(scope="module")
def module_desk(tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("desk"))


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    """The first always answers A; the second, whose name is hostile, B, and it also writes."""

    def reply(prompt):
        return "Boh." if "Quesito 7 " in prompt else f"😀 {SCRIPT} La risposta è A."

    desk = Desk(tmp_path_factory.mktemp("two"))
    first, second = desk.model("org/alfa"), desk.model("_$x^$ <script>alert(1)", 1, reply)
    desk.classify("first", first)
    desk.exam("second", second, method="written")
    runs = [desk.exam(run, m, by=["materia"]) for run, m in [("first", first), ("second", second)]]
    return desk.report(*runs, figures=desk.folder / "figures")


@pytest.fixture
def visit(browser):
    """Opens a report, and fails if the page complains or asks for anything."""
    pages, complaints = [], []

    def open_page(path, address="", **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: complaints.append(dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or complaints.append(r.url))
        page.goto(path.as_uri() + address)
        if page.locator("#items").count():
            page.wait_for_selector("#search:enabled")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture
def cells():
    """The text of each cell of each row under a locator."""
    script = (
        "rows => rows.map(r => [...r.cells].map(c => c.textContent.trim().replace(/\\s+/g, ' ')))"
    )
    return lambda table: table.locator("tr").evaluate_all(script)
