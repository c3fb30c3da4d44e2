"""Reading a corpus: every way of saving it gives the same documents."""

import csv
import gzip
import json
import tracemalloc
import unicodedata

import datasets
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import read, requests

from pagella import InputError
from pagella.core import limits
from pagella.data import text as text_files

DOCUMENTS = [
    "Perché piove?\nNon si sa.",
    'Disse: "è già tardi"; e uscì.',
    "Città, caffè e così via.",
    "Un’ultima riga.",
]
ROWS = [{"id": n, "Testo": text, "fonte": "ab"[n % 2]} for n, text in enumerate(DOCUMENTS)]
ROLLING = frozenset({"roll"})


def texts(path, **options):
    return [item.cells["text"] for item in read("corpus", path, **options).items]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def saved(folder, form):
    path, plain = folder / form, "\n\n".join(DOCUMENTS)
    if form == "windows.txt":
        untidy = "\ufeff\n" + "\n \t\n\n".join(DOCUMENTS) + "\n\n"
        return write(path, unicodedata.normalize("NFD", untidy).replace("\n", "\r\n"))
    if form.endswith((".txt", ".txt.gz")):
        return write(path, plain)
    if ".json" in form:
        return write(path, json.dumps(ROWS, indent=1) if "list" in form else json_lines(ROWS))
    if form.endswith(".csv"):
        with path.open("w", encoding="utf-8", newline="") as file:
            lines = [["Il mio corpus"], [], [*ROWS[0]], *(row.values() for row in ROWS)]
            csv.writer(file, delimiter=";").writerows(lines)
    elif form.endswith(".parquet"):
        pandas.DataFrame(ROWS).to_parquet(path)
    elif form == "saved":
        datasets.Dataset.from_list(ROWS).save_to_disk(path)
    elif form == "shards":
        write(path / "part-0.jsonl", json_lines(ROWS[:2]))
        write(path / "part-1.jsonl", json_lines(ROWS[2:]))
    else:
        for number, text in enumerate(DOCUMENTS):
            write(path / "ab"[number // 2] / f"{number}.TXT", text + "\n")
        write(path / "README.md", "Non è un documento.")
    return path


@pytest.mark.parametrize("is_large", [False, True], ids=["loaded", "streamed"])
@pytest.mark.parametrize(
    "form",
    [
        "plain.txt",
        "windows.txt",
        "a.txt.gz",
        "a.jsonl",
        "web.json.gz",
        "list.json",
        "a.csv",
        "a.parquet",
        "saved",
        "shards",
        "folder",
    ],
)
def test_every_form_gives_the_same_documents_and_sample(tmp_path, monkeypatch, form, is_large):
    expected = texts(write(tmp_path / "clean.txt", "\n\n".join(DOCUMENTS)), limit=2)
    monkeypatch.setattr(text_files, "_LARGE_BYTES", 0 if is_large else 10**9)
    path = saved(tmp_path, form)
    assert texts(path) == DOCUMENTS
    assert texts(path, limit=2) == expected and len(expected) == 2


_WORDS = st.text("aèZ1 .\t’", min_size=1, max_size=6).filter(lambda line: line == line.strip())
_DOCUMENT = st.lists(_WORDS, min_size=1, max_size=3).map("\n".join)


@settings(max_examples=25)
@given(st.lists(_DOCUMENT, min_size=1, max_size=5), st.sampled_from(["\n\n", "\n \n\n", "\r\r"]))
def test_documents_come_back_as_they_were_joined(tmp_path_factory, documents, gap):
    assert texts(write(tmp_path_factory.mktemp("text") / "a.txt", gap.join(documents))) == documents


def test_a_file_in_a_folder_is_one_document_and_slices_by_its_folder(tmp_path):
    write(tmp_path / "libri/uno.txt", "Primo.\n\nSecondo.")
    write(tmp_path / "leggi/uno.txt", "Articolo 1.".encode("utf-16"))
    write(tmp_path / "leggi/scansione.pdf", "%PDF")
    dataset = read("corpus", tmp_path, by="folder")
    assert [(item.slice["folder"], item.cells["text"]) for item in dataset.items] == [
        ("leggi", "Articolo 1."),
        ("libri", "Primo.\n\nSecondo."),
    ]
    assert dataset.warnings == ["Only .txt and .md files were read, and not leggi/scansione.pdf."]


def test_unusable_rows_are_named_and_only_the_test_split_is_scored(tmp_path):
    rows = [{"text": text, "split": "test"} for text in ("Uno.", "", "Tre.")]
    path = write(tmp_path / "a.jsonl", json_lines([{"text": "Zero.", "split": "train"}, *rows]))
    dataset = read("corpus", path)
    assert [item.row for item in dataset.items] == [2, 4]
    assert dataset.warnings[0] == "1 row skipped: it has no text (row 3)."
    assert texts(path, by="split") == ["Zero.", "Uno.", "Tre."]


def test_a_broken_row_is_named_beside_splits_too(tmp_path):
    rows = [{"text": split, "split": split} for split in ("train", "test")]
    dataset = read("corpus", write(tmp_path / "a.jsonl", json_lines(rows) + '{"text": "Tr'))
    assert dataset.warnings[0] == "1 row skipped: not a valid JSON object (row 3)."


def test_a_folders_training_text_and_licence_are_not_scored(tmp_path):
    for split in "train", "test":
        write(tmp_path / f"text/wiki.{split}.txt", split)
        write(tmp_path / f"tables/{split}.jsonl", json_lines([{"text": split}]))
    write(tmp_path / "tables/LICENSE.txt", "CC BY 4.0")
    assert texts(tmp_path / "tables") == ["test"]
    with pytest.raises(InputError, match=r"training text too.*pass only .*wiki\.test\.txt"):
        read("corpus", tmp_path / "text")


def test_a_sample_of_a_file_past_the_limit_is_read_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1_000_000)
    monkeypatch.setattr(text_files, "_LARGE_BYTES", 0)
    path = write(tmp_path / "a.jsonl", json_lines({"text": f"{n} " * 999} for n in range(2000)))
    with pytest.raises(InputError, match="has over 1,000,000 bytes: pass --limit"):
        read("corpus", path)
    smaller = texts(path, limit=3)
    tracemalloc.start()
    dataset = read("corpus", path, limit=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dataset.size == 2000 and {*smaller} < {item.cells["text"] for item in dataset.items}
    assert peak < path.stat().st_size / 5


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", " \n\n", {}, "has no text"),
        ("a.txt", "Riga.\n" * 30, {}, "past the limit of 100 characters: put an empty line"),
        ("a.bin", b"PK\0\0testo", {}, "is not a text file"),
        ("a.csv", "titolo,corpo\na,b", {}, "only titolo, corpo: pass --column text=NAME"),
        ("a.txt", "Testo.", {"by": "genere"}, "has no column 'genere'"),
        ("a.txt", "Testo.", {"chat": True}, "--chat does not apply to corpus"),
        ("a.txt", "Testo.", {"shots": 2}, "--shots does not apply to corpus"),
    ],
)
def test_bad_input_is_refused_with_its_cause(
    tmp_path, monkeypatch, name, content, options, message
):
    monkeypatch.setattr(limits, "DOCUMENT_CHARACTERS", 100)
    with pytest.raises(InputError, match=message):
        read("corpus", write(tmp_path / name, content), **options)


def test_a_task_file_names_a_corpus_and_its_window(tmp_path):
    write(tmp_path / "leggi.csv", "articolo\nUno.\nDue.")
    keys = 'kind = "corpus"\ndata = "leggi.csv"\nwindow = 64\ncolumns.text = "articolo"\n'
    asked = requests(write(tmp_path / "leggi.toml", keys), None, ROLLING)
    assert [(request.text, request.window) for request in asked] == [("Uno.", 64), ("Due.", 64)]
    with pytest.raises(InputError, match="at gold: a corpus has no such key"):
        read(write(tmp_path / "leggi.toml", keys + 'gold = "a"'), None)


def test_a_folder_of_tables_is_never_read_in_part_in_silence(tmp_path):
    def folder_of(*names):
        (folder := tmp_path / names[0]).mkdir()
        for name in names:
            (folder / f"{name}.jsonl").write_text(f'{{"text": "{name}"}}\n{{"text": "altro"}}\n')
        return folder

    with pytest.raises(InputError, match=r"training text too.*pass only .*heldout\.jsonl"):
        read("corpus", folder_of("train", "heldout"))
    with pytest.raises(InputError, match=r"wiki\.jsonl would be left out.*test_medici\.jsonl"):
        read("corpus", folder_of("wiki", "test_medici"))
    dataset = read("corpus", folder_of("it_wiki_clean_train", "it_wiki_clean_test"))
    assert dataset.warnings == [
        "Only one split's tables were read, and not it_wiki_clean_train.jsonl."
    ]
