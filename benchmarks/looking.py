"""Does a vision-language model look at the pictures? `python benchmarks/looking.py [MODEL]`."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import pagella
from pagella.benchmarks.own.figures import draw_exam

SEED = 3  # the English wording was chosen on the pictures of seed 2
ENGLISH = {
    "Di che colore è la figura?": "What colour is the shape?",
    "Che forma ha la figura?": "What shape is this?",
    "rosso": "Red",
    "blu": "Blue",
    "verde": "Green",
    "giallo": "Yellow",
    "cerchio": "Circle",
    "quadrato": "Square",
    "triangolo": "Triangle",
    "esagono": "Hexagon",
}
BARE_QUESTION = """
kind = "choice"
data = "english.csv"
gold = "risposta"
metrics = ["accuracy"]

[[prompts]]
text = "{domanda}"
choices = ["{A}", "{B}", "{C}", "{D}"]
"""

if __name__ == "__main__":
    model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolVLM-256M-Instruct"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        italian = draw_exam(folder, pictures=20, questions_each=2, seed=SEED)
        pd.read_csv(italian).replace(ENGLISH).to_csv(folder / "english.csv", index=False)
        (english := folder / "english.toml").write_text(BARE_QUESTION)
        for task, data in [(english, None), ("exam", italian)]:
            print(pagella.audit("pictures", task, model, data=data, out=folder / "run"), flush=True)
