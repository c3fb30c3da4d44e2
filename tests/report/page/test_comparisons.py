"""Which model is best, and how every two compare."""

from itertools import permutations

import pytest
from playwright.sync_api import expect

from pagella import compare, rank

PHONE = {"viewport": {"width": 390, "height": 800}}


@pytest.fixture
def three(desk):
    """An imported run on six of the questions, and two models on all thirty."""
    imported = desk.scored("importato", ["A"] * 6, desk.questions[:6])
    return [imported, desk.knowing("alfa", 12), desk.knowing("beta", 28)]


@pytest.mark.parametrize("screen", [{}, PHONE])
def test_the_first_screen_says_which_is_best(desk, three, visit, cells, screen):
    page = visit(desk.report(*three), **screen)
    expect(page.get_by_role("heading", name="beta is best.")).to_be_in_viewport()
    expect(page.locator("#ranking tr").last).to_be_in_viewport()
    shown = [(row[0], row[1][:4], row[3][:5], row[4]) for row in cells(page.locator(".board"))[1:]]
    assert shown == [("1", "beta", "0.911", "1"), ("2", "alfa", "0.200", "2")]  # (28/30 - ¼) / ¾
    assert [f"{mean:.3f}" for mean in rank(*three[1:]).ranks["mean"]] == ["0.911", "0.200"]
    assert "importato has no rank" in page.inner_text("#ranking")


def test_a_small_lead_is_not_called_real(desk, visit):
    page = visit(desk.report(desk.knowing("alfa", 20), desk.knowing("beta", 21)))
    assert "no clear winner" in page.inner_text(".board h2")
    assert "beta leads, but may be no better than alfa" in page.inner_text(".reason")


def test_runs_on_other_samples_are_ranked_on_the_items_that_they_share(desk, visit):
    part = desk.exam("part", desk.model("beta"), rows=desk.questions[:20])
    ranking = visit(desk.report(desk.knowing("alfa", 30), part)).inner_text("#ranking")
    assert "alfa leads" in ranking and "scored on the 20 shared" in ranking


def test_every_pair_is_compared_whatever_the_order(desk, three, visit, cells):
    pages = [visit(desk.report(*runs)) for runs in list(permutations(three))[::2]]
    assert len({page.inner_text("#comparison") for page in pages}) == 1
    assert pages[0].locator(".differences").count() == 3
    row = cells(pages[0].locator(".differences", has_text="beta against alfa"))[1]
    tested = compare(*three[1:]).differences.iloc[0]
    assert row[:2] == ["exam accuracy", "beta is better"] and row[5] == "16 of 30"
    assert row[2] == f"+0.533 [{tested.low:+.3f}, {tested.high:+.3f}]"


def test_a_score_that_was_asked_otherwise_is_marked(desk, three, visit, cells):
    prompted = desk.exam("gamma", desk.model("gamma"), system="Sii breve.")
    table = visit(desk.report(*three[1:], prompted)).locator(".scores", has_text="Side by side")
    header, row = cells(table)
    marks = {
        name: cell.partition("[")[0].strip("0123456789.* ")
        for name, cell in zip(header, row, strict=True)
    }
    assert (marks["alfa"], marks["beta"], marks["gamma"]) == ("", "", "a")
    assert "a: asked with system Sii breve." in table.inner_text()


def test_of_many_pairs_the_chosen_one_is_shown(desk, visit):
    page = visit(
        desk.report(
            *(desk.knowing(f"m{right_count}", right_count) for right_count in range(2, 30, 4))
        )
    )
    assert page.locator(".differences").count() == 21
    assert page.locator(".differences:visible, #cards .card[open]").count() == 0
    page.get_by_title("m2 against m26").click()
    assert page.get_by_title("m2 against m26").inner_text() == "0–1"
    expect(page.locator(".differences:visible h4")).to_have_text("m26 against m2")
    page.reload()
    expect(page.locator(".differences:visible td.verdict")).to_have_text("m26 is better")
    page.locator("#ranking").get_by_role("link", name="m10").click()
    expect(page.locator("#cards .card[open] h3")).to_have_text("m10")
    page.reload()
    expect(page.locator("#cards .card[open] h3")).to_be_in_viewport()


def test_on_a_phone_the_verdict_is_visible_and_scrolling_has_a_cue(desk, three, visit):
    pair = visit(desk.report(*three), **PHONE).locator(".differences").first
    for cell in pair.locator(".headline td").all()[:4]:
        box = cell.bounding_box()
        assert box["x"] + box["width"] < 390
    expect(pair.locator(".wide")).to_have_count(1)
    cue = pair.locator(".wide").evaluate("box => getComputedStyle(box, '::before').content")
    assert "Scroll" in cue
