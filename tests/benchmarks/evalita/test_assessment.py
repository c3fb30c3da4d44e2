import csv

import numpy as np
import pytest
from samples import TEXT_OPTIONS as SAMPLE_OPTIONS
from samples import TEXTS as SAMPLE
from scripted import Scripted, value
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from pagella.core.requests import Filled


def macro(gold, predicted):
    return pytest.approx(f1_score(gold, predicted, average="macro"))


def references(assessment, name):
    return [reference for reference in assessment.references if reference.name.startswith(name)]


@pytest.fixture
def irony(write):
    """A file whose texts state their margins."""

    def irony(gold, margins):
        rows = enumerate(zip(gold, margins, strict=True))
        lines = (f"{n},ironica:{margin},{label},t{n % 2}\n" for n, (label, margin) in rows)
        return write("irony.csv", "id,text,irony,topic\n" + "".join(lines))

    return irony


@pytest.mark.parametrize("verb", ["fill", "score"])
def test_scores_are_scikit_learns(evalita, irony, verb):
    random = np.random.default_rng(0)
    gold = random.integers(2, size=80)
    margins = random.normal(size=80) + gold - 1.2
    model = evalita.model(evalita.stated, verb)
    result = evalita.assess("ironita", irony(gold, margins), model, by="Topic")

    assert [score.name for score in result.scores[:2]] == ["macro_f1", "macro_f1_calibrated"]
    for suffix, predicted in ("", margins > 0), ("_calibrated", margins > margins.mean()):
        assert value(result, f"macro_f1{suffix}") == macro(gold, predicted)
        assert value(result, f"macro_f1{suffix}", topic="t1") == macro(gold[1::2], predicted[1::2])
        assert value(result, f"accuracy{suffix}") == pytest.approx(accuracy_score(gold, predicted))
        assert value(result, f"f1_positive{suffix}") == pytest.approx(f1_score(gold, predicted))
        oracle = precision_recall_fscore_support(gold, predicted)
        for metric, expected in zip(["precision", "recall", "f1"], oracle, strict=False):
            actual = [value(result, metric + suffix, **{"class": name}) for name in "01"]
            assert actual == pytest.approx(expected)
    assert all(s.estimate.low <= s.estimate.value <= s.estimate.high for s in result.scores)
    assert [item.details["margin"] for item in result.items] == pytest.approx(margins)
    assert result.items[0].logprobs == {"normale": 0, "ironica": margins[0]}


def test_a_class_that_is_never_predicted_has_no_precision_and_an_f1_of_0(evalita, irony):
    result = evalita.assess("ironita", irony([0, 0, 0, 1], [-1, -1, -1, 0]))
    assert value(result, "macro_f1") == pytest.approx(3 / 7)
    assert value(result, "precision", **{"class": "1"}) is None
    [recall] = [s.estimate for s in result.scores if (s.name, s.estimate.n) == ("recall", 1)]
    assert recall.value == 0 < recall.high
    assert references(result, "majority")[0].value == pytest.approx(3 / 7)
    assert references(result, "chance")[0].value == macro([0, 0, 0, 1] * 2, [0] * 4 + [1] * 4)


def test_a_perfect_score_keeps_an_interval(evalita, irony):
    estimate = evalita.assess("ironita", irony([0, 1] * 15, [0, 1] * 15)).headline.estimate
    # Wilson's lower end is n / (n + t²), and t is 2.045 on 29 degrees of freedom.
    assert 0.84 < estimate.low < 0.8776 and estimate.high == 1


def test_an_empty_text_can_set_the_threshold(evalita, irony):
    model = evalita.model(lambda text, word: evalita.stated(text or "ironica:-4.5", word))
    result = evalita.assess("ironita", irony([0, 1, 1], [-5, -4, 9]), model, calibrate="empty")
    assert [item.extra_fields()["prediction_calibrated"] for item in result.items] == [
        "0",
        "1",
        "1",
    ]


def test_a_class_scores_the_mean_of_its_words(evalita, write):
    file = write("x.csv", "text,label\nuno:3 due:-2 tre:1,b\nuno:3 due:0 tre:1,a\n")
    result = evalita.assess("classify", file, label=["a=uno,due", "b=tre", "c=quattro"])
    assert [(item.prediction, item.details["margin"]) for item in result.items] == [
        ("b", 0.5),
        ("a", 0.5),
    ]
    assert value(result, "macro_f1") == f1_score(["b", "a"], ["b", "a"], average="macro") == 1
    assert "metrics:2" in result.signature  # the class c, which never occurs, once counted as 0


def test_the_sample_has_three_classes_of_eight(evalita):
    result = evalita.assess("classify", SAMPLE, **SAMPLE_OPTIONS)
    assert [score.estimate.n for score in result.scores if score.name == "recall"] == [8, 8, 8]


def test_without_gold_there_are_only_predictions(evalita, write):
    result = evalita.assess("classify", write("x.csv", "text\nb:1\na:1\n"), label=["a", "b"])
    assert [(item.prediction, item.correct) for item in result.items] == [
        ("b", None),
        ("a", None),
    ]
    assert not (result.scores or result.references or result.tallies or result.warnings)


def test_several_labels_make_subtasks_and_tallies(evalita, write):
    random = np.random.default_rng(1)
    gold, predicted = random.integers(2, size=(2, 40, 4))
    lines = [
        f"{n},{','.join(map(str, labels))},0,0,0,"
        "soggettiva:{} positiva:{} negativa:{} ironica:{}\n".format(*predicted[n])
        for n, labels in enumerate(gold)
    ]
    result = evalita.assess("sentipolc", write("x.csv", "".join(lines)))
    subj, opos, oneg, iro = (
        f1_score(gold[:, k], predicted[:, k], average="macro") for k in range(4)
    )
    expected = {"polarity": (opos + oneg) / 2, "subjectivity": subj, "irony": iro}

    assert result.scores[0].slice == result.tallies[0].slice == {"subtask": "polarity"}
    for subtask, score in expected.items():
        assert value(result, "macro_f1", subtask=subtask) == pytest.approx(score)
    assert value(result, "macro_f1", label="oneg") == pytest.approx(oneg)
    tallies = [tally for tally in result.tallies if not tally.metric.on_request]
    assert len(tallies) == 6
    for tally in tallies:
        sums = np.tile(tally.counts.sum(axis=0), (2, 1))
        assert tally.score(sums) == pytest.approx([value(result, tally.name, **tally.slice)] * 2)


def test_ami_averages_its_two_labels(evalita, data):
    model = evalita.model(lambda text, word: float("Buona" not in text and word != "normale"))
    result = evalita.assess("ami", data, model)
    assert result.scores[0].estimate.value == pytest.approx((1 + 2 / 3) / 2)


def test_gxg_reports_accuracy(evalita, data):
    result = evalita.assess("gxg-di", data)
    assert [score.name for score in result.scores[:2]] == ["accuracy", "accuracy_calibrated"]
    assert value(result, "accuracy") == result.tallies[0].counts.mean() == pytest.approx(2 / 3)
    assert [r.name for r in result.references if r.metric == "accuracy"] == ["majority", "chance"]


def test_tallies_do_not_depend_on_the_order_of_the_classes(evalita, write):
    file = write("x.csv", "text,label\na:1,a\nb:1,a\nb:2,b\n")
    one, other = (evalita.assess("classify", file, label=list(order)) for order in ("ab", "ba"))
    assert (one.tallies[0].counts == other.tallies[0].counts).all()


@pytest.mark.parametrize(
    ("ironic", "predicted", "warned"), [(20, 0, True), (20, 2, True), (20, 3, False), (2, 2, False)]
)
def test_collapse_is_warned_of_unless_the_class_is_that_rare(
    evalita, irony, ironic, predicted, warned
):
    rows = np.arange(40)
    result = evalita.assess("ironita", irony(1 * (rows < ironic), 1 * (rows < predicted)))
    assert any("collapsed" in warning for warning in result.warnings) == warned


@pytest.mark.parametrize(
    ("tokenize", "whole_word", "message"),
    [
        (lambda word: ("x", word), False, "'normale' and 'ironica' share their first sub-token, x"),
        (lambda word: ("x", word), True, None),
        (lambda word: ("x",), True, "share all their sub-tokens"),
        (lambda word: ("▁", word) if word == "ironica" else (word,), False, "reads 'ironica' as ▁"),
    ],
)
def test_words_that_the_model_cannot_tell_apart(evalita, data, tokenize, whole_word, message):
    model = evalita.model(evalita.stated, tokenize=tokenize)
    result = evalita.assess("ironita", data, model, whole_word=whole_word)
    assert [message in warning for warning in result.warnings] == ([True] if message else [])


def test_truncated_texts_are_counted_once_whatever_their_labels(evalita, write):
    file = write("x.tsv", "1\tBreve\t0\t0\n2\tTAGLIO\t1\t1\n")
    [warning] = evalita.assess("ami", file).warnings
    assert warning.startswith("1 row had a text too long")
    assert warning.endswith("(row 2).")


def test_groups_come_from_the_named_column(evalita, data):
    first, second, third = evalita.assess("ironita", data, group="topic").items
    assert first.group == third.group != second.group


@pytest.mark.parametrize(
    ("ironic", "size", "limit", "note"),
    [
        (435, 872, None, None),
        (435, 872, 10, "--limit sample"),
        (400, 872, None, "not the official test set"),
        (5, 10, None, "not the official test set"),
    ],
)
def test_published_figures_say_when_they_are_of_other_data(
    evalita, irony, ironic, size, limit, note
):
    file = irony(1 * (np.arange(size) < ironic), [0] * size)
    result = evalita.assess("ironita", file, limit=limit)
    [best] = references(result, "best system")
    assert (best.value, best.kind) == (0.7307, "published")
    assert [note in caveat for caveat in result.caveats] == ([True] if note else [])
    assert "IronITA" in best.source


def test_multilingual_berts_margins_collapse_until_calibrated(evalita, reference):
    data = reference / "data/evalita"
    with (reference / "expected/ironita.mbert.tsv").open() as file:
        by_row = {int(r["row"]): float(r["margin"]) for r in csv.DictReader(file, delimiter="\t")}
    margins = {text.cells["text"]: by_row[text.row] for text in evalita.read("ironita", data).items}
    model = Scripted(
        lambda request: Filled("", (0, margins[request.pieces[1]])), frozenset({"fill"})
    )
    result = evalita.assess("ironita", data, model)
    assert value(result, "macro_f1") == pytest.approx(0.3338, abs=5e-5)
    assert value(result, "macro_f1_calibrated") == pytest.approx(0.5688, abs=5e-5)
    assert "collapsed: 872 of 872 are 0 (normale)" in result.warnings[0]


def test_sentipolcs_majority_baselines_are_the_published_ones(evalita, reference):
    result = evalita.assess("sentipolc", reference / "data/evalita")
    actual = {figure.slice["subtask"]: figure.value for figure in references(result, "majority")}
    published = {"subjectivity": 0.3949, "polarity": 0.4163, "irony": 0.4688}
    assert actual == pytest.approx(published, abs=1e-4)
