"""Users' metrics may have any name, any range or none, and lower may be better."""

import json
import math
from unittest.mock import patch

import pytest
from commands import pagella as command
from scripted import Scripted

import pagella
from pagella.api import jobs
from pagella.core.requests import Generated


def faults(reply, row):
    return {"f1": float(reply), "age_range": float(reply) / 100_000}


def stars(reply, row):
    return 11 - float(reply)


faults.metrics = [
    pagella.Metric("f1", 1, 10, lower_is_better=True),
    pagella.Metric("age_range", 0, math.inf),
]
stars.metrics = [pagella.Metric("stars", 1, 10)]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """On 20 rows, the good model replies 2 and 3 in turn, and the poor one 8 and 9."""
    folder = tmp_path_factory.mktemp("metrics")
    (folder / "rows.jsonl").write_text("\n".join(json.dumps({"n": str(n)}) for n in range(20)))
    for name, level in [("poor", 8), ("good", 2)]:

        def reply(request, level=level):
            return Generated(request.prompt.text, str(level + int(request.prompt.text) % 2))

        for scorer in faults, stars:
            task = folder / f"{scorer.__name__}.toml"
            task.write_text('kind = "text"\ndata = "rows.jsonl"\n[[prompts]]\ntext = "{n}"\n')
            with patch.object(jobs, "open_model", return_value=Scripted(reply, name=name)):
                pagella.run(str(task), name, scorer=scorer, out=folder / name)
    return [folder / "poor", folder / "good"]


def words(*arguments):
    return " ".join(command(*arguments).out.split())


def test_the_terminal_says_where_lower_is_better_and_keeps_small_values(runs):
    card = words("show", runs[1])
    assert "f1 (lower is better) 2.500" in card and "age_range 0.000025" in card
    assert "f1 (lower is better) 8.500 2.500 -6.000" in words("compare", *runs)


def test_a_ranking_says_what_its_mean_is(runs):
    alone, both = words("rank", *runs, "--task", "faults"), words("rank", *runs)
    assert "1 1 good 2.500" in alone and "Lower is better." in alone
    assert "1 1 good 0.833" in both  # (10 - 2.5) / 9, and (8.5 - 1) / 9
    assert "its worst is 0 and its best is 1" in both and "chance is 0" not in both


def test_exports_keep_the_direction_and_the_marks(runs, tmp_path):
    [table] = pagella.export(*runs, format="markdown", out=tmp_path / "table.md", task="faults")
    assert "faults (f1, lower is better, 0-shot)" in table.read_text("utf-8")
    _, samples = pagella.export(runs[1], format="eee", out=tmp_path / "eee", task="faults")
    lines = map(json.loads, samples.read_text("utf-8").splitlines())
    assert [line["evaluation"]["score"] for line in lines] == [2, 3] * 10


def test_the_page_takes_no_metric_for_one_of_its_own(runs, tmp_path, browser):
    report = pagella.write_report(*runs, out=tmp_path / "report.html", task="faults")
    with browser.new_page() as page:
        page.goto(report.as_uri())
        page.wait_for_selector(".item")
        ranking, card = page.inner_text("#ranking"), page.locator("#cards .card").first
        assert "good is best" in ranking and "Lower is better" in ranking
        assert "chance" not in ranking and card.locator(".gauge svg").count() == 0
        assert "f1 (lower is better)" in card.inner_text() and "from 1 to 10" in card.inner_text()
        glossary = page.text_content("#terms")
        assert "harmonic" not in glossary and "over prompts" not in glossary
        assert "✗" not in page.inner_text("#items")
