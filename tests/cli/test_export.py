"""`pagella export` and `pagella.export`: each format, read back by another program."""

import csv
import hashlib
import json
import re
import shutil

import conllu
import jsonschema
import pandas
import pytest
from commands import pagella
from stored import CLASSES, classification, control, exam, exam_file, texts_file, write_table

import pagella as api

GOLD = CLASSES * 4
GUESSES = ["sport"] * 6 + GOLD[6:]


@pytest.fixture
def data(tmp_path):
    return exam_file(tmp_path / "exam.csv", range(1, 21))


@pytest.fixture
def texts(tmp_path):
    return texts_file(tmp_path / "texts.csv", GOLD)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_csv_holds_the_scores_that_show_prints(run, data, tmp_path):
    exam(run, data, range(1, 8))
    path = tmp_path / "new/scores.csv"
    assert pagella("export", run, "--format", "CSV", "--out", path).out == f"{path}\n"
    table, shown = pandas.read_csv(path), pagella("show", run, "--json").json["scores"]
    assert list(table.columns) == list(shown[0])
    assert list(table.value) == pytest.approx([row["value"] for row in shown])
    assert list(table.value[~table.metric.str.startswith("gold_")]) == [0.35] * (len(shown) - 2)
    assert json.loads(table.settings[0]) == shown[0]["settings"] | {"data": "exam.csv"}


def test_csv_items_keep_accents_and_run_no_formula(run, data, out):
    exam(run, data, {1}, method="written", reply="=1+1\rRisposta: {}, perché sì")
    api.export(run, format="csv", out=out, items=True)
    assert out.read_bytes().startswith(b"\xef\xbb\xbf")
    with out.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["correct"] for row in rows] == ["True"] + ["False"] * 19
    assert rows[0]["response"] == "'=1+1\rRisposta: A, perché sì"


def test_latex_has_a_row_for_each_model_and_escapes_names(run, data, out, tmp_path):
    exam(run, data, range(1, 8), name="a_b & 5%\n\\input{x}\r\\end")
    exam(tmp_path / "other", data, range(1, 11), limit=20)
    api.export(run, tmp_path / "other", format="latex", out=out)
    lines = out.read_text().splitlines()
    body = lines[lines.index(r"\midrule") + 1 : lines.index(r"\bottomrule")]
    name = r"a\_b \& 5\% \textbackslash{}input\{x\} \textbackslash{}end"
    # Wilson's interval for 0.35 and 0.5, at a size of 19 and with t = 2.093.
    assert body == [
        *(rf"{name} & \textbf{{0.350}} \\", r" & {\tiny [0.17, 0.59]} \\"),
        *(r"other & \textbf{0.500} \\", r" & {\tiny [0.28, 0.72]} \\"),
        *(r"\midrule", r"n & 20 \\", r"chance & 0.500 \\", r"majority & 1.000 \\"),
    ]
    assert any(api.load(tmp_path / "other").scores.signature[0] in line for line in lines)


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_submission_scores_as_its_run_does(run, texts, out, tmp_path, calibrated):
    classification(run, texts, GUESSES)
    [path] = api.export(run, format="evalita", out=f"{out}/", calibrated=calibrated)
    assert (path.parent, "calibrated" in path.name) == (out, calibrated)
    again = api.score("classify", path, data=texts, out=tmp_path / "again").scores
    assert again.value[0] == api.load(run).scores.value[int(calibrated)]


def test_every_evaluation_gets_a_file_of_its_own(run, texts, data, out, tmp_path):
    other = tmp_path / "other"
    classification(run, texts, GUESSES)
    classification(run, texts, GOLD, limit=6)
    classification(other, texts, GOLD)
    left_out = exam(other, data, {1})
    exported = pagella("export", run, other, "--format", "evalita", "--out", out)
    assert len({path.read_text() for path in out.iterdir()}) == len(exported.out.splitlines()) == 3
    assert str(left_out.folder) in exported.err
    assert "6 of 12 items" in exported.err
    with pytest.warns(UserWarning, match="Left out"):
        api.export(other, format="evalita", out=tmp_path / "one.tsv")
    for file in "one.tsv", "new.tsv":
        refused = pagella("export", run, "--format", "evalita", "--out", tmp_path / file)
        assert (refused.status, "pass a folder" in refused.err) == (2, True)


def test_copies_of_a_run_that_came_to_differ_are_refused(run, data, out, tmp_path):
    evaluation = exam(run, data, {1})
    shutil.copytree(run, tmp_path / "copy")
    assert len(api.export(run, tmp_path / "copy", format="eee", out=tmp_path / "same")) == 2
    records = evaluation.journal(evaluation.stages[0]).path
    records.write_text(records.read_text().replace("-1.0", "-3.0"))
    with pytest.raises(api.InputError, match="would both be written"):
        api.export(run, tmp_path / "copy", format="eee", out=out)
    assert not out.exists()


def test_conllu_holds_each_parse(run, out, tmp_path):
    control(run, 1, parsed=True)
    api.export(run, format="conllu", out=out)
    sentences = conllu.parse(out.read_text())
    assert len({sentence.metadata["sent_id"] for sentence in sentences}) == 60
    control(tmp_path / "unparsed", 1)
    with pytest.raises(api.InputError, match="with a parser"):
        api.export(tmp_path / "unparsed", format="conllu", out=out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--format", "tex"], "did you mean latex?"),
        (["--format", "latex", "--items"], "--items has no effect"),
        (["--format", "csv", "--calibrated"], "--calibrated has no effect"),
        (["--format", "evalita"], "needs a classification task"),
    ],
)
def test_mistakes_are_named_and_write_nothing(run, data, out, options, cause):
    exam(run, data, {1})
    refused = pagella("export", run, "--out", out, *options)
    assert (refused.status, cause in refused.err, out.exists()) == (2, True, False)


@pytest.fixture
def every_kind(run, data, texts, out, tmp_path):
    """Each exported evaluation's aggregate, with its samples' file."""
    exam(run, data, range(1, 8), name="org/model")
    exam(run, data, range(1, 11), name="org/model", method="written")
    exam(tmp_path / "mute", data, {1}, name="../..", method="written", reply="Boh")
    classification(tmp_path / "masked", texts, GUESSES)
    control(tmp_path / "control", 1, parsed=True)
    replies = write_table(tmp_path / "replies.csv", ["response"], [["A"]] * 20)
    api.score("exam", replies, data=data, out=tmp_path / "imported")
    [submission] = api.export(tmp_path / "masked", format="evalita", out=tmp_path / "labels.tsv")
    api.score("classify", submission, data=texts, out=tmp_path / "imported")

    runs = [tmp_path / name for name in ("run", "mute", "masked", "control", "imported")]
    paths = api.export(*runs, format="eee", out=out)
    assert api.export(*runs, format="eee", out=out, items=True) == paths
    assert sorted(paths) == sorted(out.glob("data/*/*/*/*"))
    aggregates = [json.loads(path.read_text()) for path in paths if path.suffix == ".json"]
    return [
        (aggregate, out / aggregate["detailed_evaluation_results"]["file_path"])
        for aggregate in aggregates
    ]


def test_every_eval_ever_validates(every_kind, reference):
    whole, single = (
        jsonschema.Draft7Validator(json.loads((reference / "data/schemas" / name).read_text()))
        for name in ("eval.schema.json", "instance_level_eval.schema.json")
    )
    assert len(every_kind) == 7
    for aggregate, samples in every_kind:
        whole.validate(aggregate)
        for line in samples.read_text().splitlines():
            single.validate(json.loads(line))


def test_every_eval_evers_samples_add_up_to_its_scores(every_kind):
    shares = []
    for aggregate, path in every_kind:
        samples = [json.loads(line) for line in path.read_text().splitlines()]
        about, results = aggregate["detailed_evaluation_results"], aggregate["evaluation_results"]
        assert about["checksum"] == hashlib.sha256(path.read_bytes()).hexdigest()
        assert about["total_rows"] == len(samples)
        assert re.fullmatch(r"[0-9a-f-]{36}_samples\.jsonl", path.name)
        by_id = {result["evaluation_result_id"]: result for result in results}
        assert len(by_id) == len(results)
        assert {sample["evaluation_id"] for sample in samples} == {aggregate["evaluation_id"]}
        [headline] = {sample["evaluation_result_id"] for sample in samples}
        shares.append(sum(sample["evaluation"]["score"] for sample in samples) / len(samples))
        if "macro_f1" not in headline:
            assert by_id[headline]["score_details"]["score"] == pytest.approx(shares[-1])
    assert shares == pytest.approx([0.35, 0.5, 0, 8 / 12, 1 / 3, 1, 8 / 12])

    written = every_kind[1][0]
    assert written["model_info"]["id"] == "org/model"
    configs = [result["metric_config"] for result in written["evaluation_results"]]
    lower = {config["metric_name"] for config in configs if config["lower_is_better"]}
    assert lower == {"unreadable", "cut_off", "wrong_language"}
