"""The page in Chromium, worked by keyboard and by touch."""

import json
import re
from threading import Event
from urllib.parse import urlsplit

import pandas
import pytest
from PIL import Image
from playwright.sync_api import expect
from scripted import Scripted, job
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import WebDriverWait

import pagella
from pagella.core.requests import Generated
from pagella.report.review import sheets as sheets_module

expect.set_options(timeout=30_000)
PHONE, ON_ITS_SIDE = {"width": 390, "height": 720}, {"width": 844, "height": 340}
# The page waits a third of a second after each answer, and a second between tries to save.
HURRY = """for (const name of ["setTimeout", "setInterval"]) {
    const start = window[name];
    const shorter = (time) => ({ 350: window.glance ?? 0, 1000: 50 })[time] ?? time;
    window[name] = (action, time) => start(action, shorter(time));
}"""
SETTLED = """() => new Promise((resolve) => {
    const check = () => document.body.ariaBusy === "false" && resolve();
    new MutationObserver(check).observe(document.body, { attributes: true });
    check();
})"""


@pytest.fixture
def visit(browser):
    context, errors = browser.new_context(has_touch=True), []
    context.add_init_script(HURRY)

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
    page.wait_for_function(SETTLED)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def tap(page, *labels):
    for label in labels:
        page.locator("button:visible", has_text=re.compile(rf"(^|\s){label}$")).tap()
        settle(page)


def row(page):
    return int(re.search(r"row (\d+)", page.inner_text("#place"))[1])


def add_evaluation(run, rows):
    path = run.parent / "altro.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    [result] = pagella.score("exam", path, data=path, out=run).results
    return list(sheets_module.sheets_of(result))


def questions(count, **cells):
    shared = {"options": ["sì", "no"], "answer": "B", "response": "Risposta: B"}
    return [shared | {"question": f"Quesito {n}?"} | cells for n in range(count)]


def lines(run):
    return (run / "grades.jsonl").read_text().splitlines()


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
    page.evaluate("window.glance = 350")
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
    run, serve, visit, sheets, grades
):
    add_evaluation(run, questions(2))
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


def test_on_a_phone_question_and_answer_show_and_buttons_and_errors_stay_put(run, serve, visit):
    rows = [
        {"testo": "Un lungo brano. " * 300 * n, "question": f"Inizio {n}? " + "Parole.\n" * 20 * n}
        | {"response": "Ci penso.\n" * 99 * n + "Risposta: B"}
        for n in range(3)
    ]
    sheets = add_evaluation(run, [questions(1)[0] | cells for cells in rows])
    page = visit(serve(sheets=sheets)[1])
    right = page.locator("[data-action=right]")
    for size, key in (ON_ITS_SIDE, "j"), (PHONE, "k"):
        page.set_viewport_size(size)
        box = right.bounding_box()
        for _ in rows:
            press(page, key)
            for part in ("mark", "#gold", "[data-action=right]"):
                expect(page.locator(part)).to_be_in_viewport(ratio=0.9, timeout=2000)
            expect(page.locator("#question")).to_be_in_viewport()
            assert right.bounding_box() == box
    (run / "grades.jsonl").mkdir()
    press(page, "y")
    expect(page.locator("#problem")).to_be_in_viewport(ratio=0.99)
    assert right.bounding_box() == box


def test_on_a_phone_a_dissent_shows_and_a_passage_or_picture_is_enlarged(run, serve, visit):
    Image.new("RGB", (300, 2000), "teal").save(run.parent / "alta.png")
    [sheet] = add_evaluation(run, questions(1, image="alta.png", testo="Un brano."))
    for grader in ("prima", "seconda", "terza"):
        sheet.grade(1, grader != "terza", f"{grader} revisione del gruppo")
    page = visit(serve("prima revisione del gruppo", sheets=[sheet])[1], **PHONE)
    press(page, "d")
    page.tap("#list button")
    expect(page.locator("#grades .wrong")).to_be_in_viewport(ratio=0.99, timeout=5000)
    page.tap("#pictures img")
    expect(page.locator("#enlarged img")).to_have_js_property("height", 2000)
    press(page, "y")  # which grades nothing behind the picture
    tap(page, "Close", "Passage")
    expect(page.locator("#passage")).to_be_in_viewport(ratio=0.99)
    assert len(lines(run)) == 3


def test_a_class_is_shown_in_words_as_expected_and_as_read(tmp_path, serve, visit):
    data = pandas.DataFrame({"text": ["Bella giornata.", "Taci."], "label": [0, 1]})
    model = Scripted(lambda request: Generated("", "Direi offensivo."))
    options = {"label": ["0=normale", "1=offensivo"], "method": "written"}
    [result] = job("classify", data, model, **options).run(tmp_path / "classi").results
    sheets = list(sheets_module.sheets_of(result))
    page = visit(serve(sheets=sheets)[1])
    if row(page) != 1:
        press(page, "j")
    assert (page.inner_text("#gold"), page.inner_text("#reading")) == ("normale", "offensivo")


def test_the_second_to_settle_an_answer_is_told_first(run, serve, visit, sheets):
    [sheet] = sheets()
    sheet.grade(4, True, "prima"), sheet.grade(4, False, "seconda")
    page = visit(serve("seconda")[1])
    press(page, "d")
    page.click("#list button")
    settle(page)
    sheet.grade(4, True, "prima", "settle")
    press(page, "n")
    assert counted(run, 4) is True
    assert "prima has settled" in page.inner_text("#problem")
    assert "✓ right, settled by prima" in page.inner_text("#grades")
    press(page, "n")
    assert counted(run, 4) is False


def test_a_new_link_opens_the_same_place(run, serve, visit):
    add_evaluation(run, questions(4))
    server, link = serve()
    page = visit(link)
    press(page, "e", "j", "y")
    graded_up_to = page.input_value("#sheets"), row(page)
    press(page, "j")
    on_screen = page.input_value("#sheets"), row(page)
    stop(server)
    page.goto(serve(port=urlsplit(link).port)[1])
    page.wait_for_url("**evaluation=*")
    assert (page.input_value("#sheets"), row(page)) == on_screen
    page.goto(serve()[1])  # on another port, where the browser knows nothing
    settle(page)
    assert (page.input_value("#sheets"), row(page)) == graded_up_to


def test_a_finished_evaluation_leads_to_the_next(run, serve, visit):
    add_evaluation(run, questions(1))
    page = visit(serve()[1], **PHONE)
    press(page, "e", "y")
    assert "Ctrl-C" not in page.inner_text("#status")
    menu = page.locator("#sheets option").all_text_contents()
    assert [text.split()[0] for text in menu] == ["0/20", "✓"]
    tap(page, "Go on to the next")
    assert "1 of 20" in page.inner_text("#place")


def test_a_hasty_grade_is_undone(run, serve, visit):
    add_evaluation(run, questions(1))
    page = visit(serve()[1])
    press(page, "e", "y", "y", "u")  # twice on a queue's last answer
    assert page.inner_text("#grades") == "not yet"
    press(page, "e")
    for place in ("of 20", "2 of 20"):  # U comes as the grade is on its way, or just after it
        page.evaluate("window.glance = 60_000")
        page.keyboard.press("y")
        expect(page.locator("#place")).to_contain_text(place)
        page.keyboard.press("u")
        expect(page.locator("#status")).to_contain_text("Undid")
        assert "1 of 20" in page.inner_text("#place") and page.inner_text("#grades") == "not yet"
        page.evaluate("window.glance = 0")
        press(page, "k")


def test_a_grade_on_its_way_to_a_suspended_server_is_not_called_unsaved(
    run, serve, visit, monkeypatch
):
    resumed, grade = Event(), sheets_module.Sheet.grade
    monkeypatch.setattr(sheets_module.Sheet, "grade", lambda *a: resumed.wait(60) and grade(*a))
    page = visit(serve()[1])
    page.keyboard.press("y")
    assert page.inner_text("#status") == "Saving…"
    page.keyboard.press("Escape")
    status = page.inner_text("#status")
    resumed.set()
    assert "may yet be saved" in status
    expect(page.locator("#status")).to_contain_text("Saved row")
    assert len(lines(run)) == 1


def test_a_grade_is_written_once_past_a_damaged_line_or_a_lost_reply(run, serve, visit):
    page = visit(serve()[1])
    (run / "grades.jsonl").write_text('{"item": 1}\n')
    press(page, "y")
    expect(page.locator("#problem")).to_contain_text(re.compile("Not saved.*Line 1 .* damaged"))
    assert len(lines(run)) == 1
    tap(page, "Give up")
    expect(page.locator("#status")).to_have_text("That grade was not saved.")

    (run / "grades.jsonl").write_text("")
    page.route("**/grades/*", lambda route: (route.fetch(), route.abort()), times=2)
    press(page, "y")
    expect(page.locator("#status")).to_contain_text("Saved row")
    assert len(lines(run)) == 1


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
    page.dblclick("#problem span")  # as if to copy a word
    page.goto(serve(port=urlsplit(link).port)[1])
    expect(page.locator("#status")).to_contain_text("Saved")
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


def listen_to(page):
    """Reload the page, and keep all that the server says to it from then on."""
    heard = []
    page.on("response", lambda response: "/api/" in response.url and heard.append(response))
    page.reload()
    settle(page)
    return lambda: page.content() + "".join(response.text() for response in heard)


def estimate(sheet, metric):
    [result] = pagella.load(sheet.result.run.folder).results
    return result.find(metric, {}).estimate


def test_ratings_in_order_make_the_sample_and_the_judges_verdict_never_comes(judged, serve, visit):
    [sheet] = judged([1, 10])
    numbers = list(sheet.answers)
    for number in numbers[:18]:
        sheet.grade(number, 7, "prima")
    page = visit(serve(sheets=[sheet])[1])
    heard = listen_to(page)
    assert page.inner_text("#sample") == "Random sample: under 10 questions. A skip ends it."
    press(page, "y", "0")
    number = row(page)
    earlier = ["User", f"Primo {number}?", "Model", f"mela Primo {number}?"]
    assert page.locator("#conversation :is(h3, p)").all_text_contents() == earlier
    assert page.inner_text("#reply") == f"mela Secondo {number}?"
    assert re.search("Sii breve.*La fonte <img.*Conta la", page.inner_text("#rubric"), re.DOTALL)
    assert page.locator("main :is(img, script)").count() == 0

    page.set_viewport_size(PHONE)
    tap(page, "4")
    assert page.inner_text("#sample").startswith("Random sample: 10 questions.")
    assert [grade.mark for _, grade in sheet.grades()[18:]] == [10, 4]
    assert estimate(sheet, "rating_estimated").n == 10
    press(page, "j")
    assert "It ends at question 11, which you skipped" in page.inner_text("#sample")
    tap(page, "Undo", "Back", "Clear")
    assert len(sheet.grades()) == 18
    page.goto(page.url.rpartition("=")[0] + "=5")  # on which the judge gave no verdict
    expect(page.locator("#place")).to_contain_text("row 3, turn 1")
    assert not re.search(r'PARERE|no verdict|"automatic":|"doubtful": ?true', heard())


def test_a_rating_that_no_digit_can_give_is_typed(judged, serve, visit):
    [sheet] = judged([0, 100], questions=1)
    page = visit(serve(sheets=[sheet])[1])
    press(page, "1", "0", "1", "Enter", "Escape", "8", "5", "Enter")
    page.fill("#rating", "0")
    tap(page, "Rate")
    assert [grade.mark for _, grade in sheet.grades()] == [85, 0]


def test_a_preference_is_blind_and_counts_for_the_side_that_was_chosen(judged, serve, visit):
    [sheet] = judged(against=True, questions=4)
    page = visit(serve(sheets=[sheet])[1])
    heard, sides = listen_to(page), []
    for turn in range(6):
        sides.append("A" if "mela" in page.inner_text("#reply") else "B")
        if turn % 2:
            assert f"{sides[-1]}\n\nmela Primo" in page.inner_text("#conversation")
            tap(page, f"{sides[-1]} is better")
        else:
            press(page, sides[-1].lower())
    assert {*sides} == {"A", "B"}
    press(page, "t", "b" if "mela" in page.inner_text("#reply") else "a")
    assert [grade.mark for _, grade in sheet.grades()] == [1] * 6 + [0.5, 0]

    sheet.grade(next(iter(sheet.answers)), "tie", "seconda")
    page.set_viewport_size(PHONE)
    tap(page, "Disagreements")
    page.tap("#list button")
    settle(page)
    said = [f"{sides[0]} is better, by prima", "a tie, by seconda", "not settled"]
    assert page.locator("#grades div").all_text_contents() == said
    expect(page.locator("#second")).to_be_in_viewport()
    tap(page, "Tie")
    assert estimate(sheet, "win_rate_reviewed").value == 6 / 8
    assert not re.search('PARERE|Ci penso|"mark"', heard())
