"""The prompts, record keys and scores of every bundled task, which must not move unnoticed.

Each line of `frozen.json` was written by the first release that had its task. To accept a change
that is meant, run this file with PAGELLA_REFREEZE=1, and raise the version that
docs/architecture.md names for that change.
"""

import hashlib
import json
import os
from pathlib import Path
from random import Random

import pytest
import samples
from filelock import FileLock
from scripted import Scripted, job

from pagella import benchmarks
from pagella.core.requests import Filled, Generated, Parsed, RollingScore, Scored

FROZEN = Path(__file__).with_name("frozen.json")
ROWS = Path(__file__).with_name("rows")
REPLIES = [
    *("A", "B", "La risposta corretta è C.", "Risposta: D", "Vero.", "Sì", "No", "2", "1"),
    *("Roma$LOC", "&&NOENT&&", "&&NOREL&&", "materia, cosa", "il ponte della città", "sport"),
]
TREE = "1\tPiove\tpiovere\tVERB\t_\t_\t0\troot\t_\t_\n2\t.\t.\tPUNCT\t_\t_\t1\tpunct\t_\t_\n\n"

# Tasks whose rows are in this repository. The others' are in the reference folder.
OWN_DATA = {
    "exam": samples.EXAM,
    "classify": samples.TEXTS,
    "corpus": samples.TEXTS,
    "constraints": samples.TREEBANK,
    **dict.fromkeys(["ami", "haspeede-fb", "haspeede-tw"], ROWS / "evalita"),
    **dict.fromkeys(["haspeede2-news", "haspeede2-tweets"], ROWS / "evalita"),
    **dict.fromkeys(["itacola", "evalita-llm-hs", "evalita-llm-ls", "evalita-llm-wic"], ROWS),
    **dict.fromkeys(["evalita-llm-su", "evalita-llm-su-fanpage"], ROWS),
    **dict.fromkeys(["ifeval-it", "gsm8k-it", "mmlu-prox-it", "polymath-it"], ROWS),
    **dict.fromkeys(["flores-en-it", "flores-it-en", "m-arenahard-it"], ROWS),
    "marco-mif-it": ROWS / "Marco-Bench-MIF",
}
REFERENCE_DATA = {
    "invalsi-ita": "exams/invalsi_ita.csv",
    "invalsi-mate": "exams/invalsi_mate.csv",
    "olimpiadi": "exams/invalsi_mate.csv",
    "mt-bench-it": "mt-bench-it",
    "ntrex-en-it": "ntrex-it",
    **dict.fromkeys(["ironita", "sentipolc", *benchmarks.groups()["gxg"]], "evalita"),
}
OPTIONS = {"classify": samples.TEXT_OPTIONS, "constraints": samples.TREEBANK_OPTIONS}
OPTIONS |= {task: {"judge": "judge"} for task in benchmarks.groups()["judged"]}
WAYS = {
    "default": {},
    "masked": {},
    "chat": {"chat": True},
    "shots": {"shots": 2},
    "written": {"method": "written"},
    "paper": {"preset": "paper"},
    "cot": {"preset": "cot"},
}
OTHER_WAYS = {
    "masked": ["classify", *benchmarks.groups()["evalita"]],
    "chat": ["exam", "classify", "mmlu-it", "evalita-llm-te"],
    "shots": ["exam", "classify", "arc-it", "belebele-it", *benchmarks.groups()["evalita-llm"]],
    "written": ["exam", "classify", "mmlu-it", "ironita", *benchmarks.groups()["invalsi"]],
    "paper": ["exam", *benchmarks.groups()["invalsi"]],
    "cot": ["italic"],
}
CASES = [f"{task} default" for task in benchmarks.bundled()]
CASES += [f"{task} {way}" for way, tasks in OTHER_WAYS.items() for task in tasks]


def wording(request):
    if request.verb == "fill":
        return [*request.pieces, request.mask, *request.words]
    if request.verb == "roll":
        return [request.text, request.window]
    prompt = request.prompt
    return [prompt.plain(), prompt.messages(), *getattr(request, "continuations", ())]


def arbitrary(request):
    """The same output for the same words, on any machine."""
    random = Random(json.dumps(wording(request)))
    if request.verb == "fill":
        return Filled("", tuple(random.random() for _ in request.words))
    if request.verb == "roll":
        return RollingScore(-50 * random.random(), len(request.text) // 3)
    if request.verb == "score":
        return Scored("", tuple(-5 * random.random() for _ in request.continuations))
    return Generated("", REPLIES[int(random.random() * len(REPLIES))])


def checksum(values):
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def observed(task, way, data, out):
    verbs = {"fill"} if way == "masked" else {"score", "roll", "generate"}
    model = Scripted(arbitrary, frozenset(verbs))
    parser = Scripted(lambda request: Parsed(TREE), frozenset({"parse"}), "parser")
    options = {"limit": 24} | OPTIONS.get(task, {}) | WAYS[way]
    results = job(task, data, model, {"parser": parser, "judge": model}, **options).run(out)
    lines = (line for file in out.glob("records/*.jsonl") for line in file.open("rb"))
    scores = {}
    for row in results.to_dict()["scores"]:
        value = None if row["value"] is None else round(row["value"], 9) + 0.0
        scores.setdefault(row["metric"], []).append([json.dumps(row["slice"]), value, row["n"]])
    return {
        "prompts": checksum(sorted(json.dumps(wording(request)) for request in model.asked)),
        "record keys": checksum(sorted(json.loads(line)["key"] for line in lines)),
        # The first value is there for a reader, and the checksum covers every slice.
        **{metric: f"{rows[0][1]} {checksum(sorted(rows))}" for metric, rows in scores.items()},
    }


def data_of(task, request):
    if task in OWN_DATA:
        return OWN_DATA[task]
    if task in REFERENCE_DATA:
        return request.getfixturevalue("reference") / "data" / REFERENCE_DATA[task]
    return request.getfixturevalue("data_sets")


def refreeze(case, now, lock):
    with FileLock(lock):
        cases = json.loads(FROZEN.read_bytes()) | {case: now}
        lines = (f" {json.dumps(name)}: {json.dumps(cases[name])}" for name in sorted(cases))
        FROZEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.mark.parametrize("case", CASES)
def test_a_bundled_task_asks_and_scores_as_it_did(case, request, tmp_path, tmp_path_factory):
    task, way = case.split()
    now = observed(task, way, data_of(task, request), tmp_path)
    if os.environ.get("PAGELLA_REFREEZE"):
        refreeze(case, now, tmp_path_factory.getbasetemp().parent / "frozen.lock")
    then = json.loads(FROZEN.read_bytes())[case]
    assert {name: now.get(name) for name in then} == then  # a metric may be added
