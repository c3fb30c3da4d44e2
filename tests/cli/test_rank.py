"""A leaderboard, and tables with the models as rows."""

import pytest
import stored
from commands import pagella as command
from huggingface_hub import ModelCard

import pagella
from pagella import InputError

RIGHT = {"best": range(58), "twin": range(2, 60), "middle": range(40), "worst": range(18)}


@pytest.fixture
def runs(tmp_path):
    """Sixty questions with two options, and sixty texts in three classes."""
    exam = stored.exam_file(tmp_path / "exam.csv", range(60))
    golds = stored.CLASSES * 20
    texts = stored.texts_file(tmp_path / "texts.csv", golds)
    for name, right in RIGHT.items():
        stored.exam(tmp_path / name, exam, right)
        predictions = [
            gold if n in right else stored.CLASSES[(n + 1) % 3] for n, gold in enumerate(golds)
        ]
        stored.classification(tmp_path / name, texts, predictions)
    return [tmp_path / name for name in reversed(RIGHT)]


def test_means_are_rescaled_and_ranges_overlap_only_where_models_are_close(runs):
    ranks = {row["model"]: row for row in command("rank", *runs, "--json").json["ranks"]}
    assert list(ranks)[2:] == ["middle", "worst"]
    ranges = {name: (row["rank_low"], row["rank_high"]) for name, row in ranks.items()}
    assert ranges == {"best": (1, 2), "twin": (1, 2), "middle": (3, 3), "worst": (4, 4)}
    scores = pagella.load(runs[1]).scores.groupby("task").value.first()
    expected = ((40 / 60 - 1 / 2) / (1 / 2) + (scores["classify"] - 1 / 3) / (2 / 3)) / 2
    assert ranks["middle"]["mean"] == pytest.approx(expected)
    assert ranks["middle"]["low"] < expected < ranks["middle"]["high"]
    raw = pagella.rank(*runs, raw=True).ranks.set_index("model")
    assert raw["mean"]["middle"] == pytest.approx(scores.mean())


def test_a_model_that_lacks_a_task_gets_no_rank(runs, tmp_path):
    stored.exam(tmp_path / "partial", tmp_path / "exam.csv", range(60))
    ranking = pagella.rank(*runs, tmp_path / "partial")
    assert "partial" not in set(ranking.ranks.model)
    assert "partial has no rank, since it lacks classify." in ranking.warnings
    assert pagella.rank(*runs, tmp_path / "partial", task="exam").ranks.model[0] == "partial"


def test_runs_on_other_items_are_ranked_on_those_that_all_have(runs, tmp_path):
    stored.exam(tmp_path / "few", stored.exam_file(tmp_path / "few.csv", range(30, 50)), range(35))
    ranking = pagella.rank(runs[1], tmp_path / "few", task="exam", raw=True)
    assert list(ranking.ranks["mean"]) == [0.5, 0.25]
    assert any("scored on the 20 shared" in warning for warning in ranking.warnings)
    stored.exam(tmp_path / "other", stored.exam_file(tmp_path / "o.csv", range(70, 75)), ())
    with pytest.raises(InputError, match=r"no task in common.*exam on exam\.csv, exam on o\.csv"):
        pagella.rank(runs[1], tmp_path / "other")


def test_runs_on_the_same_items_score_together_as_each_does_alone(runs, tmp_path):
    stored.exam(tmp_path / "written", tmp_path / "exam.csv", range(25), method="written")
    several = [*runs, tmp_path / "written"]
    alone = [row for run in several for row in pagella.load(run).to_dict()["scores"]]
    assert pagella.load(*several).to_dict()["scores"] == alone


def test_thirty_steps_fit_a_narrow_terminal_in_their_order(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    exam, steps = stored.exam_file(tmp_path / "exam.csv", range(40)), range(100, 3100, 100)
    for step in steps:
        stored.exam(tmp_path / f"checkpoint-{step}", exam, range(step // 100))
    runs = sorted(tmp_path.glob("checkpoint-*"))
    for name, order in ("show", steps), ("rank", steps[::-1]):
        lines = [line for line in command(name, *runs).out.splitlines() if "checkpoint" in line]
        assert [int(line.split("checkpoint-")[1].split()[0]) for line in lines] == list(order)
        assert all(line.rstrip(" *").endswith("]") and len(line) <= 80 for line in lines)


def test_the_probability_of_the_right_answer(runs):
    scores = pagella.load(runs[1]).scores.query("metric == 'gold_probability'").set_index("task")
    # Logits one apart, among two options and among three classes.
    assert scores.value["exam"] == pytest.approx((40 * 0.731059 + 20 * 0.268941) / 60)
    assert scores.value["classify"] == pytest.approx((40 * 0.576117 + 20 * 0.211942) / 60)


def test_markdown_has_a_choice_of_metric_and_a_mean_of_whole_rows_only(runs, tmp_path):
    stored.exam(tmp_path / "partial", tmp_path / "exam.csv", range(60), name="<b>a|b @c *d*")
    options = {"format": "markdown", "out": tmp_path / "t.md", "metric": "accuracy", "mean": True}
    [path] = pagella.export(runs[1], tmp_path / "partial", runs[0], **options)
    header, _, middle, partial, *_ = path.read_text("utf-8").splitlines()
    assert header == (
        "| Model | exam (accuracy, 0-shot) | classify (accuracy, 0-shot) | mean "
        "| mean (above chance) | rank |"
    )
    # Above chance, the exam's two options leave 1/3 and the three classes 1/2.
    values = [cell.split()[0].strip("*") for cell in middle.split("|")[1:-1]]
    assert values == ["middle", *["0.667"] * 3, "0.417", "1"]
    assert partial.startswith(r"| \<b\>a\|b \@c \*d\* | **1.000**") and partial.endswith("|  |  |")
    with pytest.raises(InputError, match="the metrics are accuracy"):
        pagella.export(runs[1], **options | {"metric": "bleu"})
    with pytest.raises(InputError, match="no effect with --format csv"):
        pagella.export(runs[1], **options | {"format": "csv"})


def test_a_model_card_is_read_back_by_the_hubs_library(runs, tmp_path):
    [path] = pagella.export(runs[1], format="model-card", out=tmp_path / "README.md")
    first = ModelCard.load(path).data.eval_results[0]
    assert (first.dataset_name, first.metric_type, first.metric_value) == (
        "exam",
        "accuracy",
        0.6667,
    )
    assert first.metric_args["signature"].startswith("pagella:")
