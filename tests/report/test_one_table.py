"""Random sets of runs, of which every view must give the same numbers and the same winner."""

import csv
import html
import json
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
from commands import pagella as command
from huggingface_hub import ModelCard
from stored import exam, write_table

import pagella
from pagella.store.grades import add_grade, graded

SIZE = 120
METHODS = {"storia": "likelihood", "scienze": "written", "arte": "likelihood"}


@dataclass
class World:
    """The runs, and what each truly scores on each task that it holds."""

    folder: Path
    random: Random
    right: dict  # by model and task: the questions on which it answers A
    golds: dict  # by task

    def data(self, task):
        rows = [
            [f"In {task}, il quesito {n}?\nA. sì\nB. no", gold, "pari" if n % 2 else "DISPARI"]
            for n, gold in enumerate(self.golds[task])
        ]
        return write_table(self.folder / f"{task}.csv", ["domanda", "risposta", "parte"], rows)

    def run(self, model, task, **options):
        out, right = self.folder / "runs" / model, self.right[model, task]
        exam(out, self.data(task), right, method=METHODS[task], **options)

    def truth(self, model, task):
        right = self.right[model, task]
        return fmean((n in right) == (gold == "A") for n, gold in enumerate(self.golds[task]))

    def grade(self, model, task):
        """People find that some wrong replies were right, which the truth then follows."""
        run = self.folder / "runs" / model
        result = [r for r in pagella.load(run).results if r.is_written][-1]
        wrong = [item for item in result.items if not item.correct]
        chosen = self.random.sample(wrong, len(wrong) // 3)
        for item in chosen:
            add_grade(run, graded(item.key, item.gold, item.response), True, "prima")
        return len(chosen) / SIZE


def world_of(folder, seed):
    random = Random(seed)
    models = ["alfa", "beta", "gamma", "delta"][: random.randint(2, 4)]
    tasks = list(METHODS)[: random.randint(1, 3)]
    held = [(model, task) for model in models for task in tasks]
    if len(models) > 2 and len(tasks) > 1 and random.random() < 0.6:
        held.remove(random.choice([pair for pair in held if pair[1] != "storia"]))
    skills = {model: random.uniform(0.4, 0.9) for model in models}
    right = {(m, t): {n for n in range(SIZE) if random.random() < skills[m]} for m, t in held}
    world = World(folder, random, right, {task: ["A"] * SIZE for task in tasks})
    for task in tasks:
        holders = [model for model in models if (model, task) in right]
        if random.random() < 0.5:  # first scored with a faulty key
            world.golds[task] = random.choices("AB", [2, 1], k=SIZE)
            for model in holders:
                world.run(model, task)
            world.golds[task] = ["A"] * SIZE
        for model in holders:
            for options in random.sample([{"limit": 10}, {"by": "parte"}], random.randint(0, 2)):
                world.run(model, task, **options)
            world.run(model, task, **random.choice([{}, {"by": "parte"}]))
    truths = {pair: world.truth(*pair) for pair in held}
    for model, task in held:
        if METHODS[task] == "written" and random.random() < 0.6:
            truths[model, task] += world.grade(model, task)
    return world, truths


def exported(runs, name, **options):
    with warnings.catch_warnings(action="ignore"):
        out = f"{runs.parent}/{name}/"
        return pagella.export(runs, format=name, out=out, **options)


def task_in(text):
    """Where there is no other file, the first one's task is just called exam."""
    return next((task for task in METHODS if task in text), "storia")


def from_rows(rows):
    """A task's first score is its headline."""
    values = {}
    for model, task, value in rows:
        values.setdefault((model, task_in(task)), round(float(value), 3))
    return values


def from_markdown(text):
    rows, bold = [], []
    for table in re.findall(r"(?m)(?:^\|.*\n)+", text):
        header, _, *body = (
            [c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines()
        )
        for model, *cells in (row for row in body if not row[0].startswith("*")):
            for name, cell in zip(header[1:], cells, strict=True):
                if cell and name.startswith("exam"):
                    rows.append((model, name, cell.split()[0].strip("*")))
                bold += [model] if name == "mean (above chance)" and cell.startswith("**") else []
    return from_rows(rows), bold


def views(runs):
    """Each view's scores by model and task, and each one's winner or None."""
    shown, ranked = command("show", runs, "--json").json, command("rank", runs, "--json").json
    scores = {"table": from_rows((r["name"], r["task"], r["value"]) for r in shown["table"])}
    counted = [r for r in shown["scores"] if r["headline"] and not r["superseded"]]
    scores["json"] = from_rows((r["model"], r["settings"]["data"], r["value"]) for r in counted)
    with exported(runs, "csv")[0].open(encoding="utf-8-sig") as file:
        rows = [r for r in csv.DictReader(file) if r["headline"].lower() == "true"]
    scores["csv"] = from_rows((r["model"], r["settings"], r["value"]) for r in rows)
    cards = (ModelCard.load(path).data for path in exported(runs, "model-card"))
    scores["model card"] = from_rows(
        (card.model_name, entry.dataset_name, entry.metric_value)
        for card in cards
        for entry in card.eval_results
    )
    logs = (json.loads(p.read_bytes()) for p in exported(runs, "eee") if p.suffix == ".json")
    scores["eee"] = from_rows(
        (log["model_info"]["name"], str(first["source_data"]), first["score_details"]["score"])
        for log in logs
        for first in log["evaluation_results"][:1]
    )
    markdown = exported(runs, "markdown", mean=True)[0].read_text("utf-8")
    scores["markdown"], bold = from_markdown(markdown)

    page = html.unescape(
        pagella.write_report(runs, out=runs.parent / "r.html", items=False).read_text("utf-8")
    )
    cards = re.findall(r'(?s)<details class="card".*?<h3>(\w+)(.*?)</details>', page)
    line = r'(?s)<a href="#task-.*?">(.*?)</a>.*?class="score"><b>(.*?)</b>'
    scores["page"] = from_rows((m, *match) for m, card in cards for match in re.findall(line, card))

    terminal, listed = command("show", runs).out, command("rank", runs).out
    latex = exported(runs, "latex", mean=True)[0].read_text("utf-8")
    for (model, _), value in scores["table"].items():
        assert f"{value:.3f} [" in terminal
        assert re.search(rf"(?m)^{model} &.*{value:.3f}", latex)
    for row in ranked["ranks"]:
        mean = f"{row['mean']:z.3f}"
        assert re.search(rf"{row['name']} +{mean} \[", listed) and f"<b>{mean}</b>" in page
        assert re.search(rf"(?m)^\| {row['name']} \|.*\| \**{mean}\** \[", markdown)
    winners = {
        "json": ranked["winner"],
        "terminal": re.search(r"(?m)^ *1 +1 +(\w+)", listed)[1] if "is best" in listed else None,
        "page": next(iter(re.findall(r"<h2>(\w+) is best\.</h2>", page)), None),
        "markdown": bold[0] if len(bold) == 1 else None,
    }
    return scores, winners, ranked["ranks"]


@pytest.mark.parametrize("seed", [0, 2])
def test_every_view_agrees_and_a_trial_changes_none(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    world, truths = world_of(tmp_path, seed)
    before = scores, winners, ranks = views(tmp_path / "runs")
    expected = {pair: pytest.approx(value, abs=6e-4) for pair, value in truths.items()}
    assert scores == dict.fromkeys(scores, expected)
    assert len(set(winners.values())) == 1
    tasks = {task for _, task in truths}
    for row in ranks:
        mean = fmean(truths[row["name"], task] for task in tasks)
        assert row["mean"] == pytest.approx((mean - 0.5) / 0.5)

    for model, task in world.random.choices(list(truths), k=3):
        world.run(
            model, task, limit=world.random.choice([5, 40, 100]), seed=world.random.randint(0, 1)
        )
    assert views(tmp_path / "runs") == before
