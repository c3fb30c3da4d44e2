"""What a model and its judge write stays text, in the terminal and in every export."""

import csv
import io
import json

import pytest
from commands import pagella
from scripted import Scripted, job

from pagella.core.requests import Generated

HOSTILE = "=1+1 \x1b[2J\u202e [bold]a[/] <img src=x onerror=alert(1)> | [b](//c) \\input{d} %"
TASK = 'kind = "text"\nscorer = "judge"\nscale = [1, 5]\n[[prompts]]\nturns = "turns"'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The text is in the turns, the replies, the verdicts, the judge's name and a slice."""
    folder = tmp_path_factory.mktemp("hostile")
    rows = [{"turns": [f"{HOSTILE} {n}", HOSTILE], "tema": HOSTILE * n} for n in range(2)]
    (data := folder / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (task := folder / "chat.toml").write_text(TASK)
    model = Scripted(lambda request: Generated(request.prompt.text, HOSTILE))
    judge = Scripted(lambda request: Generated("", f"{HOSTILE} [[3]]"), name=HOSTILE)
    job(task, data, model, {"judge": judge}, judge="x", by="tema").run(folder / "run")
    return folder / "run"


def exported(run, file, *arguments):
    finished = pagella("export", run, "--out", run.with_name(file), "--format", *arguments)
    assert finished.status == 0, finished.err
    return run.with_name(file).read_text("utf-8-sig")


def test_a_terminal_gets_no_control_character(run):
    card, items = pagella("show", run), pagella("show", run, "--items")
    assert "[bold]a[/]" in card.out and items.lines[0]["judge_reply"] == f"{HOSTILE} [[3]]"
    assert {"\x1b", "\u202e"}.isdisjoint(card.out + card.err + items.out)


def test_no_cell_of_a_csv_file_is_a_formula(run):
    for more in [], ["--items"]:
        text = exported(run, f"{len(more)}.csv", "csv", *more)
        cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
        assert any("=1+1" in cell for cell in cells) and not any(c[:1] == "=" for c in cells)


@pytest.mark.parametrize(
    ("name", "markup"), [("markdown", [" <img", " [b](", " | [b"]), ("latex", ["\\input{", " %"])]
)
def test_a_table_has_no_markup_of_theirs(run, name, markup):
    lines = exported(run, f"{name}.txt", name, "--by", "tema").splitlines()
    table = "\n".join(line for line in lines if not line.startswith(("%", "pagella:")))
    assert "1+1" in table and not [mark for mark in [*markup, "\x1b", "\u202e"] if mark in table]
