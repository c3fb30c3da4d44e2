import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from samples import TREEBANK as SAMPLE
from scripted import plan

from pagella.benchmarks.constraints.read import TREEBANKS
from pagella.core.digests import file_digest
from pagella.core.errors import InputError, MissingDataError, PagellaError
from pagella.data import downloads
from pagella.linguistics.properties import PROPERTIES
from pagella.linguistics.trees import read_conllu


@pytest.fixture
def release(tmp_path):
    """The sample as each treebank's training file, laid out as GitHub serves them."""
    for name in TREEBANKS:
        folder = tmp_path / f"site/UniversalDependencies/UD_Italian-{name}/r2.5"
        folder.mkdir(parents=True)
        shutil.copy(SAMPLE, folder / f"it_{name.lower()}-ud-train.conllu")
    return tmp_path / "site"


@pytest.fixture
def github(release, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=release)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(downloads, "GITHUB_FILES", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()


def dataset(data=SAMPLE, **options):
    return plan("constraints", data, **{"properties": "VERB", "samples": 1} | options).dataset


def shown(data=SAMPLE, **options):
    return dataset(data, **options).items[0].examples


def test_the_treebanks_are_downloaded_once(github, release, monkeypatch):
    for name in ("ParTUT", "TWITTIRO"):
        monkeypatch.setitem(TREEBANKS, name, file_digest(SAMPLE))
    assert len(dataset(None).source.files) == 5
    shutil.rmtree(release)
    assert shown(None) == shown(SAMPLE)


def test_a_changed_download_is_refused(github):
    with pytest.raises(PagellaError, match=r"it_partut-ud-train\.conllu arrived with the wrong"):
        dataset(None)


def test_the_checksums_are_those_of_the_release(reference):
    files = (reference / "data/ud").glob("*/*-train.conllu")
    checksums = {name: checksum for name, checksum in TREEBANKS.items() if checksum}
    assert checksums == {file.parent.name: file_digest(file) for file in files}


def test_a_whole_release_gives_its_training_files_and_any_other_folder_all_it_has(release):
    shutil.copy(SAMPLE, release / "en_ewt-ud-test.conllu")
    assert len(dataset(release).source.files) == 5
    shutil.rmtree(release / "UniversalDependencies/UD_Italian-VIT")
    assert release / "en_ewt-ud-test.conllu" in dataset(release).source.files


def test_an_archive_or_another_order_gives_the_same_examples(release, tmp_path):
    backwards = tmp_path / "backwards.conllu"
    backwards.write_text("\n\n".join(SAMPLE.read_text("utf-8").split("\n\n")[::-1]), "utf-8")
    assert (
        shown(shutil.make_archive(tmp_path / "ud", "zip", release)) == shown(backwards) == shown()
    )


def test_a_folder_without_treebanks(tmp_path):
    with pytest.raises(MissingDataError, match=r"no \.conllu file"):
        dataset(tmp_path)


def test_no_examples_need_no_data():
    assert shown(None, shots=0) == ()


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({"values": "0,1,2,3,5"}, [0, 1, 2, 3, 5]),
        ({"values": "0,1,3", "shots": 7}, [0, 0, 1, 1, 3, 3, 5]),
        ({"values": "2", "shots": 1}, [2]),
    ],
)
def test_examples_go_round_the_values(options, values):
    drawn = shown(**options)
    verbs = {tree.text: PROPERTIES["VERB"].count(tree) for tree in read_conllu(SAMPLE)}
    assert sorted(example.value for example in drawn) == values
    assert all(verbs[example.sentence] == example.value for example in drawn)
    assert len(set(drawn)) == len(drawn)


def test_what_the_treebank_lacks_is_reported():
    [warning] = dataset().warnings
    assert "VERB = 7," in warning
    assert len(shown()) == 5
    assert "only 13 of the 50 examples" in dataset(shots=50).warnings[1]


@pytest.mark.parametrize(
    "text", ["a b c d", "a " * 41, "Piove molto. Resto a casa.", '" a b c d e "', 'a b c d e "']
)
def test_only_single_sentences_of_5_to_40_words_are_examples(tmp_path, text):
    lines = [f"{n + 1}\t{form}\t_\tX\t_\t_\t{n}\tdep\t_\t_" for n, form in enumerate(text.split())]
    (tmp_path / "a.conllu").write_text("\n".join(lines))
    with pytest.raises(InputError, match="no single sentence of 5 to 40 words"):
        dataset(tmp_path / "a.conllu")
