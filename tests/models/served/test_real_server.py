"""Against `transformers serve`, with a tiny model whose own defaults are not Pagella's."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import tiny
import tiny_vision
import torch
from commands import pagella

from pagella import run
from pagella.benchmarks.own.figures import draw_exam
from pagella.core.requests import Decoding, GenerateRequest, Prompt


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = tiny.causal()
    model.generation_config.repetition_penalty = 5.0
    with served(tmp_path_factory.mktemp("served"), model) as started:
        yield started


@contextmanager
def served(folder, model, vocabulary=None, port=0):
    name = tiny.save(folder / "tiny", model, vocabulary)
    with socket.create_server(("127.0.0.1", port)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", name, "--port", str(port)]
    command += ["--host", "127.0.0.1", "--device", "cpu", "--dtype", "float32"]
    offline = {"HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_OFFLINE": "1"}
    log = folder / "log"
    with log.open("w") as file:
        process = psutil.Popen(
            command, env=os.environ | offline, stdout=file, stderr=subprocess.STDOUT
        )
    try:
        deadline = time.monotonic() + 180
        while "Uvicorn running" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}/v1", name=name, model=model, port=port)
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


def greedy(model, tokens, count):
    tokenizer, written = tiny.tokenizer(), []
    with torch.no_grad():
        while len(written) < count and tokenizer.eos_token_id not in written:
            written.append(model(torch.tensor([tokens + written])).logits[0, -1].argmax().item())
    return tokenizer.decode(written, skip_special_tokens=True)


@pytest.mark.parametrize("chat", ["--chat", "--no-chat"])
def test_an_exam_gets_the_models_greedy_replies(server, exam, tmp_path, chat):
    options = ["--method", "written", "--max-tokens", 12, "--limit", 6, chat]
    finished = pagella(*exam, "-m", server.name, "--endpoint", server.url, *options)
    assert finished.json["scores"][0]["n"] == 6
    tokenizer = tiny.tokenizer()
    for row in pagella("show", tmp_path / "run", "--items").lines:
        if chat == "--chat":
            turns = [{"role": "user", "content": row["prompt"].removeprefix("[user]\n")}]
            tokens = tokenizer.apply_chat_template(turns, add_generation_prompt=True).input_ids
        else:
            tokens = tokenizer(row["prompt"]).input_ids
        assert row["response"].strip() == greedy(server.model, tokens, 12).strip()
        assert "truncated" not in row["flags"]


def test_samples_differ_by_their_seeds_alone(server, ask):
    sampling = Decoding(12, temperature=0.8, top_p=0.9)
    requests = [GenerateRequest(Prompt("Scrivi.", chat=None), sampling, n) for n in (1, 2, 1)]
    first, second, again = ask(server, *requests, name=server.name)
    assert first.text == again.text != second.text


def test_likelihood_is_refused(server, exam):
    finished = pagella(*exam, "-m", server.name, "--endpoint", server.url)
    assert finished.status == 2
    assert "--method written" in finished.err


def test_a_model_that_reads_only_text_is_not_scored_on_pictures(server, tmp_path):
    arguments = ["--data", draw_exam(tmp_path, 1), "--method", "written", "--out", tmp_path / "run"]
    finished = pagella("run", "exam", "-m", server.name, "--endpoint", server.url, *arguments)
    assert finished.status == 2 and "--skip-pictures" in finished.err


def test_pictures_get_the_replies_of_a_local_run(tmp_path):
    options = {"data": draw_exam(tmp_path, 3, 1), "method": "written", "max_tokens": 6, "cue": ""}
    with served(tmp_path, *tiny_vision.build("smolvlm")) as server:
        remote = run("exam", server.name, endpoint=server.url, out=tmp_path / "there", **options)
    local = run("exam", server.name, device="cpu", out=tmp_path / "here", **options)
    assert list(remote.items.response.str.strip()) == list(local.items.response.str.strip())
    assert local.items.response.nunique() > 1


def test_new_weights_behind_one_name_are_asked_again(exam, tmp_path):
    port, counts = 0, []
    for seed in 1, 2:
        with served(tmp_path, tiny.causal(seed=seed), port=port) as server:
            options = ["-m", server.name, "--endpoint", server.url, "--method", "written"]
            for _ in range(2):
                assert pagella(*exam, *options, "--max-tokens", 4, "--limit", 3).status == 0
                files = tmp_path.glob("run/records/*.jsonl")
                counts.append(sum(len(file.read_bytes().splitlines()) for file in files))
        port = server.port
    assert counts == [3, 3, 6, 6]
