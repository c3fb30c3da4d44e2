"""`kill -9` and a full disk while judging, sampling and scoring a corpus, through the command."""

import json
import os
import random
import resource
import signal
from functools import partial
from itertools import count
from unittest.mock import patch

import pytest
from commands import pagella
from scripted import Scripted
from test_kills import die_at, status_of, traced

from pagella.core.requests import Generated, RollingScore

TASKS = {
    "judging": ('kind="text"\nscorer="judge"\nscale=[0,9]\n[[prompts]]\nturns="t"', "--judge j"),
    "sampling": ('kind="text"\ngold="n"\n[[prompts]]\ntext="{text}"', "--samples 4"),
    "corpus": ('kind="corpus"', "--limit 3"),
}


def answer(request):
    if request.verb == "roll":
        return RollingScore(-len(request.text) / 2, len(request.text) // 3)
    verdict = f"[[{len(request.prompt.text) % 10}]]" if "verdict" in request.prompt.text else ""
    return Generated(request.prompt.plain(), f"{'Uhm. ' * 300}Fa {request.seed % 3}. {verdict}")


def prepare(folder, name):
    """Return a function that runs the task into a folder, and counts the requests that it took."""
    rows = ({"text": "Testo. " * (400 + n), "n": n, "t": [f"Uno {n}", "Due"]} for n in range(4))
    (data := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (task := folder / "t.toml").write_text(TASKS[name][0])

    def run(out):
        model = Scripted(answer, frozenset({"generate", "roll"}))
        arguments = [task, "-m", "m", "--data", data, "--out", folder / out, "--json"]
        with (
            patch("pagella.api.jobs.open_model", lambda *_: model),
            patch("pagella.api.judging.open_model", lambda *_: model),
        ):
            return pagella("run", *arguments, *TASKS[name][1].split()), len(model.asked)

    return run


def fill_up_at(work, size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    finished, _ = work()
    os._exit(28 if "then resume with the same command" in finished.err else finished.status)


def scores(finished):
    return [score | {"run": ""} for score in finished.json["scores"]]


@pytest.mark.parametrize("name", TASKS)
def test_the_same_command_resumes_and_asks_nothing_twice(tmp_path, name, times=1):
    run, lines, draw = prepare(tmp_path, name), count(), random.Random(0)
    unbroken, requests = run("first")  # imports and caches run lines that no later attempt has
    traced(partial(run, "counted"), lines.__next__)
    largest = max(path.stat().st_size for path in tmp_path.glob("first/*/*.jsonl"))
    moments, sizes = draw.sample(range(next(lines)), times), draw.sample(range(largest), times)
    for ending, whens, status in (die_at, moments, -signal.SIGKILL), (fill_up_at, sizes, 28):
        for when in whens:
            out = f"{ending.__name__}-{when}"
            assert status_of(ending, partial(run, out), when) == status
            journals = tmp_path.glob(f"{out}/records/*.jsonl")
            kept = sum(path.read_bytes().count(b"\n") for path in journals)
            resumed, asked = run(out)
            assert (scores(resumed), asked) == (scores(unbroken), requests - kept)
