"""Each role has one column that fits, or Pagella asks. Two files are joined by what they share."""

import json

import pytest
import tiny
from commands import pagella as command
from scripted import read, requests

import pagella
from pagella import InputError

EXAM = "id,domanda,A,B,C,risposta\nq1,Uno?,x,y,z,B\nq2,Due?,x,y,z,C\nq3,Tre?,x,y,z,A\n"
TEXTS = "id,text,label\n1,Che bello,pos\n2,Che noia,neg\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture
def score(write, tmp_path):
    def score(task, data, predictions, **options):
        files = write(data), write(predictions, "predictions.csv")
        return pagella.score(task, files[1], data=files[0], out=tmp_path / "run", **options)

    return score


def test_two_candidates_for_one_role_are_a_question(write):
    data = write("domanda,A,B,C,risposta,risposta corretta\nUno?,x,y,z,A,B\n")
    with pytest.raises(InputError, match=r"could be the gold: .*--column gold=risposta_corretta"):
        read("exam", data)
    assert read("exam", data, column={"gold": "risposta corretta"}).items[0].gold == ("B",)
    with pytest.raises(InputError, match="could be the passage"):
        read("exam", write("testo,contesto,domanda,risposta\nx,y,Vero?,V\n"))


@pytest.mark.parametrize("other", ["Perché y viene dopo x.", "B", ""])
def test_a_rival_that_does_not_fit_or_differ_is_no_question(write, other):
    dataset = read("exam", write(f"domanda,A,B,C,soluzione,risposta\nUno?,x,y,z,{other},B\n"))
    assert (dataset.columns["gold"], dataset.items[0].gold) == ("risposta", ("B",))


def test_the_card_and_the_dry_run_say_which_column_plays_which_role(write, tmp_path):
    data = write(
        "lettura,domanda,A,B,C,Opzione D,risposta,tabella,vuota\nIl gatto.,Chi?,w,x,y,z,D,1 2 3,\n"
    )
    arguments = ["run", "exam", "-m", tiny.save(tmp_path / "m", tiny.causal()), "--data", data]
    for more in ["--dry-run"], ["--out", tmp_path / "run"]:
        finished = command(*arguments, *more)
        output = " ".join(finished.out.split())
        assert "question: domanda; passage: lettura; gold: risposta" in output
        assert "lettered options: a, b, c, opzione_d. Unused: tabella." in output
        assert "nothing of the column tabella:" in finished.err


@pytest.mark.parametrize(
    ("text", "gold"),
    [
        ("domanda,A,B,risposta\nQ?,Vero,Falso,F", "B"),
        ("domanda,A,B,C,risposta\nQ?,Bari,Pisa,Roma,C - Roma", "C"),
        ("domanda,A,B,risposta\nQ?,x,y,[2]", "B"),
        ("domanda,A),B),risposta\nQ?,x,y,B", "B"),
        ("domanda,Alternativa A,Alternativa B,risposta\nQ?,x,y,B", "B"),
        ("testo,A,B,C,risposta\nQ?,x,y,z,C", "C"),
    ],
)
def test_ordinary_layouts_are_read(write, text, gold):
    dataset = read("exam", write(text))
    [item] = dataset.items
    assert (item.cells["question"][:5], item.gold, dataset.warnings) == ("Q?\nA.", (gold,), [])


def test_nested_json_is_read_as_it_is(write):
    choices = [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]
    arc = write(
        json.dumps({"question": {"stem": "Q?", "choices": choices}, "answerKey": "B"}), "a.jsonl"
    )
    for options in {}, {"column": ["question=question.stem", "options=question.choices"]}:
        assert read("exam", arc, **options).items[0].cells["question"] == "Q?\nA. x\nB. y"
    nested = [
        {"brano": "Il gatto.", "domande": [{"domanda": f"{n}?", "risposta": "V"} for n in "12"]}
    ]
    items = read("exam", write(json.dumps(nested), "b.json")).items
    assert [(item.cells["passage"], item.cells["question"]) for item in items] == [
        ("Il gatto.", "1?"),
        ("Il gatto.", "2?"),
    ]


def test_what_is_no_question_is_skipped_and_named(write):
    rows = ["Uno?,x,y,z,B", "TOTALE,,,,2", "Due?,,,,annullata", "Tre?,,,,-", "domanda,,,,risposta"]
    dataset = read("exam", write("domanda,A,B,C,risposta\n" + "\n".join(rows)), method="written")
    assert [item.row for item in dataset.items] == [1]
    assert [warning[warning.rindex("(") :] for warning in dataset.warnings] == [
        "(row 2).",
        "(rows 3, 4).",
        "(row 5).",
    ]


@pytest.mark.parametrize(
    ("gold", "reply", "right"),
    [
        ("12 cm", "Risposta: 12", True),
        ("12 cm", "Risposta: 13 cm", False),
        ('"2 + 2 = 4\n#### 4"', "Risposta: 4", True),
        ("300", "Risposta: 3 m (300 cm)", True),
        ("un po'", "un pò", False),
    ],
)
def test_golds_as_people_write_them(score, gold, reply, right):
    results = score("exam", f"domanda,risposta\nQuanto?,{gold}\n", f"response\n{reply}\n")
    assert list(results.items.correct) == [right]


@pytest.mark.parametrize(
    "replies",
    [
        "id,response\nq3,A\nq1,B\nq2,C",
        "domanda,response\nTre?,A\nUno?,B\nDue?,C",
        "row,response\n3,A\n1,B\n2,C",
    ],
)
def test_replies_are_joined_by_what_the_files_share(score, replies):
    results = score("exam", EXAM, replies)
    assert (list(results.items.correct), results.warnings) == ([True] * 3, [])


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ("id,response\nq3,A\nq1,B\nq9,C", r"1 missing id \(q2\) and 1 unknown id \(q9\)"),
        ("domanda,response\nTre?,A\nUno?,B\nCinque?,C", "1 missing domanda"),
        ("id,domanda,response\nq1,Tre?,A\nq2,Uno?,B\nq3,Due?,C", "another domanda than the data"),
        ("raw_response\nB\nC\nA", "--column response=NAME"),
        ("response,completion\nB,A\nC,A\nA,A", "could be the response"),
    ],
)
def test_replies_that_do_not_match_are_refused(score, replies, message):
    with pytest.raises(InputError, match=message):
        score("exam", EXAM, replies)


def test_a_join_by_position_is_said_and_a_column_can_be_named(score):
    replies = "raw_response,other\nB,A\nC,A\nA,B"
    first, second = (
        score("exam", EXAM, replies, column=f"response={n}") for n in ("raw_response", "other")
    )
    assert (first.scores.value[0], second.scores.value[0]) == (1, 0)
    assert "matched by position" in first.warnings[0]


def test_spelling_counts_where_it_is_the_question(score):
    data = "domanda,A,B,risposta\nQuale è giusta?,perchè,perché,B\n"
    assert list(score("exam", data, "response\nRisposta: perché\n").items.prediction) == ["B"]
    data = "domanda,risposta\nCome si scrive?,perché\nQuale congiunzione manca?,perché\n"
    assert list(score("exam", data, "response\nperchè\nperchè\n").items.correct) == [False, True]


def test_a_lone_column_of_predictions(score):
    assert score("classify", TEXTS, "pred\npos\npos\n").scores.value[0] == pytest.approx(1 / 3)


def test_cells_that_differ_in_a_join_by_id_are_named_and_stop_nothing(score):
    replies = "id,domanda,A,response\nq1,Altro?,x,B\nq2,Due?,k,C\nq3,Tre?,x,A\n"
    assert sum("had another" in warning for warning in score("exam", EXAM, replies).warnings) == 2


def test_olimpiadi_by_likelihood_has_only_the_rows_that_its_authors_scored(write):
    data = write("domanda,risposta,tipo\nUno? A. 1 B. 2,A,multipla\nDue?,V,vero/falso\n")
    assert [item.row for item in read("olimpiadi", data).items] == [1]
    assert "only the type multipla" in " ".join(read("olimpiadi", data).warnings)
    assert [item.row for item in read("olimpiadi", data, method="written").items] == [1, 2]


def test_the_gold_is_never_scored_against_itself(score, write, tmp_path):
    assert score("classify", TEXTS, "id,label,pred\n1,pos,neg\n2,neg,pos").scores.value[0] == 0
    beside = "id,label,sistema\n1,pos,neg\n2,neg,pos"
    with pytest.raises(InputError, match=r"label may be the gold.*--column prediction=sistema"):
        score("classify", TEXTS, beside)
    assert score("classify", TEXTS, beside, column="prediction=sistema").scores.value[0] == 0
    with pytest.raises(InputError, match="is the gold file"):
        score("classify", TEXTS, TEXTS)
    assert score("classify", TEXTS, TEXTS, column="prediction=label").scores.value[0] == 1
    ironita = "id,text,irony,sarcasm,topic\n1,Bene,1,1,x\n2,Male,0,0,x\n"
    with_zeros = ironita.replace("topic", "topic,pred").replace("x\n", "x,0\n")
    assert score("ironita", ironita, with_zeros).scores.value[0] == pytest.approx(1 / 3)


def test_a_row_skipped_for_its_gold_is_no_unknown_id(score):
    results = score("classify", TEXTS + "3,Mah,\n", "id,label\n1,pos\n2,neg\n3,neg")
    assert results.scores.n[0] == 2
    assert "skipped: label is empty (row 3)" in results.warnings[0]


def test_a_misspelt_option_gets_the_nearest(write):
    with pytest.raises(InputError, match="did you mean --limit"):
        pagella.run("exam", "x", data=write(EXAM), limt=3)


@pytest.mark.parametrize("twice", [["--data", "other.csv"], ["--limit", "2", "--limit=3"]])
def test_an_option_given_twice_is_refused(write, twice):
    finished = command("run", "exam", "-m", "x", "--data", write(EXAM), *twice)
    assert (finished.status, "is given twice" in finished.err) == (2, True)


def test_real_xcopa_and_squad_are_read_or_get_advice_that_works(reference):
    xcopa = requests("exam", reference / "data/xcopa/test.it.jsonl")
    first = json.loads((reference / "data/xcopa/test.it.jsonl").read_text().splitlines()[0])
    assert len(xcopa) == 500
    assert all(first[name] in xcopa[0].prompt.text for name in ("premise", "choice1", "choice2"))
    squad = reference / "data/squad-it"
    with pytest.raises(InputError, match="pass --method written"):
        read("exam", squad)
    items = read("exam", squad, method="written").items
    assert (len(items), all(item.cells["passage"] for item in items)) == (300, True)
    assert "ottobre 1973" in (items[0].accepted or items[0].gold)
