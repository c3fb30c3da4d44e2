"""Messages that name what an option or a file was not meant for."""

import pytest
import samples

import pagella
from pagella.api import jobs


def test_a_task_that_is_asked_in_two_ways_is_named_with_the_one_that_ignores_an_option():
    tasks = [
        jobs.load_tasks("exam", samples.EXAM, {"max_tokens": 9, "method": m}, ["max_tokens"])[0][0]
        for m in ("likelihood", "written")
    ]
    assert jobs.left_out_warnings(tasks) == [
        "--max-tokens does not apply to exam by likelihood, and was left out there."
    ]


def test_a_file_of_another_kind_is_refused_with_a_remedy(tmp_path):
    (path := tmp_path / "quiz.txt").write_text("task: quiz")
    with pytest.raises(pagella.InputError, match="not a study file: write one in TOML"):
        pagella.study(path)
    with pytest.raises(pagella.InputError, match="not lm-eval's log: pass the --output_path"):
        pagella.import_lm_eval(path, out=tmp_path / "run")
