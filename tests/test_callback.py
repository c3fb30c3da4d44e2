"""`PagellaCallback`, in a real Trainer."""

import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from transformers import Trainer, TrainerCallback, TrainingArguments

import pagella
from pagella.benchmarks import SAMPLES
from pagella.callback import PagellaCallback

BITS = "eval_corpus_bits_per_byte"


class Tracker(TrainerCallback):
    """Stands before the callback, as TensorBoard's does, and draws from every generator."""

    def __init__(self):
        self.logged, self.draws = [], []

    def on_log(self, args, state, control, logs, **_):
        self.logged.append((state.global_step, dict(logs)))

    def on_step_begin(self, *_, **__):
        self.draws.append((random.random(), np.random.random(), torch.rand(1).item()))

    def series(self, name):
        return {step: logs[name] for step, logs in self.logged if name in logs}


def train(folder, *callbacks, lora=False, resume=None, **arguments):
    model = tiny.causal(attention_dropout=0.3).train()
    if lora:
        from peft import LoraConfig, get_peft_model

        config = LoraConfig(target_modules=["q_proj"], lora_dropout=0.3, task_type="CAUSAL_LM")
        model = get_peft_model(model, config)
    tokens = tiny.tokenizer()(" ".join(tiny.CORPUS)).input_ids
    rows = [{"input_ids": tokens[n : n + 16], "labels": tokens[n : n + 16]} for n in range(16)]
    usual = {"max_steps": 5, "logging_steps": 1, "save_steps": 2, "learning_rate": 0.01}
    quiet = {"use_cpu": True, "disable_tqdm": True, "report_to": []}
    args = TrainingArguments(folder, per_device_train_batch_size=2, **usual | quiet | arguments)
    tracker = Tracker()
    trainer = Trainer(
        model,
        args,
        data_collator=lambda rows: {n: torch.tensor([r[n] for r in rows]) for n in rows[0]},
        train_dataset=rows,
        processing_class=tiny.tokenizer(),
        callbacks=[tracker, *callbacks],
    )
    trainer.train(resume)
    return tracker


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("testi.txt").write_text("\n\n".join(tiny.CORPUS), "utf-8")
    return "testi.txt"


@pytest.mark.parametrize(
    "options",
    [{}, {"bf16": True}, {"lora": True, "activation_checkpointing": True}],
    ids=["plain", "mixed precision", "LoRA"],
)
def test_the_training_is_the_same_with_it(corpus, options):
    exam = {"data": SAMPLES["exam"], "limit": 2, "method": "written", "max_tokens": 2, "samples": 2}
    callback = PagellaCallback({"corpus": {"data": corpus}, "exam": exam}, every=2)
    plain, watched = train("plain", **options), train("watched", callback, **options)
    assert watched.series("loss") == plain.series("loss") and len(plain.series("loss")) == 5
    assert watched.draws == plain.draws
    bits = watched.series(BITS)
    assert [*bits] == [*watched.series("eval_exam_accuracy")] == [0, 2, 4, 5]
    assert watched.series(f"{BITS}_low")[5] < bits[5] != bits[0]
    if not options.get("lora"):
        saved = pagella.run("corpus", "watched/checkpoint-4", data=corpus)
        assert bits[4] == pytest.approx(saved.scores.value[0], abs=1e-5)


def test_its_runs_are_the_curves_of_their_trainings(corpus):
    for folder in ("low/out", "high/out"):
        train(folder, PagellaCallback("corpus", 5, data=corpus))
    names = pagella.load("low/out/pagella", "high/out/pagella").table.name
    assert [*names] == [f"{rate}/out/step-{n}" for rate in ("low", "high") for n in (0, 5)]
    pagella.write_report("low/out/pagella", "high/out/pagella", out="report.html")
    assert "corpus: bits per byte by step" in Path("report.html").read_text("utf-8")


def test_a_resumed_training_goes_on_with_its_curve(corpus):
    train("out", PagellaCallback("corpus", 2, data=corpus))
    resumed = train("out", PagellaCallback("corpus", 2, data=corpus), resume="out/checkpoint-2")
    assert [*resumed.series(BITS)] == [4, 5]
    assert [*pagella.load("out/pagella").table.name] == [f"step-{n}" for n in (0, 2, 4, 5)]


@pytest.mark.parametrize("event", ["on_log", "on_epoch_end"])
def test_the_last_step_of_an_early_stop_is_evaluated(corpus, event):
    def stop(self, args, state, control, **_):
        control.should_training_stop |= state.global_step >= 3

    stopper = type("Stopper", (TrainerCallback,), {event: stop})()
    watched = train("out", stopper, PagellaCallback("corpus", data=corpus), max_steps=20)
    assert [*watched.series(BITS)] == [0, max(watched.series("loss"))]


def test_a_failed_evaluation_ends_neither_the_training_nor_the_other_tasks(corpus, caplog):
    tasks = {"exam": {"data": SAMPLES["exam"], "limit": 2}, "corpus": {"data": corpus}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pagella.models.local.causal.CausalModel.score", lambda *_: 1 / 0)
        watched = train("out", PagellaCallback(tasks, 5))
    assert watched.series("loss") == train("plain").series("loss")
    assert [*watched.series(BITS)] == [0, 5]
    assert "could not evaluate exam at step 5, and the training goes on" in caplog.text


def test_mistakes_are_refused_before_the_training(corpus):
    for options, message in [
        ({"data": "nessuno.txt"}, "does not exist"),
        ({"data": corpus, "every": 0}, "every cannot be 0"),
        ({"data": corpus, "dtype": "float16"}, "no effect on a model in memory"),
    ]:
        with pytest.raises(pagella.InputError, match=message):
            PagellaCallback("corpus", **options)


def train_as_one_of_two(rank, port):
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    tracker = train("out", PagellaCallback("corpus", 5, data="testi.txt"), ddp_backend="gloo")
    assert torch.distributed.get_world_size() == 2
    Path(f"{rank}.json").write_text(json.dumps(tracker.series(BITS)))


def test_two_processes_evaluate_once(corpus):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = (  # forked, so that the libraries are imported once
        "import torch, test_callback as tests; torch.multiprocessing.start_processes("
        f"tests.train_as_one_of_two, [{port}], 2, start_method='fork')"
    )
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": paths}
    )
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in (0, 1))
    assert first == second and [*first] == ["0", "5"]
    assert len(list(Path("out/pagella").glob("step-*/*/manifest.json"))) == 2
