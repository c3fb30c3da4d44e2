"""What a chat API can give: the likeliest first tokens, a blocked item, and counts of tokens."""

from math import log

import pytest
from scipy.stats import entropy
from scripted import Scripted, evaluated, requests, value

from pagella import InputError, compare
from pagella.api.results import Results
from pagella.api.scoring import score_evaluation
from pagella.core.requests import Generated, Scored

EXAM = "domanda,A,B,risposta\nUno?,x,y,A\nDue?,x,y,A\nTre?,x,y,A\nQuattro?,x,y,B\n"
TEXTS = "text,label\nUno,pos\nDue,pos\nTre,pos\nQuattro,neg\n"
TASKS = [("exam", EXAM, {}), ("classify", TEXTS, {"label": ["pos=buona", "neg=cattiva"]})]


@pytest.fixture
def scored(tmp_path):
    def scored(task, text, outputs, **options):
        (data := tmp_path / "data.csv").write_text(text)
        waiting = iter(outputs)
        model = Scripted(lambda _: next(waiting))
        return score_evaluation(
            evaluated(task, data, model, tmp_path / "run", **options)
        ), model.asked

    return scored


@pytest.mark.parametrize(("task", "text", "options"), TASKS)
def test_an_undecided_or_blocked_item_stays_counts_as_wrong_and_is_named(
    scored, task, text, options
):
    first = {"prompt": "", "logprobs": (-1.0, -2.0), "prompt_tokens": 10}
    outputs = [
        Scored(**first, undecided=True),
        Scored(**first, blocked=True),
        *[Scored(**first)] * 2,
    ]
    result, sent = scored(task, text, outputs, method="first-token", **options)
    assert all(request.first_token and request.prompt.chat is None for request in sent)
    assert [outcome.correct for outcome in result.items] == [False, False, True, False]
    assert (value(result, "accuracy"), result.headline.estimate.n) == (0.25, 4)
    warnings = " ".join(result.warnings)
    assert "do not decide, counted as wrong (row 1)" in warnings
    assert "content filter, counted as wrong (row 2)" in warnings
    assert not any(score.name.endswith(("_norm", "_calibrated")) for score in result.scores)
    assert "method:first-token" in result.signature
    card = repr(Results([result]))
    assert "first-token" in card.splitlines()[0] and "Tokens: 40 read, 4 written" in card


def test_a_blocked_reply_is_not_called_unreadable(scored):
    outputs = [
        Generated("", "", blocked=True),
        *[Generated("", "A", tokens=2, prompt_tokens=5)] * 3,
    ]
    result, _ = scored("exam", EXAM, outputs, method="written")
    assert [outcome.flags for outcome in result.items] == [("blocked",), (), (), ()]
    assert "Tokens: 15 read, 6 written" in repr(Results([result]))


def test_several_labels_cannot_come_from_one_token(tmp_path):
    (data := tmp_path / "x.csv").write_text("id,text,misogynous,aggressiveness\n1,Ciao,0,0\n")
    with pytest.raises(InputError, match="leave out --method first-token"):
        requests("ami", data, method="first-token")


def test_compare_gives_the_drift_of_likelihoods_and_warns_across_methods(tmp_path):
    (data := tmp_path / "data.csv").write_text(EXAM)

    def run(name, *chances, **options):
        waiting = (Scored("", (log(p / 2), log((1 - p) / 2))) for p in chances)
        evaluated("exam", data, Scripted(lambda _: next(waiting)), tmp_path / name, **options)
        return tmp_path / name

    comparison = compare(run("a", 0.8, 0.8, 0.8, 0.8), run("b", 0.8, 0.8, 0.6, 0.4))
    expected = sum(entropy([0.8, 0.2], [p, 1 - p]) for p in (0.6, 0.4)) / 4
    [row] = comparison.to_dict()["drift"]
    assert (row["flipped"], row["divergence"]) == (0.25, pytest.approx(expected))
    assert "1 of 4 answers changed" in repr(comparison)

    comparison = compare(tmp_path / "a", run("c", 0.8, 0.8, 0.6, 0.4, method="first-token"))
    assert comparison.drift.empty and any(
        "the methods differ" in warning for warning in comparison.warnings
    )
