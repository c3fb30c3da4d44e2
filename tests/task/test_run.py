"""Resuming, and the faults that a run must survive."""

import errno
import json
import random
from pathlib import Path

import pytest
from samples import EXAM as SAMPLE
from scripted import Scripted, evaluated

import pagella
from pagella.core.digests import draw
from pagella.core.errors import InputError, PagellaError
from pagella.core.requests import Scored
from pagella.store.runs import create_run

QUESTIONS = 36


def answer(request):
    values = (-draw(0, request.prompt.text, each) / 1e8 for each in request.continuations)
    return Scored(request.prompt.text, tuple(values))


def run(folder, model=None, data=SAMPLE, **options):
    model = model or Scripted(answer)
    return evaluated("exam", data, model, folder, **options), len(model.asked)


def failing(after, error):
    def script(request):
        if len(model.asked) > after:
            raise error
        return answer(request)

    model = Scripted(script)
    return model


def scores(folder):
    return pagella.load(folder).scores.drop(columns="run").to_json()


@pytest.fixture
def unbroken(tmp_path):
    run(tmp_path / "unbroken")
    return scores(tmp_path / "unbroken")


def test_a_finished_run_asks_nothing_and_writes_nothing(tmp_path):
    run(tmp_path)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    idle = Scripted(answer)
    idle.prepare = lambda: pytest.fail("the model was loaded")
    assert run(tmp_path, idle)[1] == 0
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == written


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_an_interrupted_run_has_no_score_until_it_is_resumed(tmp_path, unbroken, error):
    with pytest.raises(type(error)):
        run(tmp_path / "run", failing(10, error))
    with pytest.raises(InputError, match="unfinished"):
        pagella.load(tmp_path / "run")
    assert run(tmp_path / "run")[1] == QUESTIONS - 10
    assert scores(tmp_path / "run") == unbroken


@pytest.mark.parametrize("seed", range(8))
def test_records_cut_at_any_byte_lose_only_what_was_cut(tmp_path, unbroken, seed):
    records = run(tmp_path / "run")[0].journal("answer").path
    kept = records.read_bytes()[: random.Random(seed).randrange(records.stat().st_size - 2)]
    records.write_bytes(kept)
    with pytest.raises(PagellaError, match="redoes only what is missing"):
        pagella.load(tmp_path / "run")
    assert run(tmp_path / "run")[1] == QUESTIONS - kept.count(b"\n")
    assert scores(tmp_path / "run") == unbroken


@pytest.mark.parametrize("name", ["manifest.json", "run.json"])
@pytest.mark.parametrize("damage", ["", "{", "[]", '{"format": 1}'])
def test_a_damaged_manifest_is_rebuilt_from_the_records(tmp_path, unbroken, name, damage):
    run(tmp_path / "run")
    [path] = (tmp_path / "run").rglob(name)
    path.write_text(damage)
    with pytest.raises(InputError, match="damaged: delete that file"):
        pagella.load(tmp_path / "run")
    path.unlink()
    assert run(tmp_path / "run")[1] == 0
    assert scores(tmp_path / "run") == unbroken


def test_damaged_items_are_noticed_and_rebuilt(tmp_path, unbroken):
    items = run(tmp_path / "run")[0].folder / "items.jsonl"
    items.write_bytes(items.read_bytes()[:-200])
    with pytest.raises(PagellaError, match=r"items\.jsonl"):
        pagella.load(tmp_path / "run")
    assert run(tmp_path / "run")[1] == 0
    assert scores(tmp_path / "run") == unbroken


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    manifest = run(tmp_path)[0].folder / "manifest.json"
    manifest.write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match="upgrade Pagella"):
        pagella.load(tmp_path)


def test_a_second_writer_is_refused_but_another_evaluation_is_not(tmp_path):
    def script(request):
        if len(model.asked) == 5:
            with pytest.raises(PagellaError, match="Another process is writing"):
                run(tmp_path)
            assert run(tmp_path, limit=3)[1] == 3
        return answer(request)

    model = Scripted(script)
    assert run(tmp_path, model)[1] == QUESTIONS


def test_a_changed_request_is_asked_anew_and_nothing_is_overwritten(tmp_path):
    data = tmp_path / "exam.csv"
    data.write_text(SAMPLE.read_text())
    folder = tmp_path / "run"
    run(folder, data=data)
    assert run(folder, data=data, template="{passage} {question}")[1] == QUESTIONS
    data.write_text(SAMPLE.read_text().replace("?", "??", 1))
    assert run(folder, data=data)[1] == 1
    assert pagella.load(folder).scores.signature.nunique() == 3


def test_another_slice_of_the_same_requests_costs_nothing(tmp_path):
    run(tmp_path)
    assert run(tmp_path, by="materia")[1] == 0


def test_a_run_holds_one_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = ({"name": f"{owner}/Model", "label": "Model"} for owner in ("one", "two"))
    folders = [create_run(model, None).folder for model in (first, second, first, second)]
    assert folders[0] == folders[2] == Path("runs/model") != folders[1] == folders[3]
    with pytest.raises(InputError, match="holds another model, one/Model"):
        create_run(second, folders[0])
