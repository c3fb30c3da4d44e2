"""`-m FILE.gguf` and `-m owner/name:TAG`, with a llama-server that Pagella starts and ends."""

import hashlib
import io
import signal
import time
from contextlib import closing, suppress

import psutil
import pytest
import tiny
from commands import pagella, start
from fake_hub import Hub, Loopback, Machine
from models.converting import write_gguf
from models.parrot import ended_by, parrot
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from pagella import InputError
from pagella.core.requests import Decoding, GenerateRequest, Prompt, ScoreRequest
from pagella.models.opening import open_model
from pagella.models.served.llama.files import _files_for_tag


def servers_of(process):
    """Those that Pagella started, under a keeper. A test's own are the process's children."""
    servers = []
    for child in process.children():
        with suppress(psutil.NoSuchProcess):  # as `llama-server --version` ends in a moment
            servers += [
                grandchild for grandchild in child.children() if grandchild.name() == "llama-server"
            ]
    return servers


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def records(run):
    return [line for path in run.glob("records/*.jsonl") for line in path.read_text().splitlines()]


def logprobs(run):
    return [row["logprobs"] for row in pagella("show", run, "--items").lines]


@pytest.fixture
def long_exam(tmp_path):
    rows = [f"Domanda {n}?,sì,no,forse,A" for n in range(100)]
    path = tmp_path / "lungo.csv"
    path.write_text("\n".join(["domanda,A,B,C,risposta", *rows]), encoding="utf-8")
    return ["run", "exam", "--data", path, "--out", tmp_path / "run", "--json"]


def test_an_exam_gets_the_local_models_scores(
    llama_server, gguf, model, exam, tmp_path, monkeypatch
):
    monkeypatch.setenv("LLAMA_ARG_CACHE_TYPE_K", "none that exists")
    command = [*exam, "-m", gguf, "--max-length", 512, "--choices", "text"]
    signature = pagella(*command).json["scores"][0]["signature"]
    assert not servers_of(psutil.Process())
    checksum = hashlib.sha256(gguf.read_bytes()).hexdigest()
    assert f"model:tiny.gguf@{checksum[:8]}|llama.cpp:" in signature
    assert "|window:512|" in signature

    local = tiny.save(tmp_path / "tiny", model)
    assert pagella(*exam[:4], "-m", local, *command[-2:], "--out", tmp_path / "local").status == 0
    expected = [pytest.approx(row, abs=0.02) for row in logprobs(tmp_path / "local")]
    assert logprobs(tmp_path / "run") == expected

    monkeypatch.setattr("pagella.models.served.llama.launch", None)  # a finished run starts nothing
    assert pagella(*command).json["scores"][0]["signature"] == signature


def test_a_killed_server_loses_no_answer(llama_server, gguf, long_exam, tmp_path, monkeypatch):
    from pagella.models.served.llama.client import LlamaApi

    scored, real = [], LlamaApi.logprobs

    def killing(*arguments):
        if len(scored) == 5:
            [server] = servers_of(psutil.Process())
            server.kill()
        scored.append(arguments[1])
        return real(*arguments)

    monkeypatch.setattr(LlamaApi, "logprobs", killing)
    command = [*long_exam, "-m", gguf, "--limit", 12]
    broken = pagella(*command)
    assert (broken.status, len(records(tmp_path / "run"))) == (1, 5)
    assert "llama-server was killed" in broken.err
    assert pagella(*command).json["scores"][0]["n"] == 12
    assert (len(scored), len(records(tmp_path / "run"))) == (13, 12)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_server_outlives_pagella(llama_server, gguf, long_exam, tmp_path, ending):
    assert open_model(gguf, {}).capabilities.chats  # now remembered, so the command starts sooner
    process = start(*long_exam, "-m", gguf, "--method", "written")
    try:
        wait_until(lambda: process.poll() is not None or servers_of(psutil.Process(process.pid)))
        [server] = servers_of(psutil.Process(process.pid))
        wait_until(lambda: server.net_connections())
        assert {connection.laddr.ip for connection in server.net_connections()} == {"127.0.0.1"}
        process.send_signal(ending)
        _, errors = process.communicate(timeout=60)
    finally:
        process.kill()
        process.wait()
    wait_until(lambda: has_ended(server))
    assert process.returncode in (-signal.SIGKILL, 130) and "Traceback" not in errors


def test_without_the_program_one_sentence_says_how_to_install_it(gguf, exam, monkeypatch):
    monkeypatch.setenv("PATH", "")
    finished = pagella(*exam, "-m", gguf)
    assert finished.status == 2
    assert "conda install -c conda-forge llama.cpp" in finished.err


def test_damaged_files_are_refused(llama_server, gguf, exam, tmp_path):
    whole, path = gguf.read_bytes(), tmp_path / "rotto.gguf"
    for content, message in [
        (b"<html>", "not a GGUF file"),
        (whole[:2000], "not a GGUF file"),
        (whole.replace(b"llama.context_length", b"llama.context_lenght"), "whole causal"),
        (whole[:-5000], "as it loaded rotto.gguf"),
    ]:
        path.write_bytes(content)
        finished = pagella(*exam, "-m", path)
        assert finished.status and message in finished.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "float32"}, "--dtype has no effect on a GGUF file"),
        ({"workers": 2}, "--workers has no effect on a GGUF file"),
        ({"revision": "v2"}, "--revision has no effect"),
        ({"device": "cuda"}, "leave out --device"),
        ({"max_length": 4096}, "2,048 positions"),
    ],
)
def test_impossible_options_are_refused(gguf, options, message):
    with pytest.raises(InputError, match=message):
        _ = open_model(gguf, options).capabilities


def test_models_with_exact_likelihood_refuse_the_first_token(gguf, model, tmp_path):
    requests = {"1": ScoreRequest(Prompt("Ciao"), ("A", "B"), first_token=True)}
    for name in (gguf, tiny.save(tmp_path, model)):
        with pytest.raises(InputError, match="--method likelihood"):
            list(open_model(name, {}).answer(requests))


def test_a_file_on_the_hub_is_fetched_alone_and_runs_offline(llama_server, model, exam, tmp_path):
    folder, hub = tmp_path / "parts", Hub()
    folder.mkdir()
    tokenizer = tiny.tokenizer(chat_template=None)
    write_gguf(folder / "tiny-Q4_K_M.gguf", model, tokenizer, split_max_tensors=12)
    parts = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.publish("model", "scuola/tiny-GGUF", parts | {"tiny-Q8_0.gguf": "other"})
    command = [*exam, "-m", "scuola/tiny-GGUF:q4_k_m", "--limit", 3]
    loopback = Loopback(tmp_path)
    with Machine(tmp_path / "home", hub, loopback) as machine:
        try:
            planned = machine.pagella(*command, "--dry-run").json
            assert planned["download_bytes"] == sum(map(len, parts.values()))
            assert not list(machine.home.rglob("*.gguf"))
            assert machine.pagella("fetch", *command[1:4], *command[-4:]).status == 0
        finally:
            hub.stop()
        [score, *_] = machine.pagella(*command).json["scores"]
    assert len(parts) == 2 and {name for _, name in hub.downloads} == set(parts)
    on_disk = open_model(folder / min(parts), {}).identity["revision"]
    assert f"model:scuola/tiny-GGUF:Q4_K_M@{on_disk[:8]}|" in score["signature"]
    assert loopback.refused == ""


FILES = ["m-Q4_K.gguf", "m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-IQ4_XS.gguf", "m.q8_0.gguf"]
FILES += ["m-BF16.gguf", "m-f16.gguf", "mmproj-F16.gguf", "a-Q2_K.gguf", "b-Q2_K.gguf"]
FILES += ["m-Q5_0-imat.gguf", "Q6_K/m-Q6_K-00001-of-00002.gguf"]


@pytest.mark.parametrize(
    ("tag", "file"),
    [
        ("Q4_K", "m-Q4_K.gguf"),
        ("Q4_K_M", "m-Q4_K_M.gguf"),
        ("UD-Q4_K_M", "m-UD-Q4_K_M.gguf"),
        ("Q8_0", "m.q8_0.gguf"),
        ("F16", "m-f16.gguf"),
        ("Q5_0", "m-Q5_0-imat.gguf"),
        ("b-Q2_K.gguf", "b-Q2_K.gguf"),
    ],
)
def test_a_tag_names_one_file(tag, file):
    assert _files_for_tag("owner/name", FILES, tag) == [file]


@pytest.mark.parametrize(
    ("tag", "message"),
    [("Q2_K", "several"), ("Q4_XS", "no GGUF file"), ("K_M", "no GGUF file"), ("Q6_K", "lacks")],
)
def test_a_tag_is_never_guessed(tag, message):
    with pytest.raises(InputError, match=message):
        _files_for_tag("owner/name", FILES, tag)


def test_a_bpe_file_that_names_no_pre_tokenizer_is_refused(tmp_path, model):
    path = write_gguf(tmp_path / "old.gguf", model, tiny.tokenizer(), splitting=None)
    with pytest.raises(InputError, match=r"tokenizer\.ggml\.pre.*convert the model again"):
        _ = open_model(path, {}).capabilities


def test_a_sentencepiece_file_needs_no_pre_tokenizer(tmp_path):
    trained = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 340, "byte_fallback": True, "minloglevel": 2}
    SentencePieceTrainer.train(sentence_iterator=iter(tiny.CORPUS), model_writer=trained, **options)
    pieces = SentencePieceProcessor(model_proto=trained.getvalue())
    path = write_gguf(tmp_path / "pieces.gguf", tiny.causal(vocab_size=340), pieces)
    assert open_model(path, {}).capabilities.window == 2048


@pytest.mark.parametrize(
    ("ending", "is_token", "treatment"),
    [("<|fine|>", True, "template"), ("<EUT>", False, "template"), ("<|im_end|>", True, None)],
)
def test_a_reply_ends_with_its_turn(llama_server, tmp_path, ending, is_token, treatment):
    tokenizer = ended_by(ending, is_token)
    path = write_gguf(tmp_path / "m.gguf", parrot(tokenizer, f"Roma{ending}xyz</s>"), tokenizer)
    request = GenerateRequest(Prompt("Capitale?", chat=True), Decoding(20))
    with closing(open_model(path, {})) as model:
        written = dict(model.answer({"1": request}))["1"]
    assert (written.text, written.cut_off) == ("Roma", False)
    assert written.tokens <= len(tokenizer.encode(f"Roma{ending}", add_special_tokens=False))
    assert model.identity.get("ending") == treatment
