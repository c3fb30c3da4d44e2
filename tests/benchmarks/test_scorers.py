"""The protocols' worked examples, from rows and replies to the usual and the corrected score."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Scripted, evaluated, value

import pagella
from pagella.api.scoring import score_evaluation
from pagella.core.requests import Generated, Scored
from pagella.results.items import ItemScore
from pagella.results.prompts import combined_score
from pagella.scorers import BY_NAME, load
from pagella.scorers.base import Sample
from pagella.task.items import Item, Question

PEOPLE = [("Mario Rossi", "PER"), ("Roma", "LOC"), ("FIAT", "ORG")]
NER = {"text": "t", "entities": [{"entity_text": text, "type": own} for text, own in PEOPLE]}
VOTES = {"materiale": 2, "materia": 2, "composto": 1}
TWO = {"text": "t", "relations": [["17 cm", "diametro"], ["negativi", "esami"]]}
NONE = {"text": "u", "relations": []}
BOTH = "17 cm$diametro%negativi$esami"


def substitutes(votes):
    return {"context": "c", "answers": [{"word": w, "count": n} for w, n in votes.items()]}


@pytest.fixture
def scored(tmp_path):
    def scored(task, rows, outputs, **options):
        (data := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        waiting = iter(outputs)

        def answer(request):
            if isinstance(output := next(waiting), str):
                return Generated("", output)
            places = range(len(request.continuations))
            return Scored("", tuple(-1.0 - (place != output) for place in places))

        options = {"prompt": 1, "shots": 0} | options
        return score_evaluation(
            evaluated(task, data, Scripted(answer), tmp_path / "run", **options)
        )

    return scored


@pytest.mark.parametrize(
    ("task", "rows", "replies", "usual", "corrected"),
    [
        ("ls", [substitutes(VOTES)], ["materia, composto, roba"], 0.6, 0.6),
        ("ls", [substitutes(VOTES)], [", ".join(["materia"] * 10)], 4.0, 0.4),
        ("ls", [substitutes({"dare via": 1})], ["cedere, dare via"], 0, 1),
        ("ner", [NER], ["Mario Rossi$PER,Roma$LOC"], 0.6667, 0.6667),
        ("ner", [NER], ["a,b,c,d"], 0.1667, 0),
        ("ner", [NER], ["Mario Rossi$PER, Roma$ORG, FIAT$ORG"], 0.6667, 0.5556),
        ("rel", [TWO, NONE], ["17 cm$diametro", "&&NOREL&&"], 0.6667, 0.6667),
        ("rel", [TWO, NONE], [BOTH, "&&NOENT&&"], 0.4, 1),
        ("rel", [TWO, NONE], ["&&NOREL&&", "&&NOREL&&"], 0.25, 0),
        ("rel", [TWO, NONE], [f"{BOTH}%x$y", "&&NOREL&&"], 1, 0.8),
        ("rel", [TWO, NONE], [f"x$y%{BOTH}", "&&NOREL&&"], 0.7333, 0.8),
        ("rel", [{"text": "t", "relations": [["40%", "FE"]]}], ["40%$FE"], 0, 1),
    ],
)
def test_written_answers(scored, task, rows, replies, usual, corrected):
    result = scored(f"evalita-llm-{task}", rows, replies)
    found = value(result, "f1"), value(result, "f1_corrected")
    assert found == pytest.approx((usual, corrected), abs=1e-4)


@pytest.mark.parametrize(
    ("gold", "reply", "usual", "corrected"),
    [
        ("Il governo approva la legge", "Il governo boccia la nuova legge", 0.7273, 0.7273),
        ("Però è lì", "Perù è là", 1, 0.3333),
        ("La città è più bella", "La città era bella", 0.75, 0.6667),
    ],
)
def test_summaries(scored, gold, reply, usual, corrected):
    result = scored("evalita-llm-su", [{"source": "s", "target": gold}], [reply])
    found = value(result, "rouge1"), value(result, "rouge1_corrected")
    assert found == pytest.approx((usual, corrected), abs=1e-4)


@pytest.mark.parametrize(
    ("gold", "reply", "expected"),
    [
        ("ottobre 1973", "Ottobre 1973. Poi finì", (1, 1, 1, 1)),
        ("ottobre 1973", "nell' ottobre 1973", (0, 0.8, 0, 0.8)),
        ("l' embargo", "l'embargo", (0, 0, 1, 1)),
        ("3.000 dollari", "3.000 dollari", (0, 0, 1, 1)),
        ("J. S. Bach", "J. S. Bach. Era tedesco.", (0, 0.5, 1, 1)),
    ],
)
def test_squad(scored, gold, reply, expected):
    row = {"context": "c", "question": "q", "answers": {"text": ["altro", gold]}}
    result = scored("squad-it", [row], [reply])
    names = ("squad_em", "squad_f1", "squad_em_corrected", "squad_f1_corrected")
    assert tuple(value(result, name) for name in names) == pytest.approx(expected)


def test_sentiment_is_scored_by_its_two_flags(scored):
    flags = ["10", "01", "00", "11"]
    rows = [{"text": each, "opos": each[0], "oneg": each[1]} for each in flags]
    result = scored("evalita-llm-sa", rows, [0, 1, 1, 0])
    assert value(result, "f1") == pytest.approx(0.75)
    assert [r.value for r in result.references if (r.name, r.metric) == ("chance", "f1")] == [0.5]


@pytest.mark.parametrize(("always", "usual"), [(1, 0.6667), (0, 0)])
def test_hate_speech_has_the_binary_f1_and_the_macro_one(scored, always, usual):
    rows = [{"full_text": f"t{n}", "hs": gold} for n, gold in enumerate([1, 1, 0, 0])]
    result = scored("evalita-llm-hs", rows, [always] * 4)
    assert result.headline.estimate.value == pytest.approx(usual, abs=1e-4)
    assert value(result, "macro_f1") == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("prompt", "chosen", "expected"), [(1, 1, (0, 1)), (1, 4, (1, 0)), (3, 1, (1, 1))]
)
def test_an_answer_made_of_digits(scored, prompt, chosen, expected):
    row = {"Question": "q", "A": "14", "B": "4", "C": "9", "D": "0", "E": "1", "Correct": "B"}
    result = scored("evalita-llm-at", [row], [chosen], prompt=prompt)
    assert (value(result, "accuracy"), value(result, "accuracy_corrected")) == expected


def test_the_combined_score_of_the_papers_table_14():
    assert combined_score([0.55, 0.55, 0.7025, 0.65, 0.5575, 0.55]) == pytest.approx(
        0.6258, abs=1e-4
    )


@pytest.mark.parametrize(("task", "usual"), [("rel", 0.3198), ("ner", None), ("ls", None)])
def test_the_shots_own_answers_are_perfect_once_corrected(data_sets, tmp_path, task, usual):
    name, options = f"evalita-llm-{task}", {"data": data_sets, "prompt": 1, "out": tmp_path / "run"}
    silent = Scripted(lambda _: Generated("", ""))
    golds = [o.gold for o in score_evaluation(evaluated(name, model=silent, **options)).items]
    (file := tmp_path / "r.jsonl").write_text("\n".join(json.dumps({"response": g}) for g in golds))
    results = pagella.score(name, file, **options | {"out": tmp_path / "imported"})
    scores = {s["metric"]: s["value"] for s in results.to_dict()["scores"] if not s["slice"]}
    assert scores["f1_corrected"] == 1
    assert usual is None or scores["f1"] == pytest.approx(usual, abs=1e-4)


PIECES = st.sampled_from([*'$%,"\n .', "Roma", "LOC", "per", "&&NOREL&&", "&&NOENT&&", "2", "è"])


@given(st.lists(PIECES, max_size=20).map("".join) | st.text())
def test_any_reply_is_scored_and_no_corrected_score_passes_one(reply):
    golds = {"entities": ("Roma, 2$LOC",), "relations": ("2%$Roma",), "substitutes": ("Roma$2",)}
    for name in sorted(BY_NAME.keys() - {"magnet", "instructions", "judge"}):  # these need a task
        scorer = load(BY_NAME[name])(None, None)
        gold, choices = golds.get(name, ("A",)), tuple("ABCD") if scorer.kind == "choice" else ()
        item = Item(1, "", {}, gold, columns={"level": "low"})
        question = Question(item, "", "words", "", "", "", choices, gold[0])
        sample = Sample("1", question, Generated("", reply), earlier=ItemScore({}, prediction="B"))
        marks = scorer.score(sample).marks
        for metric in scorer.metrics:
            mark = marks[metric.name]
            score = metric.from_counts(np.array(mark, float)) if metric.from_counts else mark
            assert 0 <= score <= (10 if (name, metric.name) == ("substitutes", "f1") else 1)
