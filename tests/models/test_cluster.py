"""Real schedulers and worker processes on loopback, beside the same model in one process."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
import samples
import tiny
import torch
from commands import pagella, start
from distributed import Client
from fake_hub import Loopback
from hypothesis import given
from hypothesis import strategies as st
from samples import TREEBANK

from pagella import InputError, PagellaError
from pagella.core.requests import Decoding, GenerateRequest, Prompt, ScoreRequest
from pagella.core.workload import split_into_chunks
from pagella.models.cluster import chunks_for, connection
from pagella.models.cluster.connection import divide_hardware, launch
from pagella.models.opening import open_model
from pagella.models.settings import ModelSettings

EXAM = "exam", "--data", samples.EXAM
CLASSIFY = "classify", "--data", samples.TEXTS
CLASSIFY += "--label=cucina=ironica", "--label=musica=gatto", "--label=sport=falso"
CONSTRAINTS = "constraints", "--data", TREEBANK, "--parser", "none", "--properties", "n_tokens"
CONSTRAINTS += "--values", "4,6", "--samples", 25, "--shots", 1, "--max-tokens", 6


@pytest.fixture(scope="module")
def loopback(tmp_path_factory):
    loopback = Loopback(tmp_path_factory.mktemp("loopback"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(loopback.folder)  # which workers inherit
        patch.setenv("PYTHONPATH", loopback.environment["PYTHONPATH"])
        yield loopback


@pytest.fixture(autouse=True)
def no_other_host(loopback):
    yield
    assert loopback.refused == ""


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("causal"), tiny.causal())


@pytest.fixture(scope="module")
def scheduler(loopback, tmp_path_factory):
    """Someone else's cluster: two workers, one of them Dask's own program with three threads."""
    cache = {"PAGELLA_CACHE": str(tmp_path_factory.mktemp("cache"))}
    with launch([cache]) as address:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "3"]
        command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        command += ["--no-nanny", "--local-directory", cache["PAGELLA_CACHE"]]
        with subprocess.Popen(command, env=os.environ | cache, stderr=subprocess.DEVNULL) as other:
            try:
                with Client(address, set_as_default=False) as client:
                    client.wait_for_workers(2, timeout=120)
                yield address
            finally:
                other.kill()


def on_workers(address, code):
    """The value of an expression on each worker, in which `worker` is Pagella's module."""
    module = "__import__('importlib').import_module('pagella.models.cluster.worker')"
    with Client(address, set_as_default=False) as client:
        return list(client.run(eval, f"(lambda worker: {code})({module})", {}).values())


def questions(passages, per_passage=5):
    return {
        f"{passage}.{number}": ScoreRequest(
            Prompt(f"{passage} {tiny.CORPUS[2]} Domanda {number}?"), (" vero", " falso")
        )
        for number in range(per_passage)
        for passage in range(passages)
    }


def records(run):
    lines = (line for path in run.rglob("records/*.jsonl") for line in path.open())
    return [json.loads(line) for line in lines]


def close_to(value):
    if isinstance(value, dict):
        return {name: close_to(entry) for name, entry in value.items()}
    if isinstance(value, list):
        return [close_to(entry) for entry in value]
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


def scores(done):
    return [score | {"run": None} for score in done.json["scores"]]


def cluster_processes(parent):
    """The scheduler, then the workers."""
    children = [
        child for child in parent.children() if "cluster.serving" in " ".join(child.cmdline())
    ]
    return sorted(children, key=lambda process: len(process.cmdline()))


@pytest.mark.parametrize(
    ("task", "kind"),
    [(EXAM, "causal"), (CLASSIFY, "causal"), (CLASSIFY, "masked"), (CONSTRAINTS, "causal")],
)
def test_every_suite_scores_as_in_one_process(tmp_path, scheduler, causal, task, kind):
    model = causal if kind == "causal" else tiny.save(tmp_path / "masked", *tiny.masked())
    alone, shared = tmp_path / "alone", tmp_path / "shared"
    expected = pagella("run", *task, "-m", model, "--json", "--out", alone)
    actual = pagella("run", *task, "-m", model, "--json", "--out", shared, "--scheduler", scheduler)
    assert scores(actual) == close_to(scores(expected))
    items = pagella("show", alone, "--items").lines
    assert [item | {"run": None} for item in pagella("show", shared, "--items").lines] == close_to(
        [item | {"run": None} for item in items]
    )
    # The same evaluation and record files, so either way resumes the other.
    assert {path.relative_to(shared) for path in shared.rglob("*.jsonl")} == {
        path.relative_to(alone) for path in alone.rglob("*.jsonl")
    }


def test_a_worker_loads_once_and_is_left_without_the_model(scheduler, causal):
    held = "[id(model.loaded) for model in worker._models.values()]"
    with closing(open_model(causal, {"scheduler": scheduler})) as cluster:
        cluster.prepare()
        before = on_workers(scheduler, held)
        assert [len(models) for models in before] == [1, 1]
        assert len(list(cluster.answer(questions(40)))) == 200
        assert on_workers(scheduler, held) == before
    assert on_workers(scheduler, held) == [[], []]


def test_the_workers_choose_the_type(scheduler, causal, monkeypatch):
    monkeypatch.setattr("pagella.models.local.hardware.choose_dtype", lambda *_: "bfloat16")
    assert open_model(causal, {}).identity["dtype"] == "bfloat16"
    assert open_model(causal, {"scheduler": scheduler}).identity["dtype"] == "float32"


def test_other_weights_on_a_worker_are_refused(tmp_path, scheduler):
    cluster = open_model(tiny.save(tmp_path, tiny.causal()), {"scheduler": scheduler})
    assert cluster.identity["revision"]
    tiny.save(tmp_path, tiny.causal(seed=1))
    with closing(cluster), pytest.raises(InputError, match="has other files on"):
        cluster.prepare()


def test_a_workers_input_error_arrives_as_itself(tmp_path, scheduler, causal):
    arguments = "run", *EXAM, "-m", causal, "--limit", 1, "--max-length", 8, "--out", tmp_path
    expected, actual = pagella(*arguments), pagella(*arguments, "--scheduler", scheduler)
    assert actual.status == expected.status == 2
    assert actual.err.splitlines()[-1] == expected.err.splitlines()[-1]


def test_killed_workers(causal, monkeypatch):
    """With one left nothing is lost or counted twice, and with none there is a message."""
    monkeypatch.setattr("pagella.models.cluster.connection.REPLY_SECONDS", 15)  # for a dead one
    requests, parent = questions(120), psutil.Process()
    expected = dict(open_model(causal, {}).answer(requests))
    others = cluster_processes(parent)
    with closing(open_model(causal, {"workers": 2})) as cluster:
        outputs = cluster.answer(requests)
        answers = [next(outputs)]
        processes = _, first, second = [
            child for child in cluster_processes(parent) if child not in others
        ]
        for process in processes:  # one port each, so none for HTTP
            ports = [port for port in process.net_connections() if port.status == "LISTEN"]
            assert [port.laddr.ip for port in ports] == ["127.0.0.1"]
        first.kill()
        answers += outputs
        assert sorted(key for key, _ in answers) == sorted(requests)
        for key, output in answers:
            assert output.logprobs == pytest.approx(expected[key].logprobs, abs=1e-4)

        outputs = cluster.answer(requests)
        next(outputs)
        second.kill()
        with pytest.raises(PagellaError, match="All the workers have died"):
            list(outputs)
    assert not any(process.is_running() for process in processes)


def test_ctrl_c_leaves_no_process_and_one_process_resumes(tmp_path, causal):
    rows = (f"Domanda {number}?,V,vero/falso\n" for number in range(1500))
    (tmp_path / "esame.csv").write_text("domanda,risposta,tipo\n" + "".join(rows))
    run = tmp_path / "run"
    arguments = "run", "exam", "--data", tmp_path / "esame.csv", "-m", causal, "--out", run
    with start(*arguments, "--workers", 1, start_new_session=True) as client:
        while not any(path.stat().st_size for path in run.rglob("records/*.jsonl")):
            assert client.poll() is None, client.stderr.read()
            time.sleep(0.01)
        processes = cluster_processes(psutil.Process(client.pid))
        os.killpg(client.pid, signal.SIGINT)
        _, err = client.communicate()
    assert (client.returncode, len(processes)) == (130, 2)
    assert "Traceback" not in err
    assert not any(process.is_running() for process in processes)
    assert 0 < len(records(run)) < 1500
    assert pagella(*arguments).status == 0
    assert len(records(run)) == len({record["key"] for record in records(run)}) == 1500


def test_a_script_needs_no_main_guard_and_kill_9_leaves_no_process(tmp_path):
    (tmp_path / "script.py").write_text(
        "from pagella.models.cluster.connection import launch\n"
        "with launch([{}]):\n"
        "    input('started\\n')\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"], env=environment, **pipes
    ) as script:
        assert script.stdout.readline() == b"started\n"
        processes = cluster_processes(psutil.Process(script.pid))
        script.kill()
    assert len(processes) == 2
    _, left = psutil.wait_procs(processes, timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)


def test_a_scheduler_that_is_absent_idle_or_lost(tmp_path, causal, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 2)
    monkeypatch.setattr(connection, "WORKER_SECONDS", 0.5)

    def failure(address):
        done = pagella("run", *EXAM, "-m", causal, "--out", tmp_path, "--scheduler", address)
        return done.status, done.err.splitlines()[-1]

    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        for _ in ("closed", "open but silent"):
            status, message = failure(address)
            assert (status, f"No Dask scheduler answers at {address}" in message) == (1, True)
            silent.listen()
    status, message = failure("127.0.0.1")
    assert (status, "tcp://HOST:PORT" in message) == (2, True)

    others = cluster_processes(psutil.Process())
    with launch([]) as address:
        status, message = failure(address)
        assert (status, "has had no workers" in message) == (1, True)
        with Client(address, timeout=2, set_as_default=False) as client:
            [process] = [
                child for child in cluster_processes(psutil.Process()) if child not in others
            ]
            process.kill()
            with pytest.raises(PagellaError, match="no longer answers"):
                connection.Connection(client, address, patience=60).workers()


def test_fetch_dry_run_and_a_finished_run_start_nothing(tmp_path, causal, monkeypatch):
    monkeypatch.delattr("pagella.models.cluster.launch")
    arguments = *EXAM, "-m", causal, "--limit", 2
    assert pagella("run", *arguments, "--out", tmp_path).status == 0
    assert pagella("run", *arguments, "--out", tmp_path, "--workers", 2).status == 0
    assert pagella("run", *arguments, "--dry-run", "--workers", 2).status == 0
    assert pagella("fetch", *arguments, "--workers", 64, "--gpus-per-worker", 8).status == 0


@pytest.mark.parametrize(
    ("visible", "options", "expected"),
    [
        (None, {"workers": 2}, ["0,1", "2,3"]),
        (None, {"workers": 3}, ["0", "1", "2"]),
        ("7,GPU-ab,2,5", {"workers": 2}, ["7,GPU-ab", "2,5"]),
        ("7,6,2,5", {"workers": 2, "gpus_per_worker": 1}, ["7", "6"]),
        (None, {"workers": 5, "device": "cpu"}, [""] * 5),
    ],
)
def test_four_gpus_and_eight_cores_are_shared_out(monkeypatch, visible, options, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    environments = divide_hardware(ModelSettings(**options))
    assert [environment["CUDA_VISIBLE_DEVICES"] for environment in environments] == expected
    assert {environment["OMP_NUM_THREADS"] for environment in environments} == {
        str(8 // len(expected))
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"workers": 5}, "needs 5 GPUs at 1 each, and PyTorch sees 4"),
        ({"workers": 2, "gpus_per_worker": 3}, "needs 6 GPUs"),
        ({"workers": 2, "device": "cuda:1"}, "CUDA_VISIBLE_DEVICES"),
        ({"workers": 2, "device": "cpu", "gpus_per_worker": 1}, "no effect with --device cpu"),
        ({"workers": 2, "device": "cuda", "gpus_per_worker": 0}, "needs a GPU"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "no effect with --scheduler"),
    ],
)
def test_options_that_cannot_be_met(causal, monkeypatch, options, words):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    with pytest.raises(InputError, match=words):
        _ = open_model(causal, options).identity


@given(st.integers(1, 80), st.integers(1, 23), st.integers(1, 8))
def test_a_passages_questions_share_a_chunk(passages, per_passage, workers):
    requests = questions(passages, per_passage)
    chunks = list(split_into_chunks(requests, workers))
    assert sorted(key for chunk in chunks for key in chunk) == sorted(requests)
    assert sum(len({key.split(".")[0] for key in chunk}) for chunk in chunks) == passages
    assert max(map(len, chunks)) <= max(32, len(requests) // (2 * workers))


def test_the_samples_of_one_prompt_are_spread():
    requests = {str(n): GenerateRequest(Prompt("Scrivi."), Decoding(8), n) for n in range(5000)}
    sizes = [len(chunk) for chunk in split_into_chunks(requests, workers=2)]
    assert (sum(sizes), max(sizes)) == (5000, 64)
    assert sizes[-1] <= 32


@pytest.mark.parametrize(("passages", "chunks"), [(26, 4), (400, 12)])
def test_gpus_get_equal_chunks_of_replies_that_fill_a_batch(passages, chunks):
    scoring = questions(passages, 22)
    writing = {key: GenerateRequest(scoring[key].prompt, Decoding(8)) for key in scoring}
    made = list(chunks_for(writing, workers=4, on_gpus=True))
    assert sorted(key for chunk in made for key in chunk) == sorted(writing)
    assert sum(len({key.split(".")[0] for key in chunk}) for chunk in made) == passages
    assert len(made) == chunks and all(128 <= len(chunk) <= 1024 for chunk in made)
    for requests, on_gpus in [(scoring, True), (writing, False)]:
        assert list(chunks_for(requests, 4, on_gpus)) == list(split_into_chunks(requests, 4))
