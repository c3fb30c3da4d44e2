"""How long each scorer of written replies takes: `python benchmarks/scorers.py [NAME...]`

It times `pagella.score` whole, on 10,000 replies and on one of 100,000 characters. The replies are
real models', from PAGELLA_REFERENCE_DIR, each with a number of its own so that no cache helps.
"""

import json
import os
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import pagella

DATA = Path(os.environ["PAGELLA_REFERENCE_DIR"], "data")
MANY, MANY_SECONDS = 10_000, 60
LONG, LONG_SECONDS = 100_000, 1
JSON_TASK = (
    'kind = "text"\ngold = "fields"\nmetrics = ["json_fields"]\n[[prompts]]\ntext = "{text}"'
)


def lines(path):
    return (DATA / path).read_text("utf-8").splitlines()


def objects(path):
    return [json.loads(line) for line in lines(path)]


def instructions():
    chats = objects("mt-bench-it/answers_europa_sft_data_mix_v0.2.jsonl")
    replies = cycle(chat["choices"][0]["turns"][0] for chat in chats)
    for row in objects("marco-mif-it/it.jsonl"):
        yield {name: value for name, value in row.items() if name != "key"}, next(replies)


def translation():
    names = ("en", "it", "google.it")
    columns = (lines(f"flores-en-it-outputs/flores-test.{name}") for name in names)
    for english, italian, reply in zip(*columns, strict=True):
        yield {"english": english, "italian": italian}, reply


def problems():
    for row in objects("gsm-it/problems.jsonl"):
        yield row["question"], row["answer"].rpartition("####")[2].strip(), row["answer"]


def gsm8k():
    for question, gold, solution in problems():
        worked = {"explanation_translation": solution}
        yield {"input_translation": question, "label": gold, "metadata": worked}, solution


def polymath():
    for question, gold, solution in problems():
        boxed = solution.rpartition("####")[0] + f"$\\boxed{{{gold}}}$"
        yield {"question": question, "answer": gold, "id": "low-it"}, boxed


def mmlu_prox():
    for row in objects("responses/italic-magistral.jsonl"):
        texts = [text for option in row["options"] for text in option.values()]
        options = {f"option_{n}": texts[n] if n < len(texts) else None for n in range(10)}
        rest = {"answer": row["answer"], "cot_content": "", "category": "other"}
        yield {"question": row["question"], **options, **rest}, row["response"]


def json_fields():
    for text in lines("flores-en-it-outputs/flores-test.it"):
        fields = {"frase": text, "parole": text.split(), "lunghezza": len(text)}
        yield {"text": text, "fields": fields}, f"Ecco:\n```json\n{json.dumps(fields)}\n```"


WORKLOADS = {
    "marco-mif-it": instructions,
    "flores-en-it": translation,
    "gsm8k-it": gsm8k,
    "mmlu-prox-it": mmlu_prox,
    "polymath-it": polymath,
    "json_fields": json_fields,
}


def seconds(name, cases):
    """Score rows with their replies. A row's first column gets a number, as its reply does."""
    with tempfile.TemporaryDirectory() as scratch:
        data, task = Path(scratch, "rows.jsonl"), Path(scratch, "task.toml")
        task.write_text(JSON_TASK)
        with data.open("w") as file:
            for number, (row, reply) in enumerate(cases):
                first = "prompt" if "prompt" in row else next(iter(row))
                numbered = {
                    first: f"{row[first]} ({number})",
                    "response": f"Caso {number}. {reply}",
                }
                print(json.dumps(row | numbered), file=file)
        start = time.perf_counter()
        pagella.score(
            task if name == "json_fields" else name, data, data=data, out=f"{scratch}/run"
        )
        return time.perf_counter() - start


def measure(name):
    cases = list(WORKLOADS[name]())
    seconds(name, cases[:1])  # imports are not counted
    many = seconds(name, islice(cycle(cases), MANY))
    text = "\n".join(reply for _, reply in cases)
    long_reply = (text * (LONG // len(text) + 1))[:LONG]
    long = max(seconds(name, [(row, long_reply)]) for row, _ in cases[:20])
    print(
        f"{name}: {many:.1f} s for {MANY:,} replies, at most {long:.2f} s for {LONG:,} characters"
    )
    return many < MANY_SECONDS and long < LONG_SECONDS


if __name__ == "__main__":
    if slow := [name for name in sys.argv[1:] or WORKLOADS if not measure(name)]:
        raise SystemExit(f"Too slow: {', '.join(slow)}.")
