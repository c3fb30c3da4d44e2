"""Several samples of each reply: their mean, their majority and pass@k."""

import json
from collections import Counter
from itertools import combinations

import pandas
import pytest
from scripted import Scripted, job

import pagella
from pagella.core import limits
from pagella.core.requests import Generated

TASK = 'kind = "text"\ngold = "gold"\ndata = "rows.jsonl"\n[[prompts]]\ntext = "{q}"\n'
# The gold is 0,5. The majority is right, wrong, tied, and missing.
REPLIES = {
    "a": ["Fa 0,5.", "La risposta è 1/2.", "3", "4"],
    "b": ["7", "Sono sette.", "0,50", "2"],
    "c": ["0,5", "9", "Non so.", "Non so."],
    "d": ["Non so."] * 4,
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (json.dumps({"q": f"Quanto fa {name}?", "gold": "0,5"}) for name in REPLIES)
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    (tmp_path / "t.toml").write_text(TASK)


def model():
    asked = Counter()

    def reply(request):
        name = request.prompt.text[-2]
        asked[name] += 1
        return Generated(request.prompt.text, REPLIES[name][(asked[name] - 1) % 4])

    return Scripted(reply)


def check(results):
    scores = {(s["metric"], s["slice"].get("k")): s for s in results.to_dict()["scores"]}
    assert (scores["accuracy", None]["value"], scores["accuracy", None]["n"]) == (4 / 16, 4)
    assert scores["accuracy_majority", None]["value"] == (1 + 0 + 0.5 + 0) / 4
    marks = [[1, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
    for k in 1, 2, 4:
        draws = [any(draw) for item in marks for draw in combinations(item, k)]
        assert scores["pass_at_k", k]["value"] == pytest.approx(sum(draws) / len(draws))
    assert list(results.items["sample"]) == [1, 2, 3, 4] * 4


def test_the_mean_the_majority_by_value_and_pass_at_k():
    check(job("t.toml", None, model(), samples=4).run("run"))


def test_replies_made_elsewhere_come_with_a_column_sample():
    rows = [
        {"q": f"Quanto fa {name}?", "sample": n, "response": replies[n]}
        for n in range(4)
        for name, replies in reversed(REPLIES.items())
    ]
    check(pagella.score("t.toml", pandas.DataFrame(rows), out="run"))
    with pytest.raises(pagella.InputError, match=r"1 missing q \(Quanto fa a"):
        pagella.score("t.toml", pandas.DataFrame(rows[:-1]), out="other")


def test_raising_the_number_asks_only_the_new_samples():
    backend = model()
    for samples in 1, 2, 6:
        job("t.toml", None, backend, samples=samples).run("run")
        assert len(backend.asked) == len({request.seed for request in backend.asked}) == 4 * samples
    assert {request.decoding.temperature for request in backend.asked} == {0.7}
    scores = pagella.load("run").scores.query("not superseded and metric == 'pass_at_k'")
    assert [slice_["k"] for slice_ in scores["slice"]] == [1, 2, 4, 6]


def test_copies_of_a_reply_narrow_no_interval():
    def interval(**options):
        backend = Scripted(lambda request: Generated("", REPLIES[request.prompt.text[-2]][0]))
        return list(
            job("t.toml", None, backend, **options).run("run").scores.loc[0, ["low", "high"]]
        )

    assert interval(samples=16) == interval()


def test_a_users_scorer_and_a_classification_take_samples():
    marked = job("t.toml", None, model(), samples=4, scorer=lambda reply, row: "," in reply).run(
        "a"
    )
    assert list(marked.scores.query("metric == 'pass_at_k'").value) == [3 / 16, 3 / 8, 3 / 4]
    pandas.DataFrame({"text": ["a?", "b?"], "label": ["x", "y"]}).to_csv("texts.csv", index=False)
    options = {"label": {"x": "sì", "y": "no"}, "method": "written", "samples": 2}
    yes = Scripted(lambda request: Generated("", "Sì"))
    scores = job("classify", "texts.csv", yes, **options).run("b").scores.set_index("metric").value
    assert (scores["macro_f1"], scores["accuracy_majority"]) == (pytest.approx(1 / 3), 0.5)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("t.toml", {"temperature": 0}, "all the samples would be the same"),
        ("t.toml", {"beams": 2}, "Beam search does not sample"),
        ("xcopa-it", {}, "--samples has no effect without --method written"),
    ],
)
def test_what_cannot_be_sampled_is_refused(task, options, message):
    with pytest.raises(pagella.InputError, match=message):
        job(task, None, model(), samples=4, **options)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("t.toml", {"samples": 10_001}, "less than or equal to 10000"),
        ("t.toml", {"samples": 251}, "1,004 replies, past the limit of 1,000: lower --samples"),
        ("constraints", {"samples": 26, "shots": 0}, "1,040 replies"),
    ],
)
def test_too_many_replies_are_refused(task, options, message, monkeypatch):
    monkeypatch.setattr(limits, "REPLIES", 1000)
    with pytest.raises(pagella.InputError, match=message):
        job(task, None, model(), **options)


@pytest.mark.parametrize(
    ("table", "message"),
    [("tema = { a = 0.5 }", "no column 'tema'.*correct temperatures"), ("q.a = inf", "finite")],
)
def test_temperatures_that_cannot_apply_are_refused(tmp_path, table, message):
    (tmp_path / "t.toml").write_text(f"{TASK}[temperatures]\n{table}")
    with pytest.raises(pagella.InputError, match=message):
        job("t.toml", None, model())


@pytest.mark.parametrize(
    ("cities", "mark"), [(["Sydney"] * 3, 0), (["Sydney", "Perth", "Melbourne"], 1)]
)
def test_whole_sentences_vote_for_what_they_name(tmp_path, cities, mark):
    row = {"q": "Qual è la capitale dell'Australia?", "gold": "Canberra"}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    forms = ["La capitale dell'Australia è {}.", "{} è la capitale.", "Si tratta di {}."]
    replies = iter([*map(str.format, forms, cities), "Canberra", "La capitale è Canberra."])
    backend = Scripted(lambda request: Generated(request.prompt.text, next(replies)))
    scores = job("t.toml", None, backend, samples=5).run("run").scores
    assert list(scores.query("metric == 'accuracy_majority'").value) == [mark]
