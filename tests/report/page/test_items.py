"""The item browser, in a real browser."""

import pytest


@pytest.fixture
def page(two_models, visit):
    return visit(two_models)


def found(page):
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
    assert found(page) == 30
    page.check("#wrong")
    assert found(page) == 30  # one model or the other
    page.select_option("#model", "alfa")
    assert found(page) == 12
    page.fill("#search", "Quesito 2")
    assert found(page) == 10


def test_unreadable_and_disagreeing_items(page):
    page.check("#unreadable")
    assert found(page) == 1 and "row 8" in page.locator(".item").inner_text()
    page.uncheck("#unreadable")
    page.check("#disagree")
    assert found(page) == 30  # the other two tasks had one model each


@pytest.mark.parametrize(
    ("query", "count"),
    [("MARTEDI", 6), ("perche?", 58), ("boh", 1), ("musica", 3), (".*", 0), ("([\\", 0)],
)
def test_search_is_literal_but_for_case_and_accents(page, query, count):
    page.fill("#search", query)
    assert found(page) == count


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
    assert page.locator(".card h2").last.inner_text() == "_$x^$ <script>alert(1)"
    figure = page.locator("figure", has_text="Accuracy by materia").text_content()
    assert "_$x^$ <script>alert(1)" in figure and r"$\frac{$ <b>" in figure
    assert page.evaluate("[document.scripts.length, window.attacked]") == [2, None]
