"""What is made to be shared holds nothing private, and replaces no one's work."""

import shutil
import warnings
from pathlib import Path

import pytest
import tiny
from commands import pagella as command
from huggingface_hub import ModelCard
from scripted import Scripted, evaluated
from standin import StandIn, written
from stored import exam, exam_file

import pagella
from pagella import InputError
from pagella.core.requests import Scored

ROWS = Path(__file__).parents[1] / "benchmarks/rows/evalita"
HAND_WRITTEN = """---
license: mit
model-index:
- name: Il mio modello
  results:
  - task: {type: text-generation}
    dataset: {name: altro, type: altro}
    metrics: [{type: bleu, value: 31.5}]
---
# Il mio modello

Scritto a mano, perché sì.
"""


def exported(run, format, out, **options):
    with warnings.catch_warnings(action="ignore"):
        return pagella.export(run, format=format, out=out, **options)


def test_no_url_path_and_no_folder_travels(tmp_path):
    (folder := tmp_path / "cartella riservata").mkdir()
    server, data = StandIn(lambda body: written(body, "A")), exam_file(folder / "e.csv", range(4))
    url, run = server.url.replace("/v1", "/segreto/v1"), folder / "run"
    options = {"data": data, "method": "written", "shots": 1, "out": run}
    options["shots_from"] = exam_file(folder / "esempi.csv", [9])
    results = pagella.run("exam", str(folder / "modello"), endpoint=url, **options)
    server.stop()
    assert "segreto" not in results.scores.signature[0]
    formats = ("csv", "latex", "markdown", "model-card", "eee")
    paths = [path for name in formats for path in exported(run, name, f"{tmp_path}/{name}/")]
    paths += exported(run, "csv", tmp_path / "items.csv", items=True)
    for path in [*paths, pagella.write_report(run, out=tmp_path / "r.html", items=False)]:
        text = path.read_text("utf-8")
        assert "segreto" not in text and "riservata" not in text and str(tmp_path) not in text


def test_items_given_on_request_stay_out_unless_asked_for(tmp_path):
    run, page = tmp_path / "run", tmp_path / "report.html"
    evaluated("haspeede-tw", ROWS, Scripted(lambda _: Scored("", (-1.0, -2.0)), name="run"), run)
    done = command("report", run, "--out", page)
    assert "packed-batch" not in page.read_text("utf-8") and "pass --items" in done.err
    assert [path.suffix for path in exported(run, "eee", f"{tmp_path}/a/")] == [".json"]
    assert len(exported(run, "eee", f"{tmp_path}/b/", items=True)) == 2

    exam(run, exam_file(tmp_path / "exam.csv", range(4)), {1})
    assert "holds test items" in command("report", run, "--out", page).err
    assert page.read_text("utf-8").count('class="packed-batch"') == 1
    assert "task=haspeede" not in page.read_text("utf-8")
    command("report", run, "--out", page, "--items")
    assert page.read_text("utf-8").count('class="packed-batch"') == 2
    assert not command("report", run, "--out", page, "--no-items").err


def test_a_model_card_keeps_what_was_written_in_it(tmp_path):
    run, data = tmp_path / "run", exam_file(tmp_path / "exam.csv", range(4))
    (readme := tmp_path / "README.md").write_text(HAND_WRITTEN, "utf-8")
    exam(run, data, {1})
    exported(run, "model-card", readme)
    readme.write_text(readme.read_text("utf-8") + "\n## Licenza\n", "utf-8")
    exam(run, exam_file(data, range(5)), ())
    exported(run, "model-card", readme)
    card = ModelCard.load(readme)
    assert (card.data.license, card.data.model_name) == ("mit", "Il mio modello")
    assert [entry.metric_value for entry in card.data.eval_results] == [31.5, 0.2]
    assert card.text.index("perché sì") < card.text.index("0.200") < card.text.index("## Licenza")
    assert card.text.count("## Evaluation in Italian") == 1


@pytest.mark.parametrize("format", ["markdown", "latex", "csv"])
def test_a_table_replaces_only_an_earlier_export(tmp_path, format):
    run, data = tmp_path / "run", exam_file(tmp_path / "exam.csv", range(4))
    exam(run, data, {1})
    before = data.read_bytes()
    with pytest.raises(InputError, match="not an earlier export"):
        exported(run, format, data)
    assert data.read_bytes() == before
    (readme := tmp_path / "README.md").write_text("| Model | Size |\n| --- | --- |\n")
    with pytest.raises(InputError, match="not an earlier export"):
        exported(run, format, readme)
    assert exported(run, format, tmp_path / "t") == exported(run, format, tmp_path / "t")


@pytest.mark.parametrize("name", ["piccolo", "model"])
@pytest.mark.parametrize("out", [[], ["--out", "runs/mio"]])
def test_a_renamed_project_resumes(tmp_path, monkeypatch, name, out):
    tiny.save(tmp_path / "prima" / name, tiny.causal())
    exam_file(tmp_path / "prima/exam.csv", range(3))
    run = ["run", "exam", "-m", name, "--data", "exam.csv", "--json", *out]
    monkeypatch.chdir(tmp_path / "prima")
    before = command(*run).json
    monkeypatch.chdir(shutil.move(tmp_path / "prima", tmp_path / "dopo"))
    assert command(*run, "--dry-run").json["tasks"][0]["waiting"] == 0
    assert command(*run).json == before and len(list(Path("runs").iterdir())) == 1
