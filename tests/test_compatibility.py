"""What was released keeps working. Add to these lists, and never take from them."""

import html
import inspect
import json
import shutil
from pathlib import Path

import pytest
import typer

import pagella
from pagella.cli.app import app
from pagella.store.manifest import FORMAT, Manifest

RELEASED = Path(__file__).with_name("released")
RUNS = sorted(path.parent for path in RELEASED.glob("format-*/*/run.json"))


# The released functions, as a program may call them.
class Functions:
    def audit(kind, task, model, *, data=None, out=None, **options): ...
    def check(model, **options): ...
    def check_parser(treebank, *, parser=None): ...
    def compare(baseline, *runs, task=None, evaluation=None, metric=None): ...
    def export(
        *runs,
        format,
        out,
        items=False,
        calibrated=False,
        task=None,
        evaluation=None,
        metric=None,
        mean=False,
        by=None,
        published=False,
    ): ...
    def import_lm_eval(path, *, out=None, task=None, column=()): ...
    def rank(*runs, raw=False, task=None, evaluation=None, metric=None): ...
    def study(file, *, models=None, out=None, **options): ...
    def fetch(tasks, model=None, *, data=None, **options): ...
    def load(*runs, task=None, evaluation=None): ...
    def profile(path, *, parser=None, per_sentence=False): ...
    def review(run, *, grader=None, port=0, task=None, evaluation=None): ...
    def run(tasks, model, *, data=None, out=None, **options): ...
    def score(task, predictions, *, data=None, out=None, **options): ...
    def seal(task, out, *, data=None, seed=0, **options): ...
    def tasks(): ...
    def tune(model, data, out, **options): ...
    def write_report(
        *runs, out="report.html", items=None, figures=None, task=None, evaluation=None
    ): ...


FUNCTIONS = {name: each for name, each in vars(Functions).items() if inspect.isfunction(each)}
CLASSES = {
    "Results": "runs scores references overall items warnings to_dict",
    "Comparison": "differences disagreements drift causes warnings to_dict",
    "Ranking": "ranks winner warnings to_dict",
    "InputError": "",
    "PagellaError": "",
}

DATA = (
    "--data --name --limit --seed --column --gold-as --by --group --skip-pictures "
    "--skip-bad-pictures"
)
LOADING = "--model -m --revision --dtype --device --quantize --tokenizer --trust-remote-code"
ASKING = (
    f"{DATA} {LOADING} --max-length --endpoint --concurrency --workers --gpus-per-worker "
    "--scheduler --method --chat --no-chat --system --thinking --no-thinking --shots --shots-from "
    "--template --choices --preset --max-tokens --temperature --top-p --beams --repetition-penalty "
    "--stop --prompt --ask-again --reader-model --bos --no-bos --cue --label --calibrate "
    "--whole-word"
)
CONSTRAINTS = "--properties --values --samples --parser --judge"
SELECTION = "--task --evaluation"
COMMANDS = {
    "demo": "--model -m --masked --vision --parser --out",
    "tasks": "--json",
    "check": f"{LOADING} --max-length --bos --no-bos --json",
    "fetch": f"{ASKING} {CONSTRAINTS}",
    "run": f"{ASKING} {CONSTRAINTS} --out --dry-run --json",
    "score": f"{DATA} --predictions --label --out --json --method --prompt --reader-model "
    f"{LOADING} --max-length --bos --no-bos --endpoint --concurrency "
    "--workers --gpus-per-worker --scheduler",
    "show": f"{SELECTION} --items --json",
    "review": f"{SELECTION} --grader --port",
    "compare": f"{SELECTION} --metric --items --json",
    "report": f"{SELECTION} --out --items --no-items --figures",
    "export": f"{SELECTION} --format --out --items --calibrated --metric --mean --by --published",
    "study": f"{ASKING} {CONSTRAINTS} --out --items --no-items --dry-run --json",
    "rank": f"{SELECTION} --raw --metric --json",
    "import": "--out --task --json --column",
    "audit": f"{ASKING} --out --dry-run --json --seal --sealed --wordings --shards --shard-size "
    "--permutations",
    "profile": "--parser --per-sentence --check --csv --json",
    "tune": f"{LOADING} --data --out --json --epochs --batch-size --learning-rate --max-length "
    "--rank --limit --seed --held-out --micro-batch-size --checkpoint-steps --keep-checkpoints",
}
TASKS = (
    "invalsi-mate invalsi-ita olimpiadi exam ironita sentipolc haspeede-tw haspeede-fb "
    "haspeede2-tweets haspeede2-news ami gxg-ch gxg-di gxg-jo gxg-tw gxg-yt classify constraints"
)


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(each.name, each.kind, each.default) for each in found]


def test_the_public_names():
    assert set(pagella.__all__) == {*FUNCTIONS, *CLASSES}
    for name, attributes in CLASSES.items():
        assert set(attributes.split()) <= set(dir(getattr(pagella, name)))
    assert issubclass(pagella.InputError, pagella.PagellaError)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_the_same_arguments(name):
    assert parameters(getattr(pagella, name)) == parameters(FUNCTIONS[name])


def test_the_commands_and_their_flags():
    found = {
        name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        for name, command in typer.main.get_command(app).commands.items()
    }
    flags = {name: {flag for flag in own if flag.startswith("-")} for name, own in found.items()}
    assert flags == {name: set(own.split()) for name, own in COMMANDS.items()}


def test_the_tasks_and_groups():
    tasks = pagella.tasks()
    assert set(tasks.task) >= set(TASKS.split())
    assert set(tasks.groups.explode().dropna()) >= {"invalsi", "evalita", "gxg"}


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
