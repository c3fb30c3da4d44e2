"""`pagella compare` and `pagella.compare`, on runs whose answers are known."""

import math

import pytest
from commands import pagella
from sacrebleu import sentence_chrf
from scipy import stats
from scripted import Scripted, evaluated, read
from sklearn.metrics import f1_score
from stored import CLASSES, classification, control, exam, exam_file, texts_file, write_table

import pagella as api
from pagella.core.requests import Scored
from pagella.report.formatting import signed


@pytest.fixture
def a(tmp_path):
    return tmp_path / "a"


@pytest.fixture
def b(tmp_path):
    return tmp_path / "b"


@pytest.fixture
def data(tmp_path):
    return exam_file(tmp_path / "exam.csv", range(1, 201))


def headlines(*arguments):
    differences = pagella("compare", *arguments, "--json").json["differences"]
    return [row for row in differences if row["p_holm"] is not None]


def test_a_difference_in_every_form(a, b, data, monkeypatch):
    exam(a, data, range(1, 101))
    exam(b, data, range(1, 113))
    printed = pagella("compare", a, b, "--json").json
    first, second = printed["differences"]
    expected = {"run_a": str(a), "run_b": str(b), "task": "exam", "metric": "accuracy", "slice": {}}
    expected |= {"a": 0.5, "b": 0.56, "n": 200, "verdict": "better", "rows": [*range(101, 113)]}
    assert first.items() >= expected.items()
    assert [first["difference"], first["p"], first["p_holm"]] == pytest.approx(
        [0.06, 2**-11, 2**-11]
    )
    assert (second["metric"], second["p_holm"]) == ("accuracy_norm", None)
    assert second["verdict"] == "better, without correction"
    assert headlines(b, a)[0]["verdict"] == "worse"

    items = pagella("compare", a, b, "--items").lines
    assert [item["row"] for item in items] == [*range(101, 113)]
    assert {(item["prediction_a"], item["prediction_b"]) for item in items} == {("B", "A")}

    comparison = api.compare(a, b)
    assert comparison.to_dict() == printed
    assert list(comparison.differences.metric) == ["accuracy", "accuracy_norm"]
    assert comparison.disagreements.correct_b.sum() == 12
    assert repr(comparison).startswith("exam: b is better than a\n")

    monkeypatch.setenv("COLUMNS", "80")
    out = pagella("compare", a, b).out
    assert "b scores 0.560 and a 0.500, by accuracy." in out
    assert any("0.500" in line and "+0.060 [" in line for line in out.splitlines())


def test_one_passage_cannot_make_a_difference_significant(a, b, tmp_path):
    data = exam_file(tmp_path / "exam.csv", range(200), lambda n: f"Brano {n // 20}.")
    exam(a, data, range(100))
    exam(b, data, range(115))
    [test] = headlines(a, b)
    assert (test["p"], test["detectable"]) == (1, None)
    assert "too few items differ to tell" in pagella("compare", a, b).out


def test_groups_that_only_one_run_was_given_still_count(a, b, tmp_path):
    rows = [[f"Il quesito {n}?\nA. sì\nB. no", "A", n // 20] for n in range(100)]
    data = write_table(tmp_path / "exam.csv", ["domanda", "risposta", "capitolo"], rows)
    exam(a, data, range(40))
    exam(b, data, range(60), group="capitolo")
    assert headlines(a, b)[0]["differing_groups"] == headlines(b, a)[0]["differing_groups"] == 1


def test_the_verdict_is_corrected_over_each_runs_tasks(a, b, data, tmp_path):
    for task, lead in ("exam", 6), ("invalsi-mate", 1):
        exam(a, data, range(1, 101), task=task)
        exam(b, data, range(1, 101 + lead), task=task)
    exam(tmp_path / "c", data, range(1, 107))
    two_tasks, _, one_task = headlines(a, b, tmp_path / "c")
    assert [two_tasks["p"], two_tasks["p_holm"]] == pytest.approx([1 / 32, 1 / 16])
    assert two_tasks["verdict"] == "no clear difference after correction"
    assert one_task["verdict"] == "better"
    assert headlines(a, b, "--task", "exam")[0]["verdict"] == "better"
    assert "has none: invalsi-mate" in pagella("compare", a, tmp_path / "c").err


def test_items_pair_by_content_and_copies_in_turn(a, b, tmp_path):
    exam(a, exam_file(tmp_path / "one.csv", [1, 2, 2, 2, 3, 4]), {1, 3})
    exam(b, exam_file(tmp_path / "two.csv", [9, 3, 2, 1, 2]), {2, 3, 9})
    [test] = headlines(a, b)
    assert (test["n"], test["a"], test["b"], test["rows"]) == (4, 0.5, 0.75, [1, 2, 3])
    assert test["differing_groups"] == 2
    listed = pagella("compare", a, b, "--items")
    assert [(item["row"], item["row_b"]) for item in listed.lines] == [(1, 4), (2, 3), (3, 5)]
    assert "the 4 that both runs have" in listed.err


def test_runs_without_a_shared_item_are_refused(a, b, tmp_path):
    exam(a, exam_file(tmp_path / "one.csv", [1, 2]), {1})
    exam(b, exam_file(tmp_path / "two.csv", [3, 4]), {3})
    refused = pagella("compare", a, b)
    assert (refused.status, "share no item" in refused.err) == (2, True)
    with pytest.raises(api.InputError, match="at least one more run"):
        api.compare(a)


def test_two_evaluations_of_one_run_are_compared_with_the_difference_named(a, data):
    plain, chat = exam(a, data, range(1, 101)), exam(a, data, range(1, 121), chat=True)
    compared = pagella("compare", plain.folder, chat.folder, "--json")
    test = compared.json["differences"][0]
    assert (test["run_a"], test["run_b"]) == (str(plain.folder), str(chat.folder))
    assert (test["a"], test["b"]) == (0.5, 0.6)
    assert "chat on" in compared.err
    assert set(api.load(chat.folder).scores.evaluation) == {chat.name}
    assert len(api.load(chat.folder, a).scores) == len(api.load(a).scores)


def test_like_is_paired_with_like(a, b, data):
    exam(a, data, range(1, 21))
    chat = exam(a, data, range(1, 41), chat=True)
    exam(b, data, range(1, 81), chat=True)
    exam(b, data, range(1, 61))
    assert [(row["a"], row["b"]) for row in headlines(a, b)] == [(0.1, 0.3), (0.2, 0.4)]
    [chosen] = headlines(a, b, "--evaluation", chat.name)
    assert (chosen["a"], chosen["b"]) == (0.2, 0.4)
    assert chat.name in pagella("compare", a, b).out
    assert chat.name in pagella("compare", a, b, "--evaluation", "nessuna").err


def test_a_run_that_was_asked_otherwise_meets_the_default_or_the_chosen_evaluation(a, b, data):
    exam(a, data, range(1, 21))
    chat = exam(a, data, range(1, 41), chat=True)
    exam(b, data, range(1, 61), method="written")
    [default] = headlines(a, b)
    assert (default["a"], default["b"]) == (0.1, 0.3)
    assert "the methods differ" in pagella("compare", a, b).err
    [chosen] = headlines(a, b, "--evaluation", chat.name)
    assert (chosen["a"], chosen["b"]) == (0.2, 0.3)


def test_another_metric_can_be_tested(a, b, data):
    exam(a, data, range(1, 101))
    exam(b, data, range(1, 113))
    [test] = pagella("compare", a, b, "--metric", "gold_probability", "--json").json["differences"]
    # The right option has the softmax of -1 against -2, or the reverse, on 12 more of 200 items.
    assert test["difference"] == pytest.approx(12 / 200 * math.tanh(0.5))
    assert (test["metric"], test["verdict"]) == ("gold_probability", "better")
    refused = pagella("compare", a, b, "--metric", "bleu")
    assert refused.status == 2 and "no bleu" in refused.err


def test_macro_f1_whatever_the_order_of_the_labels(a, b, tmp_path):
    gold = CLASSES * 20
    data = texts_file(tmp_path / "texts.csv", gold)
    guesses = ["sport"] * 30 + gold[30:], ["cucina"] * 6 + gold[6:]
    classification(a, data, guesses[0])
    classification(b, data, guesses[1], CLASSES[::-1])
    [test] = headlines(a, b)
    expected = [f1_score(gold, guess, average="macro") for guess in guesses]
    assert [test["a"], test["b"]] == pytest.approx(expected)
    assert (test["metric"], test["verdict"]) == ("macro_f1", "better")
    assert len(test["rows"]) == 6 + 16


def test_other_classes_are_not_compared(a, b, tmp_path):
    data = texts_file(tmp_path / "texts.csv", CLASSES * 4)
    classification(a, data, CLASSES * 4)
    classification(b, data, CLASSES * 4, [*CLASSES, "cinema"])
    assert "different labels" in pagella("compare", a, b).err


def test_sentipolc_is_corrected_on_polarity_alone(a, b, reference, tmp_path):
    folder = reference / "data/evalita"
    texts = read("sentipolc", folder).items
    for out, wrong in (a, 300), (b, 0):
        rows = [
            [text.id, *("0" if row < wrong else gold for gold in text.gold), 0, 0, 0]
            for row, text in enumerate(texts)
        ]
        file = write_table(tmp_path / f"{out.name}.csv", rows[0], rows[1:])
        api.score("sentipolc", file, data=folder, out=out)
    comparison = api.compare(a, b)
    differences = comparison.to_dict()["differences"]
    assert [row["slice"]["subtask"] for row in differences] == ["polarity", "subjectivity", "irony"]
    assert [row["p_holm"] is None for row in differences] == [False, True, True]
    assert len(comparison.disagreements) == sum(t.gold.count("1") for t in texts[:300])


def test_constraints_pair_by_request_and_leave_out_consistency_plus(a, b):
    control(a, 7, parsed=True)
    control(b, 1, parsed=True)
    differences = api.compare(a, b).differences.set_index("metric")
    assert list(differences.index) == [
        "generation_success",
        "consistency_success",
        "recognition_success",
    ]
    assert list(differences.difference) == pytest.approx([0, 1 / 3, 1 / 2])
    assert differences.p["consistency_success"] == pytest.approx(stats.binomtest(20, 20).pvalue)


def test_a_model_equals_itself_on_a_sample_with_unequal_properties(a, b):
    control(a, 1)
    control(b, 1, limit=25)
    [test] = headlines(a, b)
    assert (test["n"], test["difference"], test["verdict"]) == (
        25,
        0,
        "the same score on every item",
    )


def test_samples_of_other_properties_are_not_mixed_up(a, b):
    control(a, 1, limit=45, properties="VERB,ADJ")
    control(b, 1, limit=45, properties="ADJ,ADV")
    assert "different labels or properties" in pagella("compare", a, b).err


def test_a_run_without_a_parser_is_compared_on_consistency(a, b):
    control(a, 7, parsed=True)
    control(b, 1)
    assert [row["metric"] for row in headlines(a, b)] == ["consistency_success"]
    listed = pagella("compare", a, b, "--items")
    assert "headline metrics differ" in listed.err
    assert [(item["score_a"], item["score_b"]) for item in listed.lines] == [(0, 1)] * 20


def test_the_verdict_comes_first_and_names_the_models(a, b, data):
    for task, lead in ("exam", 12), ("invalsi-mate", 1):
        exam(a, data, range(1, 101), name="org/alfa", task=task)
        exam(b, data, range(1, 101 + lead), name="org/beta", task=task)
    text = " ".join(repr(api.compare(a, b)).split())
    assert text.startswith("Against alfa, beta is clearly better on 1 of 2 tasks (exam).")
    assert "By one test each, beta is also better on accuracy_norm." in text
    assert "They score differently on 12 of 200 items." in text
    assert "12 of 200 answers changed, counting those that stayed wrong" in text
    assert "correction" not in text and " b " not in text


def test_equal_scores_are_not_called_equal_replies(a, b, data):
    for out in a, b:
        exam(out, data, (), method="written", reply=f"Per {out.name} la risposta è {{}}", limit=12)
    text = " ".join(repr(api.compare(a, b)).split())
    assert "Both score 0.000, by accuracy, though 12 of their 12 replies differ." in text


def test_items_are_listed_with_their_scores_where_they_are_not_right_or_wrong(a, b, tmp_path):
    (task := tmp_path / "t.toml").write_text(
        'kind = "text"\ngold = "g"\nmetrics = ["chrf"]\n[[prompts]]\ntext = "{q}"'
    )
    data = write_table(tmp_path / "t.csv", ["q", "g"], [["dog", "il cane"], ["cat", "il gatto"]])
    for out, reply in (a, "il micio"), (b, "il gatto"):
        replies = write_table(tmp_path / "replies.csv", ["response"], [["il cane"], [reply]])
        api.score(task, replies, data=data, out=out)
    [item] = pagella("compare", a, b, "--items").lines
    assert (item["row"], item["response_a"], item["score_b"]) == (2, "il micio", 100)
    assert item["score_a"] == pytest.approx(sentence_chrf("il micio", ["il gatto"]).score)


def test_a_models_name_stays_text(a, b, data):
    exam(a, data, {1}, name="[bold]a\x1b[2J")
    exam(b, data, {2})
    out = pagella("compare", a, b).out
    assert "[bold]a" in out
    assert "\x1b" not in out


def test_audits_are_not_compared(a, b, data):
    for out in a, b:
        model = Scripted(lambda request: Scored("", (-1.0, -2.0)), name=out.name)
        evaluated("exam", data, model, out, limit=10, audit="order")
    assert "Audits are not compared" in pagella("compare", a, b).err
    exam(a, data, {1})
    exam(b, data, {2})
    assert [row["n"] for row in headlines(a, b)] == [200]


def test_an_end_that_rounds_to_zero_has_no_sign():
    assert [signed(end, 3) for end in (-0.15, -0.0004, 0.0006)] == ["-0.150", "0.000", "+0.001"]
