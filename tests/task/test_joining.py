"""A file of predictions is taken at its word on which item a row is for, and on how it ended."""

import json

import pytest

import pagella
from pagella import InputError

HEADER = "id,domanda,A,B,C,D,risposta\n"
QUESTIONS = ["Quanto fa 1+1?", "Quanto fa 1+2?", "Quanto fa 2+1?", "Quanto fa 2+2?"]


def exam(ids):
    rows = zip(ids, QUESTIONS, "ABCD", strict=True)
    return HEADER + "".join(f"{id},{question},w,x,y,z,{gold}\n" for id, question, gold in rows)


def replies(header, *columns, order=(2, 3, 0, 1)):
    rows = list(zip(*columns, "ABCD", strict=True))
    return f"{header},response\n" + "".join(",".join(rows[n]) + "\n" for n in order)


@pytest.fixture
def score(tmp_path):
    def score(data, predictions, task="exam", name="replies.csv", **options):
        (tmp_path / "data.csv").write_text(data)
        (tmp_path / name).write_text(predictions)
        files = {"data": tmp_path / "data.csv", "out": tmp_path / "run"}
        return pagella.score(task, tmp_path / name, **files, **options)

    return score


@pytest.mark.parametrize("ids", ["1212", "1213"])
@pytest.mark.parametrize("name", ["domanda", "Question"])
def test_the_question_tells_repeated_ids_apart(score, ids, name):
    assert score(exam(ids), replies(f"id,{name}", ids, QUESTIONS)).items.correct.all()


@pytest.mark.parametrize("ids", ["1212", "1213"])
def test_repeated_ids_alone_are_refused(score, ids):
    with pytest.raises(InputError, match=r"Rows 1, 3 of .* have the same id, '1'"):
        score(exam(ids), replies("id", ids))


@pytest.mark.parametrize("name", ["custom_id", "Custom ID", "sampleId", "key", "riferimento"])
@pytest.mark.parametrize("ids", ["1234", "abcd"])
@pytest.mark.parametrize("data_column", ["id", "numero"])
def test_a_column_that_holds_the_datas_ids_is_the_id(score, name, ids, data_column):
    results = score(exam(ids).replace("id", data_column, 1), replies(name, ids))
    assert results.items.correct.all()
    assert not any("position" in warning for warning in results.warnings)


def test_the_results_of_a_batch_are_read_as_they_are(score):
    def line(id, content, reason):
        choice = {"message": {"content": content}, "finish_reason": reason}
        fields = {"id": f"batch_req_{id}x", "custom_id": id}
        return json.dumps(fields | {"response": {"body": {"choices": [choice]}}}) + "\n"

    lines = line("q2", "Parto da 3 per 4, cioè 12", "length") + line("q1", "Risposta: 7", "stop")
    results = score("id,domanda,risposta\nq1,Quanto?,7\nq2,E poi?,12\n", lines, name="out.jsonl")
    assert list(results.items.correct) == [True, False]


def test_ids_that_the_data_lacks_are_no_reason_to_match_by_position(score):
    predictions = replies("custom_id", [f"request-{n}" for n in "1234"])
    with pytest.raises(InputError, match="4 unknown ids"):
        score(exam("abcd"), predictions)
    without_ids = "\n".join(line.partition(",")[2] for line in exam("abcd").splitlines())
    with pytest.raises(InputError, match="not in the order of its custom_id"):
        score(without_ids, predictions)


def test_a_logged_prompt_checks_a_match_by_position(score):
    prompts = [f"Rispondi. {question} A. w B. x" for question in QUESTIONS]
    assert score(exam("1234"), replies("prompt", prompts, order=range(4))).items.correct.all()
    with pytest.raises(InputError, match="prompt has another item's text in row 1, 2, 3, 4"):
        score(exam("1234"), replies("prompt", prompts))


def test_an_id_that_the_question_contradicts_is_refused(score):
    swapped = [QUESTIONS[1], QUESTIONS[0], *QUESTIONS[2:]]
    with pytest.raises(InputError, match="another domanda than the data in row 1, 2"):
        score(exam("1234"), replies("id,domanda", "1234", swapped))


@pytest.mark.parametrize("ids", ["id", "riga"])
def test_workings_that_differ_stop_nothing(score, ids):
    data = "id,domanda,svolgimento,risposta\n1,2+2?,somma,4\n2,3*3?,prodotto,9\n3,8/4?,quoto,2\n"
    predictions = f"{ids},svolgimento,response\n1,conto,4\n2,tabellina,9\n3,divido,2\n"
    assert score(data, predictions).items.correct.all()


@pytest.mark.parametrize(
    ("column", "reason", "cut_off"),
    [
        *(("finish_reason", word, 1) for word in ("max_tokens", "Length", "MAX_TOKENS")),
        ("stop_reason", "max_tokens", 1),
        ("finishReason", "FinishReason.MAX_TOKENS", 1),
        *(("finish_reason", word, 0) for word in ("stop", "STOP", "end_turn", "", "None")),
    ],
)
def test_a_step_of_a_cut_reply_does_not_count(score, column, reason, cut_off):
    predictions = f"response,{column}\nParto da 3 per 4 = 12 e poi,{reason}\n"
    values = score("domanda,risposta\nQuanto?,12\n", predictions).to_dict()["scores"]
    by_metric = {row["metric"]: row["value"] for row in values if not row["slice"]}
    assert (by_metric["cut_off"], by_metric["accuracy"]) == (cut_off, 1 - cut_off)


def test_replies_that_are_all_empty_are_a_failed_export(score):
    with pytest.raises(InputError, match="response is empty in every row"):
        score(exam("1234"), "id,response\n1,\n2,\n3,\n4,\n")
    cut = "id,response,finish_reason\n" + "".join(f"{id},,length\n" for id in "1234")
    assert score(exam("1234"), cut).scores.value[0] == 0


def test_a_full_stop_or_wide_letters_make_no_new_class(score):
    data = "text,label\nUno,pos.\nDue,\uff50\uff4f\uff53\nTre,neg\n"
    assert score(data, "pred\npos\npos\nNeg.\n", "classify").scores.value[0] == 1


def test_written_classes_need_their_words(score):
    with pytest.raises(InputError, match=r"needs --label NAME=word .*has neg, pos"):
        score("text,label\nSì,pos\nNo,neg\n", "response\npos\nneg\n", "classify", method="written")


def test_a_sample_may_lack_a_predicted_class(score):
    data = "id,text,label\n1,Uno,a\n2,Due,b\n3,Tre,c\n"
    results = score(data, "id,pred\n1,b\n2,c\n3,a\n", "classify", limit=1)
    assert (len(results.items), results.scores.value[0]) == (1, 0)


def test_classes_may_come_under_the_headings_row_and_prediction(score):
    data = "text,label\nUno,a\nDue,b\nTre,b\n"
    results = score(data, "row,prediction\n3,a\n1,a\n2,b\n", "classify")
    assert list(results.items.prediction) == ["a", "b", "a"]
