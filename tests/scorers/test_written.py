"""Scores of written text that were once wrong, each with its right value."""

import json

import pytest
from scripted import Scripted, assess, evaluated, value

import pagella
from pagella.core.requests import Generated


@pytest.fixture
def scored(tmp_path):
    def scored(golds, replies, keys=""):
        rows = [
            {"q": f"Domanda {n}?", "gold": gold, "response": reply}
            for n, (gold, reply) in enumerate(zip(golds, replies, strict=True))
        ]
        (data := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (task := tmp_path / "t.toml").write_text(
            f'kind = "text"\ngold = "gold"\n{keys}\n[[prompts]]\ntext = "{{q}}"'
        )
        scores = pagella.score(task, data, data=data, out=tmp_path / "run").scores
        return dict(zip(scores.metric, scores.value, strict=True))

    return scored


@pytest.mark.parametrize(
    ("gold", "reply", "expected"),
    [
        ("x > 3", "x < 3", 0),
        ("x > 3", "x>3.", 1),
        ("A+", "A-", 0),
        ("A", "A-", 0),
        ("C#", "C++", 0),
        ("5%", "5 €", 0),
        ("-5", "−5", 1),
        ("-5", "–5", 1),
        ("5", "−5", 0),
        ("Emilia-Romagna", "- **Emilia Romagna**", 1),
    ],
)
def test_exact_match_tells_signs_apart(scored, gold, reply, expected):
    scores = scored([gold], [reply], 'metrics = ["exact_match", "token_f1"]')
    assert (scores["exact_match"], scores["token_f1"] == 1) == (expected, expected)


def test_the_default_headline_orders_whole_sentences_rightly(scored):
    golds = ["Ogni 90 giorni", "Dalle 9 alle 18", "Milano"]
    good = [
        "La password scade ogni 90 giorni.",
        "L'ufficio è aperto dalle 9 alle 18.",
        "La sede è a Milano.",
    ]
    bad = ["Ogni 30 giorni", "Dalle 9 alle 17", "Torino"]
    assert next(iter(scored(golds, good).items())) == ("accuracy", 1)
    assert next(iter(scored(golds, bad).items())) == ("accuracy", 0)


def test_long_golds_lead_with_token_f1(scored):
    summary = "Il consiglio ha approvato il bilancio dopo una lunga discussione in aula"
    scores = scored([summary], ["Il consiglio ha approvato il bilancio"])
    assert next(iter(scores.items())) == ("token_f1", pytest.approx(2 * 6 / (6 + 12)))


@pytest.mark.parametrize(
    ("entities", "reply", "correct"),
    [
        ([], "Le entità sono: Mario Rossi (persona).", False),
        ([], "", False),
        ([], "&&NOENT&&", True),
        (["Roma"], "Roma$LOC, Mario Rossi (persona)", False),
        (["Roma"], "Roma$LOC,", True),
    ],
)
def test_a_list_of_entities_is_right_only_if_it_holds_just_the_golds(
    tmp_path, entities, reply, correct
):
    row = {"text": "t", "entities": [{"entity_text": text, "type": "LOC"} for text in entities]}
    (data := tmp_path / "rows.jsonl").write_text(json.dumps(row))
    model = Scripted(lambda request: Generated("", reply))
    result = assess(evaluated("evalita-llm-ner", data, model, tmp_path / "run", prompt=1, shots=0))
    assert [(item.correct, item.doubtful) for item in result.items] == [(correct, not correct)]
    assert value(result, "cut_off") == 0


@pytest.mark.parametrize("option", [{"ask_again": True}, {"reader_model": "m"}])
@pytest.mark.parametrize("task", ["evalita-llm-ner", "evalita-llm-su", "squad-it"])
def test_a_second_reading_does_not_apply_where_no_answer_is_read(task, option):
    with pytest.raises(pagella.InputError, match=f"no effect on {task}"):
        pagella.run(task, "m", **option)


@pytest.mark.parametrize(("keys", "share"), [("", 0.25), ('language = "en"', 0.5)])
def test_replies_in_another_language_are_counted(scored, keys, share):
    replies = [
        "The capital of Italy is Rome, which lies on the river Tiber.",
        "La capitale d'Italia è Roma, che sorge sulle rive del fiume Tevere.",
        "LA CAPITALE D'ITALIA È ROMA, CHE SORGE SULLE RIVE DEL FIUME TEVERE.",
        "It is Rome.",
    ]
    assert scored(["Roma"] * 4, replies, keys)["wrong_language"] == share


def test_a_language_that_the_detector_lacks_gets_no_share_of_zero(scored):
    reply = "The capital of Italy is Rome, which lies on the river Tiber."
    assert "wrong_language" not in scored(["Roma"], [reply], 'language = "zz"')
