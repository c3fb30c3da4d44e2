"""A five-shot multiple-choice task through lm-eval's own back end and through Pagella's.

The engine saves what prompts share. With the `first_n` sampler all questions have the same five
examples. With lm-eval's default each has five of its own, and only its options share them.
"""

import argparse
import csv
import json
import logging
import os
import re
import tempfile
import time
from pathlib import Path

from pagella.benchmarks import SAMPLES

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # `datasets` would report reading a local file

import lm_eval
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from pagella.harness import PagellaLM

SHOTS = 5
EXAMPLES = 10  # from which the shots are drawn
TOLERANCE = 1e-3


def questions() -> tuple[str, list[dict]]:
    if folder := os.environ.get("PAGELLA_REFERENCE_DIR"):
        lines = Path(folder, "data/exams/italic-1000.jsonl").read_text("utf-8").splitlines()
        return "italic-1000.jsonl", [
            question(
                row["question"], [next(iter(o.values())) for o in row["options"]], row["answer"]
            )
            for row in map(json.loads, lines)
        ]
    with SAMPLES["exam"].open(encoding="utf-8", newline="") as sample:
        rows = [row for row in csv.DictReader(sample) if row["tipo"] == "multipla"]
    items = []
    for row in rows:
        text, *options = re.split(r"\n[A-E]\. ", row["domanda"])
        items.append(question(f"{row['testo']} {text}".strip(), options, row["risposta"]))
    return "the bundled sample (PAGELLA_REFERENCE_DIR is not set)", items


def question(text: str, options: list[str], letter: str) -> dict:
    return {"question": text, "choices": options, "gold": "ABCDE".index(letter)}


def task(folder: Path, examples: list[dict], test: list[dict], sampler: str) -> dict:
    """As in ARC or HellaSwag, the options' texts are scored."""
    splits = {"train": examples, "test": test}
    for split, rows in splits.items():
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {
        "task": "local",
        "dataset_path": "json",
        "dataset_kwargs": {
            "data_files": {split: str(folder / f"{split}.jsonl") for split in splits},
            "cache_dir": str(folder),
        },
        "output_type": "multiple_choice",
        "test_split": "test",
        "fewshot_split": "train",
        "fewshot_config": {"sampler": sampler},
        "num_fewshot": SHOTS,
        "doc_to_text": "Domanda: {{question}}\nRisposta:",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }


def timed(model: HFLM, config: dict) -> tuple[float, float, list[float]]:
    """Seconds of the whole `simple_evaluate`, the accuracy, and every option's log-probability."""
    start = time.perf_counter()
    results = lm_eval.simple_evaluate(
        model=model,
        tasks=[dict(config)],
        task_manager=TaskManager(include_defaults=False),
        bootstrap_iters=0,
    )
    seconds = time.perf_counter() - start
    samples = results["samples"]["local"]
    logprobs = [logprob for sample in samples for logprob, _ in sample["filtered_resps"]]
    return seconds, results["results"]["local"]["acc,none"], logprobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--questions", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=1, help="of lm-eval's own back end")
    parser.add_argument("--sampler", choices=["first_n", "default"], action="append")
    options = parser.parse_args()
    logging.getLogger("lm_eval").setLevel(logging.ERROR)

    source, rows = questions()
    # The shortest, since lm-eval reads six questions again for every option.
    rows.sort(key=lambda row: len(row["question"]) + max(map(len, row["choices"])))
    rows = rows[: options.questions + EXAMPLES]
    test = rows[:-EXAMPLES]
    peer = HFLM(options.model, dtype="float32", device="cpu", batch_size=options.batch_size)
    engine = PagellaLM(peer.model, tokenizer=peer.tokenizer)
    peer.get_model_info = engine.get_model_info = dict  # it would ask the Hub, within the timing
    print(
        f"{options.model}, float32, the {len(test)} shortest questions of {source}, {SHOTS} shots"
    )
    for sampler in options.sampler or ["first_n", "default"]:
        with tempfile.TemporaryDirectory() as folder:
            config = task(Path(folder), rows[len(test) :], test[:1], sampler) | {"num_fewshot": 0}
            timed(engine, config)  # imports, which would otherwise count against the first
            config = task(Path(folder), rows[len(test) :], test, sampler)
            (fast, ours, actual), (slow, theirs, expected) = (
                timed(engine, config),
                timed(peer, config),
            )
        gap = max(abs(a - b) for a, b in zip(actual, expected, strict=True))
        print(
            f"{sampler:8} lm-eval {slow:.1f} s, Pagella {fast:.1f} s: {slow / fast:.1f}x; "
            f"accuracy {theirs:.3f} and {ours:.3f}; log-probabilities within {gap:.0e}"
        )
        if ours != theirs or gap > TOLERANCE:
            raise SystemExit("The two back ends disagree.")


if __name__ == "__main__":
    main()
