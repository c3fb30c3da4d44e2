"""Several graders on one run: their rights to its files, their agreement, and what counts."""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from urllib.parse import urlsplit

import httpx2
import numpy as np
import pytest
from commands import pagella
from sklearn.metrics import cohen_kappa_score

from pagella import InputError, export, load
from pagella.stats import kappa
from pagella.store.grades import add_grade, current_grades, undo_last_change

DRAW = random.Random(0)
MARKS = {name: [DRAW.random() < 0.6 for _ in range(20)] for name in ("prima", "seconda", "terza")}


def shown(run):
    scores = pagella("show", run, "--json").json["scores"]
    return {(score["metric"], *score["slice"].values()): score for score in scores}


def grade_all(sheet, *names):
    for name in names:
        for row, correct in enumerate(MARKS[name], 1):
            sheet.grade(row, correct, name)


def as_user(number):
    """They may read anything, since Python may be in root's home, but write only as they are."""
    reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    return ["setpriv", f"--reuid={number}", f"--regid={number}", "--groups=4000", *reading]


def test_two_unix_users_grade_at_once(run, sheets):
    """They share a group that is not their own, in a folder that does not pass its group on."""
    if not shutil.which("setpriv") or subprocess.run([*as_user(4001), "true"]).returncode:
        pytest.skip("only root can be two other users")
    os.chown(run, 0, 4000)
    run.chmod(0o770)
    name = sheets()[0].name

    def grade_as(user, grader):
        review = [
            *as_user(user),
            sys.executable,
            "-m",
            "pagella",
            "review",
            ".",
            "--grader",
            grader,
        ]
        with subprocess.Popen(review, cwd=run, stdout=subprocess.PIPE, umask=0o077) as process:
            try:
                process.stdout.readline()
                link = urlsplit(process.stdout.readline().decode().strip())
                both_ready.wait(120)
                headers = {"Authorization": f"Bearer {link.fragment}"}
                with httpx2.Client(headers=headers, trust_env=False) as client:
                    for row, correct in enumerate(MARKS[grader], 1):
                        address = f"http://{link.netloc}/api/sheets/{name}/grades/{row}"
                        # As the page does, for the instant in which the other makes the file.
                        tries = (client.put(address, json={"correct": correct}) for _ in range(20))
                        assert any(response.is_success for response in tries)
            finally:
                process.kill()

    both_ready = Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(grade_as, (4001, 4002), ("prima", "seconda")))
    assert (run / "grades.jsonl").stat().st_mode & 0o777 == 0o660
    kappa = shown(run)["cohen_kappa",]
    assert kappa["n"] == 20
    assert kappa["value"] == pytest.approx(cohen_kappa_score(MARKS["prima"], MARKS["seconda"]))


def test_show_and_the_exports_give_every_grade_and_kappa(run, sheets, tmp_path):
    grade_all(sheets()[0], *MARKS)
    scores = shown(run)
    expected = cohen_kappa_score(MARKS["prima"], MARKS["terza"])
    assert scores["cohen_kappa", "prima and terza"]["value"] == pytest.approx(expected)
    assert scores["graded_right", "terza"]["value"] == sum(MARKS["terza"]) / 20
    printed = pagella("show", run)
    assert "fleiss_kappa" in printed.out and "the graders disagree" in printed.err
    first = pagella("show", run, "--items").lines[0]
    assert first["grades"] == {name: marks[0] for name, marks in MARKS.items()}

    [items] = export(run, format="csv", items=True, out=tmp_path / "items.csv")
    rows = list(csv.DictReader(items.read_text("utf-8-sig").splitlines(keepends=True)))
    assert [row["grade by seconda"] for row in rows] == list(map(str, MARKS["seconda"]))
    for format in ("csv", "markdown", "latex", "eee"):
        files = export(run, format=format, out=f"{tmp_path / format}/")
        assert any("kappa" in file.read_text("utf-8") for file in files), format


def test_a_settlement_counts_and_leaves_kappa_alone(run, sheets):
    [sheet] = sheets()
    grade_all(sheet, "prima", "seconda")
    before = shown(run)
    for disputed in sheet.disagreements("prima"):
        sheet.grade(disputed["row"], True, "prima", "settle")
    grade_all(sheet, "seconda")
    after = shown(run)
    assert after["cohen_kappa",]["value"] == before["cohen_kappa",]["value"]
    either = sum(a or b for a, b in zip(MARKS["prima"], MARKS["seconda"], strict=True))
    assert after["accuracy_reviewed",]["value"] == either / 20
    assert not any("disagree" in warning for warning in load(run).warnings)


def test_released_grades_are_read_with_each_graders_last_word(run, sheets):
    item, gold, reply = sheets()[0].answers[1].graded
    lines = [
        {"item": item, "gold": gold, "reply": reply, "correct": c, "grader": name, "time": "2026"}
        for name, c in [("prima", False), ("seconda", True), ("terza", True), ("prima", False)]
    ]
    (run / "grades.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert shown(run)["accuracy_reviewed",]["value"] == 17 / 20  # two against one


def test_graders_who_never_vary_have_no_kappa_and_are_told_why(run, sheets):
    for name in ("prima", "seconda"):
        sheets()[0].grade(1, True, name)
    assert shown(run)["cohen_kappa",]["value"] is None
    assert "Kappa is undefined" in pagella("show", run).out


def test_fleiss_kappa_on_a_case_worked_by_hand():
    """Pairs agree 1, 1/3, 1/3 and 1 of the time, and half of all grades are right: (⅔ - ½) / ½."""
    counts, metric = kappa.fleiss([[True] * right + [False] * (3 - right) for right in range(4)])
    assert metric.from_counts(counts.sum(axis=0)) == pytest.approx(1 / 3)


@pytest.mark.parametrize("seed", range(10))
def test_cohens_kappa_is_scikit_learns(seed):
    draw = np.random.default_rng(seed)
    grades = draw.random((40, 2)) < draw.uniform(0.2, 0.8, 2)
    counts, metric = kappa.cohen(grades.tolist())
    assert metric.from_counts(counts.sum(axis=0)) == pytest.approx(cohen_kappa_score(*grades.T))


@pytest.mark.parametrize("seed", range(5))
def test_undoing_is_as_if_the_change_had_never_been_made(seed, tmp_path):
    draw, replies, kept = random.Random(seed), [("item", "A", str(n)) for n in range(3)], []
    undone, direct = tmp_path / "undone", tmp_path / "direct"
    undone.mkdir(), direct.mkdir()
    for _ in range(40):
        grader = draw.choice("abc")
        positions = [n for n, change in enumerate(kept) if change[2] == grader]
        if positions and draw.random() < 0.4:
            undo_last_change(undone, grader, replies)
            del kept[positions[-1]]
        else:
            act = draw.choice(["grade", "grade", "settle"])
            kept.append((draw.choice(replies), draw.choice([True, False, None]), grader, act))
            add_grade(undone, *kept[-1])
    for change in kept:
        add_grade(direct, *change)

    def standing(run):
        return {
            reply: [
                (g.grader, g.correct) for g in [*verdicts.grades.values(), verdicts.settlement] if g
            ]
            for reply, verdicts in current_grades(run).items()
        }

    assert standing(undone) == standing(direct)


def test_a_change_that_cannot_be_shown_is_not_undone(tmp_path):
    add_grade(tmp_path, ("item", "A", "reply"), True, "prima")
    with pytest.raises(InputError, match="not under review"):
        undo_last_change(tmp_path, "prima", [])
