import numpy as np
import pytest
import samples
from scripted import Scripted, assess, evaluated, plan, resolved, value
from sklearn.metrics import f1_score

from pagella import InputError
from pagella.audits.wording import read_wordings
from pagella.benchmarks import groups
from pagella.core.digests import draw
from pagella.core.requests import Filled, Scored
from pagella.core.task import Wording
from pagella.task.rewording import reword_task

EXAM = [{"domanda": f"Quale {n}?\nA. x\nB. y", "risposta": "AAAB"[n]} for n in range(4)]
TEXTS = [{"text": f"frase {n}", "irony": int(n % 3 == 0)} for n in range(30)]


def bundled_wordings(task):
    return [Wording(name="default"), *resolved(task, None).task.wordings]


def noise(request):
    if request.verb == "fill":
        return Filled("", tuple(draw(0, request.pieces, word) / 2**31 for word in request.words))
    text = request.prompt.plain()
    return Scored(text, tuple(-draw(0, text, choice) / 2**31 for choice in request.continuations))


def test_mean_spread_and_disagreement(table, audited):
    def script(request):  # only the third wording, and not on the first question, gives B
        text = request.prompt.text
        return Scored(text, (-2, -1) if text.endswith("tre") and "0" not in text else (-1, -2))

    wordings = [
        {"name": name, "template": "{question}\\n" + name} for name in ("uno", "due", "tre")
    ]
    path = table(wordings, "wordings.csv")
    result = audited("wording", "exam", table(EXAM), Scripted(script), wordings=str(path))
    scores = [value(result, "wording_accuracy", wording=name) for name in ("uno", "due", "tre")]
    assert scores == [0.75, 0.75, 0.5]
    assert result.scores[0].name == "wording_mean_accuracy"
    assert result.scores[0].estimate.value == pytest.approx(2 / 3)
    assert value(result, "wording_range_accuracy") == 0.25
    assert value(result, "wording_sd_accuracy") == pytest.approx(np.std(scores, ddof=1))
    assert value(result, "wording_disagreement") == 0.75
    assert value(result, "wording_pair_disagreement") == pytest.approx(0.5)


def test_each_wording_scores_as_a_plain_run_of_it(audited, tmp_path):
    model = Scripted(noise)
    result = audited("wording", "exam", samples.EXAM, model, shots=1)
    for wording in bundled_wordings("exam"):
        options = {"template": wording.template or None, "shots": 1}
        plain = audited(None, "exam", samples.EXAM, model, **options)
        assert value(result, "wording_accuracy", wording=wording.name) == value(plain, "accuracy")


@pytest.mark.parametrize(("verb", "calibrate"), [("fill", "texts"), ("score", "empty")])
def test_classification(table, audited, verb, calibrate):
    model, data = Scripted(noise, frozenset({verb})), table(TEXTS)
    result = audited("wording", "ironita", data, model, calibrate=calibrate)
    plain, calibrated = [], []
    for wording in bundled_wordings("ironita"):
        options = {"template": wording.template or None, "label": wording.words}
        single = audited(None, "ironita", data, model, calibrate=calibrate, **options)
        golds, predictions = zip(*((o.gold, o.prediction) for o in single.items), strict=True)
        plain.append(f1_score(golds, predictions, average="macro"))
        calibrated.append(value(single, "macro_f1_calibrated"))
    assert len(set(plain)) > 2
    mean = result.scores[0].estimate
    assert mean.value == pytest.approx(np.mean(plain))
    assert mean.low < mean.value < mean.high
    assert value(result, "wording_mean_macro_f1_calibrated") == pytest.approx(np.mean(calibrated))
    tally = result.tallies[0]
    assert tally.score(tally.counts.sum(axis=0)) == pytest.approx(np.mean(plain))


def test_own_classes_are_scored_without_the_file_of_wordings(table, tmp_path):
    wordings = [
        {"words": "sport=calcio; musica=note; cucina=cibo"},
        {"words": "cucina;sport;musica"},
    ]
    path = table(wordings, "wordings.csv")
    options = {"wordings": str(path), "template": "{text} Tema: {mask}"}
    stored = evaluated(
        "classify", samples.TEXTS, Scripted(noise), tmp_path, **options, audit="wording"
    )
    path.unlink()
    words = {tuple(outcome.logprobs) for outcome in assess(stored).items}
    assert words == {("calcio", "note", "cibo"), ("cucina", "sport", "musica")}


@pytest.mark.parametrize("task", [*groups()["invalsi"], *groups()["evalita"], "exam"])
def test_every_task_has_bundled_wordings_that_it_accepts(task):
    original = resolved(task, None).task
    worded_tasks = [
        reword_task(original, w.template or None, w.words) for w in bundled_wordings(task)
    ]
    assert len({t.fingerprint for t in worded_tasks}) >= 5


def test_a_file_as_italian_excel_saves_it(tmp_path):
    path = tmp_path / "prove.csv"
    path.write_text(
        'Prove\r\nNome;Template;Parole\r\na;{text} è {mask};\r\n;;"1=sì; 0=no"\r\n', "cp1252"
    )
    assert read_wordings(path) == [
        Wording(name="a", template="{text} è {mask}"),
        Wording(name="2", words=("1=sì", "0=no")),
    ]


@pytest.mark.parametrize(
    ("wordings", "options", "message"),
    [
        ([{"template": "{question}"}], {}, "nothing to compare"),
        ([{"template": "{question}"}] * 2, {}, "Rows 1 and 2"),
        ([{"testo": "a"}, {"testo": "b"}], {}, "no column 'template'"),
        ([{"template": "{question}"}, {"template": "{x}"}], {}, "In the wording '2'"),
        ([{"words": "1=a"}, {"words": "1=b"}], {}, "no label words"),
        (
            [{"template": "{question}"}, {"template": "{question}!"}],
            {"template": "{question}?"},
            "--template",
        ),
    ],
)
def test_mistakes_in_the_wordings_are_named(table, wordings, options, message):
    with pytest.raises(InputError, match=message):
        plan(
            "exam", table(EXAM), wordings=str(table(wordings, "w.csv")), **options, audit="wording"
        )


def test_own_classes_need_own_wordings_with_the_same_classes(table):
    with pytest.raises(InputError, match="--wordings FILE"):
        plan("classify", samples.TEXTS, **samples.TEXT_OPTIONS, audit="wording")
    path = table([{"words": "sport;musica"}, {"words": "sport;cucina"}])
    with pytest.raises(InputError, match="give them all the same"):
        plan("classify", samples.TEXTS, wordings=str(path), audit="wording")
