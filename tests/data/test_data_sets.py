"""Folders and Datasets give the rows that `datasets` gives."""

import gzip
import io
import lzma
import subprocess
import sys

import datasets
import pandas
import pytest
from PIL import Image
from scripted import read

import pagella
from pagella.core.errors import InputError
from pagella.data import pictures
from pagella.data.data_sets import folder_files
from pagella.data.hub import find_local_copy
from pagella.data.sources import ANY_TABLE, data_location, locate
from pagella.data.tables import class_index, read_table

REVIEWS = {"text": ["Ottimo", "Pessimo", "Buono", "Boh"], "label": [1, 0, 1, -1]}
CLASSES = "{name: label, dtype: {class_label: {names: [neg, pos]}}}"


def reviews():
    return datasets.Dataset.from_dict(REVIEWS).cast_column(
        "label", datasets.ClassLabel(names=["neg", "pos"])
    )


def write_files(folder, files, card=""):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if card:
        (folder / "README.md").write_text(f"---\n{card}\n---\n")
    return folder


def column(files, name):
    return [row.cell(name) for row in read_table(files, ["text", "label"]).rows]


def test_a_folder_from_save_to_disk_gives_its_rows_in_order(tmp_path):
    reviews().select([2, 0, 1]).save_to_disk(tmp_path, num_shards=2)
    items = read("classify", tmp_path, label=["neg=male", "pos=bene"]).items
    assert [(item.cells["text"], *item.gold) for item in items] == [
        ("Buono", "pos"),
        ("Ottimo", "pos"),
        ("Pessimo", "neg"),
    ]


def test_a_saved_dataset_dict_needs_a_split(tmp_path):
    datasets.DatasetDict(train=reviews(), test=reviews().select([1])).save_to_disk(tmp_path)
    with pytest.raises(InputError, match=r"splits train, test: name one, as in .*/train"):
        locate(str(tmp_path), [ANY_TABLE])
    for source in locate(str(tmp_path), [ANY_TABLE], "test"), locate(f"{tmp_path}/test", ["*"]):
        assert column(source.files, "text") == ["Pessimo"]


def test_a_class_label_is_its_name_and_keeps_its_number(tmp_path):
    reviews().to_parquet(tmp_path / "reviews.parquet")
    labels = column(tmp_path / "reviews.parquet", "label")
    assert labels == ["pos", "neg", "pos", ""]
    assert list(map(class_index, labels)) == ["1", "0", "1", ""]


@pytest.mark.parametrize(
    ("files", "card", "labels"),
    [
        ({"a.jsonl.gz": gzip.compress(b'{"label": 3.50}\n{"label": 2}')}, "", ["3.50", "2"]),
        ({"a.jsonl.xz": lzma.compress(b'{"label": "x"}\n{"label": [1]}')}, "", ["x", ["1"]]),
        ({"a.csv": "text,label\nx,007\ny,NA\n"}, "", ["007", "NA"]),
        (
            {"a.csv": "text,label\nx,1\ny,0\n"},
            f"dataset_info: {{features: [{{name: text, dtype: string}}, {CLASSES}]}}",
            ["pos", "neg"],
        ),
        (
            {"a.json": '{"old": [{"label": "x"}], "new": [{"label": "y"}]}'},
            "configs: [{config_name: it, data_files: a.json, field: new}]",
            ["y"],
        ),
    ],
    ids=["gzip", "xz", "text stays text", "the card's classes", "the card's options"],
)
def test_a_data_sets_rows(tmp_path, files, card, labels):
    assert column(folder_files(write_files(tmp_path, files, card), None, None), "label") == labels


@pytest.mark.parametrize(
    ("names", "configs", "config", "split", "expected"),
    [
        ("b.csv a/c.csv LICENSE .x/d.csv __MACOSX/e.csv", "", None, None, "a/c.csv b.csv"),
        ("train/test.csv dev/a.csv dev/b/c.csv", "", None, "validation", "dev/a.csv dev/b/c.csv"),
        ("a.csv b.csv", "[{config_name: x, data_files: [b.csv, a.csv]}]", "x", None, "b.csv a.csv"),
        (
            "it/test.csv it/train.csv en/test.csv",
            "[{config_name: en, data_dir: en}, {config_name: it, data_dir: it, default: true}]",
            None,
            "test",
            "it/test.csv",
        ),
    ],
)
def test_the_files_of_a_split(tmp_path, names, configs, config, split, expected):
    write_files(tmp_path, dict.fromkeys(names.split(), ""), configs and f"configs: {configs}")
    assert folder_files(tmp_path, config, split) == tuple(tmp_path / n for n in expected.split())


@pytest.mark.parametrize(
    ("names", "configs", "message"),
    [
        ("LICENSE", "", "has no data files"),
        ("train.csv test.csv", "", "the splits train, test: name one."),
        ("a.csv", "[{config_name: it}, {config_name: en}]", "the configs it, en"),
        ("a.csv", "[{config_name: x, data_files: [a.csv, b.csv]}]", "b.csv"),
        ("a.csv", "[{data_files: a.csv}]", "cannot be read"),
        ("a.csv", "[{", "cannot be read"),
    ],
)
def test_a_wrong_folder_is_explained(tmp_path, names, configs, message):
    write_files(tmp_path, dict.fromkeys(names.split(), ""), configs and f"configs: {configs}")
    with pytest.raises(InputError, match=message):
        folder_files(tmp_path, None, None)


def test_a_snapshots_folder_is_its_data_set(tmp_path):
    shards = {"1.csv": "text\nuno", "2.csv": "text\ndue"}
    card = "configs: [{config_name: it, data_files: '*.csv'}]"
    snapshot = write_files(tmp_path / "datasets--scuola--prove/snapshots/abc", shards, card)
    for files in (
        find_local_copy("hf:scuola/prove/it", snapshot),
        locate(str(snapshot), ["*"], "test").files,
    ):
        assert column(files, "text") == ["uno", "due"]


def test_pictures_in_a_dataset_or_an_image_folder_are_shown(tmp_path):
    Image.new("RGB", (8, 8), "red").save(png := io.BytesIO(), "png")
    files = {"a.png": png.getvalue(), "metadata.csv": "file_name,domanda,risposta\na.png,Rosso?,V"}
    write_files(tmp_path, files, "configs: [{config_name: default, data_files: '*'}]")
    rows = [{"domanda": "Rosso?", "risposta": "V", "image": str(tmp_path / "a.png")}]
    dataset = datasets.Dataset.from_list(rows).cast_column("image", datasets.Image())
    for data in dataset, tmp_path:
        [item] = read("exam", data_location(data)).items
        assert [pictures.cache_path(name).read_bytes() for name in item.pictures] == [
            png.getvalue()
        ]


@pytest.mark.parametrize("build", [pandas.DataFrame, datasets.Dataset.from_dict])
def test_rows_in_memory_become_one_file_that_depends_on_them_alone(build):
    location = data_location(build(REVIEWS))
    assert column(locate(location, [ANY_TABLE]).files, "text") == REVIEWS["text"]
    assert location == data_location(build(REVIEWS)) != data_location(build({"text": ["Altro"]}))


@pytest.mark.parametrize("predicted", [[1, 0, 0], ["pos", "neg", "neg"]])
@pytest.mark.parametrize("build", [pandas.DataFrame, datasets.Dataset.from_dict])
def test_predictions_in_memory_are_scored_against_a_dataset(tmp_path, build, predicted):
    predictions = build({"row": [1, 2, 3], "prediction": predicted})
    results = pagella.score("classify", predictions, data=reviews().select(range(3)), out=tmp_path)
    [accuracy] = results.scores.query("metric == 'accuracy'")["value"]
    assert accuracy == pytest.approx(2 / 3)


def test_a_class_label_is_also_known_by_its_number(tmp_path):
    datasets.DatasetDict(train=reviews().select([0]), test=reviews()).save_to_disk(tmp_path)
    items = read("classify", tmp_path, label=["0=male", "1=bene"]).items
    assert [item.gold for item in items] == [("1",), ("0",), ("1",)]
    rows = {"domanda": ["Chi?", "Dove?"], "opzioni": [["x", "y"]] * 2, "label": [1, 0]}
    for names in ["choice1", "choice2"], ["1", "2"]:
        exam = datasets.Dataset.from_dict(rows).cast_column(
            "label", datasets.ClassLabel(names=names)
        )
        items = read("exam", data_location(exam), gold_as="index0").items
        assert [item.gold for item in items] == [("B",), ("A",)]


def test_other_objects_are_refused():
    with pytest.raises(InputError, match="splits train, test: pass one"):
        data_location(datasets.DatasetDict(train=reviews(), test=reviews()))
    with pytest.raises(InputError, match="list cannot be read as data"):
        data_location([REVIEWS])


def test_a_local_file_is_read_without_importing_datasets(tmp_path):
    reviews().to_parquet(tmp_path / "reviews.parquet")
    program = (
        "import sys; from pagella.data import sources, tables;"
        "tables.read_table(sources.locate(sys.argv[1], ['*']).files, []);"
        "print('datasets' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "False\n"
    )
