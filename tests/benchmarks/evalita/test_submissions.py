import pytest
from samples import TEXT_OPTIONS as SAMPLE_OPTIONS
from samples import TEXTS as SAMPLE
from scripted import assess, value

from pagella.core.digests import draw
from pagella.core.errors import InputError
from pagella.report.exports.submission import submission

A, B, C = "595524450503815168", "5014366382", "595524450503815169"
HEADER = "idtwitter\tirony\tsarcasm\n"


def arbitrary(text, word):
    return draw(1, text, word) / 2**31


def predictions(evaluation):
    return "".join(outcome.prediction for outcome in assess(evaluation).items)


def check_round_trip(evalita, write, name, data, options={}, **sample):  # noqa: B006
    evaluation = evalita.run(name, data, evalita.model(arbitrary), **options, **sample)
    actual = assess(evaluation)
    for calibrated, suffix in (False, ""), (True, "_calibrated"):
        scored = evalita.score(name, data, write(*submission(evaluation, calibrated)), **sample)
        assert scored.manifest.settings["method"] == "imported"
        assert scored.manifest.data.warnings == evaluation.manifest.data.warnings
        for score in assess(scored).scores:
            expected = value(actual, score.name + suffix, **score.slice)
            # The classes may be summed in another order.
            assert score.estimate.value == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize(
    "name", ["ironita", "sentipolc", "haspeede-tw", "haspeede2-tweets", "ami", "gxg-di"]
)
def test_scoring_an_export_gives_the_runs_scores(evalita, write, data, name, limit):
    check_round_trip(evalita, write, name, data, limit=limit)


def test_so_it_does_for_own_texts_and_for_ids_that_the_gold_repeats(evalita, write):
    check_round_trip(evalita, write, "classify", SAMPLE, SAMPLE_OPTIONS)
    rows = "".join(f"{n % 3},Testo {n},{n % 2}\n" for n in range(12))
    check_round_trip(evalita, write, "ironita", write("x.csv", f"id,text,irony\n{rows}"))


@pytest.mark.parametrize("name", ["ironita", "sentipolc", "gxg-di"])
def test_so_it_does_on_the_real_test_sets(evalita, write, reference, name):
    check_round_trip(evalita, write, name, reference / "data/evalita")


@pytest.mark.parametrize(
    ("name", "file", "start"),
    [
        ("ironita", "ironita.tsv", f"{HEADER}{A}\t0\t\n"),
        ("sentipolc", "sentipolc.csv", '"1001","0","0","0","0","","","2"\n'),
        ("haspeede-tw", "haspeede-tw.tsv", '11\t"Il bar è chiuso\t0\n'),
        ("haspeede2-news", "haspeede2-news.tsv", "41\tApre il ponte\t0\t\n"),
        ("ami", "ami.tsv", "5001\t0\t0\n"),
        ("gxg-di", "gxg-di.tsv", "1\tM\n"),
    ],
)
def test_an_export_is_in_the_official_format(evalita, data, name, file, start):
    exported, text = submission(evalita.run(name, data))
    assert (exported, text[: len(start)]) == (file, start)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("ironita", f"{HEADER}{C}\t0\t0\n5.014366382E+9\t1.0\t\n{A}\t1\n", "110"),
        ("ironita", f"{A};1\n{B};1.000e+00\n{C};0\n", "110"),
        ("ironita", f"id,irony,prediction\n{A},0,1\n{B},0,1\n{C},1,0\n", "110"),
        ("haspeede2-news", "41\tApre il ponte\t1\n42\tNuovi bus\t0\n", "10"),
        ("haspeede2-news", "42\tNuovi bus\t0\t1\n41\tApre il ponte\t1\t0\n", "10"),
        ("haspeede2-news", "41\t1\t0\n42\t0\t1\n", "10"),
        ("haspeede2-news", "1\tApre il ponte\t1\t\n2\tNuovi bus\t0\t\n", "10"),
        ("gxg-di", "3\tf\n1\tm\n2\tm\n", "MMF"),
    ],
)
def test_submissions_as_systems_write_them(evalita, write, data, name, text, expected):
    assert predictions(evalita.score(name, data, write("run.txt", text))) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(A, 1), (B, 1)], rf"1 missing id \({C}\)"),
        ([(A, 1), (B, 1), (C, 1), (B, 0)], rf"1 repeated id \({B}\)"),
        ([(A, 1), (B, 1), (C, 1), (7, 0), (8, 0)], r"2 unknown ids \(7, 8\)"),
        ([("5,95524E+17", 1), (B, 1), ("5,95524E+17", 1)], "a spreadsheet has rounded"),
        ([(A, 1), (B, 0.7), (C, "")], r"not one of 0, 1 \(row 2\); irony is empty \(row 3\)"),
        ([(A, ""), (B, ""), (C, "")], "no predictions for irony"),
    ],
)
def test_a_faulty_submission_is_told_which(evalita, write, data, rows, message):
    file = write("run.tsv", HEADER + "".join(f"{id}\t{label}\t0\n" for id, label in rows))
    with pytest.raises(InputError, match=message):
        evalita.score("ironita", data, file)


def test_a_submission_for_other_texts_is_warned_of(evalita, write, data):
    file = write("run.tsv", "21\tLA NUOVA PIAZZA URL\t1\n22\tTutta un'altra cosa\t0\n")
    warning = evalita.score("haspeede-fb", data, file).manifest.data.warnings[-1]
    assert warning == "1 row of the data had another text in run.tsv (row 2)."


def test_a_whole_submission_is_scored_on_a_sample(evalita, write, data):
    file = write("run.tsv", f"{HEADER}{A}\t1\t0\n{B}\t1\t0\n{C}\t1\t0\n")
    assert predictions(evalita.score("ironita", data, file, limit=2)) == "11"


def test_subtasks_not_attempted_are_left_out(evalita, write, data):
    def attempt(cells):
        text = "".join(f'"{id}",{cells},"","","2"\n' for id in (1001, 1002, 1003))
        return evalita.score("sentipolc", data, write("run.csv", text))

    evaluation = attempt('"","","","1"')
    result = assess(evaluation)
    assert result.scores[0].estimate.value == 0.25
    assert {figure.slice["subtask"] for figure in [*result.references, *result.tallies]} == {
        "irony"
    }
    assert submission(evaluation)[1].startswith('"1001","","","","1","","","2"\n')
    with pytest.raises(InputError, match="no predictions for oneg"):
        attempt('"1","1","",""')


def test_options_for_models_are_refused(evalita, write, data):
    file = write("run.gold", "1\tF\n2\tF\n3\tM\n")
    with pytest.raises(InputError, match="--label has no effect on outputs made elsewhere"):
        evalita.score("gxg-di", data, file, label="F=lei")
    with pytest.raises(InputError, match="no scores to calibrate"):
        submission(evalita.score("gxg-di", data, file), calibrated=True)


@pytest.mark.parametrize(
    ("run", "official"),
    [
        ("baseline_mfc_ironita2018", 0.333843),
        ("baseline_random_ironita2018", 0.504585),
        ("ironita18_ItaliaNLP_1_c", 0.730698),
    ],
)
def test_ironitas_official_runs_get_their_official_scores(evalita, reference, run, official):
    data = reference / "data/evalita/ironita"
    result = assess(evalita.score("ironita", data, data / "runs" / f"{run}.xlsx"))
    assert value(result, "macro_f1") == pytest.approx(official, abs=5e-7)
