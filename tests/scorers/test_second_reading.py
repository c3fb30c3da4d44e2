import pytest
import tiny
from scripted import Scripted, assess, evaluated, value

import pagella
from pagella.core.requests import Capabilities, Generated, Scored

EXAM = (
    "domanda,A,B,risposta,alt1,response\n"
    "Uno?,rosso,verde,B,,Risposta: B\n"
    "Due?,rosso,verde,B,,Il colore del prato.\n"
    "Tre?,rosso,verde,A,,Risposta: B\n"
    "Quattro?,,,47,53,Un po' meno di mezzo centinaio.\n"
)
REPLIES = {line.split(",")[0]: line.split(",")[-1] for line in EXAM.splitlines()[1:]}


@pytest.fixture
def data(tmp_path):
    (tmp_path / "exam.csv").write_text(EXAM)
    return tmp_path / "exam.csv"


def script(request):
    prompt = request.prompt
    if request.verb == "score":
        return Scored("", (-2.0, -1.0))
    if "Quindi" in prompt.reply_start:
        return Generated("", "47." if "Quattro" in prompt.text else "la B.")
    return Generated("", next(reply for name, reply in REPLIES.items() if name in prompt.text))


def test_only_unclear_replies_are_asked_again_and_accuracy_keeps_its_meaning(data, tmp_path):
    model = Scripted(script)
    plain = assess(evaluated("exam", data, model, tmp_path, method="written"))
    assert "--ask-again" in plain.warnings[0]
    assert [value(plain, f"accuracy{each}") for each in ("_at_least", "", "_at_most")] == [
        0.25,
        0.25,
        0.75,
    ]

    again = assess(evaluated("exam", data, model, tmp_path, method="written", ask_again=True))
    chosen, stated = model.asked[4:]
    assert chosen.continuations == ("A", "B")
    assert chosen.prompt.plain().endswith(
        "passo passo\n\nIl colore del prato.\n\nQuindi la risposta è "
    )
    assert (stated.verb, "47" in stated.prompt.plain()) == ("generate", False)
    assert (value(again, "accuracy"), value(again, "accuracy_asked_again")) == (0.25, 0.75)


def test_a_server_is_asked_in_writing(data, tmp_path):
    class Served(Scripted):
        capabilities = Capabilities(frozenset({"score", "generate"}), served=True)

    model = Served(script)
    result = assess(evaluated("exam", data, model, tmp_path, method="written", ask_again=True))
    assert {request.verb for request in model.asked} == {"generate"}
    assert value(result, "accuracy_asked_again") == 0.75


def test_another_model_reads_imported_replies_without_the_gold(data, tmp_path):
    reader = tiny.save(tmp_path / "reader", tiny.causal())
    plain = pagella.score("exam", data, data=data, out=tmp_path / "run")
    read = pagella.score("exam", data, data=data, out=tmp_path / "run", reader_model=reader)
    assert read.scores.value[0] == plain.scores.value[0]
    assert read.items.prediction_asked_again[1] in ("A", "B")
    assert "|reader:reader@" in read.scores.signature[0]
    assert pagella.load(tmp_path / "run").scores.evaluation.nunique() == 1

    data.write_text(EXAM.replace("verde,B,,Il", "verde,A,,Il").replace("47", "48"))
    before = {path: path.read_bytes() for path in tmp_path.glob("run/records/*ing.jsonl")}
    pagella.score("exam", data, data=data, out=tmp_path / "run", reader_model=reader)
    after = {path: path.read_bytes() for path in tmp_path.glob("run/records/*ing.jsonl")}
    assert len(before) == 2
    assert {path: text for path, text in after.items() if text} == before  # the same requests
