"""A card in the terminal: its scores first, and a diagnostic only where it says something."""

import re

from commands import pagella
from stored import exam, exam_file

DIAGNOSTICS = {"accuracy_at_least", "accuracy_at_most", "unreadable", "cut_off", "wrong_language"}


def card(folder, reply):
    data = exam_file(folder / "exam.csv", range(4))
    exam(folder / "run", data, {0, 1, 2}, method="written", reply=reply)
    return pagella("show", folder / "run").out


def diagnostics_in(text):
    return DIAGNOSTICS & {*re.findall(r"\w+", text)}


def test_the_score_comes_before_paths_and_columns_and_idle_diagnostics_stay_out(tmp_path):
    text = card(tmp_path, "Risposta: {}")
    title, _, _, score, *rest = filter(str.strip, text.splitlines())
    assert title == "exam: run (written)" and score.split()[:2] == ["accuracy", "0.750"]
    assert f"Data: {tmp_path / 'exam.csv'}" in rest and rest[-1].startswith("pagella:")
    assert not diagnostics_in(text)
    scores = pagella("show", tmp_path / "run", "--json").json["scores"]
    assert {score["metric"] for score in scores} >= DIAGNOSTICS


def test_unreadable_replies_bring_their_share_and_the_bound_that_they_move(tmp_path):
    assert diagnostics_in(card(tmp_path, "Non saprei.")) == {"unreadable", "accuracy_at_most"}
