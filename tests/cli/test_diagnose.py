"""`pagella diagnose`, on runs in which the weaknesses and the wrong golds were planted."""

import csv
import re
from math import exp
from random import Random

import openpyxl
import pytest
from commands import pagella
from scripted import Scripted, evaluated
from stored import CLASSES, classification, control, exam, exam_file, texts_file, write_table

import pagella as api
from pagella.core.requests import Generated, Scored

SUBJECTS = ["storia", "ortografia", "geografia", "lessico"]
WRONG_GOLDS = [3, 40, 77]  # rows
HEADER = ["domanda", "A", "B", "C", "D", "risposta", "materia"]


def rows(wrong_golds=WRONG_GOLDS):
    """160 questions. The true answer is the option that starts with `giusta`."""
    for row in range(1, 161):
        truth = row // 4 % 4
        options = [f"{'giusta' if n == truth else 'errata'} {row}{n}" for n in range(4)]
        gold = "ABCD"[(truth + (row in wrong_golds)) % 4]
        yield [f"=Quesito {row}?", *options, gold, SUBJECTS[row % 4]]


def model(name, accuracy, weak="", lead=lambda row: 2.0):
    """It knows the rows with a wrong gold. Its mistakes are its own, and never the same twice."""

    def answer(request):
        prompt = request.prompt.plain()
        row, truth = int(re.search(r"Quesito (\d+)", prompt)[1]), re.search(r"(.)\. giusta", prompt)
        chance = 0.3 if SUBJECTS[row % 4] == weak else accuracy
        knows = row in WRONG_GOLDS or Random(f"{name}{row}").random() < chance
        chosen = ("ABCD".index(truth[1]) + (0 if knows else ord(name[0]) % 3 + 1)) % 4
        return Scored(prompt, tuple(-1.0 - lead(row) * (n != chosen) for n in range(4)))

    return Scripted(answer, name=name)


def run_all(folder, data, **options):
    models = [
        model("alfa", 0.95, lead=lambda row: 4.0 if row == 77 else 2.0),
        model("beta", 0.9, weak="ortografia"),
        model("ciro", 0.9),
    ]
    for each in models:
        evaluated("exam", data, each, folder / each.name, **options)
    return models


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    run_all(folder / "runs", write_table(folder / "exam.csv", HEADER, rows()))
    return folder / "runs"


@pytest.fixture(scope="module")
def printed(runs):
    return pagella("diagnose", runs, "--json").json


def score_text(folder, prompt, header, table, keys="", name="run", **options):
    """Score the `response` column of a table, as the replies to a task of the user's."""
    (task := folder / "t.toml").write_text(f'kind = "text"\n{keys}\n[[prompts]]\ntext = "{prompt}"')
    file = write_table(folder / f"{name}.csv", header, table)
    api.score(task, file, data=file, out=folder / "runs" / name, model=name, **options)
    return folder / "runs"


def test_a_weak_spot_is_found_in_a_column_that_nobody_named(runs, printed):
    [spot] = printed["weak_spots"]
    items = api.load(runs / "beta").items
    inside = items.row % 4 == 1
    assert (spot["name"], spot["slice"], spot["n"]) == ("beta", {"materia": "ortografia"}, 40)
    expected = items.correct[inside].mean(), items.correct[~inside].mean()
    assert (spot["score"], spot["rest"]) == pytest.approx(expected)
    assert spot["p_rest"] < 0.05 and spot["p_others"] < 0.05
    assert spot["sentence"].startswith("beta is weak on materia “ortografia”: it scores 0.")


def test_the_wrong_golds_are_listed_the_surest_first(runs, printed):
    first, *others = suspects = printed["suspects"]
    assert first["row"] == 77 and sorted(s["row"] for s in suspects) == WRONG_GOLDS
    assert (first["gold"], first["preferred"], first["question"]) == ("A", "D", "=Quesito 77?")
    assert others[0]["probability"] == pytest.approx(1 / (1 + 3 * exp(-2)))
    text = " ".join(pagella("diagnose", runs).out.split())
    assert "Row 77: =Quesito 77? The gold is A (errata 770). All 3 better models answer D" in text
    assert api.diagnose(runs).to_dict() == printed


def test_it_counts_the_items_that_tell_nothing_and_those_that_it_would_take(runs, printed):
    [task] = printed["tasks"]
    correct = api.load(runs).items.pivot(index="row", columns="model", values="correct")
    assert (task["all_right"], task["all_wrong"]) == (
        correct.all(axis=1).sum(),
        (~correct).all(axis=1).sum(),
    )
    assert (task["best"], task["separated"]) == (["alfa", "ciro"], False)
    gaps = correct.alfa.astype(int) - correct.ciro.astype(int)
    # The usual sample size for McNemar's test at 80% power, with the variance under no difference.
    assert task["items_needed"] == pytest.approx(7.85 * (gaps != 0).mean() / gaps.mean() ** 2, 0.1)


@pytest.mark.parametrize("name", ["sospetti.xlsx", "sospetti.csv"])
def test_the_spreadsheet_holds_text_and_replaces_only_itself(runs, tmp_path, name):
    for _ in range(2):
        assert "lists 3 items" in pagella("diagnose", runs, "--out", tmp_path / name).err
    if name.endswith(".csv"):
        [first, *_] = csv.DictReader((tmp_path / name).open(encoding="utf-8-sig", newline=""))
        assert (first["row"], first["question"]) == ("77", "'=Quesito 77?")
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b",77,", b",77,nota"))
    else:
        book = openpyxl.load_workbook(tmp_path / name)
        first = {heading.value: cell for heading, cell, *_ in book.active.columns}
        assert (first["question"].value, first["question"].data_type) == ("=Quesito 77?", "s")
        assert first["options"].value.splitlines()[3] == "D. giusta 773"
        book.active["D2"] = "nota"
        book.save(tmp_path / name)
    for kept in tmp_path / name, runs.parent / "exam.csv":
        before, refused = kept.read_bytes(), pagella("diagnose", runs, "--out", kept)
        assert refused.status == 2 and kept.read_bytes() == before


def test_a_mended_gold_is_scored_again_without_asking(tmp_path):
    data = write_table(tmp_path / "exam.csv", HEADER, rows())
    run_all(tmp_path / "runs", data)
    write_table(data, HEADER, rows(wrong_golds=[40]))
    evaluated("exam", data, alfa := model("alfa", 0), tmp_path / "runs/alfa")
    diagnosis = api.diagnose(tmp_path / "runs")
    assert list(diagnosis.suspects.row) == [40]
    assert "beta, ciro were scored on older data" in " ".join(repr(diagnosis).split())
    assert not any(each.asked for each in [alfa, *run_all(tmp_path / "runs", data)])
    assert "older data" not in repr(api.diagnose(tmp_path / "runs"))


def test_a_run_stored_without_its_categories_gains_them_in_place(tmp_path):
    data = write_table(tmp_path / "exam.csv", HEADER, rows())
    stored = evaluated("exam", data, model("beta", 0.9, "lessico"), tmp_path / "run")
    (stored.folder / "categories.json").unlink()
    assert "stored these runs without materia" in repr(api.diagnose(tmp_path / "run"))
    assert evaluated("exam", data, model("beta", 0), tmp_path / "run").folder == stored.folder
    diagnosis = api.diagnose(tmp_path / "run")
    assert list(diagnosis.weak_spots.slice) == [{"materia": "lessico"}]
    assert "One run cannot tell a wrong gold" in repr(diagnosis) and diagnosis.suspects.empty


def test_models_that_share_a_habit_are_no_evidence(tmp_path):
    """Always A is right on three questions of five, and would doubt all the others."""
    table = [[f"Quesito {n}?", *"wxyz", "AAABC"[n % 5], ""] for n in range(100)]
    data = write_table(tmp_path / "exam.csv", HEADER, table)
    for name in "abcde":
        always = Scripted(lambda request: Scored("", (-1.0, -3.0, -3.0, -3.0)), name=name)
        evaluated("exam", data, always, tmp_path / "runs" / name)
    diagnosis = api.diagnose(tmp_path / "runs")
    assert diagnosis.suspects.empty and "too few or too weak" in repr(diagnosis)
    expected = "a answers A to 100% of the 100 items, though it is the gold of 60%."
    assert expected in list(diagnosis.failures.sentence)


def test_duplicates_are_found_whatever_the_order_of_their_options(tmp_path):
    table = [
        ["Capitale?", "Roma", "Bari", "A"],
        ["Fiume?", "Po", "Adda", "A"],
        ["Capitale? ", "Bari", "Roma", "B"],
        ["Fiume?", "Adda", "Po", "A"],
        ["Fiume?", "Po", "Arno", "B"],
    ]
    data = write_table(tmp_path / "exam.csv", ["domanda", "A", "B", "risposta"], table)
    evaluated("exam", data, Scripted(lambda _: Scored("", (-1.0, -2.0))), tmp_path / "run")
    suspects = api.diagnose(tmp_path / "run").suspects
    assert list(zip(suspects.row, suspects.reason, suspects.same_as, strict=True)) == [
        (2, "different golds", [4]),
        (4, "different golds", [2]),
        (3, "duplicate", [1]),
    ]
    assert suspects.evidence[0] == "Row 4 asks the same, and its gold is A (Adda)."


def test_written_answers_agree_by_value_and_their_failures_are_named(tmp_path):
    table = [[f"Quanto fa {n} più {n}?", 2 * n + (n == 7)] for n in range(40)]
    data = write_table(tmp_path / "exam.csv", ["domanda", "risposta"], table)
    for name, form in ("a", "{}"), ("b", "Fa {},0."):

        def answer(request, name=name, form=form):
            n = int(re.search(r"fa (\d+)", request.prompt.plain())[1])
            if name == "b" and n >= 34:
                return Generated("", "Vediamo un", cut_off=n >= 36)
            return Generated("", form.format(2 * n))

        evaluated("exam", data, Scripted(answer, name=name), tmp_path / name, method="written")
    diagnosis = api.diagnose(tmp_path / "a", tmp_path / "b")
    assert diagnosis.suspects[["row", "gold", "preferred"]].to_numpy().tolist() == [[8, "15", "14"]]
    assert list(diagnosis.failures.kind) == ["cut off", "unreadable"]
    assert diagnosis.failures.sentence[0].startswith("Of b's 7 wrong answers, 4 were cut off")


def test_a_classifier_has_its_classes_as_slices(tmp_path):
    truth = CLASSES * 30
    data = texts_file(tmp_path / "texts.csv", ["cucina", *truth[1:]])
    classification(tmp_path / "a", data, truth)
    classification(
        tmp_path / "b", data, [n.replace("musica", "sport") for n in truth[:70]] + truth[70:]
    )
    diagnosis = api.diagnose(tmp_path / "a", tmp_path / "b")
    assert diagnosis.weak_spots.sentence[0].startswith("b is weak on the class “musica”")
    assert diagnosis.suspects[["row", "preferred"]].to_numpy().tolist() == [[1, "sport"]]


@pytest.mark.parametrize("metric", ["chrf", "token_f1"])
def test_a_score_that_is_not_right_or_wrong_has_weak_spots(tmp_path, metric):
    (task := tmp_path / "t.toml").write_text(
        f'kind = "text"\ngold = "g"\nmetrics = ["{metric}"]\n[[prompts]]\ntext = "{{q}}"'
    )
    table = [[f"q{n}", f"il gatto dorme da {n} ore", SUBJECTS[n % 4]] for n in range(60)]
    data = write_table(tmp_path / "t.csv", ["q", "g", "tema"], table)
    replies = [[g[: 8 + n % 3] if tema == "storia" else g] for n, (_, g, tema) in enumerate(table)]
    file = write_table(tmp_path / "replies.csv", ["response"], replies)
    api.score(task, file, data=data, out=tmp_path / "plain")
    sliced = api.score(task, file, data=data, out=tmp_path / "sliced", by="tema").scores
    [spot] = api.diagnose(tmp_path / "plain").weak_spots.itertuples()
    assert spot.score == pytest.approx(sliced.value[sliced.slice == spot.slice].item())
    assert (spot.slice, spot.metric) == ({"tema": "storia"}, metric)


def test_a_trial_does_not_cut_the_others_items_and_an_audit_is_no_task(tmp_path):
    data = exam_file(tmp_path / "exam.csv", range(120))
    for name, right, limit in ("a", 110, None), ("b", 60, None), ("c", 120, 5):
        exam(tmp_path / "runs" / name, data, range(right), limit=limit)
    control(tmp_path / "runs/a", 1)
    task = api.diagnose(tmp_path / "runs").tasks.set_index("task").loc["exam"]
    assert (task.n, task.all_right, task.all_wrong, task.separated) == (120, 60, 10, True)
    exam(tmp_path / "audit", data, (), limit=5, audit="order")
    assert "no scores to diagnose" in pagella("diagnose", tmp_path / "audit").err


@pytest.mark.parametrize("best", ["alfa", "zeta"])
def test_a_run_that_has_no_partial_mark_is_compared_with_those_that_do(tmp_path, best):
    for name, marks in ("beta", [1, 0.5, 0]), ("ciro", [0, 0.5, 0]), (best, [1, 1, 1]):
        table = [[f"q{n}", marks[n % 3]] for n in range(12)]
        runs = score_text(tmp_path, "{q}", ["q", "voto"], table, name=name, column="mark=voto")
    [task] = api.diagnose(runs).to_dict()["tasks"]
    assert (len(task["runs"]), task["best"]) == (3, [best, "beta"]) and "all_right" not in task


def test_a_run_of_another_scorer_is_named_and_then_none_leads(tmp_path):
    for name, step, right in ("alfa", 1, "sì no"), ("beta", 2, "sì"), ("ciro", 3, "sì"):
        (tmp_path / "marks.py").write_text(f"def f(reply, row): return reply in {right!r}", "utf-8")
        scorer = f"{tmp_path / 'marks.py'}:f"
        table = [[f"q{n}", "no" if n % step else "sì"] for n in range(12)]
        runs = score_text(tmp_path, "{q}", ["q", "response"], table, name=name, scorer=scorer)
    [task] = api.diagnose(runs).to_dict()["tasks"]
    assert task["runs"] == ["beta", "ciro"] and "best" not in task
    assert task["notes"][0].startswith("alfa is left out, having another scorer")


def test_a_trial_checks_only_the_golds_that_it_has(runs, tmp_path):
    evaluated("exam", runs.parent / "exam.csv", model("dino", 1), tmp_path / "dino", limit=30)
    assert "Only 30 of the 160 golds could be" in repr(api.diagnose(runs / "alfa", tmp_path))


def test_two_models_cannot_check_the_gold_of_true_or_false(tmp_path):
    table = [[f"Quesito {n}?", *"wxyz", "ABCD"[n % 4]] for n in range(80)]
    table += [[f"Frase {n}.", *[""] * 4, ["vero", "falso"][n % 2]] for n in range(20)]
    data = write_table(tmp_path / "exam.csv", HEADER[:-1], table)
    other = dict(zip([*"ABCD", "vero", "falso"], [*"BCDA", "falso", "vero"], strict=True))
    for name, slip in ("a", 0), ("b", 2):
        replies = [[other[row[5]] if n % 5 == slip else row[5]] for n, row in enumerate(table)]
        file = write_table(tmp_path / "replies.csv", ["response"], replies)
        api.score("exam", file, data=data, out=tmp_path / "runs" / name, model=name)
    note = "Only 80 of the 100 golds could be checked against a, b, and none of those is in doubt."
    assert api.diagnose(tmp_path / "runs").tasks.notes[0][-1].startswith(note)


def test_a_column_that_the_prompt_shows_is_part_of_the_question_even_as_a_slice(tmp_path):
    table = [["amare", "presente", "amo", "amo"], *[["amare", "futuro", "amerò", "amo"]] * 2]
    header, prompt = ["verbo", "tempo", "forma", "response"], "Coniuga {verbo} al {tempo}."
    runs = score_text(tmp_path, prompt, header, table, 'gold = "forma"', by="tempo")
    suspects = api.diagnose(runs).suspects[["row", "reason", "question"]]
    assert suspects.to_numpy().tolist() == [[3, "duplicate", "amare\nfuturo"]]


@pytest.mark.parametrize(("metric", "conflicts"), [("accuracy", [9, 10, 11, 12]), ("token_f1", [])])
def test_golds_differ_only_if_each_would_be_a_wrong_reply(tmp_path, metric, conflicts):
    pairs = [("Roma", "roma"), ("1000", "1.000"), ("2,5", "2.5"), ("V", "Vero")]
    pairs += [("Roma", "Bari"), ("V", "Falso")]
    table = [[f"q{n}", gold, gold] for n, pair in enumerate(pairs) for gold in pair]
    keys = f'gold = "g"\nmetrics = ["{metric}"]'
    found = api.diagnose(score_text(tmp_path, "{q}", ["q", "g", "response"], table, keys)).suspects
    assert list(found.row[found.reason == "different golds"]) == conflicts
    assert list(found.row[found.reason == "duplicate"])[:4] == [2, 4, 6, 8]


def classified(folder, column="fonte"):
    """Two systems' stars. Row 1 has a wrong gold, and b misses most of the class 3."""
    truth = list("12345") * 12
    table = [[f"Testo {n}", star if n else "2", "xy"[n // 30]] for n, star in enumerate(truth)]
    data = write_table(folder / "texts.csv", ["text", "class", column], table)
    for name, missed in ("a", 0), ("b", 50):
        stars = [["4" if star == "3" and n < missed else star] for n, star in enumerate(truth)]
        file = write_table(folder / "stars.csv", ["prediction"], stars)
        out = folder / "runs" / name
        api.score("classify", file, data=data, out=out, model=name, column="label=class")
    return api.diagnose(folder / "runs")


def test_the_classes_of_imported_predictions_have_no_words(tmp_path):
    diagnosis = classified(tmp_path)
    assert diagnosis.weak_spots.sentence[0].startswith("b is weak on the class “3”:")
    assert diagnosis.suspects.options[0] == list("12345")
    assert "The gold is 2. Both better models answer 1." in repr(diagnosis)


def test_a_column_named_label_is_a_column_like_any_other(tmp_path):
    table = [[*row, "xy"[n // 80]] for n, row in enumerate(rows())]
    data = write_table(tmp_path / "exam.csv", [*HEADER[:-1], "class", "label"], table)
    for each, by in (model("alfa", 0.95), "label"), (model("beta", 0.95, "storia"), None):
        evaluated("exam", data, each, tmp_path / "exams" / each.name, by=by, column="gold=risposta")
    diagnosis = api.diagnose(tmp_path / "exams")
    assert sorted(diagnosis.suspects.row) == WRONG_GOLDS and diagnosis.tasks.n[0] == 160
    assert list(diagnosis.weak_spots.slice) == [{"class": "storia"}]
    assert not api.compare(tmp_path / "exams/alfa", tmp_path / "exams/beta").drift.empty
    assert list(classified(tmp_path, "label").weak_spots.slice) == [{"class": "3"}]
