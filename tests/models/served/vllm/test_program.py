"""`--engine vllm`, with a `vllm` command that passes its requests on to the stand-in."""

import json
import os
import signal
from threading import Event

import psutil
import pytest
import tiny
from commands import pagella, start
from models.served.llama.test_files import has_ended, logprobs, records, wait_until
from standin import DROP
from vllm_standin import install_program

from pagella import InputError
from pagella.models.opening import open_model


@pytest.fixture
def program(stand_in, tmp_path, model, tokenizer, monkeypatch):
    server = stand_in(window=2048)
    log = install_program(tmp_path, server)
    server.starts = lambda: [json.loads(line) for line in log.read_text().splitlines()]
    server.options = ["-m", tiny.save(tmp_path / "tiny", model, tokenizer), "--engine", "vllm"]
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    return server


def assert_all_end(program):
    pids = [pid for started in program.starts() for pid in started["pids"]]
    wait_until(lambda: all(not psutil.pid_exists(n) or has_ended(psutil.Process(n)) for n in pids))


def test_an_exam_gets_the_local_models_scores(program, exam, tmp_path):
    command = [*exam, *program.options, "--choices", "text", "--chat"]
    signature = pagella(*command).json["scores"][0]["signature"]
    assert "|vllm:0.32.0+cpu|window:2046|" in signature
    assert_all_end(program)
    local = [*exam[:4], *program.options[:2], *command[-3:], "--out", tmp_path / "local"]
    assert pagella(*local).status == 0
    expected = [pytest.approx(row, abs=1e-3) for row in logprobs(tmp_path / "local")]
    assert logprobs(tmp_path / "run") == expected

    assert pagella(*command).json["scores"][0]["signature"] == signature
    [started] = program.starts()  # a finished run starts nothing
    arguments = " ".join(started["argv"])
    assert "--tensor-parallel-size 2 --data-parallel-size 2 --host 127.0.0.1" in arguments
    assert "--dtype float32 --max-model-len 2048" in arguments


def test_a_killed_server_loses_no_answer(program, exam, tmp_path, quick_retries):
    sound = program.script

    def killing(body):
        if len(records(tmp_path / "run")) < 5:
            return sound(body)
        os.kill(program.starts()[0]["pids"][0], signal.SIGKILL)
        return DROP

    program.script, command = killing, [*exam, *program.options, "--concurrency", 1]
    broken = pagella(*command)
    assert (broken.status, len(records(tmp_path / "run"))) == (1, 5)
    assert "vllm was killed" in broken.err
    assert_all_end(program)
    program.script = sound
    assert pagella(*command).json["scores"][0]["n"] == 12 == len(records(tmp_path / "run"))


def test_neither_the_server_nor_its_worker_outlives_pagella(program, exam):
    asked, released = Event(), Event()
    program.script = lambda _: (asked.set(), released.wait(), DROP)[-1]
    with start(*exam, *program.options) as process:
        wait_until(lambda: asked.is_set() or process.poll() is not None)
        process.kill()
    released.set()
    assert process.returncode == -signal.SIGKILL
    assert_all_end(program)


def test_a_server_that_does_not_start_gives_its_first_exception(program, exam, monkeypatch):
    log = (
        "ERROR [core.py] Traceback\nERROR [core.py] ValueError: No memory\nRuntimeError: See above"
    )
    monkeypatch.setenv("STANDIN_FAILURE", log)
    error = pagella(*exam, *program.options).err
    assert "(ValueError: No memory) as it loaded tiny: lower --max-length" in error


def test_without_the_program_one_sentence_says_how_to_install_it(exam, monkeypatch):
    monkeypatch.setenv("PATH", "")
    finished = pagella(*exam, "-m", "owner/name", "--engine", "vllm")
    assert finished.status == 2 and "pip install vllm" in finished.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2}, "--workers has no effect with --engine vllm"),
        ({"endpoint": "http://127.0.0.1:1"}, "--engine has no effect with --endpoint"),
        ({"max_length": 4096}, "2,048 positions"),
    ],
)
def test_impossible_options_are_refused(program, options, message):
    with pytest.raises(InputError, match=message):
        _ = open_model(program.options[1], {"engine": "vllm"} | options).identity
