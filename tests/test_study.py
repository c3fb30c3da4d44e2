"""Several models on several tasks, from one file."""

import json
import re
from types import SimpleNamespace

import pytest
import samples
import tiny
from commands import pagella as command
from hypothesis import given
from hypothesis import strategies as st

import pagella
from pagella import InputError
from pagella.benchmarks.studyfile import read_study
from pagella.models.local.model import LocalModel

PAIRS = """kind = "choice"
data = "pairs.csv"
gold_as = "first"
[[prompts]]
text = ""
choices = ["{giusta}", "{errata}"]
"""
STUDY = """models = ["train/checkpoint-*"]
tasks = [
  "pairs.toml",
  { task = "exam", data = "exam.csv", limit = 5 },
  { task = "exam", data = "exam.csv", name = "scritto", method = "written", max_tokens = 3 },
]
out = "out"
limit = 2
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A study, in a folder that is not the working one. `loads` names each model as it loads."""
    for step in (1000, 200):
        tiny.save(tmp_path / f"train/checkpoint-{step}", tiny.causal(seed=step))
    (tmp_path / "pairs.toml").write_text(PAIRS)
    (tmp_path / "pairs.csv").write_text(
        "giusta,errata\nIl gatto,La gatto\nIl cane,Lo cane\nIo,Ii\n"
    )
    (tmp_path / "exam.csv").write_bytes(samples.EXAM.read_bytes())
    (tmp_path / "study.toml").write_text(STUDY)
    loads, load = [], LocalModel.load
    monkeypatch.setattr(LocalModel, "load", lambda m: loads.append(m.identity["name"]) or load(m))
    return SimpleNamespace(path=tmp_path, file=tmp_path / "study.toml", loads=loads)


def test_a_study_runs_only_what_is_missing_and_loads_each_model_once(folder):
    results = pagella.study(folder.file)
    assert folder.loads == ["train/checkpoint-200", "train/checkpoint-1000"]
    sizes = results.items.groupby(["model", "task"]).size()["train/checkpoint-200"]
    assert sizes.to_dict() == {"exam": 5, "pairs": 2, "scritto": 2}
    out = folder.path / "out"
    assert 'id="curves"' in (out / "report.html").read_text("utf-8")
    assert (out / "figures/exam-gold-probability-by-step.pdf").exists()

    written = (out / "report.html").stat().st_mtime_ns
    assert pagella.study(folder.file).scores.equals(results.scores)
    assert (len(folder.loads), (out / "report.html").stat().st_mtime_ns) == (2, written)

    tiny.save(folder.path / "train/checkpoint-30", tiny.causal(seed=30))
    finished = command("study", folder.file)
    assert (finished.status, folder.loads[2:]) == (0, ["train/checkpoint-30"])
    steps = re.findall(r"checkpoint-(\d+)", (out / "tables/scores.md").read_text("utf-8"))
    assert steps == ["30", "200", "1000"]
    assert "a: a sample of the items" in (out / "tables/scores.md").read_text("utf-8")


def test_a_studys_folder_stands_for_its_runs(folder):
    runs, out = pagella.study(folder.file).runs, folder.path / "out"
    for named in [out], sorted(out.glob("[!.]*")):
        assert pagella.load(*named).runs == runs
        assert len(pagella.rank(*named).ranks) == 2
        assert set(pagella.compare(*named).differences.task) == {"exam", "pairs", "scritto"}
    assert command("compare", out).status == 0
    with pytest.raises(InputError, match="several runs"):
        pagella.review(out)
    with pytest.raises(InputError, match="train is not a run"):
        pagella.load(out, folder.path / "train")


def test_a_study_goes_on_past_models_that_fail_and_says_so(folder):
    (folder.path / "train/checkpoint-200/model.safetensors").write_bytes(b"torn")
    (folder.path / "train/checkpoint-5").mkdir()
    finished = command("study", folder.file, "--json")
    printed = json.loads(finished.out)
    assert finished.status == 1
    assert {row["model"] for row in printed["scores"]} == {"train/checkpoint-1000"}
    failed = [re.search(r"checkpoint-(\d+) failed", text) for text in printed["warnings"]]
    assert sorted(match[1] for match in failed if match) == ["200", "5"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("limit = 2", "limt = 2", "at limt: .*did you mean limit"),
        ("limit = 2", "trust_remote_code = true", "pass --trust-remote-code"),
        ("limit = 2", 'dtype = "float8"', "--dtype cannot be"),
        ("limit = 5", 'dtype = "float32"', r"at tasks\[2\].dtype"),
        ("limit = 5", 'by = "nessuna"', "no column 'nessuna'"),
        ('"pairs.toml"', '"pair.toml"', "pair.toml does not exist"),
        ('"pairs.toml"', "3", r"at tasks\[1\]"),
        ("train/", "trian/", "nothing fits trian/checkpoint"),
        ('out = "out"', 'tables = [{ name = "../x" }]', "at tables.name"),
    ],
)
def test_a_mistake_stops_the_study_before_any_model_loads(folder, old, new, message):
    folder.file.write_text(STUDY.replace(old, new))
    with pytest.raises(InputError, match=message):
        pagella.study(folder.file)
    assert not folder.loads and not (folder.path / "out").exists()


def test_run_takes_several_models(folder):
    models = [part for n in (1000, 200) for part in ("-m", folder.path / f"train/checkpoint-{n}")]
    out = folder.path / "runs"
    printed = command("run", folder.path / "pairs.toml", *models, "--out", out, "--json").json
    runs = list(dict.fromkeys(row["run"] for row in printed["scores"]))
    assert runs == [str(out / f"train-checkpoint-{step}") for step in (200, 1000)]


def test_a_bundled_study_gives_the_papers_tables(folder):
    (data := folder.path / "data").mkdir()
    rows = (f',"Quanto fa {n}?\nA. 1\nB. 2\nC. 3\nD. 4",B,multipla,2020_{n}_b\n' for n in (2, 5))
    (data / "invalsi_mate.csv").write_text("testo,domanda,risposta,tipo,test_id\n" + "".join(rows))
    model, out = folder.path / "train/checkpoint-200", folder.path / "paper"
    results = pagella.study("invalsi-paper", models=model, data=data, out=out)
    header, _, ours, *cited = (out / "tables/mate-by-type.md").read_text("utf-8").splitlines()
    assert header == "| Model | ALL | multiple choice |" and ours.startswith(
        "| checkpoint-200 | 0."
    )
    assert "| *llama 3.1 70b instruct* | 0.71 | 0.70 |" in cited
    assert (
        r"llama 3.1 70b instruct & 0.71 & 0.70 \\" in (out / "tables/mate-by-type.tex").read_text()
    )
    assert "The table ita-by-type was not written: no score fits it." in results.warnings


@pytest.mark.parametrize("name", ["invalsi-paper", "evalita-paper", "constraints-paper"])
def test_the_bundled_studies_name_real_tasks(name):
    study = read_study(name)
    files = pagella.benchmarks.find([entry.name for entry in study.tasks])
    names = {name for file in files for name in (file.name, *file.keys.get("groups", ()))}
    assert study.tables and {task for table in study.tables for task in table.tasks} <= names


VALUES = st.recursive(
    st.sampled_from([0, 1.5, True, "", "x", "*", "[", "~", "~nobody/x", "\0", "a.toml"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["model", "task", "name", "data", "x"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(part)}" for key, part in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


@given(st.dictionaries(st.sampled_from(["models", "tasks", "out", "tables", "data"]), VALUES))
def test_any_study_file_is_read_or_refused_in_a_sentence(tmp_path, keys):
    lines = (f"{key} = {as_toml(part)}\n" for key, part in ({"tasks": "exam"} | keys).items())
    (file := tmp_path / "study.toml").write_text("".join(lines))
    try:
        assert read_study(str(file)).tasks
    except InputError as error:
        assert "study.toml" in str(error)


def test_a_dry_run_says_what_each_model_lacks_and_writes_nothing(folder):
    planned = command("study", folder.file, "--dry-run", "--json").json
    waiting = [[task["waiting"] for task in model["tasks"]] for model in planned["models"]]
    assert waiting == [[2, 5, 2]] * 2 and planned == pagella.study(folder.file, dry_run=True)
    shown = command("study", folder.file, "--dry-run").out
    assert shown.count("Model: train/checkpoint-") == 2 and "tables/scores.md" in shown
    assert not folder.loads and not (folder.path / "out").exists()
    assert command("study", folder.file, "--dry-run", "-m", folder.path / "none").status != 0


def test_a_later_trial_leaves_the_larger_scores_in_the_tables(folder):
    model, table = folder.path / "train/checkpoint-200", folder.path / "out/tables/scores.md"
    pagella.study(folder.file, models=model)
    before = table.read_text("utf-8")
    trial = pagella.study(folder.file, models=model, limit=1, max_tokens=2)
    assert set(trial.scores.n) == {1} and table.read_text("utf-8") == before
    assert any("keep the larger evaluations" in text for text in trial.warnings)
