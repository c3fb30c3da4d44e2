"""Both pages show an item's pictures."""

from threading import Thread

import pytest
from playwright.sync_api import expect

import pagella
from pagella.benchmarks.own.figures import draw_exam
from pagella.report.review import listen
from pagella.report.review.sheets import sheets_of


@pytest.fixture
def run(tmp_path, monkeypatch):
    data = draw_exam(tmp_path / "figure", 2)
    (replies := tmp_path / "replies.csv").write_text("response\n" + "A\n" * 6)
    [folder] = pagella.score("exam", replies, data=data, out=tmp_path / "run").runs
    monkeypatch.setenv("PAGELLA_CACHE", str(tmp_path / "another machine's"))
    return folder


def test_the_report_holds_each_picture_once_unless_it_has_no_items(run, tmp_path, browser):
    bare = pagella.write_report(run, out=tmp_path / "bare.html", items=False)
    whole = pagella.write_report(run, out=tmp_path / "whole.html")
    assert [page.read_text("utf-8").count("data:image") for page in (bare, whole)] == [0, 2]
    with browser.new_page() as page:
        page.goto(whole.as_uri())
        expect(page.locator(".item img").last).to_have_js_property("naturalWidth", 512)


def test_the_review_page_shows_the_picture(run, browser):
    server, link = listen(list(sheets_of(pagella.load(run).results[0])), "prima", 0)
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        with browser.new_page() as page:
            page.goto(link)
            expect(page.locator("#pictures img")).to_have_js_property("naturalWidth", 512)
    finally:
        server.shutdown()
