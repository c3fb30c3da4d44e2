"""Draw a sample exam that can only be answered from its pictures."""

import csv
from itertools import product
from pathlib import Path

from PIL import Image, ImageDraw

from pagella.core.digests import shuffled

_COLOURS = {"rosso": "#e01b1b", "blu": "#1440d8", "verde": "#14a02c", "giallo": "#f5d400"}
_BACKGROUNDS = {"bianco": "white", "nero": "black", "grigio": "#969696", "rosa": "#ffc0d8"}
_SHAPES = {"cerchio": 90, "quadrato": 4, "triangolo": 3, "esagono": 6}  # with their sides
_QUESTIONS = {
    "Di che colore è la figura?": list(_COLOURS),
    "Che forma ha la figura?": list(_SHAPES),
    "Di che colore è lo sfondo?": list(_BACKGROUNDS),
}
_WIDTH, _HEIGHT = 512, 128  # SmolVLM reads this in 5 tiles, and a square in 17


def draw_exam(folder: Path, pictures: int, questions_each: int = 3, seed: int = 0) -> Path:
    """Draw up to 64 pictures of a coloured shape, and write a file of questions on them."""
    folder.mkdir(parents=True, exist_ok=True)
    scenes = shuffled(list(product(_COLOURS, _SHAPES, _BACKGROUNDS)), seed, "scenes")[:pictures]
    with (path := folder / "figures.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["immagine", "domanda", *"ABCD", "risposta"])
        for number, (colour, shape, background) in enumerate(scenes, 1):
            image = Image.new("RGB", (_WIDTH, _HEIGHT), _BACKGROUNDS[background])
            circle = _WIDTH // 2, _HEIGHT // 2, 0.45 * _HEIGHT
            ImageDraw.Draw(image).regular_polygon(circle, _SHAPES[shape], fill=_COLOURS[colour])
            image.save(folder / f"{number}.png")
            questions = zip(_QUESTIONS.items(), (colour, shape, background), strict=True)
            for (question, choices), gold in list(questions)[:questions_each]:
                options = shuffled(choices, seed, f"{number} {question}")
                table.writerow([f"{number}.png", question, *options, "ABCD"[options.index(gold)]])
    return path
