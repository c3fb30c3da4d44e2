"""Runs that a release stored open whole. test_docs.py holds the API to what the manual shows."""

import html
import json
import shutil
from pathlib import Path

import pytest

import pagella
from pagella.store.manifest import FORMAT, Manifest

RELEASED = Path(__file__).with_name("released")
RUNS = sorted(path.parent for path in RELEASED.glob("format-*/*/run.json"))


def without_reading(signature):
    """The rules that read replies have been corrected since, and their version says so."""
    return signature.partition("|reading:")[0]


def test_every_format_has_its_stored_runs():
    assert {run.parent.name for run in RUNS} == {f"format-{n + 1}" for n in range(FORMAT)}


@pytest.mark.parametrize("stored", RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_released_run_opens_whole(stored, tmp_path):
    """`shown.json` holds what the release that wrote the run showed of it."""
    run = shutil.copytree(stored, tmp_path / "run")
    shown, results = json.loads((run / "shown.json").read_bytes()), pagella.load(run)
    scores = {
        (each["evaluation"], each["metric"], json.dumps(each["slice"])): each
        for each in results.to_dict()["scores"]
    }
    for evaluation, then in shown.items():
        for metric, place, value, n in then["scores"]:
            now = scores[evaluation, metric, json.dumps(place)]
            assert (now["value"], now["n"]) == (pytest.approx(value, abs=1e-6), n)
            assert now["signature"].startswith(without_reading(then["signature"]))
    items = results.items.evaluation.value_counts().to_dict()
    assert items == {evaluation: then["items"] for evaluation, then in shown.items()}
    page = html.unescape(pagella.write_report(run, out=run / "report.html").read_text("utf-8"))
    assert [
        name for name, then in shown.items() if without_reading(then["signature"]) not in page
    ] == []


def test_a_released_evaluation_keeps_its_id_when_a_column_gains_a_name():
    [path] = (path for run in RUNS for path in run.glob("exam-2074e07b/manifest.json"))
    then = Manifest.read(path)
    columns = then.definition.columns | {"options": ("scelte",)}
    now = then.model_copy(update={"definition": then.definition.changed(columns=columns)})
    assert now.id == then.id
