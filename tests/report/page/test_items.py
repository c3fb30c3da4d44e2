"""The item browser, in a real browser."""

import pytest
from playwright.sync_api import expect
from scripted import Scripted, evaluated

from pagella.core.requests import Scored


@pytest.fixture
def page(two_models, visit):
    return visit(two_models)


def match_count(page):
    count = page.locator("#count").inner_text()
    return 0 if count.startswith("No item") else int(count.rpartition(" ")[2])


def opened(page, task):
    page.select_option("#task", task)
    item = page.locator(".item").first
    item.locator("summary").click()
    item.locator(".prompt").wait_for()
    return item


def test_items_come_a_page_at_a_time(page):
    assert page.locator("#count").inner_text() == "1–20 of 70"
    for _ in range(3):
        page.click("#next")
    assert page.locator(".item").count() == 10 and page.is_disabled("#next")
    page.click("#previous")
    assert page.locator("#count").inner_text() == "41–60 of 70"


def test_filters_narrow_together(page):
    page.select_option("#task", "exam")
    assert match_count(page) == 30
    page.check("#wrong")
    assert match_count(page) == 30  # one model or the other
    page.select_option("#model", "alfa")
    assert match_count(page) == 12
    page.fill("#search", "Quesito 2")
    assert match_count(page) == 10


def test_unreadable_and_disagreeing_items(page):
    page.select_option("#flag", "unreadable")
    assert match_count(page) == 1 and "row 8" in page.locator(".item").inner_text()
    page.select_option("#flag", "")
    page.check("#disagree")
    assert match_count(page) == 30  # the other two tasks had one model each


@pytest.mark.parametrize(
    ("query", "count"),
    [("MARTEDI", 6), ("perche?", 58), ("boh", 1), ("musica", 3), (".*", 0), ("([\\", 0)],
)
def test_search_is_literal_but_for_case_and_accents(page, query, count):
    page.fill("#search", query)
    assert match_count(page) == count


def test_an_item_shows_its_prompt_and_probabilities(page, desk, cells):
    item = opened(page, "exam")
    assert f"{desk.passage}\n\nDOMANDA:\n\nQuesito 0" in item.locator(".prompt").text_content()
    options = cells(item.locator(".options").first)
    assert options[0] == ["A", "", "47.5%", "-1.00"]  # e / (e + 3)
    assert options[1] == ["B", "", "17.5%", "-2.00"]


def test_a_reply_shows_where_its_answer_was_read(page, desk):
    reply = opened(page, "exam, written").locator(".reply")
    assert reply.text_content() == f"😀 {desk.script} La risposta è A."
    assert reply.locator("mark").text_content().endswith("A")
    assert reply.evaluate("reply => reply.lastChild.textContent") == "."


def test_markup_in_a_question_a_name_or_a_slice_is_text(page, desk):
    assert desk.script in opened(page, "exam").locator(".prompt").inner_text()
    assert page.locator(".card h3").last.inner_text() == "_$x^$ <script>alert(1)"
    figure = page.locator("figure", has_text="Accuracy by materia").text_content()
    assert "_$x^$ <script>alert(1)" in figure and r"$\frac{$ <b>" in figure
    assert page.locator("script:not([type='text/plain'])").count() == 1
    assert page.evaluate("window.attacked") is None


def follow(link):
    page = link.page
    link.click()
    page.wait_for_function("() => Math.abs(items.getBoundingClientRect().top) < 100")
    return match_count(page)


def test_the_view_and_the_open_item_are_in_the_address(page, two_models, visit):
    page.select_option("#task", "exam")
    page.fill("#search", "quesito")
    page.locator("[data-turn='1']").last.click()
    page.locator(".item summary").nth(7).click()
    page.wait_for_function("() => location.hash.includes('open=')")
    address = page.evaluate("location.hash")
    page.reload()
    for tab in (page, visit(two_models, address)):
        expect(tab.locator(".item[open] .prompt")).to_contain_text("Quesito 27 ")
        expect(tab.locator(".item[open]")).to_be_in_viewport()
        assert tab.inner_text("#count") == "21–30 of 30" and tab.input_value("#search") == "quesito"
    expect(visit(two_models, "#items").locator("#search")).to_be_in_viewport()


def test_a_stale_or_mangled_address_shows_what_it_asks_for(two_models, visit):
    page = visit(two_models, "#items?task=gone&by.x=1&page=-3&reading=constructor&open=%3Cb%3E")
    assert match_count(page) == 0 and page.input_value("#task") == "gone"
    page.click("#clear")
    expect(page.locator("#count")).to_have_text("1–20 of 70")


@pytest.fixture
def topics(desk, visit):
    names = ["history", "art_history", "art_history"]
    rows = [row | {"materia": names[n % 3]} for n, row in enumerate(desk.questions)]
    replies = ["Boh." if n % 3 == 0 else "A" for n in range(30)]
    return visit(desk.report(desk.scored("run", replies, rows, by=["materia"])))


@pytest.mark.parametrize(("query", "count"), [("history", 10), ("Art History", 20), ("row 9", 1)])
def test_a_slice_is_found_by_its_whole_name_and_a_row_by_its_number(topics, query, count):
    topics.fill("#search", query)
    assert match_count(topics) == count


def test_a_row_comes_before_the_texts_that_hold_its_number_and_matches_are_marked(topics):
    topics.fill("#search", "29")
    assert ["row 29" in text for text in topics.locator(".item").all_inner_texts()] == [True, False]
    topics.fill("#search", "PERCHE")
    assert set(topics.locator("mark").all_inner_texts()) == {"perché"}


def test_each_slice_has_a_filter_and_a_score_leads_to_its_items(topics):
    topics.select_option("[name='by.materia']", "history")
    assert match_count(topics) == 10
    table = topics.locator(".scores", has_text="Accuracy by materia").first
    assert follow(table.locator("tr.model a").nth(1)) == 20
    assert topics.input_value("[name='by.materia']") == "art_history"
    topics.go_back()
    expect(topics.locator("#count")).to_have_text("1–10 of 10")


def test_a_warning_leads_to_all_its_items_and_not_only_those_it_names(topics):
    warning = topics.locator("#warnings li", has_text="and 2 more")
    assert follow(warning.get_by_role("link")) == 10


def test_every_score_links_to_as_many_items_as_it_is_of(page):
    cells = page.locator("#exams td:has(a)").evaluate_all(
        """cells => cells.map(cell => [
            cell.querySelector('a').hash,
            cell.closest('table').rows[0].cells[cell.cellIndex].textContent,
        ])"""
    )
    assert len(cells) > 30
    for address, heading in dict(cells).items():
        if "flag=" not in address:
            counted = page.evaluate("a => itemsIn(new URLSearchParams(a)).length", address[6:])
            assert counted == int(heading.rpartition("=")[2]), address


def test_classes_have_names_and_the_calibrated_answer_can_be_chosen(desk, visit, cells):
    def answer(request):
        """It always prefers the first word, but less so where there is irony."""
        prompt = request.prompt.plain()
        return Scored(prompt, (-1.0, -2.0 if "Certo" in prompt else -5.0))

    rows = [
        {"text": f"{'Certo' if n < 4 else 'Piove'} {n}", "irony": int(n < 4)} for n in range(10)
    ]
    evaluated("ironita", desk.table("t.csv", rows), Scripted(answer), desk.folder / "run")
    page = visit(desk.report(desk.folder / "run"))
    plain, calibrated = page.locator(".confusion").all()
    assert cells(plain)[1:] == [["normale (0)", "6", "0"], ["ironica (1)", "4", "0"]]
    assert "gold ironica (1)" in page.locator(".item").first.inner_text()
    page.check("#wrong")
    assert match_count(page) == 4
    page.select_option("#reading", "calibrated")
    assert match_count(page) == 0
    assert follow(calibrated.get_by_role("link", name="4")) == 4


def test_a_word_in_an_item_explains_itself(page):
    opened(page, "classify").get_by_role("button", name="margin").click()
    expect(page.locator(":popover-open")).to_contain_text("positive class's score")
