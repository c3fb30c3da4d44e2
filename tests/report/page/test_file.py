"""The file itself: what it holds, what it keeps private, and how it looks on each medium."""

import base64
import gzip
import re
import shutil
from pathlib import Path

import pytest
from commands import pagella

from pagella.report.page import drawing


def unpack(report):
    """All that a reader of the file could get out of it."""
    html = report.read_text(encoding="utf-8")
    packed = re.findall(r'type="text/plain">([^<]*)<', html)
    return html + "".join(gzip.decompress(base64.b64decode(block)).decode() for block in packed)


def test_a_passage_is_stored_once(two_models, desk):
    assert unpack(two_models).count(desk.passage) == 1


def test_no_items_leaves_out_all_the_text(desk, visit):
    model = desk.model("alfa", reply=lambda prompt: "Senza esitare: la risposta è A.")
    desk.classify("run", model)
    run = desk.exam("run", model, method="written")
    words = ["Spartivento", "Quesito", "Cronaca", "esitare"]
    everything = unpack(desk.report(run))
    assert all(word in everything for word in words)

    done = pagella("report", run, "--no-items", "--out", desk.folder / "shared.html")
    report = Path(done.out.strip())
    assert [
        word for word in [*words, "#items"] if word in unpack(report).partition("</style>")[2]
    ] == []
    assert "0.600" in visit(report).locator(".card").inner_text()


def test_local_paths_stay_private(desk):
    examples = [row | {"domanda": f"Esempio. {row['domanda']}"} for row in desk.questions[5:]]
    shots = {"shots": 1, "shots_from": str(desk.table("examples.csv", examples))}
    first = desk.exam("one/run", desk.model("alfa"))
    second = desk.exam("two/run", desk.model("alfa"), **shots)
    third = desk.classify("three", desk.model("beta"))
    text = unpack(desk.report(first, second, third, task="exam"))
    assert [part for part in ["Scrivania", "privata", "bozze", "segrete"] if part in text] == []
    assert "shots_from:examples.csv" in text and "Data: exam.csv" in text
    assert "run #2" in text and "three holds no such evaluation" in text


def test_each_figure_is_also_a_pdf(two_models):
    files = list((two_models.parent / "figures").iterdir())
    assert len(files) == two_models.read_text(encoding="utf-8").count("<figure>")
    assert {"differences.pdf", "exam-accuracy-by-grade.pdf"} <= {file.name for file in files}
    assert all(file.read_bytes().startswith(b"%PDF") for file in files)


def test_the_same_runs_give_the_same_file(desk):
    run = desk.exam("run", desk.model("alfa"))
    assert desk.report(run).read_bytes() == desk.report(run).read_bytes()


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [("--out", "run", "is a folder"), ("--figures", "exam.csv", "is a file")],
)
def test_a_wrong_destination_is_refused(desk, option, name, message):
    done = pagella("report", desk.exam("run", desk.model("alfa")), option, desk.folder / name)
    assert done.status == 2 and message in done.err


def test_the_policy_refuses_any_other_script(two_models, browser, tmp_path):
    tampered = Path(shutil.copy(two_models, tmp_path))
    with tampered.open("a", encoding="utf-8") as file:
        file.write("<script>window.attacked = true</script>")
    page = browser.new_page()
    page.goto(tampered.as_uri())
    page.wait_for_selector("#search:enabled")
    assert page.evaluate("window.attacked") is None
    page.close()


def test_a_dark_page_recolours_its_figures(two_models, visit):
    page = visit(two_models, color_scheme="dark")
    fills = "texts => texts.map(text => getComputedStyle(text).fill)"
    light = {"rgb(231, 229, 224)", "rgb(160, 166, 175)"}
    assert set(page.locator("figure text").evaluate_all(fills)) == light
    style = page.locator("style").text_content()
    for colour in (drawing.INK, drawing.MUTED, drawing.RULE, *drawing.COLOURS):
        assert f'[fill="{colour}"]' in style and f'[stroke="{colour}"]' in style


def test_nothing_overflows_a_phone(two_models, visit):
    page = visit(two_models, viewport={"width": 390, "height": 800})
    page.locator(".item summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
