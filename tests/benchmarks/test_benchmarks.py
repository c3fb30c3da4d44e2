"""The bundled benchmarks as a user meets them: names, data, groups, cards and the report."""

import html
import json
from pathlib import Path
from random import Random
from statistics import fmean

import oracle
import pytest
from commands import pagella as command
from scripted import Scripted, job, read, requests

import pagella
from pagella import InputError, benchmarks
from pagella.core.requests import Generated, Scored, ScoreRequest

ROWS = Path(__file__).with_name("rows")
NEW = [*oracle.NAMES, "italic", "itacola", "squad-it"]


def arbitrary(request):
    random = Random(repr(request))
    if isinstance(request, ScoreRequest):
        return Scored("", tuple(-random.random() for _ in request.continuations))
    return Generated("", random.choice(["B", "Roma$LOC", "&&NOREL&&", "materia", "il ponte"]))


def run(tasks, data, out, model="scripted", **options):
    return job(tasks, data, Scripted(arbitrary, name=model), **options).run(out)


@pytest.fixture(scope="module")
def everything(data_sets, tmp_path_factory):
    return run(NEW, data_sets, tmp_path_factory.mktemp("run"), limit=6)


def whole(results, task):
    rows = results.to_dict()["scores"]
    return {row["metric"]: row["value"] for row in rows if row["task"] == task and not row["slice"]}


def test_every_task_is_credited_and_says_when_its_data_is_not_the_official_set(everything):
    for task in (benchmarks.resolve(benchmarks.bundled()[name], None, {}).task for name in NEW):
        assert task.citation and task.licence and task.area
        notes = [note for note in everything.to_dict()["notes"] if note.startswith(f"{task.name}-")]
        assert any("the official test set" in note for note in notes), task.name


def test_the_overall_figures(everything):
    overall = everything.overall.set_index(["group", "metric"])
    trio = [("mmlu-it", "accuracy"), ("arc-it", "accuracy_norm"), ("hellaswag-it", "accuracy_norm")]
    mean = overall.loc["translated", "mean"]
    assert mean.value == pytest.approx(fmean(whole(everything, t)[metric] for t, metric in trio))
    assert mean.low < mean.value < mean.high

    combined, scores = [], everything.scores
    for task in benchmarks.groups()["evalita-llm"]:
        rows = scores[scores.task == task]
        own = rows[rows.metric == rows.metric.iloc[0].removesuffix("_corrected")]
        values = [row.value for row in own.itertuples() if row.slice.keys() == {"prompt"}]
        combined.append(max(values) * (1 - max(values) + fmean(values)))
    assert len(combined) == 10
    assert overall.loc["evalita-llm", "mean_cps"].value == pytest.approx(fmean(combined))
    assert "evalita-llm overall" in repr(everything)
    assert "gemma-2-9b-it 0.4754" in " ".join(repr(everything).split())


def test_no_overall_figure_mixes_conditions_or_lacks_a_task(data_sets, tmp_path):
    run(["mmlu-it", "arc-it"], data_sets, tmp_path, limit=3)
    run("hellaswag-it", data_sets, tmp_path, limit=3, shots=1)
    assert pagella.load(tmp_path).overall.empty
    run("hellaswag-it", data_sets, tmp_path, limit=4)
    assert list(pagella.load(tmp_path).overall.conditions) == ["each task's own shots, limit 3"]


def test_published_figures_are_those_for_the_same_shots(data_sets, tmp_path):
    def cited(task, **options):
        results = run(task, data_sets, tmp_path, limit=2, **options)
        rows = [r for r in results.to_dict()["references"] if r["kind"] == "published"]
        return {r["name"]: r["value"] for r in rows if not r["slice"]}, results.to_dict()["notes"]

    assert cited("italic")[0]["Minerva-7B"] == 0.4531
    assert cited("italic", shots=0)[0]["Minerva-7B"] == 0.4155
    assert not cited("italic", preset="cot")[0] and not cited("italic", method="likelihood")[0]
    figures, notes = cited("mmlu-it", shots=0)
    assert not figures and any("are for --shots 5" in note for note in notes)


@pytest.mark.filterwarnings("ignore:.*is a --limit sample")
def test_each_task_has_its_section_and_every_command_takes_it(everything, data_sets, tmp_path):
    some = ["evalita-llm-ner", "evalita-llm-sa", "squad-it"]
    runs = [*everything.runs, *run(some, data_sets, tmp_path / "other", "other", limit=6).runs]
    page = html.unescape(pagella.write_report(*runs, out=tmp_path / "r.html").read_text("utf-8"))
    assert [name for name in NEW if f'id="task-{name}' not in page] == []
    assert 'id="overall"' in page
    differences = pagella.compare(*runs).differences
    first = differences.query("task == 'evalita-llm-ner' and metric == 'f1'").iloc[0]
    assert first.a == pytest.approx(whole(everything, "evalita-llm-ner")["f1"])
    for form in ("csv", "latex", "eee"):
        assert pagella.export(*runs, format=form, out=tmp_path / form)
    assert "translated overall" in " ".join(command("show", *runs).out.split())


def test_calamitas_prompts(data_sets):
    asked = (
        "La seguente frase è linguisticamente accettabile? Rispondi Sì o No.\nFrase: {}\nRisposta:"
    )
    rows = (ROWS / "gsarti/itacola/train.jsonl").read_text("utf-8").splitlines()
    shots = map(json.loads, Random(1234).sample(rows, 5))
    shown = [f"{asked.format(r['sentence'])} {['No', 'Sì'][r['acceptability']]}" for r in shots]
    first = requests("itacola", ROWS)[0]
    expected = "\n\n".join([*shown, asked.format("Penso che tu abbia ragione.")])
    assert (first.prompt.plain(), first.continuations) == (expected + " ", ("No", "Sì"))

    rows = (data_sets / "squad_it/train.jsonl").read_text("utf-8").splitlines()
    shot = json.loads(Random(1234).sample(rows, 5)[0])
    first = requests("squad-it", data_sets)[0]
    question = f"Contesto: {shot['context']}\nDomanda: {shot['question']}\nRisposta:"
    assert first.prompt.examples[0] == (question, " ||| ".join(shot["answers"]["text"]))
    assert first.decoding.stop == ("\n\n", "</s>", "<|im_end|>") and first.prompt.chat is False


def test_a_group_goes_on_without_the_data_sets_that_a_folder_lacks(tmp_path):
    results = run("evalita-llm", ROWS, tmp_path, limit=2)
    assert results.scores.task.nunique() == 4 and results.overall.empty
    assert sum("hf download evalitahf/" in warning for warning in results.warnings) == 6
    assert read("itacola", ROWS / "gsarti/itacola").size == 6


def test_a_skipped_row_shifts_no_other_items_shots(tmp_path):
    rows = (ROWS / "gsarti/itacola/test.jsonl").read_text("utf-8").splitlines()
    examples = {"shots": 2, "shots_from": str(ROWS)}
    (data := tmp_path / "test.jsonl").write_text("\n".join(['{"sentence": "Senza."}', *rows[1:]]))
    assert requests("itacola", data, **examples) == requests("itacola", ROWS, **examples)[1:]


def test_a_copy_of_a_task_file_asks_the_same(tmp_path):
    (copy := tmp_path / "mine.toml").write_text(command("tasks", "evalita-llm-wic").out)
    assert requests(copy, ROWS, shots=2) == requests("evalita-llm-wic", ROWS, shots=2)


@pytest.mark.parametrize(("ours", "theirs"), oracle.NAMES.items())
def test_lm_evals_names_get_the_matching_command(ours, theirs):
    wanted = f"pagella run {ours}" + " --shots 0" * (ours == "mmlu-it")
    with pytest.raises(InputError, match=f"{wanted}$"):
        benchmarks.find([theirs])


def test_tasks_are_listed_by_group_and_by_a_word():
    listed = command("tasks").out
    assert listed.index("translated") < listed.index("mmlu-it") < listed.index("your own data")
    found = json.loads(command("tasks", "MMLU", "--json").out)["tasks"]
    assert {row["task"] for row in found} == {"mmlu-it", "global-mmlu-it", "mmlu-prox-it"}
    assert "pagella run evalita-llm" in command("run", "evalita-mp", "-m", "x").err


def test_a_table_of_the_leaderboards_can_be_pasted(everything, tmp_path):
    def written(**options):
        with pytest.warns(UserWarning, match="sample"):
            pagella.export(*everything.runs, format="markdown", out=tmp_path / "t.md", **options)
        return (tmp_path / "t.md").read_text("utf-8")

    text = written(mean=True)
    headers = [line for line in text.splitlines() if line.startswith("| Model")]
    assert max(header.count("|") for header in headers) <= 8
    assert r"mmlu-it (accuracy, 5-shot) | translated overall (mean, " in headers[0]
    assert r"evalita-llm overall (mean\_cps, 0 shots)" in text and "**evalita-llm**" in text
    assert "gemma" not in text and len(text.splitlines()[-1].split()) < 100
    assert "| *gemma-2-9b-it* |" in written(published=True)
    cps = everything.scores.query("metric.str.endswith('_cps')").value
    assert all(f"| {value:.3f}" in written(metric="cps") for value in cps[:2])
