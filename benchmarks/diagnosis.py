"""How well `pagella diagnose` works: `python benchmarks/diagnosis.py [NAME...]`.

`suspects` and `items_needed` read published answers from PAGELLA_REFERENCE_DIR. All is seeded.
"""

import csv
import os
import sys
import tempfile
from itertools import combinations
from pathlib import Path
from random import Random

import numpy as np

import pagella
from pagella.report.diagnosis.answers import answer_sheet
from pagella.report.diagnosis.suspects import find_suspects
from pagella.report.table import ScoreTable
from pagella.stats import paired
from pagella.stats.metric import ACCURACY
from pagella.stats.tally import Tally

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import simulation

TRIALS = 1000


def reference(name):
    return Path(os.environ["PAGELLA_REFERENCE_DIR"], "data", name)


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def suspects(folder):
    """Ten models' letters on MMLU, against MMLU-Redux's verdicts, which Pagella is not shown."""
    with reference("mmlu-redux-votes/votes.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    verdicts = (row["error_type"].lower().replace("_", " ") for row in rows)
    is_faulty = [any(word in v for word in ("wrong", "bad", "correct answer")) for v in verdicts]
    questions = ([f"Quesito {n}", *"wxyz", row["gold"]] for n, row in enumerate(rows))
    data = write(folder / "mmlu.csv", [["domanda", *"ABCD", "risposta"], *questions])
    results = []
    for model in list(rows[0])[5:]:
        replies = write(folder / "replies.csv", [["response"], *([row[model]] for row in rows)])
        results += pagella.score("exam", replies, data=data, out=folder / model).results

    def faulty(some):
        table = ScoreTable(some)
        sheet = answer_sheet(table.columns[0], table.models)
        return [is_faulty[suspect.item.row - 1] for suspect in find_suspects(sheet).items]

    listed = faulty(results)
    print(f"{sum(is_faulty)} of {len(rows):,} items are faulty.")
    print(f"Of the first 100 suspects: {sum(listed[:100])}; of all {len(listed)}: {sum(listed)}.")
    for size in (2, 3, 5):
        sets = Random(0).sample(list(combinations(results, size)), 10)
        hits = [sum(faulty(some)[:100]) for some in sets]
        print(f"With ten sets of {size} models: {np.mean(hits):.0f}, {min(hits)} to {max(hits)}.")


def weak_spots(_):
    for name, case in simulation.WEAK_SPOT_CASES.items():
        named, false = simulation.weak_spot_rates(**case, trials=TRIALS)
        planted = f"named in {named:.1%}, and " if "planted" in case else ""
        print(f"{name}: {planted}a false one in {false:.1%}")


def items_needed(_):
    """For two real models whose lead is unclear, test them on as many items as it would take."""
    random = np.random.default_rng(0)
    for name in ("arc_challenge", "gsm", "ifeval"):
        lines = reference(f"item-matrices/{name}.tsv").read_text("utf-8").splitlines()[1:]
        marks = np.array([[*map(float, line.split("\t")[1])] for line in lines])
        n, powers = marks.shape[1], []
        while len(powers) < 50:
            a, b = marks[random.choice(len(marks), 2, replace=False)]
            gaps = b - a
            if abs(gaps.mean()) < 0.01 or paired.total_p(gaps[gaps != 0]) < paired.SIGNIFICANCE:
                continue
            tallies = (Tally(ACCURACY, [""] * n, range(n), run[:, None]) for run in (a, b))
            tests = random.choice(gaps, (100, round(paired.items_needed(*tallies))))
            powers.append(np.mean([paired.total_p(t[t != 0]) < paired.SIGNIFICANCE for t in tests]))
        print(f"{name}: the lead is found in {np.mean(powers):.0%} of tests of that size")


MEASURES = {measure.__name__: measure for measure in (suspects, weak_spots, items_needed)}

if __name__ == "__main__":
    for name in sys.argv[1:] or MEASURES:
        with tempfile.TemporaryDirectory() as scratch:
            MEASURES[name](Path(scratch))
