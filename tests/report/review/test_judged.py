"""What the server gives and takes on a judged task: ratings, and blind preferences."""

import pytest

import pagella
from pagella.report.review.app import create_app
from pagella.report.review.sheets import select_reviewable


def client_of(sheets, grader="prima"):
    client = create_app(sheets, grader, "token").test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = "Bearer token"
    return client, f"/api/sheets/{sheets[0].name}"


def scores(sheet):
    latest = pagella.load(sheet.result.run.folder).results
    return {s.name: s.estimate for result in latest for s in result.scores if not s.slice}


def test_a_questions_turns_and_samples_come_together_and_in_order_make_the_sample(judged):
    [sheet] = judged([1, 10], samples=2)
    client, api = client_of([sheet])
    queue = client.get("/api/sheets").json["sheets"][0]["queue"]
    rows = [entry["row"] for entry in queue[::4]]
    assert rows != sorted(rows) and not any(entry["doubtful"] for entry in queue)
    assert [entry["label"] for entry in queue] == [
        f"row {row}, sample {s}, turn {t}" for row in rows for s in (1, 2) for t in (1, 2)
    ]
    for entry in queue[:44]:
        client.put(f"{api}/grades/{entry['number']}", json={"value": 8})
    assert client.get("/api/progress").json[sheet.name] == {"graded": 44, "sample": 11}
    assert scores(sheet)["rating_estimated"].n == 11


@pytest.mark.parametrize(
    ("scale", "value", "metric"), [([1, 10], 9, "rating"), (None, False, "accuracy")]
)
def test_grades_given_before_there_is_a_judge_count_once_there_is(judged, scale, value, metric):
    [sheet] = judged(scale, judge="none", questions=2)
    for number in sheet.answers:
        sheet.grade(number, value, "prima")
    judged(scale, questions=2)
    assert scores(sheet)[f"{metric}_reviewed"].value == value


def test_only_a_grade_of_the_tasks_scale_is_stored(judged):
    rating, preference = judged([1, 5], questions=1), judged(against=True, questions=1)
    for sheets, values in (rating, [0, 6, 2.5, True, "3", "A"]), (preference, [1, 0.5, True, "C"]):
        client, api = client_of(sheets)
        for value in values:
            assert client.put(f"{api}/grades/1", json={"value": value}).status_code == 400
    assert not (rating[0].result.run.folder / "grades.jsonl").exists()


def test_a_preference_is_the_same_to_the_page_whichever_side_is_this_runs(judged):
    [sheet] = judged(against=True)
    for grader, side in ("prima", "A"), ("seconda", "B"):
        client, api = client_of([sheet], grader)
        for number in sheet.answers:
            client.put(f"{api}/grades/{number}", json={"value": side})
    for number in sheet.answers:
        client.put(f"{api}/disagreements/{number}", json={"value": "A"})

    cards = {n: client.get(f"{api}/answers/{n}").json for n in sheet.answers}
    ours = {(sheet.answers[n].item.row, "mela" in c["reply"][0][1]) for n, c in cards.items()}
    first = sum(is_first for _, is_first in ours)
    assert len(ours) == 12 and 0 < first < 12  # a row's turns have the same sides
    assert scores(sheet)["win_rate_reviewed"].value == pytest.approx(first / 12)

    def outline(value):
        """All that tells one answer's JSON from another's, but for numbers of rows and times."""
        if isinstance(value, dict):
            named = ("number", "row", "label", "time", "question", "excerpt")
            value = [(key, entry) for key, entry in value.items() if key not in named]
        text = str(value).replace("mela", "frutto").replace("pera", "frutto")
        return text if "frutto" not in text else "".join(c for c in text if not c.isdigit())

    def count_kinds(entries):
        return len(set(map(outline, entries)))

    assert count_kinds(cards.values()) == 2  # one for each turn
    assert count_kinds(client.get(f"{api}/grades").json) == 2  # one for each grader
    assert count_kinds(client.get(f"{api}/disagreements").json) == 1
    assert count_kinds(client.get("/api/sheets").json["sheets"][0]["queue"]) == 1
    mela, pera, thought = (sheet.search(words) for words in ("mela", "pera", "penso"))
    assert (len(mela), pera, thought) == (24, mela, [])


def test_a_preference_is_not_reviewed_beside_the_replies_that_would_unblind_it(judged):
    [rated] = judged([1, 10], questions=1)
    [compared] = judged([1, 10], against=True, questions=1)
    assert compared.scale.kind == "preference"
    _, [reason] = select_reviewable(pagella.load(rated.result.run.folder).results)
    assert f"--evaluation {rated.name}" in reason
