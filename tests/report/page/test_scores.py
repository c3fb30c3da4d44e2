"""What the page says of the scores, as a browser shows it."""

from pathlib import Path

import pytest
import samples
from playwright.sync_api import expect
from scripted import Scripted, evaluated

from pagella import InputError, benchmarks, load
from pagella.core.requests import Generated
from pagella.report.page.terms import Glossary


def table(page, caption):
    return page.locator(".scores", has=page.get_by_role("heading", name=caption, exact=True))


def test_a_card_has_each_score_beside_its_baselines(two_models, visit, cells):
    card = visit(two_models).locator("#cards .card").first
    header, area, classify, _, exam = cells(card)
    assert card.locator("h3").inner_text() == "alfa org/alfa"
    assert header[2:] == ["Score", "Calibrated", "Chance", "Majority"]
    assert area == ["classification"]
    assert classify[2].startswith("0.412 [")  # F1 is 14/17 for sport, and 0 for musica
    assert exam[2].startswith("0.600 [") and "n = 30" in exam[0]
    assert exam[4:] == ["0.25", "0.60"]


def test_slices_are_columns_and_models_rows(two_models, visit, cells):
    header, first, second, *_ = cells(table(visit(two_models), "Accuracy by grade").first)
    assert header == ["", "all n = 30", "5 n = 15", "8 n = 15"]
    assert [cell[:5] for cell in first] == ["alfa", "0.600", "0.600", "0.600"]
    assert [cell[:5] for cell in second[1:]] == ["0.400"] * 3


def test_a_confusion_matrix_has_gold_in_its_rows(two_models, visit, cells):
    header, *rows = cells(visit(two_models).locator(".confusion").first)
    assert header[1:] == ["musica", "sport"]
    assert rows == [["musica", "0", "3"], ["sport", "0", "7"]]


def test_every_warning_and_signature_is_listed(two_models, visit):
    page = visit(two_models)
    warnings = page.locator("#warnings").inner_text()
    assert "The model answers A to 30 of 30" in warnings
    assert "1 row without a readable answer" in warnings
    assert page.locator("#signatures code").count() == 4
    targets = page.locator("a").evaluate_all("links => links.map(link => link.hash.split('?')[0])")
    assert [target for target in set(targets) if page.locator(target).count() != 1] == []


def test_published_figures_are_marked_and_carry_their_caveats(desk, visit, cells):
    page = visit(desk.report(desk.exam("run", desk.model("alfa"), "invalsi-mate")))
    card = page.locator(".card")
    assert cells(card)[2][-2:] == ["0.56", "0.71 llama 3.1 70b instruct"]
    assert "30 items are not the official test set of 400" in card.inner_text()
    by_type = table(page, "Accuracy by type")
    assert ["mixtral instruct published", "0.55", "0.49"] in cells(by_type)
    assert "Puccetti et al. 2024, Table 1" in by_type.inner_text()
    assert ["students published", "0.56", "0.58", "0.62"] in cells(table(page, "Accuracy by grade"))
    assert "students" in page.locator("figure", has_text="Accuracy by grade").text_content()


def test_a_task_under_two_settings_has_two_named_rows(desk, visit, cells):
    desk.exam("run", desk.model("alfa"))
    run = desk.exam("run", desk.model("alfa", favourite=1), system="Sii breve.")
    rows = cells(table(visit(desk.report(run)), "Accuracy by grade"))[1:3]
    assert [(row[0], row[1][:5]) for row in rows] == [
        ("alfa (defaults)", "0.600"),
        ("alfa (system Sii breve.)", "0.400"),
    ]


def test_runs_on_other_items_keep_their_own_baselines(desk, visit, cells):
    whole = desk.exam("whole", desk.model("alfa"))
    part = desk.exam("part", desk.model("beta"), rows=desk.questions[:20])
    page = visit(desk.report(whole, part))
    rows = [row[:2] for row in cells(table(page, "Accuracy by grade"))]
    assert ["majority for alfa", "0.600"] in rows and ["majority for beta", "0.900"] in rows
    assert "the items differ (beta: 20; alfa: 30)" in page.locator("#comparison").inner_text()


def test_an_audit_is_never_a_score(desk, visit, cells):
    run = desk.exam("run", desk.model("alfa"), audit="order")
    page = visit(desk.report(run))
    assert page.locator(".card, #exams, #comparison").count() == 0
    preference = cells(table(page, "Letter preference by letter"))
    assert [cell[:5] for cell in preference[1]] == ["alfa", "1.000", "0.000", "0.000", "0.000"]


def test_without_gold_there_are_only_predictions(desk, visit, cells):
    texts = [{"text": row["text"]} for row in desk.texts]
    page = visit(desk.report(desk.classify("run", desk.model("alfa"), texts)))
    assert "no gold" in page.locator(".card").inner_text()
    assert page.locator(".scores").count() == 0
    assert cells(page.locator(".confusion").first)[1][-1] == "10"


def test_imported_replies_are_reported(desk, visit, cells):
    row = cells(visit(desk.report(desk.scored("run", ["B"] * 30))).locator(".card"))[2]
    assert row[0].startswith("exam, written") and row[2].startswith("0.400")


def test_predictions_have_their_runs_name_or_the_one_given(desk, visit, cells):
    desk.scored("sistema", ["A"] * 30, file="prima.csv")
    unnamed = desk.scored("sistema", ["B"] * 30, file="seconda.csv")
    named = desk.scored("altro", ["A"] * 30, model="Modello 3")
    page = visit(desk.report(unnamed, named))
    assert sorted(page.locator(".card h3").all_inner_texts()) == ["Modello 3", "sistema"]
    names = {row[0] for row in cells(table(page, "Accuracy by grade"))}
    assert {"sistema (prima.csv)", "sistema (seconda.csv)", "Modello 3"} <= names
    assert set(load(unnamed, named).scores.model) == {"sistema", "Modello 3"}
    with pytest.raises(InputError, match="holds another model, Modello 3"):
        desk.scored("altro", ["A"] * 30, model="Modello 4")


def test_a_sample_is_not_called_the_whole_task(desk, visit):
    page = visit(desk.report(desk.exam("run", desk.model("alfa"), limit=12)))
    assert "whole task" not in page.text_content("main")
    assert "on a sample of 12 of 30 items" in page.text_content("#exams")
    assert "a sample of 12 of 30 items" in page.inner_text(".card")


def test_many_categories_are_rows_with_the_best_first(desk, visit, cells):
    rows = [row | {"materia": f"tema {chr(122 - n // 2)}"} for n, row in enumerate(desk.questions)]
    page = visit(desk.report(desk.exam("run", desk.model("alfa"), rows=rows, by=["materia"])))
    parts = page.locator("#exams .sheet > .tables .scores", has_text="Accuracy by materia")
    scores = [row[1][:5] for part in parts.all() for row in cells(part)[1:]]
    assert parts.count() == 2 and scores == ["0.600", *["1.000"] * 9, *["0.000"] * 6]


def test_the_menu_stays_in_sight_and_a_term_explains_itself(two_models, visit):
    page = visit(two_models)
    page.get_by_role("button", name="Holm's p").first.click()
    expect(page.locator(":popover-open")).to_contain_text("several tasks at once")
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator("nav")).to_be_in_viewport()


def test_every_metric_and_detail_of_every_bundled_task_is_explained():
    names = {
        metric for file in benchmarks.bundled().values() for metric in file.keys.get("metrics", ())
    }
    for result in load(*Path(__file__).parents[2].glob("released/format-*")).results:
        names |= {score.name for score in result.scores}
        names |= {name for item in result.items for name in item.extra_fields()}
    unknown = Glossary().define("comet").meaning
    lacking = {name for name in names if Glossary().define(name).meaning == unknown}
    assert len(names) > 50 and lacking <= {"span", "columns", "prompt_number", "pictures"}


def test_control_without_a_parser_shows_consistency(desk, visit, cells):
    def answer(request):
        prompt = request.prompt.text
        return Generated(prompt, "1" if prompt.startswith("Quant") else "Piove da tre giorni.")

    options = samples.TREEBANK_OPTIONS | {"parser": "none"}
    run = desk.folder / "run"
    evaluated("constraints", samples.TREEBANK, Scripted(answer), run, **options)
    page = visit(desk.report(run))
    row = cells(table(page, "Consistency success by property"))[1]
    assert [cell[:5] for cell in row[1:]] == ["0.333"] * 3  # it says 1, for 0, 1 and 2
    assert page.locator("figure", has_text="by property and value").count() == 1
    assert "Without a parser" in page.locator("#control").inner_text()
