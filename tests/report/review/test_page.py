"""The page in Chromium, worked from the keyboard."""

import json
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import WebDriverWait

import pagella

expect.set_options(timeout=30_000)


@pytest.fixture
def visit(browser):
    context, errors = browser.new_context(), []

    def open_tab(link, **size):
        page = context.new_page()
        if size:
            page.set_viewport_size(size)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(link)
        settle(page)
        return page

    yield open_tab
    context.close()
    assert not errors


@pytest.fixture
def grades(sheets):
    def standing(position=0):
        return {row: (grade.correct, grade.grader) for row, grade in sheets()[position].grades()}

    return standing


def settle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def row(page):
    return int(re.search(r"row (\d+)", page.inner_text("#place"))[1])


def stop(server):
    server.shutdown()
    server.thread.join()


def test_grades_are_saved_undone_and_outlive_a_restart(serve, visit, sheets, grades):
    order = list(sheets()[0].answers)
    server, link = serve()
    page = visit(link)
    assert row(page) == order[0]
    press(page, "y", "N", "y")
    assert list(grades().items()) == [
        (order[0], (True, "prima")),
        (order[1], (False, "prima")),
        (order[2], (True, "prima")),
    ]
    assert page.inner_text("#doubtful") == "Doubtful: 2 of 2"

    press(page, "u")
    assert (row(page), list(grades())) == (order[2], order[:2])
    press(page, "ArrowLeft", "y", "u")  # undoing a change brings the earlier grade back
    assert page.inner_text("#grades") == "✗ wrong"

    stop(server)
    page = visit(serve()[1])
    assert row(page) == order[2]
    press(page, "u")
    assert list(grades()) == order[:1]
    press(page, "k", "x")
    assert grades() == {}


def test_html_stays_text_and_the_span_is_marked_after_emoji(serve, visit, sheets):
    [sheet] = sheets()
    page = visit(serve()[1])
    press(page, *["j"] * list(sheet.answers).index(1))
    reply, (start, end) = sheet.answers[1].reply.text, sheet.answers[1].item.span
    assert page.text_content("#reply") == reply.replace("\r", "")
    assert page.text_content("mark") == reply[start:end]
    assert reply[start:end].endswith("B")
    assert "<b>Domanda 1</b>" in page.inner_text("#question")
    assert page.locator("main :is(img, script, b, i)").count() == 0
    assert page.evaluate("window.struck") is None


def test_a_held_key_or_a_shortcut_grades_no_further(serve, visit, grades):
    page = visit(serve()[1])
    for _ in range(4):
        page.keyboard.down("y")
        settle(page)
    page.keyboard.up("y")
    press(page, "Alt+n")
    assert len(grades()) == 1


def test_the_random_sample_can_be_graded_before_the_doubtful(serve, visit, sheets):
    order = list(sheets()[0].answers)
    page = visit(serve()[1])
    press(page, "s", "y")
    assert row(page) == order[3]
    press(page, "s")
    assert row(page) == order[0]


def test_a_double_click_or_a_bouncing_key_is_one_grade(serve, visit, grades):
    page = visit(serve()[1])
    page.dblclick("[data-action=right]", delay=250)
    settle(page)
    assert len(grades()) == 1
    page.evaluate(
        """() => new MutationObserver(
            () => setTimeout(() => document.querySelector('button.wrong').click())
        ).observe(question, {childList: true})"""
    )
    press(page, "y")
    assert [correct for correct, _ in grades().values()] == [True, True]


def test_undo_is_of_the_last_change_after_a_reload_or_in_another_tab(
    run, tmp_path, serve, visit, sheets, grades
):
    path = tmp_path / "altro.jsonl"
    path.write_text((tmp_path / "esame.jsonl").read_text().replace("Domanda", "Quesito"))
    pagella.score("exam", path, data=path, out=run)
    link = serve()[1]
    page, other = visit(link), visit(link)
    first = row(page)
    press(page, "y", "e", "n")
    press(other, "n")  # changes the first grade
    page.reload()
    settle(page)
    press(page, "u")
    assert (grades(0), len(grades(1))) == ({first: (True, "prima")}, 1)
    assert (row(page), page.input_value("#sheets")) == (first, sheets()[0].name)
    press(other, "u")
    assert (grades(0), grades(1)) == ({first: (True, "prima")}, {})
    assert "altro.jsonl" in other.inner_text("#model")
    press(other, "e")
    assert "esame.jsonl" in other.inner_text("#model")


def counted(run, number):
    return pagella.load(run).items.set_index("row").correct_reviewed[number]


def test_a_slip_that_is_undone_leaves_the_score_as_it_was(run, serve, visit):
    first, second = visit(serve("prima")[1]), visit(serve("seconda")[1])
    shown_row = row(first)
    press(first, "y")
    press(second, "n")
    assert counted(run, shown_row) is None  # a tie
    press(first, "k", "x")
    assert counted(run, shown_row) is False
    press(first, "u")
    assert first.inner_text("#grades") == "✓ right"
    assert counted(run, shown_row) is None


def test_each_grader_has_a_blind_queue_and_disagreements_are_settled(run, serve, visit, sheets):
    order = list(sheets()[0].answers)
    press(visit(serve("prima")[1]), "y", "y", "n")
    second, heard = visit(serve("seconda")[1]), []
    second.on("response", lambda response: heard.append(response))
    assert (row(second), second.inner_text("#grades")) == (order[0], "not yet")
    press(second, "n", "y", "y", "k")
    assert "prima" not in second.content() + "".join(response.text() for response in heard)

    third = visit(serve("terza")[1])
    press(third, "d", "y")  # a key does nothing to a list
    assert third.locator("#list li").count() == 2 and "prima" not in third.content()
    third.locator("#list button", has_text=f"Row {order[0]} ").click()
    settle(third)
    press(third, "y")
    assert counted(run, order[0]) is True
    press(second, "d")
    assert "✓ right, settled by terza" in second.inner_text("#list")
    assert "of which 1 not settled" in second.inner_text("#list h2")
    press(third, "u")
    assert counted(run, order[0]) is None


def test_an_answer_is_found_by_row_or_words_and_the_place_is_kept(serve, visit, grades):
    page = visit(serve()[1])

    def search(query):
        press(page, "/")
        page.keyboard.type(query)
        press(page, "Enter")

    search("11")
    page.reload()
    settle(page)
    assert row(page) == 11
    search("non SAPRÈI")  # whose letters are also keys that grade
    assert row(page) == 2
    search("domanda 1")
    assert page.locator("#list li").count() == 11
    page.locator("#list button").last.click()
    settle(page)
    assert (row(page), grades()) == (19, {})


def test_on_a_phone_the_question_shows_and_buttons_and_errors_stay_put(run, tmp_path, serve, visit):
    rows = [
        {"testo": "Un lungo brano. " * 300 * n, "question": f"Inizio {n}? " + "Parole. " * 20 * n}
        | {
            "options": ["sì", "no"],
            "answer": "B",
            "response": "Ci penso.\n" * 99 * n + "Risposta: B",
        }
        for n in range(3)
    ]
    path = tmp_path / "lungo.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    pagella.score("exam", path, data=path, out=run)
    page = visit(serve()[1], width=390, height=760)
    right = page.locator("[data-action=right]")
    boxes = [right.bounding_box()]
    for key in "ejj":
        press(page, key)
        expect(page.locator("#question")).to_be_in_viewport(ratio=0.99)
        boxes.append(right.bounding_box())
    (run / "grades.jsonl").mkdir()
    press(page, "y")
    expect(page.locator("#problem")).to_be_in_viewport(ratio=0.99)
    assert all(box == right.bounding_box() for box in boxes)


def test_a_slow_save_says_so(serve, visit):
    page, held = visit(serve()[1]), []
    page.route("**/grades/*", lambda route: held.append(route))
    page.keyboard.press("y")
    expect(page.locator("#status")).to_have_text("Saving…")
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.locator("#status")).to_contain_text("Saved")


def test_a_held_grade_is_never_stored_under_another_name(serve, visit, grades):
    server, link = serve()
    page = visit(link)
    stop(server)
    press(page, "n")
    expect(page.locator("#problem")).to_contain_text('--grader "prima"')
    page.goto(serve("altra", port=urlsplit(link).port)[1])
    expect(page.locator("#grader")).to_have_text("Grading as altra")
    expect(page.locator("#problem")).to_contain_text("This was done as prima")
    assert grades() == {}
    press(page, "Escape")
    expect(page.locator("#problem")).to_be_hidden()
    settle(page)
    press(page, "y")
    assert list(grades().values()) == [(True, "altra")]


def test_grading_undoing_and_searching_in_firefox(serve, firefox, sheets, grades):
    def after(act):
        act()
        busy = "return document.body.ariaBusy"
        WebDriverWait(firefox, 30, 0.05).until(lambda _: firefox.execute_script(busy) == "false")

    order, link = list(sheets()[0].answers), serve()[1]
    after(lambda: firefox.get(link))
    right = firefox.find_element("css selector", "[data-action=right]")
    after(ActionChains(firefox).double_click(right).perform)
    after(ActionChains(firefox).send_keys("n").perform)
    assert grades() == {order[0]: (True, "prima"), order[1]: (False, "prima")}
    after(firefox.refresh)
    after(ActionChains(firefox).send_keys("u").perform)
    assert list(grades()) == order[:1]
    after(ActionChains(firefox).send_keys("/11" + Keys.ENTER).perform)
    assert "row 11 " in firefox.find_element("id", "place").text


def test_a_grade_that_the_disk_refuses_is_shown_and_saved_later(serve, visit, sheets, grades):
    page = visit(serve()[1])
    shown_row, obstacle = row(page), sheets()[0].result.run.folder / "grades.jsonl"
    obstacle.mkdir()
    press(page, "y", "j")
    expect(page.locator("#problem")).to_contain_text(re.compile("Not saved.*grades.jsonl"))
    assert row(page) == shown_row
    obstacle.rmdir()
    expect(page.locator("#problem")).to_be_hidden()
    assert grades() == {shown_row: (True, "prima")}


def test_a_grade_made_while_the_server_is_down_reaches_the_next_one(serve, visit, grades):
    server, link = serve()
    page = visit(link)
    shown_row = row(page)
    stop(server)
    press(page, "n")
    expect(page.locator("#problem")).to_contain_text("Not saved")
    page.goto(serve(port=urlsplit(link).port)[1])
    expect(page.locator("#problem")).to_be_hidden()
    assert grades() == {shown_row: (False, "prima")}


def test_a_grade_shows_wherever_its_item_and_reply_are(run, tmp_path, serve, visit, grades):
    path = tmp_path / "esame.jsonl"
    pagella.score("exam", path, data=path, out=run, limit=2)
    page = visit(serve()[1])
    press(page, "e", "y", "n")
    assert (len(grades(0)), len(grades(1))) == (2, 2)
    assert "Nothing is left here" in page.inner_text("#status")


def test_without_the_token_the_page_shows_nothing(serve, visit):
    page = visit(serve()[1].partition("#")[0])
    assert "whole link" in page.inner_text("#problem")
    assert "Domanda" not in page.content()
