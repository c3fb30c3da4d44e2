"""A reader's way through one report, on three checkpoints of a training, on a phone."""

import re
from random import Random

import pytest
from playwright.sync_api import expect
from scripted import Scripted, evaluated

from pagella import write_report
from pagella.core.requests import Generated, Scored

STEPS = {3: 0.8, 20: 0.97, 100: 0.88}  # with their accuracy, so that rank is not step
SUBJECTS = ["arte", "lessico", "storia"]
PASSAGE = "\n".join(f"Riga {n} del lunghissimo brano sul fiume." for n in range(150))
QUESTIONS = [
    {
        "testo": PASSAGE if n == 0 else "",
        "domanda": f"Quesito {n}: " + ("qual è il fiume  più\nlungo per Müller?" if n < 2 else "?"),
        **{letter: "giusta" if n % 4 == k else f"errata {k}" for k, letter in enumerate("ABCD")},
        "risposta": "ABCD"[(n + (n in (7, 11))) % 4],
        "materia": SUBJECTS[n % 3],
        "autore": "Segretissimo" if n % 3 == 1 and n > 1 else "Altri",
    }
    for n in range(90)
]
LABELS = """
kind = "label"
gold = ["iro", "pos"]
[[prompts]]
text = "{text} È {mask}"
labels = { iro = { 0 = "seria", 1 = "ironica" }, pos = { 0 = "triste", 1 = "lieta" } }
[[prompts]]
text = "{text} Pare {mask}"
labels = { iro = { 0 = "seria", 1 = "ironica" }, pos = { 0 = "triste", 1 = "lieta" } }
"""


def checkpoint(step):
    def answer(request):
        prompt = request.prompt.plain()
        n = int(re.search(r"(?:Quesito|Testo) (\d+)", prompt)[1])
        if request.verb == "generate":
            reply = "Ci penso.\n" * 200 + "La risposta è A.\n" + "Ecco.\n" * 50
            return Generated(f"<|im_start|>user\n{prompt}<|im_end|>", reply)
        if "Testo" in prompt:  # it always prefers `seria`, but less so where there is irony
            happy = 1.0 if (n < step) == ("Pare" in prompt) else -1.0
            return Scored(prompt, (-1.0, -2.0 if n % 2 else -5.0, -2.0, happy - 2))
        chance = 0.2 if step == 3 and n % 3 == 1 else STEPS[step]
        knows = n in (7, 11) or Random(f"{step} {n}").random() < chance
        chosen = (n + (0 if knows else [*STEPS].index(step) + 1)) % 4
        return Scored(prompt, tuple(-1.0 if k == chosen else -3.0 for k in range(4)))

    return Scripted(answer, name=f"step-{step}")


@pytest.fixture(scope="module")
def training(module_desk):
    desk = module_desk
    (task := desk.folder / "toni.toml").write_text(LABELS, "utf-8")
    texts = [{"text": f"Testo {n}", "iro": n % 2, "pos": n // 2 % 2} for n in range(24)]
    for step in STEPS:
        desk.exam(f"runs/{step}", checkpoint(step), rows=QUESTIONS, by=["materia"])
        evaluated(task, desk.table("t.csv", texts), checkpoint(step), desk.folder / f"runs/{step}")
    desk.exam("runs/20", checkpoint(20), rows=QUESTIONS, method="written", limit=90)
    return desk


@pytest.fixture(scope="module")
def tab(training, browser):
    report = training.report(training.folder / "runs")
    context = browser.new_context(viewport={"width": 390, "height": 800})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page, errors = context.new_page(), []
    page.on("pageerror", errors.append)
    page.goto(report.as_uri())
    page.wait_for_selector("#search:enabled")
    yield page
    context.close()
    assert errors == []


@pytest.fixture
def page(tab):
    tab.evaluate("document.querySelector('#clear').click()")
    expect(tab.locator("#count")).to_have_text(re.compile(r"1–20 of \d{3}$"))
    expect(tab.locator("#task")).to_have_value("")
    return tab


def menu(page, name):
    page.locator("nav").get_by_role("link", name=name, exact=True).click()


def by_subject(page):
    return page.locator("#exams .scores", has_text="Accuracy by materia").first


def expect_count(page, count):
    expect(page.locator("#count")).to_have_text(re.compile(f" of {count}$"))


def test_back_returns_to_the_score_that_was_clicked(page):
    menu(page, "Exams and choices")
    (score := by_subject(page).locator("tr.model a").last).click()
    expect(page.locator("#search")).to_be_in_viewport()
    page.go_back()
    expect(score).to_be_focused()
    expect(score).to_be_in_viewport()


def test_the_filters_outlast_a_visit_to_another_section(page):
    page.select_option("#task", "exam")
    page.check("#wrong")
    page.locator(".item summary").first.click()
    page.wait_for_function("() => location.hash.includes('open=')")
    count = page.inner_text("#count")
    menu(page, "Signatures")
    menu(page, "Items")
    expect(page.locator(".item[open]")).to_be_in_viewport()
    assert page.is_checked("#wrong") and page.inner_text("#count") == count


def test_the_keyboard_goes_on_from_the_filters_and_copies_a_signature(page):
    by_subject(page).locator("tr.model a").first.press("Enter")
    expect_count(page, 90)
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.locator("#wrong")).to_be_focused()
    (copy := page.locator("#signatures .copy").first).press("Enter")
    expect(copy).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#signatures code")


def test_a_link_opens_as_many_items_as_it_counts(page):
    link = page.locator(".differences tr", has_text="toni").get_by_role("link").first
    differing, whole = link.inner_text().split(" of ")
    link.click()
    expect_count(page, differing)
    assert (
        whole == "24" and page.locator(".item .chips").first.locator(".right, .wrong").count() == 2
    )
    links = page.locator(".differences a, #diagnosis a[href*='only=all']").evaluate_all(
        """links => links.map((link) =>
            [parseInt(link.text), itemsIn(new URLSearchParams(link.hash.slice(6))).length])"""
    )
    assert len(links) > 10 and all(said == listed for said, listed in links)


def test_a_collapse_is_marked_at_its_score_and_the_bars_fit_the_answer(page):
    row = page.locator("#cards tr", has_text="toni").first
    assert row.locator(".score .collapsed").count() == 1
    page.select_option("#task", "toni")
    page.fill("#search", "row 2")
    for reading, answer in ("", "seria (0)"), ("calibrated", "ironica (1)"):
        page.select_option("#reading", reading)
        page.locator(".item summary").first.click()
        (first := page.locator(".item[open] .answer").first).wait_for()
        bars = first.locator("tr").evaluate_all(
            "rows => rows.map(r => [r.querySelector('progress').value, r.cells[0].textContent])"
        )
        assert max(bars)[1] == first.locator(".chip b").inner_text() == answer


def test_an_open_item_shows_its_question_and_its_answer(page):
    page.select_option("#task", "exam, written")
    item = page.locator(".item").first
    assert item.locator(".preview").inner_text().startswith("Quesito 0: qual è il fiume più lungo")
    item.locator("summary").click()
    expect(item.locator(".read")).to_be_in_viewport()
    is_in_view = """box => {
        const node = [...box.childNodes].find((child) => child.textContent.includes("Quesito"));
        const range = new Range(), at = node.textContent.indexOf("Quesito");
        range.setStart(node, at), range.setEnd(node, at + 7);
        const { x, y } = range.getBoundingClientRect();
        return document.elementFromPoint(x + 2, y + 2) === box;
    }"""
    assert item.locator(".prompt").evaluate(is_in_view)
    for words, start in (
        ("Riga 77 ", "… (Riga|del|lunghissimo|brano|sul|fiume.|\\d+) "),
        ("Riga 0 ", "Dato un testo"),
    ):
        page.fill("#search", words)
        assert re.match(start, page.inner_text(".preview")) and "<|" not in page.inner_text(
            ".preview"
        )


@pytest.mark.parametrize("query", ["il fiume più lungo", "muller", "MÜLLER"])
def test_search_passes_over_spaces_and_any_accent(page, query):
    page.select_option("#task", "exam")
    page.fill("#search", query)
    expect_count(page, 2)
    assert page.locator(".preview mark").count() == 2


def test_checkpoints_are_in_step_order_and_notes_use_the_tables_words(page, cells):
    steps = ["step-3", "step-20", "step-100"]
    assert [row[0] for row in cells(by_subject(page))[1:4]] == steps
    assert page.locator("#model option").all_inner_texts()[1:4] == steps
    for link in page.locator("#ranking th a:first-child").all():
        assert page.inner_text(f"{link.get_attribute('href')} h3") == link.inner_text()
    text = page.text_content("main")
    assert "accuracy_at" not in text and not re.search(r"[-−]0\.0+\b", text)


def test_slices_are_sorted_by_score(page, cells):
    assert cells(by_subject(page))[0][-1].startswith("lessico")


def test_the_diagnosis_leads_to_the_items_behind_it(page):
    spot = page.locator("#diagnosis li", has_text="step-3 is weak on autore “Segretissimo”")
    spot.get_by_role("link").click()
    expect_count(page, 29)
    page.get_by_role("link", name="2 items to check").click()
    expect_count(page, 2)
    assert "All 3 better models answer D (giusta)" in page.inner_text(".item")
    assert page.locator("#only option").all_inner_texts()[1:] == [
        "all right",
        "all wrong",
        "suspect",
    ]
    assert "doubts the gold of 2 items" in page.inner_text("#warnings")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_without_items_the_diagnosis_holds_none_of_their_words(training):
    options = {"out": training.folder / "shared.html", "items": False, "task": "exam"}
    html = write_report(training.folder / "runs", **options).read_text("utf-8")
    assert "step-3 is weak on one value of autore" in html and "2 items to check" in html
    assert not re.search("Quesito|giusta|errata|Segretissimo|Row \\d", html)
