"""People's grades beside a judge's verdicts: their agreement, and the corrected score."""

import json
import re
from pathlib import Path

import pandas
import pytest
from scripted import Scripted, job

import pagella
from pagella.core.requests import Generated
from pagella.results.random_sample import review_position
from pagella.store.grades import add_grade

TASK = 'kind = "text"\nscorer = "judge"\nscale = [1, 10]\n[[prompts]]\ntext = "{q}"\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.toml").write_text(TASK)


def scores(run="run"):
    rows = pagella.load(run).to_dict()["scores"]
    return {" ".join([r["metric"], *map(str, r["slice"].values())]): r for r in rows}


def number_in(text):
    return int(re.search(r"§(\d+)", text)[1])


# Agreement with people, right in both orders, the same in both, always first, always second.
# The protocol's 147 for PaLM2 count seven pairs without any verdict as the same.
@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        ("GPT-4", (0.81, 149, 174, 15, 11)),
        ("ChatGPT", (0.7125, 100, 115, 83, 2)),
        ("LLaMA2", (0.72, 111, 134, 56, 10)),
        ("PaLM2", (0.7025, 114, 147 - 7, 45, 7)),
    ],
)
def test_published_votes_give_the_protocols_table(reference, judge, expected):
    lines = (reference / "data/judge-votes-mt-bench/pairs.jsonl").read_text("utf-8").splitlines()
    pairs = list(map(json.loads, lines))
    data = pandas.DataFrame({"q": [f"§{n} {pair['input']}" for n, pair in enumerate(pairs)]})

    def writer(side):
        return Scripted(
            lambda r: Generated(
                "", f"¶{side} " + pairs[number_in(r.prompt.text)][f"output_{side}"]
            ),
            name=f"model {side}",
        )

    def replay(request):
        text = request.prompt.text
        first = re.search(r"¶(\d)", text)[1]
        votes = pairs[number_in(text)]["judges"][f"{judge}/Vanilla_NoRules"]
        winner = votes[f"swap = {first == '2'}"]["winner"]
        return Generated("", "?" if not winner else "[[A]]" if winner == first else "[[B]]")

    job("t.toml", data, writer(2), judge="none").run("base")
    backends = {"judge": Scripted(replay, name=judge)}
    [result] = (
        job("t.toml", data, writer(1), backends, judge=judge, against="base").run("run").results
    )
    for item, pair in zip(result.items, pairs, strict=True):
        add_grade(Path("run"), item.graded, float(pair["label"] == 1), "votes")
    card = {name: row["value"] for name, row in scores().items()}
    counts = ["agreement_both_orders", "consistency", "position_bias first", "position_bias second"]
    table = (card["judge_agreement"], *(200 * card[f"judge_{name}"] for name in counts))
    assert table == pytest.approx(expected)
    assert card["win_rate_reviewed"] == card["win_rate_estimated"] == pytest.approx(0.505)


@pytest.fixture
def rated():
    """Sixty replies that the judge rates two points above people, in the order of review."""
    data = pandas.DataFrame({"q": [f"§{n}" for n in range(60)]})
    model = Scripted(lambda request: Generated("", request.prompt.text))
    judge = Scripted(lambda r: Generated("", f"[[{3 + number_in(r.prompt.text) % 8}]]"), name="j")
    [result] = job("t.toml", data, model, {"judge": judge}, judge="j").run("run").results
    return sorted(result.items, key=lambda item: review_position(item, 0))


def grade(items):
    for item in items:
        add_grade(Path("run"), item.graded, item.marks["rating"] - 2, "prima")


def test_a_random_sample_corrects_the_judge(rated):
    assert "grade at least 10 questions" in " ".join(pagella.load("run").to_dict()["notes"])
    grade(rated[:20])
    card = scores()
    estimate, truth = card["rating_estimated"], card["rating"]["value"] - 2
    assert estimate["n"] == 20 and estimate["low"] < truth < estimate["high"] < truth + 2
    assert card["rating"]["headline"] and card["judge_bias"]["value"] == pytest.approx(2)
    assert card["rating_reviewed"]["value"] == pytest.approx(truth + 2 * 40 / 60)
    assert "halve its interval" in " ".join(pagella.load("run").to_dict()["notes"])


def test_grades_that_someone_chose_are_no_sample(rated):
    grade(sorted(rated, key=lambda item: (item.marks["rating"], item.row))[:55])
    assert "rating_estimated" not in scores() and "rating_reviewed" in scores()


def test_the_sample_ends_at_a_skip_and_no_chosen_grade_extends_it(rated):
    grade([rated[5], rated[15], rated[16], rated[40]])  # as after a search
    grade([*rated[:5], *rated[6:15], *rated[18:30]])
    assert scores()["rating_estimated"]["n"] == 15
    grade(rated[:1])  # a second thought
    assert scores()["rating_estimated"]["n"] == 15


def test_a_grade_that_was_given_before_there_was_a_judge_counts():
    data, model = pandas.DataFrame({"q": ["Uno"]}), Scripted(lambda _: Generated("", "Ecco."))
    [result] = job("t.toml", data, model, judge="none").run("run").results
    add_grade(Path("run"), result.items[0].graded, 3.0, "prima")
    judge = Scripted(lambda _: Generated("", "[[9]]"), name="j")
    job("t.toml", data, model, {"judge": judge}, judge="j").run("run")
    assert scores()["rating_reviewed"]["value"] == 3


def test_grading_one_run_of_a_lenient_judge_makes_no_winner_of_the_other():
    Path("t.toml").write_text(TASK.replace("scale = [1, 10]", 'rubric = "{reply}"'))
    data = pandas.DataFrame({"q": [f"§{n}" for n in range(40)]})
    judge = Scripted(lambda _: Generated("", "[[yes]]"), name="j")
    for name in "other", "run":
        model = Scripted(lambda _: Generated("", "Ecco."), name=name)
        [result] = job("t.toml", data, model, {"judge": judge}, judge="j").run(name).results
    for item in sorted(result.items, key=lambda item: review_position(item, 0))[:20]:
        add_grade(Path("run"), item.graded, False, "prima")
    assert scores()["accuracy_estimated"]["value"] == 0
    assert pagella.rank("other", "run").winner is None
    assert "accuracy estimated" in " ".join(repr(pagella.load("other", "run")).split())
