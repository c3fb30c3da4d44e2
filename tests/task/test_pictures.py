"""Picture columns: what is read, what is refused, what is asked again, and the audit."""

import csv
import io
import json
import re
import shutil

import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
import scripted
from commands import pagella
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scripted import Scripted, evaluated

from pagella import InputError, load, score
from pagella.api.jobs import load_tasks
from pagella.benchmarks.own.figures import draw_exam
from pagella.core import limits
from pagella.core.requests import Capabilities, Scored
from pagella.data import pictures


class Seeing(Scripted):
    @property
    def capabilities(self):
        return Capabilities(self.verbs, vision=True)


def guess(request):
    return Scored(request.prompt.plain(), (-1.0,) + (-2.0,) * (len(request.continuations) - 1))


def content(colour="red", format="PNG", size=(8, 6), **options):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.fixture
def exam(tmp_path):
    folder = tmp_path / "esame"
    (folder / "figure").mkdir(parents=True)
    for name, colour in {"a.png": "red", "figure/b, grande.JPG": "blue", "c.webp": "green"}.items():
        (folder / name).write_bytes(
            content(colour, Image.registered_extensions()[name[name.rindex(".") :].lower()])
        )

    def write(*cells, columns=("immagine",)):
        with (folder / "exam.csv").open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(["domanda", "A", "B", "risposta", *columns])
            for n, cell in enumerate(cells):
                cells = [cell] if isinstance(cell, str) else cell
                table.writerow([f"Quesito {n}?", "sì", "no", "A", *cells])
        return folder / "exam.csv"

    write.folder = folder
    return write


def colours(data, task="exam", **options):
    """The channel that is brightest in each picture of each item."""
    items = scripted.read(task, data, **options).items
    pixel = lambda name: pictures.open_picture(pictures.cache_path(name)).getpixel((0, 0))  # noqa: E731
    return ["".join("rgb"[np.argmax(pixel(name))] for name in item.pictures) for item in items]


@pytest.mark.parametrize(
    "cell",
    [
        "a.png;c.webp",
        " a.png , ./c.webp ",
        "a.png\nc.webp",
        "a.png | c.webp",
        "a.png c.webp",
        "['a.png', 'c.webp']",
    ],
)
def test_several_paths_in_a_cell_as_people_write_them(exam, cell):
    assert colours(exam(cell, "", "-", "figure\\b, grande.JPG")) == ["rg", "", "", "b"]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["Immagine 10", "IMMAGINE 2"], {}),
        (["picture2", "picture"], {}),
        (["image_2", "figura_1"], {}),
        (["disegno2", "disegno"], {"column": "picture=disegno"}),
    ],
)
def test_numbered_columns_are_in_the_order_of_their_numbers(exam, columns, options):
    assert colours(exam(["a.png", "c.webp"], columns=columns), **options) == ["gr"]


def test_a_column_of_words_is_no_picture_column_and_is_named_as_unused(exam):
    dataset = scripted.read("exam", exam("metafora", "ossimoro", columns=["figura"]))
    assert not dataset.items[0].pictures and "figura" in dataset.warnings[0]


def test_the_hubs_image_cells_a_task_file_and_a_data_frame(exam, monkeypatch):
    cells = [[{"bytes": content("blue"), "path": "x.png"}, {"bytes": None, "path": "a.png"}], None]
    table = pyarrow.table({"q": ["Uno?", "Due?"], "a": ["sì", "no"], "image": cells})
    pyarrow.parquet.write_table(table, exam.folder / "rows.parquet")
    task = exam.folder / "vedi.toml"
    task.write_text('kind = "text"\ndata = "rows.parquet"\ngold = "a"\n[[prompts]]\ntext = "{q}"')
    assert colours(None, str(task)) == ["br", ""]
    monkeypatch.chdir(exam.folder)
    [loaded], _ = load_tasks("exam", pandas.read_csv(exam("a.png", "")), {})
    dataset = loaded.dataset
    assert [len(item.pictures) for item in dataset.items] == [1, 0]


def test_a_picture_is_upright_on_white_and_of_eight_bits(tmp_path):
    def seen(image, **options):
        image.save(tmp_path / "picture", **options)
        return pictures.open_picture(tmp_path / "picture")

    (exif := Image.Exif())[0x0112] = 6  # a quarter turn clockwise takes the left edge to the top
    halves = Image.fromarray(np.repeat([[0] * 16 + [255] * 16], 16, 0).astype(np.uint8))
    turned = seen(halves, format="JPEG", exif=exif)
    assert turned.size == (16, 32) and turned.getpixel((8, 2))[0] < 9 < turned.getpixel((8, 29))[0]
    assert seen(Image.new("RGBA", (2, 2)), format="PNG").getpixel((0, 0)) == (255, 255, 255)
    assert seen(Image.new("P", (2, 2)), format="PNG", transparency=0).getpixel((0, 0))[0] == 255
    assert seen(Image.new("I;16", (2, 2), 128 * 257), format="PNG").getpixel((0, 0))[0] == 128


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("assente.png", "is missing"),
        ("figure", "is missing"),
        ("rotta.png", "is damaged"),
        ("vuota.png", "is not a PNG, JPEG or WebP"),
        ("animata.gif", "is not a PNG, JPEG or WebP"),
        ("schema.svg", "is an SVG drawing"),
        ("vasta.png", "has over 10,000 pixels"),
        ("pesante.png", "has over 5,000 bytes"),
        ("../fuori.png", "lies outside"),
        ("collegamento.png", "lies outside"),
        ("{outside}", "lies outside"),
        ("https://example.invalid/a.png", "fetches none"),
        ("file://{outside}", "fetches none"),
        ("x" * 5000 + ".png", "cannot be read"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_picture_is_named_with_its_row(exam, cell, fault, monkeypatch):
    monkeypatch.setattr(limits, "PICTURE_PIXELS", 10_000)
    monkeypatch.setattr(limits, "PICTURE_BYTES", 5_000)
    outside = exam.folder.parent / "fuori.png"
    files = {
        outside: content("white"),
        "rotta.png": content("pink", size=(90, 90))[:70],
        "vuota.png": b"",
        "animata.gif": content(format="GIF"),
        "schema.svg": b'<?xml version="1.0"?><svg/>',
        "vasta.png": content(size=(101, 100)),
        "pesante.png": content() + bytes(5000),
    }
    for name, held in files.items():
        (exam.folder / name).write_bytes(held)
    (exam.folder / "collegamento.png").symlink_to(outside)
    data = exam("a.png", cell.format(outside=outside))
    refused = pagella("run", "exam", "-m", "no/such-model", "--data", data)
    assert refused.status == 2 and re.search(f"in row 2, .*{fault}", " ".join(refused.err.split()))
    assert colours(data, skip_bad_pictures=True) == ["r"]


@settings(max_examples=150)
@given(
    format=st.sampled_from(["PNG", "JPEG", "WEBP"]),
    at=st.integers(0, 700),
    new=st.binary(max_size=4),
)
def test_a_mangled_file_is_a_picture_or_a_fault(format, at, new):
    sound = content(format=format)
    at %= len(sound)
    try:
        name = pictures.store_picture(sound[:at] + new + sound[at + 2 :])
    except pictures.PictureError:
        return
    assert pictures.open_picture(pictures.cache_path(name)).mode == "RGB"


def test_a_text_model_may_skip_the_pictures_and_the_card_says_so(exam, tmp_path):
    data = exam("a.png", "", "assente.png")
    evaluated("exam", data, Scripted(guess), tmp_path / "run", skip_pictures=True)
    assert "2 questions with pictures skipped" in pagella("show", tmp_path / "run").out
    assert list(load(tmp_path / "run").items.row) == [2]


def test_only_a_changed_picture_is_asked_again_and_the_run_keeps_each_once(exam, tmp_path):
    shutil.copy(exam.folder / "a.png", exam.folder / "copia.png")
    data, run = exam("a.png", "c.webp", "copia.png", ""), tmp_path / "run"
    evaluated("exam", data, Seeing(guess), run)
    assert len(list(run.glob("pictures/*"))) == 2
    (exam.folder / "c.webp").write_bytes(content("black", "WEBP"))
    evaluated("exam", data, again := Seeing(guess), run)
    assert ["Quesito 1?" in request.prompt.text for request in again.asked] == [True]
    kept = {path.read_bytes() for path in run.glob("pictures/*")}
    assert kept == {content(), content("green", "WEBP"), content("black", "WEBP")}


def test_replies_made_elsewhere_are_scored_without_their_pictures(exam, tmp_path):
    (replies := tmp_path / "replies.jsonl").write_text(f"{json.dumps({'response': 'A'})}\n" * 2)
    results = score("exam", replies, data=exam("a.png", "assente.png"), out=tmp_path / "run")
    assert list(results.items.correct) == [True, True] and "is missing" in results.warnings[0]


def looking(request):
    """Right about the shape's colour in the picture that it is shown, and otherwise says A."""
    prompt, letter = request.prompt, "A"
    if prompt.pictures:
        red, green, blue = pictures.open_picture(pictures.cache_path(prompt.pictures[0])).getpixel(
            (256, 64)
        )
        colour = (
            "blu" if blue > 200 else "verde" if red < 99 else "giallo" if green > 99 else "rosso"
        )
        letter = re.search(rf"([A-D])\. {colour}", prompt.text)[1]
    return Scored(
        prompt.plain(), tuple(-2.0 + (choice == letter) for choice in request.continuations)
    )


@pytest.mark.parametrize(("script", "verdict"), [(looking, "The model looks"), (guess, "Neither")])
def test_the_audit_tells_a_model_that_looks_from_one_that_does_not(script, verdict, tmp_path):
    data, run = draw_exam(tmp_path / "figure", 24, 1), tmp_path / "run"
    evaluated("exam", data, Seeing(script), run)
    audited = scripted.assess(
        evaluated("exam", data, model := Seeing(script), run, audit="pictures")
    )
    assert audited.notes[0].startswith(verdict)
    always_a = (pandas.read_csv(data).risposta == "A").mean()
    expected = 1 if script is looking else always_a
    assert scripted.value(audited, "pictures_accuracy", pictures="own") == expected
    assert scripted.value(audited, "pictures_drop", pictures="none") == pytest.approx(
        expected - always_a
    )
    # Its own pictures were asked by the run before, and each of the others goes to one question.
    swapped = [request.prompt.pictures for request in model.asked if request.prompt.pictures]
    assert len(swapped) == len(set(swapped)) == 24


def test_the_audit_needs_two_pictures(exam):
    with pytest.raises(InputError, match="two questions with different pictures"):
        scripted.job("exam", exam("a.png", "a.png"), Seeing(guess), audit="pictures")


def test_the_real_questions(reference):
    data = reference / "data/pictures/questions.csv"
    with pytest.raises(InputError, match=r"in row 1, 'flowchart.svg' is an SVG"):
        scripted.read("exam", data)
    items = scripted.read("exam", data, skip_bad_pictures=True).items
    assert [len(item.pictures) for item in items] == [2, 1, 1, 1, 1]
