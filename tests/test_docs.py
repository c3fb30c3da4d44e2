"""The manual's examples stay in step with the code."""

import inspect
import json
import re
import shlex
from glob import glob
from pathlib import Path

import pytest
import tiny
import tiny_vision
import typer
from commands import pagella

import pagella as api
from pagella import benchmarks, scorers
from pagella.cli.app import app
from pagella.core.errors import PagellaError
from pagella.data.sources import Source
from pagella.models.parser import Parser
from pagella.task import locating

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/task-files.md"


def test_each_toml_block_is_a_task_file(tmp_path):
    blocks = re.findall(r"^```toml\n(.*?)^```$", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    kinds = set()
    for block in blocks:
        named = re.match(r"# ([\w-]+\.toml)\n", block)
        assert named, f"The first line must be a comment with the file's name:\n{block}"
        path = tmp_path / named[1]
        path.write_text(block, "utf-8")
        file = benchmarks.find_one(path)
        for preset in [None, *file.keys.get("presets", ())]:
            kinds.add(benchmarks.resolve(file, None, {"preset": preset}).task.kind)
    assert kinds == {"choice", "label", "text"}


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Tiny models in folders that are called as the Hub's are, and a sample for the Hub's data."""

    def refuse(_):
        raise PagellaError("no network")

    def own(task, key, place, folder, original=locating._fetch):
        is_remote = str(place).startswith("hf:")
        return (
            Source(place, (benchmarks.SAMPLES["exam"],))
            if is_remote
            else original(task, key, place, folder)
        )

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Parser, "prepare", refuse)
    monkeypatch.setattr(locating, "_fetch", own)
    for size in (135, 360):
        tiny.save(f"HuggingFaceTB/SmolLM2-{size}M-Instruct", tiny.causal(seed=size))
    tiny.save("HuggingFaceTB/SmolVLM-256M-Instruct", *tiny_vision.build("smolvlm"))
    tiny.save("google-bert/bert-base-multilingual-uncased", *tiny.masked())


@pytest.mark.parametrize(
    ("page", "written"), [("README.md", "report.html"), ("docs/tutorial.md", "table.md")]
)
def test_the_commands_of_the_first_pages_run(offline, page, written):
    text = (ROOT / page).read_text("utf-8")
    for language, block in re.findall(r"^```(sh|toml)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        if language == "toml":
            Path(re.search(r"Save this as `(.*?)`", text)[1]).write_text(block, "utf-8")
        for line in re.findall("^pagella (.*)", block, re.MULTILINE):
            words = (sorted(glob(w)) if "*" in w else [w] for w in shlex.split(line))  # noqa: PTH207
            finished = pagella(*(word for own in words for word in own))
            assert finished.status == 0, f"{line}\n{finished.err}"
    assert "SmolLM2-360M-Instruct" in Path(written).read_text("utf-8")


def test_the_functions_and_attributes_that_the_manual_lists_are_there():
    text = (ROOT / "docs/python.md").read_text("utf-8")
    functions = dict(re.findall(r"^\| `(\w+)\((.*?)\)` \| `", text, re.MULTILINE))
    assert {*functions, *re.findall(r"`(?:pagella\.)?([A-Z]\w+)`", text)} >= {*api.__all__}
    for name, arguments in functions.items():
        parameters = inspect.signature(getattr(api, name)).parameters
        assert list(parameters) == re.findall(r"\w+", arguments), name
    for attribute in re.findall(r"^\| `(\w+)(?:\(\))?` \| (?!`)", text, re.MULTILINE):
        assert hasattr(api.Results, attribute)


def test_every_flag_of_a_command_in_the_manual_is_there():
    commands = typer.main.get_command(app).commands
    text = "".join(
        path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    )
    shown = re.findall(rf"(?:^|`)pagella ({'|'.join(commands)}) ([^`#|\n]*)", text, re.MULTILINE)
    assert {name for name, _ in shown} >= commands.keys() - {"demo"}
    for name, arguments in shown:
        flags = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert {*re.findall(r"(?<= )--[\w-]+", f" {arguments}")} <= {*flags, "--help"}, arguments


def test_the_scorer_of_the_manual_runs_as_it_is_printed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs/scorers.md").read_text("utf-8")
    blocks = dict(reversed(re.findall(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)))
    for language, name in (
        ("json", "persone.jsonl"),
        ("toml", "persone.toml"),
        ("python", "marks.py"),
    ):
        Path(name).write_text(blocks[language], "utf-8")
    Path("replies.jsonl").write_text(json.dumps({"response": '{"anni": 34, "nome": "Anna"}'}))
    scores = api.score("persone.toml", "replies.jsonl", scorer="marks.py:check").scores
    assert list(zip(scores.metric, scores.value, strict=True))[:2] == [("right", 1), ("valid", 1)]


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    def anchors(path):
        headings = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    pages = sorted(ROOT.glob("docs/*.md"))
    for page in [ROOT / "README.md", *pages]:
        for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text("utf-8")):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, link)
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []


def test_the_scorer_of_the_architecture_takes_one_file_and_one_line(tmp_path, monkeypatch):
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    source, line = re.findall(r"^```python\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    Path("brevity.py").write_text(source)
    monkeypatch.setattr(scorers, "__path__", [*scorers.__path__, str(tmp_path)])
    monkeypatch.setitem(scorers.BY_NAME, *json.loads("{" + line.rstrip(",\n") + "}").popitem())
    Path("t.toml").write_text('kind = "text"\nscorer = "brevity"\n[[prompts]]\ntext = "{q}"')
    for name, words in ("terse", 2), ("wordy", 9):
        rows = (f"{n},{'sì ' * (words + n % 2)}\n" for n in range(20))
        Path(f"{name}.csv").write_text("q,response\n" + "".join(rows), "utf-8")
        results = api.score("t.toml", f"{name}.csv", data="terse.csv", out=name)
        assert results.scores.value[0] == words + 0.5
    assert api.rank("wordy", "terse").winner == "terse"
