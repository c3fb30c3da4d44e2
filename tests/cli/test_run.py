"""The command line, as a user meets it."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import pytest
import tiny
from commands import pagella, start
from samples import EXAM as SAMPLE

import pagella as api

SCORE_FIELDS = "run model task evaluation settings metric slice value n stderr low high signature"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("tiny"), tiny.causal())


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exam(model, *more, out="run"):
    return "run", "exam", "-m", model, "--data", SAMPLE, "--out", out, *more


def test_run_show_and_the_api_agree(model):
    printed = pagella(*exam(model, "--json")).json
    first = printed["scores"][0]
    assert set(SCORE_FIELDS.split()) <= set(first)
    assert (printed["format"], first["metric"], first["slice"], first["n"]) == (
        1,
        "accuracy",
        {},
        36,
    )
    assert first["low"] < first["value"] < first["high"]
    assert (
        first["settings"].items()
        >= {"method": "likelihood", "shots": 0, "data": str(SAMPLE)}.items()
    )
    assert pagella("show", "run", "--json").json == printed == api.load("run").to_dict()

    items = pagella("show", "run", "--items").lines
    assert {"task", "row", "prompt", "gold", "prediction", "correct", "logprobs"} <= set(items[0])
    assert sum(item["correct"] for item in items) / len(items) == first["value"]


def test_the_card_goes_to_standard_output_and_warnings_to_standard_error(model):
    finished = pagella(*exam(model))
    score = api.load("run").scores.iloc[0]
    assert all(
        part in finished.out for part in (f"{score.value:.3f}", "tree path", score.signature)
    )
    assert "4 rows left out" in finished.err
    assert "left out" not in finished.out


def test_several_runs_make_one_table(model, tmp_path):
    other = tiny.save(tmp_path / "other", tiny.causal(seed=1))
    pagella(*exam(model))
    pagella(*exam(model, "--chat"))
    pagella(*exam(other, out="second"))
    table = pagella("show", "run", "second").out
    assert [line.split()[:2] for line in table.splitlines() if "exam" in line] == [
        ["exam", "accuracy"],
        ["exam", "(chat"],
    ]
    assert "other" in table


def test_text_from_a_file_cannot_steer_the_terminal(model, tmp_path):
    rows = [{"domanda": "Vero?\u2028\x9b", "risposta": "V", "x": x} for x in ("\x1b[2J", "[/bold]")]
    (tmp_path / "exam.jsonl").write_text("\n".join(map(json.dumps, rows)))
    card = pagella(
        "run", "exam", "-m", model, "--data", "exam.jsonl", "--by", "x", "--out", "run"
    ).out
    assert "[/bold]" in card
    assert "\x1b" not in card
    assert "Vero?\u2028\x9b" in pagella("show", "run", "--items").lines[0]["prompt"]


def test_a_dry_run_prints_a_prompt_and_the_work_and_writes_nothing(model, tmp_path):
    finished = pagella(*exam(model, "--dry-run", "--chat", "--template", r"D:\n{question}"))
    assert "36 of 36 requests" in finished.out
    assert "<|turn|>user\nD:\n" in finished.out
    assert not list(tmp_path.iterdir())
    pagella(*exam(model))
    assert "0 of 36 requests" in pagella(*exam(model, "--dry-run")).out


def test_a_group_runs_what_is_there_and_names_the_rest(model, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/invalsi_ita.csv").write_bytes(SAMPLE.read_bytes())
    printed = pagella("run", "invalsi", "-m", model, "--data", "data", "--limit", 3, "--json").json
    assert {score["task"] for score in printed["scores"]} == {"invalsi-ita"}
    assert [warning.split()[0] for warning in printed["warnings"][:2]] == [
        "invalsi-mate",
        "olimpiadi",
    ]


def test_new_weights_at_the_same_path_are_evaluated_anew(tmp_path):
    signatures = set()
    for seed in (0, 1):
        folder = tiny.save(tmp_path / "model", tiny.causal(seed=seed))
        signatures.add(pagella(*exam(folder, "--json")).json["scores"][0]["signature"])
    assert len(signatures) == 2
    assert "several versions of the weights" in pagella("show", "run").err


def test_a_model_in_memory_scores_as_its_folder_does_and_never_resumes(model):
    module, options = (
        tiny.causal(),
        {"data": SAMPLE, "tokenizer": tiny.tokenizer(), "out": "memory"},
    )
    before = api.run("exam", module, **options).items.logprobs
    saved = api.run("exam", model, data=SAMPLE).items.logprobs
    assert list(before) == [pytest.approx(score, abs=1e-4) for score in saved]
    module.lm_head.weight.data *= 2
    assert api.run("exam", module, **options).items.logprobs[0] != before[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "invalsi-it", "-m", "x"], "did you mean invalsi-ita?"),
        (["run", "exam", "-m", "x"], "pass your file with --data"),
        (["run", "exam", "-m", "x", "--data", "absent.csv"], "absent.csv does not exist"),
        (["run", "exam", "-m", "./absent", "--data", SAMPLE], "neither a folder nor a Hub id"),
        (["run", "exam", "-m", ".", "--data", SAMPLE], "no config.json"),
        (["run", "invalsi", "-m", "x", "--data", SAMPLE], "one task's data"),
        (["run", "exam", "-m", "x", "--data", SAMPLE, "--whole-word"], "does not apply to exam"),
        (
            ["run", "exam", "-m", "x", "--data", SAMPLE, "--method", "best"],
            "'written', 'first-token'",
        ),
        (["score", "constraints", "--predictions", SAMPLE], "one task that has prompts"),
        (["show", "nowhere"], "nowhere is not a run"),
    ],
)
def test_a_mistake_gets_one_sentence_and_status_2(arguments, message, tmp_path):
    finished = pagella(*arguments)
    assert (finished.status, finished.out, finished.err.count("\n")) == (2, "", 1)
    assert message in finished.err
    assert not list(tmp_path.iterdir())


def test_a_masked_model_cannot_sit_an_exam(tmp_path):
    finished = pagella(*exam(tiny.save(tmp_path / "bert", *tiny.masked())))
    assert finished.status == 2
    assert "wrong kind of model" in finished.err


def test_debug_shows_the_traceback():
    with pytest.raises(api.InputError):
        pagella("show", "nowhere", "--debug")


def test_commands_without_a_model_import_nothing_slow(model):
    pagella(*exam(model))
    for arguments, slow in [
        (["--help"], "numpy"),
        (["show", "run"], "pandas"),
        (["tasks"], "pandas"),
    ]:
        command = [sys.executable, "-X", "importtime", "-m", "pagella", *arguments]
        imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
        assert "typer" in modules
        assert not modules & {"torch", "transformers", "matplotlib", "scipy.stats", slow}


def records(folder):
    return [
        line
        for path in folder.glob("records/*.jsonl")
        for line in path.read_text().split("\n")[:-1]
    ]


def test_a_stopped_run_resumes_to_the_same_replies(model, tmp_path):
    (tmp_path / "long.csv").write_text(
        "domanda,risposta\n" + "".join(f"Quanto fa {n} + 1?,{n + 1}\n" for n in range(1500))
    )
    arguments = ["run", "exam", "-m", model, "--data", "long.csv", "--method", "written"]
    arguments += ["--max-tokens", "8", "--temperature", "1", "--out"]
    process = start(*arguments, "run")
    while not records(tmp_path / "run") and process.poll() is None:
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGINT)
    _, stderr = process.communicate()
    kept = records(tmp_path / "run")
    assert process.returncode == 130
    assert 0 < len(kept) < 1500
    assert "the same command resumes" in stderr

    for out in ("run", "unbroken"):
        assert pagella(*arguments, out).status == 0
    resumed = records(tmp_path / "run")
    assert resumed[: len(kept)] == kept
    assert sorted(line for line in resumed if line.endswith("}}")) == sorted(
        records(tmp_path / "unbroken")
    )


def test_a_full_disk_is_a_sentence_and_loses_nothing(model, tmp_path):
    pagella(*exam(model))
    [journal] = tmp_path.glob("run/records/*.jsonl")
    whole, size = api.load("run").scores, journal.stat().st_size
    journal.unlink()
    process = start(
        *exam(model), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2,) * 2)
    )
    _, stderr = process.communicate()
    assert process.returncode == 1
    assert stderr.splitlines()[-1].endswith("then resume with the same command.")
    assert 0 < len(records(tmp_path / "run")) < 36
    assert pagella(*exam(model)).status == 0
    resumed, counted = api.load("run").scores.value, ~whole.metric.str.startswith("gold_")
    assert resumed[counted].equals(whole.value[counted])
    # Other batches round the probabilities in another way.
    assert list(resumed) == pytest.approx(list(whole.value), abs=1e-5)


def test_a_read_only_run_is_shown_but_not_written_to(model, tmp_path):
    pagella(*exam(model))
    (tmp_path / "replies.csv").write_text("response\n" + "Risposta: A\n" * 40)
    (tmp_path / "locked").mkdir()
    subprocess.run(["chmod", "-R", "a-w", "run", "locked"], check=True)
    obeying = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def command(*arguments):
        line = [*obeying, sys.executable, "-m", "pagella", *arguments]
        return subprocess.run(line, capture_output=True, text=True)

    assert command("show", "run").stdout == pagella("show", "run").out
    refused = command(
        "score", "exam", "--data", SAMPLE, "--predictions", "replies.csv", "--out", "locked"
    )
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error: Permission denied (locked")
    assert "change the permissions, or choose another place" in refused.stderr


@pytest.mark.parametrize(
    ("module", "extra", "option"),
    [("distributed", "cluster", "--workers=2"), ("bitsandbytes", "quantize", "--quantize=4bit")],
)
def test_a_missing_extra_names_its_install_command(model, monkeypatch, module, extra, option):
    monkeypatch.setitem(sys.modules, module, None)
    finished = pagella(*exam(model, option))
    assert finished.status == 2
    assert f"pip install '.[{extra}]'" in finished.err
