"""What a newcomer meets first: help, progress, and a run of several tasks."""

import pydoc
import re
import shlex

import pytest
import samples
import tiny
import typer
from commands import pagella as command

import pagella
from pagella.api.options import RUN
from pagella.cli.app import app
from pagella.core.requests import Decoding, GenerateRequest, Prompt, ScoreRequest
from pagella.core.workload import tokens_of

COMMANDS = typer.main.get_command(app).commands
CHOICE = 'kind = "choice"\ngold_as = "first"\n[[prompts]]\nchoices = ["{a}", "{b}"]\n'
TASKS = {
    "coppie": CHOICE + 'text = ""',
    "scelta": CHOICE + 'text = "{q}"',
    "libera": 'kind = "text"\ngold = "a"\nmax_tokens = 2\n[[prompts]]\ntext = "{q}"',
}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse_and_explains_every_option(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text, parser = command(name, "--help").out, COMMANDS[name]
    examples = re.findall(rf"^ pagella {name} ([^>\n]*)", text, re.MULTILINE)
    assert examples and "<bool>" not in text
    for example in examples:
        parser.make_context(name, shlex.split(example))
    for option in parser.params:
        assert option.help.replace("\\[", "[") in text


def test_pythons_help_lists_the_options():
    text = pydoc.render_doc(pagella.run)
    assert [name for name in RUN if f" {name}: " not in text] == []


def test_work_is_counted_in_tokens_with_a_passage_once():
    requests = {
        f"{n}": ScoreRequest(Prompt("Brano. " * 900 + f"{n}?"), ("A", "B")) for n in range(3)
    }
    requests |= {"written": GenerateRequest(Prompt("Scrivi."), Decoding(500))}
    first, second, third, written = tokens_of(requests).values()
    assert 2000 < first < 2200 and second == third < 20 and 500 < written < 510


@pytest.fixture
def run(tmp_path):
    rows = [f"Domanda {n}?,gatto,cane" for n in range(5)] + ["Domanda?,,"]
    (tmp_path / "rows.csv").write_text("\n".join(["q,a,b", *rows]))
    for name, text in TASKS.items():
        (tmp_path / f"{name}.toml").write_text(f'data = "rows.csv"\n{text}')
    model = tiny.save(tmp_path / "tiny", tiny.causal())
    files = [tmp_path / f"{name}.toml" for name in TASKS]
    return lambda *options: command("run", *files, "-m", model, "--out", tmp_path / "run", *options)


def test_several_tasks_end_with_one_table_and_what_to_do_next(run, tmp_path):
    finished = run("--limit", 4)
    assert finished.out.count("score [95% interval]") == 1 and "pagella:" not in finished.out
    assert all(re.search(rf"{name} .* 4 of 5", finished.out) for name in TASKS)
    steps = re.findall(r"^  pagella (.*?) +#", finished.out, re.MULTILINE)
    assert steps[0] == f"show {tmp_path / 'run'}" and "pagella:" in command(*steps[0].split()).out


def test_a_warning_that_tasks_share_is_given_once(tmp_path):
    for name in ("uno", "due"):
        (tmp_path / f"{name}.toml").write_text(command("tasks", "exam").out)
    model = tiny.save(tmp_path / "tiny", tiny.causal())
    arguments = ["-m", model, "--data", samples.EXAM, "--out", tmp_path / "run"]
    finished = command("run", tmp_path / "uno.toml", tmp_path / "due.toml", *arguments)
    assert finished.err.count("only for --method written") == 1
    assert re.search("uno, due: .*only for --method written", finished.err)


def test_an_option_applies_where_it_can_and_the_others_are_named(run):
    finished = run("--shots", 1, "--temperature", 0.5, "--json")
    settings = {row["task"]: row["settings"] for row in finished.json["scores"]}
    assert [settings[name]["shots"] for name in TASKS] == [0, 1, 1]
    assert [settings[name].get("temperature") for name in TASKS] == [None, None, 0.5]
    assert "--shots does not apply to coppie," in finished.err
    assert "--temperature does not apply to coppie, scelta," in finished.err


@pytest.mark.parametrize("options", [["--values", 3], ["--by", "assente"], ["--limit", 0]])
def test_an_option_that_applies_nowhere_is_refused(run, options, tmp_path):
    finished = run(*options)
    assert finished.status == 2 and options[0] in finished.err and not (tmp_path / "run").exists()
