"""`compare --fail-if-worse`."""

import json
from functools import cache

import numpy as np
import pytest
from commands import pagella
from scripted import Scripted, evaluated
from stored import exam, exam_file

from pagella.core.requests import Scored
from pagella.report.gate import clearly_worse
from pagella.stats.intervals import student_p
from pagella.stats.paired import total_p


@pytest.fixture
def sit(tmp_path, monkeypatch):
    """Run one of two exams of 60 questions. The baseline has 50 right on each."""
    monkeypatch.chdir(tmp_path)
    files = {
        n: exam_file(tmp_path / f"{n}.csv", range(60), lambda k, n=n: f"{n} {k}") for n in "ab"
    }

    def run(name, task, right, **options):
        return exam(tmp_path / name, files[task], range(right), **options)

    for task in files:
        run("base", task, 50)
    return run


def gate(*runs):
    finished = pagella("compare", "base", *runs, "--fail-if-worse")
    return finished.status, finished.err


@pytest.mark.parametrize(("right", "status"), [(60, 0), (50, 0), (47, 0), (35, 3)])
def test_only_a_clear_loss_fails(sit, right, status):
    sit("new", "a", 60), sit("new", "b", right)
    assert gate("new")[0] == status
    assert ("new is clearly worse on exam" in gate("new")[1]) == bool(status)
    assert ("new may be worse on exam on b.csv: 0.783 against 0.833" in gate("new")[1]) == (
        right == 47
    )
    assert pagella("compare", "base", "new").status == 0


def test_a_missing_task_fails_and_so_does_a_small_trial_of_it(sit):
    sit("new", "a", 50)
    assert gate("new")[0] == 3 and "new cannot pass on exam on b.csv" in gate("new")[1]
    sit("new", "b", 50, limit=5)
    assert gate("new")[0] == 3 and "only 5 of the baseline's 60 items" in gate("new")[1]
    sit("new", "b", 50)
    assert gate("new")[0] == 0


@pytest.mark.parametrize(("right", "status"), [(0, 3), (47, 0), (60, 0)])
@pytest.mark.parametrize("passages", [3, 6])
def test_a_large_loss_fails_on_too_few_passages_to_swap(sit, tmp_path, right, status, passages):
    """Beside a second task, not even six passages that all lose are significant by swapping."""
    sit("new", "a", 50), sit("new", "b", 50)
    data = exam_file(tmp_path / "c.csv", range(100, 160), lambda n: f"Brano {n % passages}")
    exam(tmp_path / "base", data, range(100, 150))
    exam(tmp_path / "new", data, range(100, 100 + right))
    assert gate("new")[0] == status
    assert ("clearly worse on exam on c.csv" in gate("new")[1]) == bool(status)


def test_every_setup_of_the_baseline_is_gated_but_its_trials(sit):
    sit("new", "a", 50), sit("new", "b", 50)
    sit("base", "a", 50, cue="Direi:", limit=5)
    assert gate("new")[0] == 0
    sit("base", "a", 50, cue="Risposta:")
    assert gate("new")[0] == 3 and "cannot pass on exam on a.csv (cue" in gate("new")[1]
    sit("new", "a", 10, cue="Risposta:")
    assert gate("new")[0] == 3 and "clearly worse on exam on a.csv" in gate("new")[1]


@pytest.mark.parametrize("passages", [1, 2, 3, 5])
def test_equal_models_pass_on_few_passages_too(passages):
    """Each model finds some passages easier than the other does, where there are several."""
    random, groups = np.random.default_rng(passages), np.arange(100) % passages
    skills = random.beta(14, 6, (1000, 2, passages)) if passages > 1 else np.full((1000, 2, 1), 0.7)
    right = random.random((1000, 2, 100)) < skills[..., groups]
    gaps = right[:, 1].astype(float) - right[:, 0]
    assert np.mean([gap.sum() < 0 and student_p(gap, groups) < 0.05 for gap in gaps]) <= 0.05


def test_an_older_score_does_not_pass_for_an_unfinished_one(sit):
    finished = sit("new", "a", 50)
    sit("new", "b", 50)
    manifest = sit("new", "a", 50, seed=1).folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"finished": False}))
    status, message = gate("new")
    assert status == 3 and f"{manifest.parent.name} is unfinished" in message
    assert pagella("compare", "base", finished.folder).status == 0


def test_a_score_of_older_weights_does_not_pass(sit, tmp_path):
    class Versioned(Scripted):
        identity = None

    model = Versioned(lambda request: Scored(request.prompt.plain(), (-1.0, -2.0)))
    for weights, task in ("old", "a"), ("old", "b"), ("new", "a"):
        model.identity = {"name": "new", "revision": weights}
        evaluated("exam", tmp_path / f"{task}.csv", model, tmp_path / "new")
    status, message = gate("new")
    assert status == 3 and "on exam on b.csv: its score is of older weights" in message


@pytest.mark.parametrize("tasks", [1, 10, 100])
def test_equal_models_fail_at_most_one_time_in_twenty(tasks):
    """Each gate draws its tasks from 1,500 real tests of two equal models."""
    ps, worse = equal_models()
    draws = np.random.default_rng(tasks).integers(len(ps), size=(1000, tasks))
    assert np.mean([any(clearly_worse(ps[d].tolist(), worse[d].tolist())) for d in draws]) <= 0.05


@cache
def equal_models():
    right = np.random.default_rng(0).random((1500, 2, 80)) < 0.6
    gaps = right[:, 1].astype(float) - right[:, 0]
    return np.array([total_p(gap[gap != 0]) for gap in gaps]), gaps.sum(axis=1) < 0
