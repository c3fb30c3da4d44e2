"""Data sets and models from a stand-in for the Hub, through the command line."""

import gzip
import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import datasets
import pytest
import tiny
from fake_hub import Hub, Loopback, Machine
from huggingface_hub import snapshot_download

COLUMNS = "testo,domanda,risposta,tipo,alt1,alt2,alt3,test_id,sorgente\n"
ROW = '{"domanda": "Piove?", "risposta": "V"}'
PINNED = "9656a495f96a6d90dd640c6f2b5536ceb93343ac"


def exam(size, source="invalsi"):
    options = "A. 1\nB. 2\nC. 3\nD. 4"
    rows = (f',"Domanda {n}?\n{options}",B,multipla,,,,2020_5_b,{source}\n' for n in range(size))
    return COLUMNS + "".join(rows)


def readme(**configs):
    entries = [
        {"config_name": name, "data_files": [{"split": s, "path": p} for s, p in splits.items()]}
        for name, splits in configs.items()
    ]
    return f"---\n{json.dumps({'configs': entries})}\n---\n"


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


def dry_run(machine, *arguments, model="scuola/tiny"):
    return machine.pagella("run", *arguments, "-m", model, "--dtype=float32", "--dry-run", "--json")


def items(machine, data):
    return dry_run(machine, "exam", "--data", data).json["tasks"][0]["items"]


def test_the_exams_default_origins(machine):
    tasks = dry_run(machine, "invalsi-mate", "invalsi-ita", "olimpiadi").json["tasks"]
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


def test_only_the_split_that_is_named_is_downloaded(machine, hub):
    files = {"train.jsonl.gz": gzip.compress(b"{}"), "test.jsonl.gz": gzip.compress(ROW.encode())}
    hub.publish("dataset", "scuola/packed", files)
    assert items(machine, "hf:scuola/packed//test") == 1
    assert [path for name, path in hub.downloads if name == "scuola/packed"] == ["test.jsonl.gz"]


def test_the_classes_that_a_card_names_are_read_offline_too(machine, hub, tmp_path):
    datasets.Dataset.from_dict({"text": ["Bello", "Brutto"], "label": [1, 0]}).to_parquet(
        tmp_path / "test.parquet"
    )
    features = "[{name: text, dtype: string}, {name: label, dtype: {class_label: {names: [a, b]}}}]"
    card = f"---\ndataset_info: {{features: {features}}}\n---\n"
    files = {"README.md": card, "test.parquet": (tmp_path / "test.parquet").read_bytes()}
    hub.publish("dataset", "scuola/classes", files)
    arguments = "classify", "--data", "hf:scuola/classes", "--label=a=no", "--label=b=sì"
    assert dry_run(machine, *arguments).json["tasks"][0]["items"] == 2
    with stopped(hub):
        assert dry_run(machine, *arguments).json["tasks"][0]["items"] == 2


def test_a_snapshot_from_hf_download_is_read_offline(machine, hub):
    files = {"data/test-00000-of-00002.csv": exam(2), "data/test-00001-of-00002.csv": exam(3)}
    commit = hub.publish("dataset", "scuola/snapshot", files)
    dry_run(machine, "invalsi-mate")  # which fetches the model's tokenizer
    snapshot = snapshot_download(
        "scuola/snapshot",
        repo_type="dataset",
        endpoint=hub.address,
        cache_dir=machine.home / "hf/hub",
        token=False,
    )
    with stopped(hub):
        assert items(machine, "hf:scuola/snapshot") == 5
        assert items(machine, f"hf:scuola/snapshot@{commit}//test") == 5
        Path(snapshot, "data/test-00001-of-00002.csv").unlink()
        incomplete = machine.pagella("fetch", "exam", "--data", "hf:scuola/snapshot")
    assert "the cache does not hold" in incomplete.err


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
    [task] = dry_run(machine, "exam", "--data", "hf:scuola/cells").json["tasks"]
    assert "NA" in task["prompt"].replace("DOMANDA", "")
    assert {choice.strip() for choice in task["choices"]} == {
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
    result = machine.pagella("fetch", "exam", "--data", f"hf:{address}")
    assert (result.status, result.out) == (2, "")
    assert words in result.err.splitlines()[-1]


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
    result = machine.pagella("fetch", "invalsi-mate", "-m", *arguments)
    assert (result.status, result.out) == (2, "")
    assert words in result.err.splitlines()[-1]


def test_a_data_file_that_is_cut_short_is_never_read(machine, hub):
    hub.publish("dataset", "scuola/long", {"lungo.csv": exam(40)})
    hub.cut_short = {"lungo.csv"}
    result = machine.pagella("fetch", "exam", "--data", "hf:scuola/long")
    hub.cut_short = set()
    assert result.status == 1
    assert "broke off" in result.err.splitlines()[-1]
    assert items(machine, "hf:scuola/long") == 40


def test_a_model_that_lacks_a_file_never_runs(machine, hub, model):
    """Without its chat template it would load, and give other scores."""
    hub.publish("model", "scuola/partial", model)
    arguments = "invalsi-mate", "-m", "scuola/partial"
    hub.cut_short = {"chat_template.jinja"}
    result = machine.pagella("fetch", *arguments)
    hub.cut_short = set()
    assert result.status == 1
    assert "broke off" in result.err.splitlines()[-1]
    with stopped(hub):
        result = machine.pagella("run", *arguments)
    assert result.status == 1
    assert "the cache does not hold all of the model scuola/partial" in result.err
    assert machine.pagella("run", *arguments).status == 0


def test_no_network_and_nothing_cached(machine, hub):
    with stopped(hub):
        data = machine.pagella("fetch", "exam", "--data", "hf:scuola/unseen")
        (machine.home / "esame.csv").write_text(exam(2))
        model = machine.pagella("run", "exam", "--data", "esame.csv", "-m", "scuola/unseen")
    for result in (data, model):
        assert result.status == 1
        [line] = result.err.splitlines()  # a retry would have been logged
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
    assert dry_run(machine, "invalsi-mate").json["download_bytes"] == 0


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
