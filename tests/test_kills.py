"""`kill -9` at random lines of the code that stores a run, and a disk that fills at any size."""

import multiprocessing
import os
import random
import resource
import signal
import sys
from functools import partial
from itertools import count
from unittest.mock import patch

import pytest
import samples
from samples import TREEBANK as SAMPLE
from scripted import Scripted, evaluated

import pagella
from pagella.core.requests import Generated, Parsed, Scored

STORING = ("run.py", "journal.py", "evaluation.py", "runs.py", "manifest.py", "cache.py")
KILLS = 16


def answer(request):
    if request.verb == "parse":
        return Parsed(f"1\t{request.text}\t_\tVERB\t_\t_\t0\troot\t_\t_\n\n")
    if request.verb == "score":
        lengths = [len(choice) + n / 9 for n, choice in enumerate(request.continuations)]
        return Scored("", tuple(-n for n in lengths), (2,) * len(lengths))
    counting = request.prompt.text.startswith("Quant")
    return Generated("", str(request.seed % 3) if counting else f"Piove {request.seed}.")


def run(folder):
    """How many requests it took."""
    model = Scripted(answer, frozenset({"generate", "parse", "score"}))
    options = {"properties": "VERB", "values": "0,1", "samples": 3, "shots": 0, "judge": "x"}
    evaluated("constraints", SAMPLE, model, folder, {"parser": model, "judge": model}, **options)
    return len(model.asked)


def traced(work, at_each_line):
    def trace(frame, event, _):
        if event == "line":
            at_each_line()
        return trace if frame.f_code.co_filename.endswith(STORING) else None

    sys.settrace(trace)
    try:
        return work()
    finally:
        sys.settrace(None)


def die_at(work, moment):
    lines = count()
    traced(work, lambda: next(lines) == moment and os.kill(os.getpid(), signal.SIGKILL))


def fill_up_at(work, size):
    """The write that would take any file past that size stores a part, and fails."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    try:
        work()
    except OSError:
        os._exit(28)


def status_of(ending, work, when):
    process = multiprocessing.get_context("fork").Process(target=ending, args=(work, when))
    process.start()
    process.join()
    return process.exitcode


def scores(folder):
    return pagella.load(folder).scores.drop(columns="run").to_json()


def judge(folder):
    """Two turns, each of which is judged, and judged again. Returns how many requests it took."""
    task = folder.with_name("chat.toml")
    task.write_text('kind="text"\nscorer="judge"\nscale=[1,5]\n[[prompts]]\nturns="turns"')
    data = folder.with_name("chat.jsonl")
    data.write_text("".join(f'{{"turns": ["Uno {n}", "Due {n}"]}}\n' for n in range(3)))

    def say(request):
        return Generated("", "[[4]]" if "only your verdict" in request.prompt.text else "Mah.")

    model = Scripted(say)
    evaluated(task, data, model, folder, {"judge": model}, judge="x")
    return len(model.asked)


@pytest.mark.parametrize(("run", "kills"), [(run, KILLS), (judge, 12)])
def test_a_run_killed_anywhere_resumes_and_asks_nothing_twice(tmp_path, run, kills):
    lines = count()
    requests = traced(partial(run, tmp_path / "unbroken"), lines.__next__)
    unbroken, reached = scores(tmp_path / "unbroken"), set()
    step = next(lines) // kills
    for moment in (n * step + random.Random(n).randrange(step) for n in range(kills)):
        folder = tmp_path / str(moment)
        assert status_of(die_at, partial(run, folder), moment) == -signal.SIGKILL

        journals = list(folder.glob("records/*.jsonl"))
        kept = sum(path.read_bytes().count(b"\n") for path in journals)
        reached.add(len(journals))
        assert run(folder) == requests - kept
        assert scores(folder) == unbroken
    assert reached == {0, 1, 2, 3, 4}  # before each of the four stages, and in the last


def study(folder):
    """Two models on two tasks. The report is drawn as always, but without its slow figures."""
    folder.mkdir(exist_ok=True)
    if not (file := folder / "study.toml").exists():
        tasks = [f'{{ task = "exam", data = "{samples.EXAM}", limit = {n} }}' for n in (4, 8)]
        file.write_text(f'models = ["uno", "due"]\nout = "."\ntasks = [{", ".join(tasks)}]')
    with (
        patch("pagella.api.jobs.open_model", lambda name, *_: Scripted(answer, name=name)),
        patch("pagella.report.page.build_sections", lambda _: []),
        patch("pagella.report.page.difference_charts", lambda *_: []),
    ):
        assert not any("failed" in text for text in pagella.study(file).warnings)
    assert (folder / "report.html").read_text("utf-8").endswith("</html>")
    return scores(folder), (folder / "tables/scores.md").read_text("utf-8")


def test_a_study_that_is_killed_or_fills_the_disk_ends_the_same(tmp_path):
    def start(name):
        (tmp_path / name).mkdir()
        return partial(study, tmp_path / name)

    start("first")()  # imports and caches run lines that no later attempt has
    lines, draw = count(), random.Random(0)
    unbroken = traced(start("unbroken"), lines.__next__)
    moments = draw.sample(range(next(lines)), 2)
    largest = max(path.stat().st_size for path in tmp_path.glob("unbroken/**/exam-*.answer.jsonl"))
    sizes = [*draw.sample(range(600, largest), 1), largest - 1]
    for ending, whens, status in (die_at, moments, -signal.SIGKILL), (fill_up_at, sizes, 28):
        for when in whens:
            again = start(f"{ending.__name__}-{when}")
            assert status_of(ending, again, when) == status
            assert again() == unbroken
