"""Data sets and models from a stand-in for the Hub, through the command line."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import tiny
from fake_hub import Hub, Loopback, Machine

from pagella.core.errors import InputError
from pagella.data.hub import local_dataset_files

COLUMNS = "testo,domanda,risposta,tipo,alt1,alt2,alt3,test_id,sorgente\n"
PINNED = "9656a495f96a6d90dd640c6f2b5536ceb93343ac"


def exam(size, source="invalsi"):
    options = "A. 1\nB. 2\nC. 3\nD. 4"
    rows = (f',"Domanda {n}?\n{options}",B,multipla,,,,2020_5_b,{source}\n' for n in range(size))
    return COLUMNS + "".join(rows)


def readme(**configs):
    listed = [
        {"config_name": name, "data_files": [{"split": s, "path": p} for s, p in splits.items()]}
        for name, splits in configs.items()
    ]
    return f"---\n{json.dumps({'configs': listed})}\n---\n"


def model_files(folder, seed=0):
    model = tiny.causal(seed=seed)
    model.save_pretrained(folder, max_shard_size="80KB")
    tiny.tokenizer().save_pretrained(folder)
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return model_files(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def hub(model):
    hub = Hub()
    configs = {name: {"validation": f"{name}/invalsi_{name}.csv"} for name in ("mate", "ita")}
    files = {"mate/invalsi_mate.csv": exam(3), "ita/invalsi_ita.csv": exam(4)}
    hub.publish("dataset", "ai4text/Invalsi", {"README.md": readme(**configs), **files})
    hub.publish("dataset", "ai4text/Invalsi", {"README.md": readme(**configs), **files}, PINNED)
    olympiad = {"data/validation.csv": exam(5, "olimpiadi")}
    hub.publish("dataset", "ai4text/Invalsi", olympiad, "olimpiadi")
    splits = readme(default={"train": "train.csv", "test": "parts/*.csv"})
    files = {"train.csv": exam(2), "parts/a b.csv": exam(3), "parts/è.csv": exam(4)}
    hub.publish("dataset", "scuola/splits", {"README.md": splits, **files})
    hub.publish("dataset", "scuola/plain", {"esame.csv": exam(6)})
    hub.publish("dataset", "scuola/plain", {"esame.csv": exam(7)}, "v2")
    hub.publish("dataset", "scuola/empty", {"README.md": "Nothing yet."})
    hub.publish("dataset", "scuola/moved", {"README.md": readme(default={"test": "gone.csv"})})
    hub.publish("dataset", "scuola/gated", {"README.md": "Terms.", "esame.csv": exam(2)})
    hub.publish("model", "scuola/tiny", model | {"pytorch_model.bin": "", "onnx/model.json": ""})
    hub.publish("model", "scuola/gated", model)
    hub.publish("model", "scuola/gguf", {"tiny.gguf": ""})
    hub.publish("dataset", "scuola/script", {"script.py": "", "raw.csv": exam(2)})
    hub.owners = {"plain": "scuola", "splits": "scuola"}
    hub.gated.add("scuola/gated")
    yield hub
    hub.stop()


@pytest.fixture(scope="module")
def loopback(tmp_path_factory):
    return Loopback(tmp_path_factory.mktemp("loopback"))


@pytest.fixture(scope="module")
def machine(tmp_path_factory, hub, loopback):
    with Machine(tmp_path_factory.mktemp("home"), hub, loopback) as machine:
        yield machine


@pytest.fixture(autouse=True)
def no_other_host(loopback):
    yield
    assert loopback.refused == ""


@contextmanager
def stopped(hub):
    hub.stop()
    try:
        yield
    finally:
        hub.start()


def rehearsed(machine, *arguments, model="scuola/tiny"):
    return machine.pagella("run", *arguments, "-m", model, "--dtype=float32", "--dry-run", "--json")


def items(machine, data):
    return rehearsed(machine, "exam", "--data", data).json["tasks"][0]["items"]


def test_the_exams_default_origins(machine):
    tasks = rehearsed(machine, "invalsi-mate", "invalsi-ita", "olimpiadi").json["tasks"]
    assert [task["items"] for task in tasks] == [3, 4, 5]


def test_a_benchmark_reads_each_of_its_configs_and_splits(hub, machine):
    def rows(config, count):
        return "".join(f'{{"text": "{config} {n}", "entities": []}}\n' for n in range(count))

    sizes = {"adg": 2, "fic": 3, "wn": 4}
    configs = {c: {s: f"{c}/{s}.jsonl" for s in ("reduced_test", "trial")} for c in sizes}
    files = {f"{c}/reduced_test.jsonl": rows(c, size) for c, size in sizes.items()}
    files |= {f"{c}/trial.jsonl": rows(f"esempio {c}", 1) for c in sizes}
    hub.publish("dataset", "evalitahf/entity_recognition", {"README.md": readme(**configs)} | files)
    options = ["-m", "scuola/tiny", "--shots", 1, "--dry-run", "--json"]
    [task] = machine.pagella("run", "evalita-llm-ner", *options).json["tasks"]
    assert (task["items"], task["requests"]) == (9, 18)
    assert task["prompt"].index("'esempio adg 0'") < task["prompt"].index("'adg 0'")


@pytest.mark.parametrize(
    ("address", "size"),
    [
        ("scuola/plain", 6),
        ("scuola/plain@v2", 7),
        ("scuola/plain@v2/default/train", 7),
        ("scuola/splits//train", 2),
        ("scuola/splits/default/test", 3 + 4),
        ("ai4text/Invalsi/ita", 4),
        ("plain", 6),
        ("plain@v2//train", 7),
        ("splits//test", 3 + 4),
    ],
)
def test_addresses(machine, address, size):
    assert items(machine, f"hf:{address}") == size


def test_an_address_without_an_owner_is_found_in_the_cache(machine, hub):
    arguments = "fetch", "exam", "--data", "hf:plain@v2"
    assert machine.pagella(*arguments).status == 0
    with stopped(hub):
        assert machine.pagella(*arguments).status == 0


def test_a_branch_is_followed_and_a_commit_is_not(machine, hub):
    first = hub.publish("dataset", "scuola/growing", {"esame.csv": exam(2)})
    (machine.home / "scuola/growing").mkdir(parents=True)  # a folder of that name is not it
    assert items(machine, "hf:scuola/growing") == 2
    hub.publish("dataset", "scuola/growing", {"esame.csv": exam(3)})
    assert items(machine, "hf:scuola/growing") == 3
    assert items(machine, f"hf:scuola/growing@{first}") == 2
    shutil.rmtree(machine.home / "scuola")


def test_cells_stay_text(machine, hub):
    row = "NA,Quanto costa?,3.50,numero,007,1e3,123456789012345678,,\n"
    hub.publish("dataset", "scuola/cells", {"esame.csv": COLUMNS + row})
    [task] = rehearsed(machine, "exam", "--data", "hf:scuola/cells").json["tasks"]
    assert "NA" in task["prompt"].replace("DOMANDA", "")
    assert {each.strip() for each in task["choices"]} == {
        *("3.50", "007", "1e3", "123456789012345678")
    }


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("scuola", "is not of the form"),
        ("scuola/a..b", "does not allow a name"),
        ("scuola/absent", "The Hub does not have the data set hf:scuola/absent"),
        ("scuola/plain@v3", "no such revision"),
        ("scuola/gated", "is gated"),
        ("scuola/empty", "has no data files"),
        ("scuola/script", "is built by a script"),
        ("scuola/moved", "gone.csv"),
        ("scuola/splits", "the splits train, test: name one, as in hf:scuola/splits/default/train"),
        ("scuola/plain@v2//test", "as in hf:scuola/plain@v2/default/train"),
        ("ai4text/Invalsi", "the configs mate, ita: name one, as in hf:ai4text/Invalsi/mate."),
        ("ai4text/Invalsi/storia", "the configs mate, ita"),
    ],
)
def test_a_wrong_data_set_is_explained(machine, address, words):
    done = machine.pagella("fetch", "exam", "--data", f"hf:{address}")
    assert (done.status, done.out) == (2, "")
    assert words in done.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["scuola/absent"], "The Hub does not have the model scuola/absent"),
        (["scuola/a..b"], "does not allow a name"),
        (["scuola/tiny", "--revision", "v3"], "no such revision"),
        (["scuola/gated"], "is gated"),
        (["scuola/gguf"], "has no config.json"),
    ],
)
def test_a_wrong_model_is_explained(machine, arguments, words):
    done = machine.pagella("fetch", "invalsi-mate", "-m", *arguments)
    assert (done.status, done.out) == (2, "")
    assert words in done.err.splitlines()[-1]


def test_a_data_file_that_is_cut_short_is_never_read(machine, hub):
    hub.publish("dataset", "scuola/long", {"lungo.csv": exam(40)})
    hub.cut_short = {"lungo.csv"}
    done = machine.pagella("fetch", "exam", "--data", "hf:scuola/long")
    hub.cut_short = set()
    assert done.status == 1
    assert "broke off" in done.err.splitlines()[-1]
    assert items(machine, "hf:scuola/long") == 40


def test_a_model_that_lacks_a_file_never_runs(machine, hub, model):
    """Without its chat template it would load, and give other scores."""
    hub.publish("model", "scuola/partial", model)
    arguments = "invalsi-mate", "-m", "scuola/partial"
    hub.cut_short = {"chat_template.jinja"}
    done = machine.pagella("fetch", *arguments)
    hub.cut_short = set()
    assert done.status == 1
    assert "broke off" in done.err.splitlines()[-1]
    with stopped(hub):
        done = machine.pagella("run", *arguments)
    assert done.status == 1
    assert "the cache does not hold all of the model scuola/partial" in done.err
    assert machine.pagella("run", *arguments).status == 0


def test_no_network_and_nothing_cached(machine, hub):
    with stopped(hub):
        data = machine.pagella("fetch", "exam", "--data", "hf:scuola/unseen")
        (machine.home / "esame.csv").write_text(exam(2))
        model = machine.pagella("run", "exam", "--data", "esame.csv", "-m", "scuola/unseen")
    for done in (data, model):
        assert done.status == 1
        [line] = done.err.splitlines()  # a retry would have been logged
        assert "cannot be reached" in line
        assert "pagella fetch" in line


def test_after_fetch_the_same_run_needs_no_network(tmp_path, machine, hub, loopback):
    commit = hub.publish("model", "scuola/tiny", model_files(tmp_path / "other", seed=1), "v2")
    arguments = "invalsi-mate", "olimpiadi", "-m", "scuola/tiny", "--revision", "v2"
    assert machine.pagella("fetch", *arguments).out == "Ready to run offline.\n"
    # The caches go to machines that keep them at another path, before anything was loaded.
    for name in ("unplugged", "offline"):
        shutil.copytree(machine.home, tmp_path / name, symlinks=True)
    expected = machine.pagella("run", *arguments, "--json").json["scores"]
    logprobs = machine.pagella("show", expected[0]["run"], "--items").lines
    hidden = (machine.home / "hf").rename(machine.home / "elsewhere")
    try:
        with stopped(hub):
            for name, variables in {"unplugged": {}, "offline": {"HF_HUB_OFFLINE": "1"}}.items():
                with Machine(tmp_path / name, hub, loopback, **variables) as other:
                    assert other.pagella("run", *arguments, "--json").json["scores"] == expected
                    assert other.pagella("show", expected[0]["run"], "--items").lines == logprobs
    finally:
        hidden.rename(machine.home / "hf")
    assert commit[:7] in expected[0]["signature"]


def test_fetch_takes_one_format_of_the_weights(machine, hub, model):
    assert machine.pagella("fetch", "invalsi-mate", "-m", "scuola/tiny").status == 0
    fetched = {path for name, path in hub.downloads if name == "scuola/tiny"}
    assert fetched == set(model)
    assert rehearsed(machine, "invalsi-mate").json["download_bytes"] == 0


def laid_out(folder, names, configs=None):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    if configs:
        (folder / "README.md").write_text(f"---\nconfigs: {configs}\n---\n")
    return folder


@pytest.mark.parametrize(
    ("names", "configs", "address", "files"),
    [
        ("b.csv a/c.csv LICENSE .x/d.csv __MACOSX/e.csv", None, "/", "a/c.csv b.csv"),
        ("train.csv my_test1.csv eval.csv contest.csv", None, "/test", "my_test1.csv eval.csv"),
        ("train/test.csv dev/a.csv dev/b/c.csv", None, "/validation", "dev/a.csv dev/b/c.csv"),
        ("test.csv test.parquet dataset_infos.json", None, "default/", "test.parquet"),
        ("data/prova-00000-of-00001.csv test.csv", None, "/prova", "data/prova-00000-of-00001.csv"),
        ("a.csv b.csv", "[{config_name: x, data_files: [b.csv, a.csv]}]", "/train", "b.csv a.csv"),
        ("a.csv b/c.csv", "[{config_name: x, data_files: './*.csv'}]", "/", "a.csv"),
        ("a.csv b/c/d.csv", "[{config_name: x, data_files: 'b/**'}]", "x/", "b/c/d.csv"),
        (
            "it/test.csv it/train.csv en/test.csv",
            "[{config_name: en, data_dir: en}, {config_name: it, data_dir: it, default: true}]",
            "/test",
            "it/test.csv",
        ),
    ],
)
def test_a_folder_laid_out_like_a_data_set(tmp_path, names, configs, address, files):
    config, split = (part or None for part in address.split("/"))
    found = local_dataset_files(laid_out(tmp_path, names, configs), config, split)
    assert found == tuple(tmp_path / name for name in files.split())


@pytest.mark.parametrize(
    ("names", "configs", "words"),
    [
        ("LICENSE", None, "has no data files"),
        ("train.csv test.csv", None, "the splits train, test: name one."),
        ("a.csv", "[{config_name: it}, {config_name: en}]", "the configs it, en"),
        ("a.csv", "[{config_name: x, data_files: [a.csv, b.csv]}]", "no data file b.csv"),
        ("a.csv", "[{data_files: a.csv}]", "cannot be read"),
        ("a.csv", "[{", "cannot be read"),
    ],
)
def test_a_wrong_folder_is_explained(tmp_path, names, configs, words):
    with pytest.raises(InputError, match=words):
        local_dataset_files(laid_out(tmp_path, names, configs), None, None)


def test_a_private_data_sets_items_stay_out_of_a_studys_report(hub, machine):
    hub.publish("dataset", "scuola/private", {"esame.csv": exam(2)})
    hub.private.add("scuola/private")

    def holds_items(name, *options):
        (machine.home / "study.toml").write_text(f'tasks = ["exam"]\ndata = "hf:scuola/{name}"\n')
        arguments = ["study.toml", "-m", "scuola/tiny", "--dtype=float32", "--out", name, *options]
        assert machine.pagella("study", *arguments).status == 0
        return "packed-batch" in (machine.home / name / "report.html").read_text("utf-8")

    assert holds_items("plain") and not holds_items("plain", "--no-items")
    assert not holds_items("private") and holds_items("private", "--items")
