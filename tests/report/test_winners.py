"""Runs from which a wrong score or winner could be concluded, and the right conclusion."""

import html
import json
import re
from dataclasses import replace

import pytest
import tiny
from commands import pagella as command
from huggingface_hub import ModelCard
from scripted import Scripted, evaluated
from stored import CLASSES, classification, exam, exam_file, write_table

import pagella
from pagella.core.requests import Generated, Scored
from pagella.store.grades import add_grade, graded

ITALIC = {
    "options": [{letter: f"voce {letter.lower() * 3}"} for letter in "ABCD"],
    "answer": "B",
    "category": "orthography",
    "macro_category": "language capability",
}


def means(*runs, **options):
    ranks = pagella.rank(*runs, raw=True, **options).ranks
    return dict(zip(ranks.model, ranks["mean"].round(6), strict=True))


def markdown(folder, *runs, **options):
    [path] = pagella.export(*runs, format="markdown", out=folder / "table.md", **options)
    return path.read_text("utf-8")


def cells(table, model):
    [row] = [line for line in table.splitlines() if line.startswith(f"| {model} |")]
    return [cell.strip() for cell in row.split("|")[2:-1]]


def report(folder, *runs):
    return html.unescape(pagella.write_report(*runs, out=folder / "r.html").read_text("utf-8"))


def winners(page):
    return re.findall(r"<h2>(.*) is best\.</h2>", page)


def whole(run, metric):
    rows = pagella.load(run).to_dict()["scores"]
    [value] = [row["value"] for row in rows if row["metric"] == metric and not row["slice"]]
    return value


def grade(run, rows, correct, grader):

    [result] = pagella.load(run).results
    for item in (item for item in result.items if item.row in rows):
        add_grade(run, graded(item.key, item.gold, item.response), correct, grader)


def replied(folder, name, replies):
    """A run of written replies to questions whose gold is A."""
    data = exam_file(folder / "exam.csv", range(len(replies)))
    file = write_table(folder / f"{name}.csv", ["response"], [[reply] for reply in replies])
    return pagella.score("exam", file, data=data, out=folder / name).runs[0]


def italic(folder, name, replies):
    rows = (ITALIC | {"question": f"Domanda {n}?", "response": r} for n, r in enumerate(replies))
    (data := folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return pagella.score("italic", data, data=data, out=folder / name).runs[0]


def test_deleting_a_skipped_row_makes_no_second_evaluation(tmp_path):
    data, run = exam_file(tmp_path / "exam.csv", range(10)), tmp_path / "alfa"
    clean = data.read_bytes()
    data.write_bytes(clean + b",Senza risposta?,\r\n")
    first = exam(run, data, range(5))
    assert any("skipped" in warning for warning in pagella.load(run).warnings)
    data.write_bytes(clean)
    assert exam(run, data, range(5)).folder == first.folder
    assert not any("skipped" in warning for warning in pagella.load(run).warnings)
    assert means(run) == {"alfa": 0.5}


def test_an_evaluation_resumes_whatever_its_folder_is_called(tmp_path):
    data, run = exam_file(tmp_path / "exam.csv", range(10)), tmp_path / "alfa"
    renamed = exam(run, data, range(5)).folder.rename(run / "exam-00000000")
    assert exam(run, data, ()).folder == renamed
    assert means(run) == {"alfa": 0.5}


@pytest.mark.parametrize("again", [{"limit": 20}, {"by": "risposta"}, {"group": "domanda"}])
def test_a_task_counts_once_however_often_it_is_held(tmp_path, again):
    first = exam_file(tmp_path / "storia.csv", range(400))
    second = exam_file(tmp_path / "scienze.csv", range(1000, 1400))
    for name, on_first, on_second in ("alfa", 320, 160), ("beta", 224, 300):
        right = {*range(on_first), *range(1000, 1000 + on_second)}
        for data, options in (first, {}), (second, {}), (first, again), (first, {"limit": 100}):
            exam(tmp_path / name, data, right, **options)
    runs = tmp_path / "alfa", tmp_path / "beta"
    assert means(*runs) == {"beta": 0.655, "alfa": 0.6}
    with pytest.warns(UserWarning, match="Left out, since a later or larger"):
        table = markdown(tmp_path, *runs, mean=True)
    assert [cells(table, name)[2][:5] for name in ("beta", "alfa")] == ["0.655", "0.600"]
    assert winners(report(tmp_path, *runs)) == ["beta"]
    assert list(pagella.compare(*runs).differences.dropna(subset="p_holm").n) == [400, 400]


def test_asking_again_does_not_count_a_task_twice(tmp_path):
    data, run = exam_file(tmp_path / "exam.csv", range(20)), tmp_path / "alfa"
    exam(run, data, range(15), method="written")
    exam(run, data, range(15), method="written", ask_again=True)
    assert pagella.rank(run).to_dict()["tasks"] == ["exam"]


def test_only_the_mended_key_counts_until_the_old_one_is_asked_for_again(tmp_path):
    def score(golds):
        rows = [[f"Qual è il quesito {n}?\nA. sì\nB. no", gold] for n, gold in enumerate(golds)]
        data = write_table(tmp_path / "exam.csv", ["domanda", "risposta"], rows)
        exam(tmp_path / "alfa", data, range(100))
        exam(tmp_path / "beta", data, range(30, 100))
        return means(tmp_path / "alfa", tmp_path / "beta")

    assert score("B" * 30 + "A" * 70) == {"beta": 1.0, "alfa": 0.7}
    assert score("A" * 100) == {"alfa": 1.0, "beta": 0.7}
    assert score("B" * 100) == {"beta": 0.3, "alfa": 0.0}  # which shares no item with the last
    assert score("A" * 100) == {"alfa": 1.0, "beta": 0.7}


def test_a_trial_on_newer_data_leaves_the_larger_score_and_marks_it(tmp_path):
    run = tmp_path / "alfa"
    exam(run, exam_file(tmp_path / "exam.csv", range(100)), range(80))
    exam(run, exam_file(tmp_path / "exam.csv", range(101)), range(80), limit=10)
    [row] = pagella.load(run).to_dict()["table"]
    assert (row["value"], row["marks"]) == (0.8, ["on older data than a later trial"])
    assert "older data" in command("show", run).err


def test_seeds_do_not_narrow_a_mean(tmp_path):
    data = exam_file(tmp_path / "exam.csv", range(37), lambda n: f"Brano {n // 8}.")
    for seed in range(4):
        exam(tmp_path / "alfa", data, range(24), seed=seed)
    table = markdown(tmp_path, tmp_path / "alfa", mean=True)
    shown = re.findall(r"0\.649 \[.*?\]", table)
    assert len(shown) == 5 and len(set(shown)) == 1


@pytest.mark.parametrize("on_all", [1, 2])
def test_the_best_model_wins_everywhere_though_others_had_a_sample(tmp_path, on_all):
    data = exam_file(tmp_path / "exam.csv", range(300))
    skills = {"alfa": 280, "beta": 200, "gamma": 100, "delta": 30}
    names = ["alfa", "delta"][:on_all]
    for name in [*names, "beta", "gamma"]:
        exam(tmp_path / name, data, range(skills[name]), limit=None if name in names else 100)
    assert winners(report(tmp_path, tmp_path)) == ["alfa"]
    assert pagella.rank(tmp_path).ranks.model[0] == "alfa"


def test_a_small_trial_gets_no_rank_and_is_named(tmp_path):
    data = exam_file(tmp_path / "exam.csv", range(400))
    exam(tmp_path / "alfa", data, range(300))
    exam(tmp_path / "beta", data, range(250))
    exam(tmp_path / "prova", data, range(400), limit=5)
    assert means(tmp_path) == {"alfa": 0.75, "beta": 0.625}
    assert any("prova has no rank" in warning for warning in pagella.rank(tmp_path).warnings)


def test_cards_ranks_and_tests_agree_on_ten_passages(tmp_path):
    data = exam_file(tmp_path / "exam.csv", range(200), lambda n: f"Brano {n // 20}.")
    for name, right in ("alfa", 15), ("beta", 14):
        exam(tmp_path / name, data, {n for n in range(200) if n % 20 < right + n // 20 % 2})
    card = pagella.load(tmp_path / "alfa").scores.iloc[0]
    first = pagella.rank(tmp_path, raw=True).ranks.iloc[0]
    assert (first["mean"], first.low, first.high) == pytest.approx((0.775, card.low, card.high))
    tested = pagella.compare(tmp_path / "beta", tmp_path / "alfa").differences.iloc[0]
    assert (tested.verdict, first.rank_high) == ("better", 1)


def test_a_corrected_scorer_decides_the_ranks_and_the_official_figure_stays(tmp_path):
    wordy = italic(tmp_path, "wordy", [f"La risposta corretta è {x}." for x in "B" * 85 + "C" * 15])
    bare = italic(tmp_path, "bare", "B" * 42 + "C" * 58)
    assert means(wordy, bare) == {"wordy": 0.85, "bare": 0.42}
    assert winners(report(tmp_path, wordy, bare)) == ["wordy"]
    assert means(wordy, bare, metric="accuracy") == {"bare": 0.42, "wordy": 0.0}
    table = markdown(tmp_path, wordy, bare)
    assert "(accuracy, official, " in table and "**0.420**" not in table
    assert [cell.split()[0] for cell in cells(table, "wordy")] == ["**0.850**", "0.000"]


def test_italics_script_reads_the_reply_and_not_the_thought(tmp_path):
    replies = [f"<think>Devo pensarci.</think>{letter}" for letter in "B" * 28 + "D" * 12]
    assert whole(italic(tmp_path, "thinker", replies), "accuracy") == 0.7


def test_peoples_grades_decide_ranks_tests_and_tables(tmp_path):
    alfa = replied(tmp_path, "alfa", ["A"] * 10 + ["Direi proprio quella lì."] * 20)
    beta = replied(tmp_path, "beta", ["A"] * 15 + ["B"] * 15)
    for grader in "prima", "seconda":
        grade(alfa, range(11, 31), True, grader)
    assert means(alfa, beta) == {"alfa": 1.0, "beta": 0.5}
    tested = pagella.compare(beta, alfa).differences.iloc[0]
    assert (tested.metric, tested.b, tested.verdict) == ("accuracy_reviewed", 1.0, "better")
    assert [c.split()[0] for c in cells(markdown(tmp_path, alfa, beta), "alfa")] == [
        "**1.000**",
        "0.333",
    ]


def test_no_winner_is_clear_that_the_ungraded_replies_could_overturn(tmp_path):
    replies = ["A"] * 10 + ["Direi proprio quella lì."] * 20
    alfa, beta = (replied(tmp_path, name, replies) for name in ("alfa", "beta"))
    grade(alfa, range(11, 31), True, "prima")
    ranking = pagella.rank(alfa, beta)
    assert list(ranking.ranks["mean"].round(2)) == [1.0, -0.33] and ranking.winner is None
    tested = pagella.compare(beta, alfa).differences.iloc[0]
    assert "until the doubtful replies are graded" in tested.verdict and tested.low <= 0
    grade(beta, range(11, 31), False, "prima")
    assert pagella.rank(alfa, beta).winner == "alfa"


@pytest.mark.parametrize(
    ("grades", "expected"),
    [((True, True, False), 1), ((False, False, True), 0), ((False, True), 0)],
)
def test_the_majority_of_graders_counts_and_in_a_tie_the_automatic_mark(tmp_path, grades, expected):
    run = replied(tmp_path, "alfa", ["Direi proprio quella lì."])
    for number, correct in enumerate(grades):
        grade(run, [1], correct, f"docente {number}")
    assert whole(run, "accuracy_reviewed") == expected


def test_two_trainings_are_two_curves_with_names_that_tell_them_apart(tmp_path):
    data = exam_file(tmp_path / "exam.csv", range(40))
    for training, skill in ("lr-high", 1), ("lr-low", 2):
        for step in 5, 10:
            name = f"/data/{training}/checkpoint-{step}"
            exam(tmp_path / f"{training}{step}", data, range(skill * step), name=name)
    page = report(tmp_path, tmp_path)
    curves = page.partition('id="curves"')[2].partition("</section>")[0]
    assert "lr-high/checkpoint-*" in curves and "lr-low/checkpoint-*" in curves
    assert len(set(re.findall(r"<code>(pagella:.*?)</code>", page))) == 4
    assert "/data" not in page and "lr-low/checkpoint-10" in command("rank", tmp_path).out


def test_a_perfect_classifier_is_perfect_on_a_slice_that_lacks_a_class(tmp_path):
    golds = [*CLASSES, *CLASSES[:2]] * 4
    rows = [
        [f"Perché testo {n}", gold, "nord" if n % 5 < 3 else "sud"] for n, gold in enumerate(golds)
    ]
    data = write_table(tmp_path / "texts.csv", ["text", "label", "zona"], rows)
    classification(tmp_path / "alfa", data, golds, by="zona")
    scores = pagella.load(tmp_path / "alfa").scores.query("metric == 'macro_f1'")
    assert list(scores.value) == [1.0, 1.0, 1.0]


def test_letter_case_and_spaces_make_no_other_slice(tmp_path):
    subjects = [
        "geografia",
        "GEOGRAFIA",
        "geografia",
        "storia  antica",
        "Storia antica",
        "storia antica",
    ]
    rows = [[f"Il quesito {n}?\nA. sì\nB. no", "A", subject] for n, subject in enumerate(subjects)]
    data = write_table(tmp_path / "exam.csv", ["domanda", "risposta", "materia"], rows)
    exam(tmp_path / "alfa", data, range(2), by="materia")
    rows = pagella.load(tmp_path / "alfa").scores.query("metric == 'accuracy'").itertuples()
    sizes = {row.slice["materia"]: row.n for row in rows if "materia" in row.slice}
    assert list(sizes.values()) == [3, 3] and "geografia" in sizes


@pytest.mark.parametrize(
    ("output", "options", "caveat"),
    [
        (Generated("", "Dunque", cut_off=True), {"method": "written"}, "replies were cut off"),
        (Scored("", (-1.0, -2.0), truncated=True), {"shots": 8}, "had fewer shots"),
    ],
)
def test_a_caveat_travels_with_its_score(tmp_path, output, options, caveat):
    data, run = exam_file(tmp_path / "exam.csv", range(20)), tmp_path / "alfa"
    evaluated("exam", data, Scripted(lambda _: replace(output), name="alfa"), run, **options)
    table = markdown(tmp_path, run)
    assert cells(table, "alfa")[0].endswith("ᵃ") and re.search(f"Marks: a: .*{caveat}", table)
    [card] = pagella.export(run, format="model-card", out=tmp_path / "README.md")
    assert caveat in ModelCard.load(card).data.eval_results[0].dataset_args["caveats"]
    [latex] = pagella.export(run, format="latex", out=tmp_path / "table.tex")
    assert caveat in latex.read_text().partition(r"\end{tabular}")[2]


def test_a_signature_names_the_chat_template_that_was_used(tmp_path):
    data, endings = exam_file(tmp_path / "exam.csv", range(2)), {}
    for name, template in ("with", tiny.CHAT), ("without", None):
        tiny.save(tmp_path / name, tiny.causal(), tiny.tokenizer(chat_template=template))
        options = {"data": data, "out": tmp_path / f"run-{name}"}
        written = pagella.run("exam", tmp_path / name, method="written", max_tokens=2, **options)
        endings[name] = written.scores.signature[0].rpartition("|")[2]
    assert re.fullmatch("chat_template:[0-9a-f]{8}", endings["with"])
    assert endings["without"] == "chat_template:none"
    assert "template" not in pagella.run("exam", tmp_path / name, **options).scores.signature[0]


@pytest.fixture
def two_with_trials(tmp_path):
    """alfa is better on all the items, and beta in the trials, which are in writing."""

    def make(limit, **options):
        data = exam_file(tmp_path / "exam.csv", range(400))
        for name, right, in_writing in ("alfa", 320, 0), ("beta", 240, 400):
            exam(tmp_path / name, data, range(right), **(options if name == "beta" else {}))
            exam(tmp_path / name, data, range(in_writing), method="written", limit=limit)
        return data

    return make


def test_a_run_that_gets_no_rank_has_no_say_in_which_way_counts(tmp_path, two_with_trials):
    exam(tmp_path / "prova", two_with_trials(100), (), method="written", limit=5)
    assert means(tmp_path) == {"alfa": 0.8, "beta": 0.6}


def test_trials_that_were_asked_alike_do_not_stand_for_the_task(tmp_path, two_with_trials):
    two_with_trials(20, chat=True)
    first = pagella.compare(tmp_path / "alfa", tmp_path / "beta").differences.iloc[0]
    assert (first.n, first.verdict, pagella.rank(tmp_path).winner) == (400, "worse", "alfa")


def test_samples_of_two_files_with_one_name_are_two_tasks(tmp_path):
    for folder, start in ("x", 0), ("y", 1000):
        (tmp_path / folder).mkdir()
        data = exam_file(tmp_path / folder / "test.csv", range(start, start + 40))
        exam(tmp_path / "alfa", data, range(40), limit=10)
    assert means(tmp_path / "alfa") == {"alfa": 0.5}


def test_runs_of_samples_take_no_task_from_as_many_full_ones(tmp_path):
    first = exam_file(tmp_path / "storia.csv", range(200))
    second = exam_file(tmp_path / "scienze.csv", range(1000, 1200))
    for name, right in ("alfa", range(200)), ("beta", [*range(150), *range(1000, 1200)]):
        for data in first, second:
            exam(tmp_path / name, data, right)
        exam(tmp_path / f"prova-{name}", first, (), limit=100)
    assert means(tmp_path) == {"beta": 0.875, "alfa": 0.5}
