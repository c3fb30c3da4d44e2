"""Fifteen of lm-eval's own tasks by `lm_eval` and by `pagella run`: their figures, and their times.

The rows are the few model-written ones of the tests, so the figures only show that the two agree.
Each time is that of a whole process. lm-eval is spared its bootstrap, which for MCC and F1 takes
minutes even on these rows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from math import isclose
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import lm_eval_rows

NAMES = {"acc": "accuracy", "acc_norm": "accuracy_norm"}
FEW_SHOT = ["arc_easy", "hellaswag", "winogrande"]
MOST_TOKENS = 48
LM_EVAL = """import json, sys, lm_eval
results = lm_eval.simple_evaluate("hf", device="cpu", bootstrap_iters=0, **json.loads(sys.argv[1]))
print(json.dumps(results["results"], default=float))"""
# Each job's tasks, and the options of lm-eval and of Pagella.
JOBS = {
    "by likelihood, 5 shots": (FEW_SHOT, {"num_fewshot": 5}, ["--shots", "5"]),
    "by likelihood": ([n for n in lm_eval_rows.BY_LIKELIHOOD if n not in FEW_SHOT], {}, []),
    "written": (
        lm_eval_rows.WRITTEN,
        {"gen_kwargs": {"max_gen_toks": MOST_TOKENS}},
        ["--max-tokens", str(MOST_TOKENS)],
    ),
}


def timed(folder: Path, *arguments: str) -> tuple[str, float]:
    offline = {"HF_HUB_OFFLINE": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
    cache = {"HF_DATASETS_CACHE": tempfile.mkdtemp(dir=folder)}  # neither tool finds it filled
    start = time.perf_counter()
    finished = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | offline | cache,
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        raise SystemExit(finished.stderr)
    return finished.stdout, time.perf_counter() - start


def compare(theirs: dict, ours: dict) -> bool:
    """Print each of lm-eval's figures beside Pagella's, and say whether all agree."""
    scores = {(s["slice"].get("subtask", s["task"]), s["metric"]): s for s in ours["scores"]}
    all_agree = True
    for task, figures in theirs.items():
        for key in (key for key in figures if "," in key and "_stderr" not in key):
            metric, filter = key.split(",")
            ending = "_flexible_extract" if filter == "flexible-extract" else ""
            name = NAMES.get(metric, metric) + ending
            value = scores[task, name]["value"]
            all_agree &= isclose(value, figures[key], rel_tol=1e-4)
            print(f"  {task:38}{name:30}{figures[key]:10.4f}{value:10.4f}")
    return all_agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="cached")
    parser.add_argument("--batch-size", type=int, default=8, help="of lm-eval")
    options = parser.parse_args()
    all_agree = True
    for job, (tasks, for_lm_eval, for_pagella) in JOBS.items():
        with tempfile.TemporaryDirectory() as name:
            folder = lm_eval_rows.write(Path(name))
            keys = {"model_args": f"pretrained={options.model},dtype=float32", "tasks": tasks}
            keys |= {"batch_size": options.batch_size, **for_lm_eval}
            theirs, slow = timed(folder, "-c", LM_EVAL, json.dumps(keys))
            model = ["-m", options.model, "--dtype", "float32", "--device", "cpu"]
            named = [f"lm-eval:{task}" for task in tasks]
            ours, fast = timed(
                folder, "-m", "pagella", "run", *named, *model, *for_pagella, "--json"
            )
            print(f"{job}: lm-eval {slow:.1f} s, Pagella {fast:.1f} s: {slow / fast:.1f}x")
            all_agree &= compare(json.loads(theirs.splitlines()[-1]), json.loads(ours))
    if not all_agree:
        raise SystemExit("The two tools disagree.")


if __name__ == "__main__":
    main()
