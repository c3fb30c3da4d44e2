import json

import pytest
from scripted import Scripted, assess, evaluated, plan, value

import pagella
from pagella.core.errors import InputError
from pagella.core.requests import Decoding, Generated, Scored
from pagella.scorers.choice import likeliest

EXAM = """testo,domanda,risposta,tipo,alt1,alt2,alt3,test_id
Un {testo}.,"Quale?
A. rosso
B. verde",B,multipla,,,,2020_5_1
,Due è pari.,V,vero/falso,,,,2020_5_1
,Quanto fa 2 + 3?,5,numero,15,1000,,2020_8_1
,È un nome?,Sì,binaria,Sì,No,,2020_8_1
,Completa: 2 è ... 3.,minore di,completa frase,,,,2020_8_1
"""
LOGPROBS = {"A": -2, "B": -1, "C": -3, "D": -3, "vero": -3, "falso": -2}
LOGPROBS |= {"5": -2, "15": -3, "1000": -4, "Sì": -1, "No": -2}


@pytest.fixture
def data(tmp_path):
    (tmp_path / "exam.csv").write_text(EXAM)
    return tmp_path / "exam.csv"


def requests(data, **options):
    return list(plan("exam", data, **options).stages[0].requests(None).values())


def likelihood(data, task="invalsi-mate", logprobs=LOGPROBS, truncated=False, **options):
    def script(request):
        return Scored(
            "", tuple(logprobs[choice] for choice in request.continuations), (), truncated
        )

    run = data.parent / "run"
    return assess(evaluated(task, data, Scripted(script), run, **options))


def written(data, *replies):
    waiting = iter(Generated("", reply) if isinstance(reply, str) else reply for reply in replies)
    model = Scripted(lambda _: next(waiting))
    return assess(
        evaluated(
            "invalsi-mate", data, model, data.parent / "run", method="written", max_tokens=768
        )
    )


def test_the_likelihood_prompt(data):
    first, second, *_ = requests(data)
    assert first.prompt.plain() == (
        "TESTO:\n\nUn {testo}.\n\nDOMANDA:\n\nQuale?\nA. rosso\nB. verde\n\nRISPOSTA: "
    )
    assert first.prompt.text[slice(*first.prompt.passage)] == "Un {testo}."
    assert second.prompt.plain() == "DOMANDA:\n\nDue è pari.\n\nRISPOSTA: "
    assert (first.prompt.chat, second.continuations) == (False, ("vero", "falso"))


def test_examples_and_templates(data):
    custom = requests(data, template="{{{testo}}} D: {question} R:", shots=1, seed=3)
    [(question, answer)] = custom[0].prompt.examples
    assert {request.prompt.examples for request in custom} == {((question, answer),)}
    assert (
        custom[0].prompt.plain().startswith(f"{question} {answer}\n\n{{Un {{testo}}.}} D: Quale?")
    )
    with pytest.raises(InputError, match=r"\{risposta\}"):
        requests(data, template="{question} {risposta}")
    with pytest.raises(InputError, match="without --chat"):
        requests(data, thinking=False)


def test_the_written_prompts(data):
    prompts = [request.prompt for request in requests(data, method="written", cue="")]
    assert prompts[0].text == (
        "Dato un testo (TESTO) scegli la risposta alla domanda (DOMANDA) seguente tra quelle "
        "disponibili e dai una risposta finale.\n\nTESTO:\n\nUn {testo}.\n\n"
        "DOMANDA:\n\nQuale?\nA. rosso\nB. verde"
    )
    assert prompts[1].text.endswith(
        "vera o falsa e dai una risposta finale.\n\nFRASE:\n\nDue è pari."
    )
    assert prompts[2].text.endswith("solo un numero.\n\nDOMANDA:\n\nQuanto fa 2 + 3?")
    assert prompts[3].text.endswith("È un nome?\n- Sì\n- No")
    assert "completalo" in prompts[4].text
    assert {(prompt.reply_start, prompt.chat) for prompt in prompts} == {("", None)}


def test_the_cue_ends_the_users_turn_unless_another_starts_the_reply(data):
    task = plan("exam", data, method="written")
    usual = requests(data, method="written")[0].prompt
    assert (usual.reply_start, task.task.version) == ("", 2)
    assert usual.text.endswith("B. verde\n\nRagioniamo passo passo")
    assert usual.plain().rstrip(" ") == usual.text
    cued = requests(data, method="written", cue="Dunque")[0].prompt
    assert (cued.text[-8:], cued.reply_start) == ("B. verde", "Dunque")
    short = requests(data, method="written", template="{question} Risposta breve:", cue="")[1]
    assert short.prompt.plain() == "Due è pari. Risposta breve: "
    assert plan("exam", data, method="written", preset="paper").task.version == 1


def test_a_cue_stands_before_the_choices_and_before_each_examples_answer(data):
    prompt = requests(data, cue="Scelgo:", template="{question}", shots=1, seed=3)[0].prompt
    [(_, usual)] = requests(data, shots=1, seed=3)[0].prompt.examples
    assert prompt.plain().endswith("B. verde\n\nScelgo: ")
    assert prompt.messages()[1] == {"role": "assistant", "content": f"Scelgo: {usual}"}
    for idle in [{"cue": ""}, {"cue": "Scelgo:", "method": "first-token"}]:
        with pytest.raises(InputError, match="--cue has no effect"):
            requests(data, **idle)


@pytest.mark.parametrize(("logprob", "warned"), [(-8.0, False), (-8.5, True)])
def test_letters_that_the_model_would_never_say_are_named(tmp_path, logprob, warned):
    """Four letters make a thousandth at ln(0.001 / 4) = -8.29."""
    rows = [f"Quale {n}?,uno,due,tre,sei,{'ABCD'[n % 4]}" for n in range(12)]
    (data := tmp_path / "exam.csv").write_text("\n".join(["domanda,A,B,C,D,risposta", *rows]))
    warnings = likelihood(data, "exam", dict.fromkeys("ABCD", logprob)).warnings
    assert any("In 12 of 12 questions the letters" in warning for warning in warnings) == warned


def test_the_papers_preset(data):
    first = requests(data, method="written", preset="paper")[0]
    assert first.decoding == Decoding(300, min_tokens=50, beams=3, repetition_penalty=1.05)
    assert first.prompt.text.endswith("risposta finale.")
    assert first.prompt.without_passage_start(3).reply_start == (
        "TESTO:\n\n{testo}.\n\nDOMANDA:\n\nQuale?\nA. rosso\nB. verde\n\nRagioniamo passo passo"
    )


def test_both_accuracies_slices_and_chance(data):
    assessment = likelihood(data)
    assert [outcome.prediction for outcome in assessment.items] == ["B", "falso", "5", "Sì"]
    assert value(assessment, "accuracy") == 3 / 4
    assert value(assessment, "accuracy_norm") == 2 / 4  # 1000 has -1 a character, and 5 has -2
    assert value(assessment, "accuracy", grade=5) == 1 / 2
    assert value(assessment, "accuracy", type="numero") == 1
    whole = {figure.name: figure.value for figure in assessment.references if not figure.slice}
    assert whole["chance"] == pytest.approx((1 / 4 + 1 / 2 + 1 / 3 + 1 / 2) / 4)
    assert whole["majority"] == pytest.approx((1 + 1 + 1 / 3 + 1 / 2) / 4)


def test_a_tie_is_drawn_by_lot_never_by_position():
    tied = {"gold": -1.0, "other": -1.0, "worse": -2.0}
    winners = [likeliest(tied, "drawn", 0, str(key)) for key in range(400)]
    assert 160 < winners.count("gold") == 400 - winners.count("other") < 240
    assert winners == [
        likeliest(dict(reversed(tied.items())), "drawn", 0, str(key)) for key in range(400)
    ]


def test_published_figures_stand_only_beside_their_task(data):
    assessment = likelihood(data, limit=3)
    whole = {figure.name: figure for figure in assessment.references if not figure.slice}
    assert (whole["mixtral instruct"].value, whole["students"].value) == (0.55, 0.56)
    assert "0.28" in whole["minerva 3b"].note
    assert all(word in " ".join(assessment.caveats) for word in ("of 400", "--limit", "pictures"))
    assert {figure.kind for figure in likelihood(data, "exam").references} == {"baseline"}


def test_truncation_and_a_single_answer_are_warned_of(data):
    data.write_text(EXAM + ',"Quale?\nA. x\nB. y",A,multipla\n' * 10)
    truncated, habit = likelihood(data, truncated=True).warnings
    assert truncated.startswith("14 rows too long for the model")
    assert habit.startswith("The model answers B to 11 of 11")


def test_written_answers_of_every_type(data):
    assessment = written(
        data,
        "<think>Risposta: A</think> La risposta è verde.",
        "Quindi la frase è vera.",
        "La risposta è 15.",
        "Risposta: sì",
        "Risposta finale: minore di",
    )
    assert [item.correct for item in assessment.items] == [True, True, False, True, True]
    first, _, number, *_ = assessment.items
    assert first.response[slice(*first.span)] == "verde"
    assert number.extra_fields()["correct_paper_matcher"]  # its known fault: 5 is found in 15
    assert value(assessment, "accuracy") == 4 / 5


def test_unreadable_and_cut_off_replies_are_counted_apart(data):
    assessment = written(
        data,
        Generated("", "<think>forse B", cut_off=True),
        "Boh.",
        Generated("", "Parto da 5", cut_off=True),
        Generated("", "Risposta: Sì. E poi, e poi, e", cut_off=True),
        "",
    )
    assert [item.prediction for item in assessment.items] == [None, None, None, "Sì", None]
    assert (value(assessment, "cut_off"), value(assessment, "unreadable")) == (3 / 5, 2 / 5)


def imported(data, *rows):
    (data.parent / "replies.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return pagella.score("exam", data.parent / "replies.jsonl", data=data, out=data.parent / "run")


REPLIES = ["Risposta: B", "", "Risposta: 5", "Risposta: No", "Risposta: minore di"]


def test_replies_made_elsewhere_are_matched_by_row_or_position(data):
    by_position = imported(data, *({"response": reply} for reply in REPLIES))
    numbered = [{"row": row, "response": reply} for row, reply in enumerate(REPLIES, 1)]
    by_row = imported(data, *reversed(numbered))
    assert (
        list(by_position.items.correct)
        == list(by_row.items.correct)
        == [True, False, True, False, True]
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"response": "B"}] * 4, "has 5 rows .* has 4"),
        ([{"row": row, "response": "B"} for row in (1, 2, 3, 5)], "no reply for row 4"),
        ([{"row": row, "response": "B"} for row in (1, 2, 2)], "several lines for row 2"),
        ([{"row": row, "response": "B"} for row in range(5)], "row '0'.* from 1 to 5"),
        ([{"altro": "B"}], "no column 'response'"),
    ],
)
def test_replies_that_do_not_match_are_refused(data, rows, message):
    with pytest.raises(InputError, match=message):
        imported(data, *rows)


def test_real_replies_are_scored(reference, tmp_path):
    path = reference / "data/responses/italic-magistral.jsonl"
    items = pagella.score("exam", path, data=path, out=tmp_path).items
    assert (items.prediction.count(), items.correct.sum()) == (500, 394)
