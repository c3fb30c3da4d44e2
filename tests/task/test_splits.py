"""A file that names each row's split is scored on its test rows, and gives its own shots."""

import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from scripted import read, requests

import pagella
from pagella.data import downloads

LABELS = {"label": ["0=no", "1=sì"]}


def table(column="Split", train="train", dev="dev", test="test"):
    splits = [train] * 6 + [dev] * 2 + [test] * 3
    rows = (f"{n}\tAutore\t{n % 2}\tFrase {n}.\t{split}\n" for n, split in enumerate(splits, 1))
    return f"UniqueIndexID\tSource\tAcceptability\tSentence\t{column}\n" + "".join(rows)


@pytest.fixture
def texts(tmp_path):
    def texts(*names):
        (path := tmp_path / "texts.tsv").write_text(table(*names).replace("Acceptability", "label"))
        return path

    return texts


@pytest.mark.parametrize(
    "names",
    [
        (),
        ("SET", "Training", "Validation", "TEST"),
        ("partizione", "addestramento", "altro", "Test set"),
        ("uso", "allenamento", "sviluppo", "prova"),
        ("split", "train", "", "validation"),
    ],
)
def test_only_the_test_rows_are_scored_and_the_training_rows_give_the_shots(texts, names):
    dataset = read("classify", texts(*names), shots=6, **LABELS)
    assert [item.row for item in dataset.items] == [9, 10, 11]
    assert sorted(item.row for item in dataset.examples) == [1, 2, 3, 4, 5, 6]


def test_rows_that_name_no_split_are_named(texts):
    warnings = read("classify", texts("split", "train", "tset"), **LABELS).warnings
    assert "2 rows left out: split names no split (rows 7, 8)." in warnings


def test_a_column_that_names_no_splits_or_is_sliced_by_leaves_every_row(texts):
    assert read("classify", texts("genere", "quiz", "tema", "test"), **LABELS).size == 11
    assert read("classify", texts("split", "train", "train", "train"), **LABELS).size == 11
    assert read("classify", texts(), by="split", **LABELS).size == 11


@pytest.mark.parametrize(
    "predictions",
    ["pred\n1\n0\n1\n", "pred\n" + "0\n" * 8 + "1\n0\n1\n", "id,pred\n11,1\n9,1\n10,0\n"],
)
def test_predictions_may_cover_the_test_rows_or_the_whole_file(texts, tmp_path, predictions):
    (path := tmp_path / "classes.csv").write_text(predictions)
    scores = pagella.score("classify", path, data=texts(), out=tmp_path / "run").scores
    assert (scores.value[0], scores.n[0]) == (1, 3)


def test_itacola_comes_from_its_authors_file(tmp_path, monkeypatch):
    folder = tmp_path / "dhfbk/ItaCoLA-dataset/35fdbffaddcb04e3eb7947a017d460755eececcf"
    folder.mkdir(parents=True)
    (folder / "ItaCoLA_dataset.tsv").write_text(table())
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(downloads, "GITHUB_FILES", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        test_requests = requests("itacola", None)
        server.shutdown()

    def number(question):
        return int(question.split("Frase ")[1].partition(".")[0])

    assert [number(request.prompt.text) for request in test_requests] == [9, 10, 11]
    shots = [[number(text) for text, _ in request.prompt.examples] for request in test_requests]
    assert all(len(numbers) == 5 and max(numbers) <= 6 for numbers in shots)
    assert requests("itacola", folder) == test_requests
