import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from scripted import resolved

from pagella.benchmarks import bundled, groups
from pagella.core.errors import InputError, MissingDataError, PagellaError
from pagella.core.task import Download
from pagella.data import downloads

PRESENT = {
    "ironita": 3,
    "sentipolc": 3,
    "haspeede-tw": 3,
    "haspeede-fb": 2,
    "haspeede2-tweets": 3,
    "haspeede2-news": 2,
    "ami": 3,
    "gxg-di": 3,
}


def sizes(evalita, data):
    by_task = {}
    for name in groups()["evalita"]:
        try:
            by_task[name] = evalita.read(name, data).size
        except MissingDataError as error:
            assert resolved(name, None).task.files[0] in str(error)
    return by_task


@pytest.mark.parametrize("form", ["folder", "zip", "gztar"])
def test_each_task_finds_its_files_or_says_that_they_are_absent(evalita, data, tmp_path, form):
    path = data if form == "folder" else shutil.make_archive(tmp_path / "all", form, data)
    assert sizes(evalita, path) == PRESENT


def test_training_files_and_runs_are_never_taken(evalita, write, tmp_path):
    for name in [
        "training_ironita2018.tsv",
        "training_ironita2018_anon_REV_.csv",
        "test_gold_ironita2018_predictions.tsv",
        "ironita18_Team_1_c.tsv",
        "sentipolc16_officialdistrib_train.csv",
        "haspeede_TW-train.tsv",
        "haspeede2_dev_taskAB.tsv",
        "AMI2020_training_raw.tsv",
        "Training/GxG_Diary.txt",
    ]:
        write(f"other/{name}", "id\ttext\tirony\ths\n1\tCiao\t1\t1\n")
    assert sizes(evalita, tmp_path / "other") == {}


def test_gxg_takes_the_test_texts_though_the_training_ones_share_their_name(evalita, data, write):
    write("data/gxg/Training/GxG_Diary.txt", '<doc id="1" genre="diary" gender="F">\nNo\n</doc>\n')
    assert evalita.read("gxg-di", data).items[2].cells["text"] == "Oggi piove."


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("hs/haspeede_FB-reference.tsv", "haspeede-fb"),
        ("gxg/Test/GxG_Diary.txt", "gxg-di"),
        ("gxg/Gold/test_DI.gold", "gxg-di"),
        ("ami/AMI2020_test_raw.tsv", "ami"),
    ],
)
def test_an_official_file_serves_only_its_own_task(evalita, data, file, name):
    assert sizes(evalita, data / file) == {name: PRESENT[name]}


def test_gxg_names_the_absent_half(evalita, data):
    (data / "gxg/Test/GxG_Diary.txt").unlink()
    with pytest.raises(MissingDataError, match=r"no GxG_Diary\.txt beside it"):
        evalita.read("gxg-di", data)


def test_data_on_request_says_where_to_ask(evalita):
    with pytest.raises(MissingDataError, match=r"dnozza/ami2020.*AMI2020_test_raw_gt\.tsv"):
        evalita.read("ami", None)


def test_a_broken_file_is_not_an_absent_one(evalita, write):
    with pytest.raises(InputError, match="no column 'irony'") as caught:
        evalita.read("ironita", write("d/test_gold_ironita2018.tsv", "id\ttext\n1\tCiao\n").parent)
    assert not isinstance(caught.value, MissingDataError)


def test_classify_takes_a_folder_only_if_it_has_one_table(evalita, write):
    folder = write("own/test.tsv", "text\nCiao\n").parent
    assert evalita.read("classify", folder).size == 1
    write("own/train.csv", "text\nAltro\n")
    with pytest.raises(InputError, match=r"\(test\.tsv, train\.csv\): pass one"):
        evalita.read("classify", folder)


@pytest.fixture
def github(tmp_path, monkeypatch):
    """Serve a file on the loopback interface as if it were on GitHub."""
    root = tmp_path / "github"
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(downloads, "GITHUB_FILES", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(origin, path, file):
        target = root / origin.repository / origin.commit / path
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(file, target)

    yield publish
    server.shutdown()
    server.server_close()


def test_open_data_is_downloaded_once(evalita, data, github, monkeypatch):
    paths = ["Gold/test_DI.gold", "Test/GxG_Diary.txt"]
    sums = {path: hashlib.sha256((data / "gxg" / path).read_bytes()).hexdigest() for path in paths}
    origin = Download("owner/gxg", "abc", sums)
    monkeypatch.setitem(bundled()["gxg-di"].keys, "data", vars(origin))
    served = [github(origin, path, data / "gxg" / path) for path in paths]
    assert evalita.read("gxg-di", None).items == evalita.read("gxg-di", data).items
    for file in served:
        file.unlink()
    assert evalita.read("gxg-di", None).size == 3


def test_a_download_with_other_contents_is_refused(evalita, data, github):
    origin = resolved("sentipolc", None).task.data
    github(origin, *origin.files, data / "sentipolc/sentipolc16_gold2000_text.csv")
    with pytest.raises(PagellaError, match="wrong checksum"):
        evalita.read("sentipolc", None)


@pytest.mark.parametrize("name", ["ironita", "sentipolc", *groups()["gxg"]])
def test_the_pinned_checksums_are_those_of_the_official_test_sets(evalita, reference, github, name):
    origin = resolved(name, None).task.data
    for path in origin.files:
        github(origin, path, *(reference / "data/evalita").rglob(path.split("/")[-1]))
    dataset = evalita.read(name, None)
    assert (dataset.size, dataset.warnings) == (resolved(name, None).task.size, [])
