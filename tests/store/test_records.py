"""A record belongs to one request and its model, and a grade to one item and reply."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import samples
from scripted import Scripted, evaluated, resolved

import pagella
from pagella import PagellaError
from pagella.core.digests import digest, draw
from pagella.core.requests import (
    Decoding,
    Filled,
    FillRequest,
    Generated,
    GenerateRequest,
    Parsed,
    ParseRequest,
    Prompt,
    Scored,
    ScoreRequest,
)
from pagella.core.task import Task, TaskPrompt
from pagella.report.review.sheets import sheets_of
from pagella.store.records import keys_of, non_default_fields

FORMAT_1 = Path(__file__).parents[1] / "released/format-1"


def answer(request):
    if request.verb == "generate":
        return Generated("", "Risposta: A")
    if request.verb == "fill":
        return Filled("", (0.0,) * len(request.words))
    if request.verb == "parse":
        return Parsed("")
    text = request.prompt.text
    return Scored(text, tuple(-draw(0, text, choice) / 1e8 for choice in request.continuations))


def count_requests(out, data=samples.EXAM, **options):
    model = Scripted(answer)
    evaluated("exam", data, model, out, **options)
    return len(model.asked)


def test_a_larger_sample_asks_only_what_it_adds(tmp_path):
    assert [count_requests(tmp_path, limit=limit) for limit in (10, 11, None, 5)] == [10, 1, 25, 0]
    lines = [
        line for path in tmp_path.glob("records/*.jsonl") for line in path.read_text().splitlines()
    ]
    assert len(lines) == 36
    assert all(len(json.loads(line)["choices"]) > 1 for line in lines)


def test_audits_after_a_plain_run_ask_only_the_other_orders_and_wordings(tmp_path):
    alone = count_requests(tmp_path / "alone", audit="order")
    movable = pagella.load(tmp_path / "alone").scores.n[0]
    assert count_requests(tmp_path / "run") == 36
    assert count_requests(tmp_path / "run", audit="order") == alone - movable
    assert count_requests(tmp_path / "run", audit="wording") == 4 * 36


def test_equal_requests_are_asked_once_and_imported_ones_never_shared(tmp_path):
    (tmp_path / "exam.csv").write_text(
        "domanda,A,B,risposta,response\n" + "Q?,x,y,A,A\nQ?,x,y,A,B\n"
    )
    data = tmp_path / "exam.csv"
    assert count_requests(tmp_path / "run", data) == 1
    assert len(pagella.load(tmp_path / "run").items) == 2
    assert list(pagella.score("exam", data, data=data, out=tmp_path / "other").items.correct) == [
        True,
        False,
    ]


def test_keys_are_frozen():
    """A failure here means that every stored run would be asked again."""
    prompt, decoding = Prompt("a"), Decoding(5, temperature=1.0)
    requests = [
        ScoreRequest(prompt, ("b",)),
        GenerateRequest(prompt, decoding),
        FillRequest(("a",), 1, 0, ("b",)),
    ]
    expected = [
        {"prompt": {"text": "a"}, "continuations": ["b"]},
        {"prompt": {"text": "a"}, "decoding": {"max_tokens": 5, "temperature": 1.0}},
        {"pieces": ["a"], "mask": 1, "text": 0, "words": ["b"]},
        {"text": "a"},
    ]
    for request, fields in zip([*requests, ParseRequest("a")], expected, strict=True):
        key = digest([["name", "scripted"]], request.verb, fields)[:32]
        assert keys_of({"1": request}, Scripted(None)) == {"1": key}


def test_defaults_are_frozen():
    """What is at its default is not stored, so another default would change what runs mean."""
    assert (
        vars(Prompt("")).items()
        >= {
            "examples": (),
            "system": "",
            "reply_start": "",
            "chat": False,
            "thinking": None,
            "separator": " ",
            "passage": (0, 0),
            "lm_eval": False,
        }.items()
    )
    assert (
        vars(Decoding(1)).items()
        >= {
            "min_tokens": 0,
            "temperature": 0.0,
            "top_p": 1.0,
            "beams": 1,
            "repetition_penalty": 1.0,
            "stop": (),
        }.items()
    )
    assert (GenerateRequest.seed, FillRequest.whole_word) == (0, False)
    assert ScoreRequest.first_token is False
    task = Task(kind="label", prompts=[TaskPrompt(text="")])
    assert (task.version, task.ties, task.positive, task.prompts[0].number) == (1, "drawn", None, 0)


def test_a_new_field_with_a_default_changes_no_key():
    @dataclass(frozen=True)
    class Later(Prompt):
        pictures: tuple = ()

    assert (
        non_default_fields(Later("a"))
        == non_default_fields(Prompt("a"))
        != non_default_fields(Later("a", pictures=("b",)))
    )


def graded(results):
    return dict(results.items[["row", "grader"]].dropna().values)


def test_a_grade_follows_its_item_and_reply_and_shows_in_the_signature(tmp_path):
    count_requests(tmp_path, method="written", limit=10)
    before = pagella.load(tmp_path)
    [sheet] = sheets_of(before.results[0])
    sheet.grade(row := next(iter(sheet.answers)), True, "prima")
    assert pagella.load(tmp_path).scores.signature[0] != before.scores.signature[0]
    larger = evaluated("exam", samples.EXAM, Scripted(answer), tmp_path, method="written", limit=11)
    assert graded(pagella.load(larger.folder)) == {row: "prima"}


def stored(name, tmp_path):
    return Path(shutil.copytree(FORMAT_1 / name, tmp_path / name))


def as_then(run):
    """Backends with the identities that the run's manifests hold."""
    manifest = json.loads(next(run.glob("*/manifest.json")).read_text())

    def backend(identity):
        class Same(Scripted):
            pass

        Same.identity = identity
        masked = manifest["settings"].get("method") == "mask"
        return Same(answer, frozenset({"fill"} if masked else {"score", "generate", "parse"}))

    return {role: backend(identity) for role, identity in manifest["answerers"].items()}


def options_of(evaluation):
    manifest = json.loads((evaluation / "manifest.json").read_text())
    options = {name: manifest["settings"][name] for name in manifest["chosen"]}
    return manifest["task"], {name: value for name, value in options.items() if name != "wordings"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "evaluation",
    [
        "likelihood/exam-7fb58c40",
        "causal/classify-4b21fa06",
        "masked/classify-2987b46f",
        "audits/exam-a615e898",
        "audits/exam-ccb0de52",
    ],
)
@pytest.mark.parametrize("lost", [0, 5])
def test_format_1_starts_over_and_is_then_replaced(tmp_path, evaluation, lost):
    run = stored(evaluation.partition("/")[0], tmp_path)
    folder, scores = tmp_path / evaluation, pagella.load(tmp_path / evaluation).scores.value
    manifest = json.loads((folder / "manifest.json").read_text())
    if lost:
        [records] = [run / "records" / stage["file"] for stage in manifest["stages"].values()]
        records.write_bytes(b"".join(records.read_bytes().splitlines(keepends=True)[:-lost]))
        (folder / "manifest.json").write_text(json.dumps(manifest | {"finished": False}))
    before, (task, options), model = contents(run), options_of(folder), as_then(run)["model"]
    shown = len(list(run.glob("*/manifest.json")))

    new = evaluated(task, pagella.benchmarks.SAMPLES[task], model, run, **options)
    assert len(model.asked) > lost
    assert len(pagella.load(new.folder).scores) == len(scores)
    assert contents(run).items() >= before.items()
    results = pagella.load(run)
    assert results.scores.evaluation.nunique() == shown
    assert not any("unfinished" in warning for warning in results.warnings)


def test_format_1_is_not_replaced_by_other_data_or_other_options(tmp_path):
    run = stored("likelihood", tmp_path)
    (task, options), model = options_of(run / "exam-7fb58c40"), as_then(run)["model"]
    (tmp_path / "other.csv").write_text("domanda,A,B,risposta,materia\nQ?,x,y,A,m\n")
    evaluated(task, tmp_path / "other.csv", model, run, **options)
    evaluated(task, samples.EXAM, model, run, **options | {"system": "Rispondi."})
    assert "exam-7fb58c40" in set(pagella.load(run).scores.evaluation)


def test_a_prompt_that_a_fix_changed_is_asked_anew_and_a_grade_still_follows(tmp_path):
    run = stored("written", tmp_path)
    old = pagella.load(run).items.set_index("row")
    (task, options), model = options_of(run / "exam-63c0510a"), as_then(run)["model"]
    model.script = lambda _: Generated("", old.response[21])
    new = evaluated(task, samples.EXAM, model, run, **options)
    assert len(model.asked) == 6
    assert graded(pagella.load(new.folder)) == {21: "model"}


def test_format_1_is_scored_by_the_tasks_as_they_were():
    """If this fails, give `api.scoring` a frozen copy of the task that was changed."""
    tasks = [resolved(name, None).task for name in pagella.benchmarks.groups()["evalita"]]
    scoring = {"gold", "metrics", "positive", "subtasks", "ties"}
    meant = [(t.name, t.model_dump(include=scoring), t.prompts[0].labels) for t in tasks]
    assert digest(meant)[:12] == "f7e109a4ae47"


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("*/items.jsonl", '"row":21,', '"row":21, ', "items.jsonl is damaged, or was edited"),
        ("**/*grades.jsonl", "false", "False", "Line 1 of .* is damaged"),
        ("records/*[0-9r].jsonl", '{"key":"', '{"key":"0', "run the command that made it again"),
        ("*/manifest.json", '"settings": {', '"settings": {}, "x": {', "delete that file"),
    ],
)
def test_an_edited_file_is_named_and_never_scored(tmp_path, format, file, old, new, message):
    run = stored("written", tmp_path) if format == 1 else tmp_path
    if format == 2:
        count_requests(run, method="written", limit=6)
        next(sheets_of(pagella.load(run).results[0])).grade(21, False, "prima")
    [path] = run.glob(file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(PagellaError, match=message):
        pagella.load(run)
    if format == 2 and "key" in old:
        assert count_requests(run, method="written", limit=6) == 1
        assert len(pagella.load(run).items) == 6
