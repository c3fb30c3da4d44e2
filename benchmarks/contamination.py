"""Does the contamination audit flag a model that was trained on a sealed exam, and no other?

    python benchmarks/contamination.py [MODEL...]

Two small models are trained from scratch on the same made-up questions: one on the sealed file,
and its twin on another shuffle. They, and any models named, are audited on the sealed file.
"""

import csv
import random
import sys
import tempfile
from itertools import product
from pathlib import Path

import tokenizers
import torch
import transformers

import pagella

STEPS, BATCH, WINDOW = 200, 8, 64
NAMES = ("Anna", "Bruno", "Carla", "Dario", "Elena", "Fabio", "Gaia", "Ivan", "Luca", "Marta")
THINGS = ("mele", "biglie", "matite", "figurine", "pere", "monete", "uova", "rose", "noci")


def write_exam(path):
    numbers = random.Random(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["domanda", "risposta"])
        for name, thing in product(NAMES, THINGS):
            has, buys = numbers.randint(2, 50), numbers.randint(2, 49)
            table.writerow([f"{name} ha {has} {thing} e ne compra {buys}. Totale?", has + buys])
    return path


def trained_on(path):
    """A model and its tokenizer, which have read nothing but this file's text."""
    text = path.read_text(encoding="utf-8")
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator([text], vocab_size=500, special_tokens=["</s>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token="</s>")
    windows = torch.tensor(tokenizer(text).input_ids).unfold(0, WINDOW, 1)

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    model = transformers.LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    for _ in range(STEPS):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return {"model": model.eval(), "tokenizer": tokenizer}


def experiment(folder, others=()):
    """Each model's p-value, and the control's."""
    exam = write_exam(folder / "exam.csv")
    sealed = pagella.seal("exam", folder / "sealed.csv", data=exam)
    reshuffled = pagella.seal("exam", folder / "reshuffled.csv", data=exam, seed=1)
    models = {
        "trained on the sealed file": trained_on(sealed),
        "trained on another shuffle": trained_on(reshuffled),
        **{name: {"model": name} for name in others},
    }
    p_values = {}
    for number, (name, model) in enumerate(models.items()):
        out = folder / f"run-{number}"
        scores = pagella.audit("contamination", "exam", data=sealed, out=out, **model).scores
        values = dict(zip(scores.metric, scores.value, strict=True))
        p_values[name] = values["contamination_p"]
    return p_values | {"zlib": values["zlib_control_p"]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, p in experiment(Path(scratch), sys.argv[1:]).items():
            print(f"{name}: p = {p:.2g}")
