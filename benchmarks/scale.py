"""Start-up, large runs and ten times the questions: `python benchmarks/scale.py [NAME...]`."""

import csv
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import transformers
from measuring import timed
from workloads import CAUSAL, REFERENCE, data, ntrex_documents, passages_file

from pagella.api.jobs import Job, load_tasks
from pagella.benchmarks import SAMPLES
from pagella.core.requests import Backend, Capabilities, Scored
from pagella.task.plan import plan_requests

WORDS = SAMPLES["exam"].read_text("utf-8").replace('"', " ").split()
# A process's peak memory is at least its parent's, so a small one stands in between.
_WATCHER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def python(*arguments):
    """The seconds that a command takes, and its peak memory in GB."""
    command = [sys.executable, "-c", _WATCHER, sys.executable, *map(str, arguments)]
    printed, seconds = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    return seconds, int(printed.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e9


def pagella(*arguments):
    return python("-m", "pagella", *arguments)


class Guesser(Backend):
    verbs = frozenset({"score"})

    def __init__(self, name, known):
        """`known` has the gold's position for each prompt that it does not guess."""
        self.identity, self.random, self.known = {"name": name}, random.Random(name), known

    def answer(self, requests):
        for key, request in requests.items():
            logprobs = [-self.random.expovariate(0.5) for _ in request.continuations]
            if (text := request.prompt.plain()) in self.known:
                logprobs[self.known[text]] = 0.0
            yield key, Scored(text, tuple(logprobs))


def guessed_runs(folder, models, questions, skill=0):
    """Runs on made-up questions of 35 words, ten to a passage of 200, in twenty subjects.

    Each model knows a share `skill` of the answers, of which one in twenty is not the gold.
    """
    draw, path = random.Random(0), folder / "exam.csv"

    def words(count):
        return " ".join(draw.choices(WORDS, k=count))

    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["testo", "domanda", "A", "B", "C", "D", "risposta", "grade", "materia"])
        for _ in range(questions // 10):
            passage, grade = words(200), draw.choice([2, 5, 8, 10, 13])
            for _ in range(10):
                options, subject = [words(5) for _ in range(4)], f"materia {draw.randrange(20)}"
                table.writerow([passage, words(15), *options, draw.choice("ABCD"), grade, subject])
    [loaded], _ = load_tasks("exam", path, {})
    task = plan_requests(loaded.task, loaded.dataset, loaded.options, Capabilities(Guesser.verbs))
    runs = [folder / f"model-{number}" for number in range(models)]
    asked = zip(task.stages[0].requests(None).values(), loaded.dataset.items, strict=True)
    truths = {
        request.prompt.plain(): "ABCD".index(item.gold[0]) - (draw.random() < 0.05)
        for request, item in asked
    }
    for run in runs:
        known = {prompt: truth for prompt, truth in truths.items() if draw.random() < skill}
        Job([task], {"model": Guesser(run.name, known)}).run(run)
    return runs


def startup(folder):
    def best(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return min(timed(lambda: subprocess.check_output(command))[1] for _ in range(7))

    [run] = guessed_runs(folder, 1, 570)
    for arguments, imports in [(["--help"], "typer, pydantic"), (["show", run], "pandas")]:
        ours, theirs = best("-m", "pagella", *arguments), best("-c", f"import {imports}")
        print(f"pagella {arguments[0]}: {ours:.2f} s, {ours / theirs:.1f}x import {imports}")


def one_question(folder):
    """The least that any tool must do, beside the whole command."""
    (data := folder / "exam.csv").write_text("domanda,A,B,risposta\nCapitale?,Roma,Bari,A", "utf-8")
    bare = (
        "import torch, transformers as t;"
        f"model = t.AutoModelForCausalLM.from_pretrained({CAUSAL!r}, dtype=torch.float32);"
        f"tokens = t.AutoTokenizer.from_pretrained({CAUSAL!r})('Capitale?', return_tensors='pt');"
        "torch.no_grad()(model)(**tokens)"
    )
    run = ["run", "exam", "-m", CAUSAL, "--data", data, "--out"]
    pairs = [(pagella(*run, folder / str(n))[0], python("-c", bare)[0]) for n in range(4)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"run on one question: {ours:.1f} s, {ours / theirs:.2f}x a script of one pass")


def show(folder):
    seconds, memory = pagella("show", *guessed_runs(folder, 1, 100_000))
    print(f"show on 100,000 items: {seconds:.1f} s, {memory:.1f} GB")


def report(folder):
    out = folder / "report.html"
    seconds, memory = pagella("report", *guessed_runs(folder, 30, 10_000), "--out", out)
    size = out.stat().st_size / 1e6
    print(f"report on 30 runs of 10,000 items: {seconds:.0f} s, {memory:.1f} GB; {size:.1f} MB")
    browse(out)


def browse(path):
    """From asking for the file until its items are listed, and from each change until drawn."""
    from playwright.sync_api import sync_playwright

    change = """async ([name, value]) => {
        const control = document.querySelector(`#filters [name="${name}"]`);
        control.scrollIntoView();
        await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
        const start = performance.now();
        control[control.type === "checkbox" ? "checked" : "value"] = value;
        control.dispatchEvent(new Event("input", { bubbles: true }));
        await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
        return (performance.now() - start) / 1000;
    }"""
    changes = [("search", "a"), ("search", "nowhere"), ("search", ""), ("disagree", True)]
    changes += [("wrong", True), ("reading", "per character"), ("model", "model-7")]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        _, opening = timed(lambda: (page.goto(path.as_uri()), page.wait_for_selector(".item")))
        slowest = max(page.evaluate(change, setting) for setting in changes)
    print(f"  it opens in {opening:.1f} s, and the slowest filter takes {slowest:.2f} s")


def rank(folder):
    seconds, memory = pagella("rank", *guessed_runs(folder, 30, 10_000))
    print(f"rank on 30 runs of 10,000 items: {seconds:.1f} s, {memory:.1f} GB")


def diagnose(folder):
    seconds, memory = pagella("diagnose", *guessed_runs(folder, 30, 10_000, skill=0.6))
    print(f"diagnose on 30 runs of 10,000 items: {seconds:.1f} s, {memory:.1f} GB")


def order(folder):
    options = ["exam", "-m", CAUSAL, "--data", passages_file(), "--out", folder]
    plain, audit = pagella("run", *options)[0], pagella("audit", "order", *options)[0]
    print(f"order audit: {audit:.1f} s, {audit / plain:.2f}x a plain run's {plain:.1f} s")


def growth(folder):
    """Copies of a question part only at its end, or the larger run would take most of an hour."""
    with data("exams/invalsi_ita.csv", SAMPLES["exam"]).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for copies in (1, 10):
        path = folder / f"{copies}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            for copy in range(copies):
                ending = f" ({copy})" if copy else ""
                table.writerows(row | {"domanda": row["domanda"] + ending} for row in rows)
        options = ["-m", CAUSAL, "--data", path, "--out", folder / str(copies)]
        seconds, memory = pagella("run", "exam", *options)
        print(f"{copies * len(rows):,} questions: {seconds:.0f} s, {memory:.2f} GB", flush=True)


def corpus(folder):
    """Ten times the documents that are scored, and then ten times the file that is sampled."""
    lines = [line for text in ntrex_documents(Path(REFERENCE)) for line in text.split("\n")]
    for count, options in (
        (15, []),
        (150, []),
        (2 * 10**5, ["--limit", 4]),
        (2 * 10**6, ["--limit", 4]),
    ):
        path, draw = folder / f"{count}.txt", random.Random(0)
        with path.open("w", encoding="utf-8") as file:
            file.writelines(" ".join(draw.choices(lines, k=4)) + "\n\n" for _ in range(count))
        arguments = ["-m", CAUSAL, "--data", path, "--out", folder / str(count), *options]
        seconds, memory = pagella("run", "corpus", *arguments)
        size = f"{count:,} documents ({path.stat().st_size / 1e6:,.2f} MB)"
        print(f"{size} {' '.join(map(str, options))}: {seconds:.0f} s, {memory:.2f} GB", flush=True)


def judged(folder):
    """Conversations of two turns, with four samples and a judge. A stand-in plays both models."""
    from standin import StandIn, text_of, written

    def answer(body):
        words = random.Random(f"{body.get('seed')} {text_of(body)}").choices(WORDS, k=100)
        return written(body, "[[7]]" if "verdict" in text_of(body) else " ".join(words))

    (task := folder / "chat.toml").write_text(
        'kind = "text"\nscorer = "judge"\nscale = [1, 10]\n[[prompts]]\nturns = "turns"\n'
    )
    server = StandIn(answer)
    models = ["-m", "tiny", "--endpoint", server.url, "--judge", "tiny", "--judge-endpoint"]
    for count in 100, 1000:
        rows = (json.dumps({"turns": [f"Domanda {n}", "E poi?"]}) for n in range(count))
        (path := folder / f"{count}.jsonl").write_text("\n".join(rows))
        options = ["--data", path, "--samples", 4, "--out", folder / str(count)]
        seconds, memory = pagella("run", task, *models, server.url, *options)
        print(f"{count:,} judged conversations: {seconds:.0f} s, {memory:.2f} GB", flush=True)
    server.stop()


_MEASURES = startup, one_question, show, report, rank, diagnose, order, growth, corpus, judged
MEASURES = {measure.__name__: measure for measure in _MEASURES}

if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    for name in sys.argv[1:] or MEASURES:
        with tempfile.TemporaryDirectory() as scratch:
            MEASURES[name](Path(scratch))
