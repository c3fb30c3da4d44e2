"""Logs that lm-eval really wrote, as runs; and why a score is not theirs."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import oracle
import pytest
import tiny
from commands import pagella as command
from hypothesis import given, settings
from hypothesis import strategies as st

import pagella
from pagella import InputError
from pagella.benchmarks.lm_eval.logs import Sample

ROWS = Path(__file__).with_name("benchmarks") / "rows"
THINGS = ["gatto", "cane", "prato", "divano", "palla", "frase", "passo", "testo"]
QUIZ = [
    {
        "q": f"Che cosa è il {thing}?",
        "options": ["un animale che dorme", "no", thing],
        "gold": n % 3,
    }
    for n, thing in enumerate(THINGS)
]
CHOOSING = {"output_type": "multiple_choice", "doc_to_choice": "options", "doc_to_target": "gold"}
FILE = """kind = "choice"
data = "quiz.jsonl"
examples = "shots.jsonl"
rules = "lm-eval"
gold = "gold"
gold_as = "index0"
metrics = ["accuracy", "accuracy_norm"]
[[prompts]]
text = "Domanda: {q}\\nRisposta:"
choices = "options"
"""


def metrics(*names):
    return [{"metric": name, "aggregation": "mean", "higher_is_better": True} for name in names]


def is_second(row):
    return row["gold"] == 1


def gold_and_last(row):
    return [row["gold"], 2]


# Each task's keys, and the golds of its first two rows.
ODD_GOLDS = {
    "booleans": ({"doc_to_choice": ["no", "sì"], "doc_to_target": is_second}, ["no", "sì"]),
    "lists": ({"doc_to_target": gold_and_last}, ["un animale che dorme", "no"]),
    "spaces": (
        {"doc_to_choice": [" A", " B", " C"], "doc_to_target": " {{'ABC'[gold]}}"}
        | {"target_delimiter": ""},
        ["A", "B"],
    ),
    "digits": (
        {"doc_to_choice": ["1", "2", "3"], "doc_to_target": lambda row: str(row["gold"] + 1)},
        ["1", "2"],
    ),
    "mutual": ({"metric_list": metrics("acc", "acc_mutual_info")}, ["un animale che dorme", "no"]),
}


def config(folder, name, **keys):
    files = {"test": str(folder / "quiz.jsonl")}
    data = {"dataset_path": "json", "dataset_kwargs": {"data_files": files}, "test_split": "test"}
    return {"task": name, **data, "doc_to_text": "Domanda: {{q}}\nRisposta:", **keys}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = Path(shutil.copytree(ROWS, tmp_path_factory.mktemp("import") / "work"))
    tiny.save(folder / "tiny", tiny.causal(), tiny.tokenizer())
    (folder / "quiz.jsonl").write_text("\n".join(map(json.dumps, QUIZ)))
    (folder / "shots.jsonl").write_text(json.dumps(QUIZ[0] | {"q": "Un esempio?"}))
    (folder / "quiz.toml").write_text(FILE)
    quiz = config(folder, "my_quiz", **CHOOSING, metric_list=metrics("acc", "acc_norm"))
    # Whatever the tiny model writes, the first filter finds nothing in it, and falls back on "no".
    finding = {"function": "regex", "regex_pattern": "(impossibile)", "fallback": "no"}
    first = {"function": "take_first"}
    writing = config(
        folder,
        "my_writing",
        output_type="generate_until",
        doc_to_target="{{options[gold]}}",
        generation_kwargs={"until": ["\n"], "max_gen_toks": 4},
        filter_list=[
            {"name": "found", "filter": [finding, first]},
            {"name": "bare", "filter": [first]},
        ],
        metric_list=metrics("exact_match"),
    )
    oracle.log([quiz], folder / "tiny", folder, "logs-quiz")
    tasks = [writing, "evalita-mp_wic", "evalita-mp_ls"]
    oracle.log(tasks, folder / "tiny", folder, "logs-more", gen_kwargs={"max_gen_toks": 4})
    return folder


def logged(folder):
    [file] = folder.rglob("results_*.json")
    return json.loads(file.read_text("utf-8"))["results"]


def whole(printed):
    return {(s["task"], s["metric"]): s["value"] for s in printed["scores"] if not s["slice"]}


def test_likelihood_and_written_logs_import_with_their_own_scores(folder, tmp_path):
    printed = command("import", folder, "--out", tmp_path / "run", "--json").json
    ours, theirs = whole(printed), logged(folder / "logs-quiz") | logged(folder / "logs-more")
    assert theirs["my_writing"]["exact_match,found"] == 3 / 8
    for name, (task, key) in {
        ("my_quiz", "accuracy"): ("my_quiz", "acc,none"),
        ("my_quiz", "accuracy_norm"): ("my_quiz", "acc_norm,none"),
        ("my_writing", "exact_match"): ("my_writing", "exact_match,found"),
        ("my_writing", "exact_match_bare"): ("my_writing", "exact_match,bare"),
        ("evalita-llm-wic", "f1_positive"): ("evalita-mp_wic", "f1,none"),
        ("evalita-llm-ls", "f1"): ("evalita-mp_ls", "f1,none"),
    }.items():
        assert ours[name] == pytest.approx(theirs[task][key])
    assert not any("lm-eval" in warning for warning in printed["warnings"])
    assert whole(pagella.load(tmp_path / "run").to_dict()) == ours
    assert (
        "my_writing" in pagella.write_report(tmp_path / "run", out=tmp_path / "r.html").read_text()
    )


@pytest.fixture(scope="module")
def odd(folder, tmp_path_factory):
    usual, logs = CHOOSING | {"metric_list": metrics("acc")}, tmp_path_factory.mktemp("odd")
    tasks = [config(folder, name, **usual | keys) for name, (keys, _) in ODD_GOLDS.items()]
    figures = oracle.log(tasks, folder / "tiny", folder, logs)["results"]
    return pagella.import_lm_eval(logs, out=logs / "run"), figures


@pytest.mark.parametrize("task", ODD_GOLDS)
def test_any_form_of_gold_keeps_lm_evals_scores(odd, task):
    results, figures = odd
    ours, theirs = whole(results.to_dict()), figures[task]
    assert ours[task, "accuracy"] == theirs["acc,none"]
    assert ours.get((task, "acc_mutual_info")) == theirs.get("acc_mutual_info,none")
    assert list(results.items[results.items.task == task].gold[:2]) == ODD_GOLDS[task][1]


def edited_copy(logs, to, edit):
    shutil.copytree(logs, to, dirs_exist_ok=True)
    [file] = to.rglob("results_*.json")
    summary = json.loads(file.read_text("utf-8"))
    edit(summary)
    file.write_text(json.dumps(summary))


@pytest.mark.parametrize(
    ("configs", "versions"),
    [
        (
            [{"model_args": "pretrained=m,revision=step1"}, {"model_args": {"revision": "step2"}}],
            ["step1", "step2"],
        ),
        ([{"model_sha": "a" * 40}, {"model_sha": "b" * 40}], ["a" * 8, "b" * 8]),
    ],
)
def test_two_revisions_of_a_model_are_two_models(folder, tmp_path, configs, versions):
    for n, keys in enumerate(configs):
        edited_copy(
            folder / "logs-quiz", tmp_path / f"logs/{n}", lambda s, k=keys: s["config"].update(k)
        )
    runs = pagella.import_lm_eval(tmp_path / "logs", out=tmp_path / "runs").runs
    assert list(pagella.rank(*runs).ranks["name"]) == [f"tiny@{version}" for version in versions]


def test_writing_is_signed_as_lm_eval_did_it(folder, tmp_path):
    writing = {"max_new_tokens": 4, "do_sample": False, "temperature": 0.7, "until": ["\n"]}

    def edit(summary):
        for name in [name for name in summary["configs"] if not re.search("writing|_ls_", name)]:
            del summary["configs"][name]
        for keys in summary["configs"].values():
            keys["generation_kwargs"] = writing

    edited_copy(folder / "logs-more", tmp_path / "logs", edit)
    [file] = (tmp_path / "logs").rglob("samples_my_writing*")
    samples = [json.loads(line) for line in file.read_text("utf-8").split("\n") if line]
    for sample in samples:
        sample["arguments"]["gen_args_0"]["arg_1"] = writing
    file.write_text("\n".join(map(json.dumps, samples)))
    scores = pagella.import_lm_eval(tmp_path / "logs", out=tmp_path / "run").scores
    assert set(scores.task) == {"my_writing", "evalita-llm-ls"} and "cut_off" not in set(
        scores.metric
    )
    assert all("|max_tokens:4|" in text and "temperature" not in text for text in scores.signature)


def test_a_results_file_without_samples_does_not_stop_the_others(folder, tmp_path):
    [file] = Path(shutil.copytree(folder / "logs-quiz", tmp_path / "logs")).rglob("results_*")
    shutil.copy(file, file.with_name("results_2020-01-01T00-00-00.json"))
    results = pagella.import_lm_eval(tmp_path / "logs", out=tmp_path / "run")
    assert results.scores.value[0] == logged(folder / "logs-quiz")["my_quiz"]["acc,none"]
    assert "results_2020-01-01T00-00-00.json" in results.warnings[0]


def test_a_task_that_pagella_has_can_stay_lm_evals(folder, tmp_path):
    results = pagella.import_lm_eval(
        folder / "logs-more", out=tmp_path, task="lm-eval:evalita-mp_wic"
    )
    theirs = logged(folder / "logs-more")["evalita-mp_wic"]["f1,none"]
    assert whole(results.to_dict())["evalita-mp_wic", "f1"] == pytest.approx(theirs)


def test_a_bundled_task_pairs_with_pagellas_own_run(folder, tmp_path):
    pagella.import_lm_eval(folder / "logs-more", out=tmp_path / "theirs")
    pagella.run("evalita-llm-wic", folder / "tiny", data=folder, out=tmp_path / "ours")
    comparison = pagella.compare(tmp_path / "theirs", tmp_path / "ours")
    assert comparison.causes.empty and comparison.drift.divergence[0] < 1e-6
    assert list(pagella.rank(tmp_path / "theirs", tmp_path / "ours").ranks["rank"]) == [1, 1]


@pytest.mark.parametrize(
    ("old", "new", "cause", "detail"),
    [
        ("Domanda: {q}", "Domanda:  {q}", "prompt", "theirs has 'Domanda: Che"),
        ("[[prompts]]", "shots = 1\n[[prompts]]", "shots", "theirs has 0 and "),
        ("[[prompts]]", "chat = true\n[[prompts]]", "chat template", "<|turn|>user"),
        ('"accuracy", "accuracy_norm"', '"accuracy_norm", "accuracy"', "metric", "by its length"),
        ("[[prompts]]", "limit = 5\n[[prompts]]", "data", "theirs has 3 items"),
    ],
)
def test_compare_names_a_planted_difference(folder, tmp_path, old, new, cause, detail):
    pagella.import_lm_eval(folder / "logs-quiz", out=tmp_path / "theirs", task=folder / "quiz.toml")
    (file := folder / f"{tmp_path.name}.toml").write_text(FILE.replace(old, new))
    pagella.run(file, folder / "tiny", name="quiz", out=tmp_path / "ours")
    [row] = command("compare", tmp_path / "theirs", tmp_path / "ours", "--json").json["causes"]
    assert (row["task"], row["cause"]) == ("quiz", cause) and detail in row["detail"]
    assert row["items"] == {"data": 3, "metric": len(where_length_matters(folder))}.get(cause, 8)


def where_length_matters(folder):
    [samples] = (folder / "logs-quiz").rglob("samples_*")
    marks = map(json.loads, samples.read_text("utf-8").splitlines())
    return [mark["doc_id"] + 1 for mark in marks if mark["acc"] != mark["acc_norm"]]


@pytest.mark.parametrize("ours", ['"accuracy", "accuracy_norm"', '"accuracy_norm", "accuracy"'])
def test_the_same_outputs_disagree_on_nothing_whatever_the_headlines(folder, tmp_path, ours):
    logs = Path(shutil.copytree(folder / "logs-quiz", tmp_path / "logs"))
    [file] = logs.rglob("results_*.json")
    summary = json.loads(file.read_text("utf-8"))
    summary["configs"]["my_quiz"]["metric_list"].reverse()  # acc_norm leads
    file.write_text(json.dumps(summary))
    (task := folder / f"{tmp_path.name}.toml").write_text(
        FILE.replace('"accuracy", "accuracy_norm"', ours)
    )
    pagella.import_lm_eval(logs, out=tmp_path / "theirs", task=task)
    pagella.run(task, folder / "tiny", out=tmp_path / "ours")
    comparison, touched = (
        pagella.compare(tmp_path / "theirs", tmp_path / "ours"),
        where_length_matters(folder),
    )
    assert touched and comparison.disagreements.empty
    is_same = ours.startswith('"accuracy_norm"')
    assert list(comparison.causes.get("items", [])) == ([] if is_same else [len(touched)])
    assert any("conditions differ" in text for text in comparison.warnings) != is_same


def test_logs_pair_with_an_exam_also_after_an_import_that_did_not(folder, tmp_path):
    theirs, ours, logs = tmp_path / "theirs", tmp_path / "ours", folder / "logs-quiz"
    options = {"data": folder / "quiz.jsonl", "column": "question=q"}
    pagella.run("exam", folder / "tiny", out=ours, **options)
    command("import", logs, "--out", theirs)
    assert "import them with --task" in command("compare", theirs, ours).err
    with pytest.raises(InputError, match=r"data of my_quiz has no column.* only q, options, gold:"):
        pagella.import_lm_eval(logs, out=theirs, task="exam")
    command("import", logs, "--out", theirs, "--task", "exam", "--column", "question=q")
    assert list(pagella.compare(theirs, ours).causes.cause) == ["prompt", "choices"]


def test_of_two_imports_the_one_that_can_pair_is_compared(folder, tmp_path):
    (task := folder / "my_quiz.toml").write_text(FILE)
    pagella.run(task, folder / "tiny", out=tmp_path / "ours")
    for named in (None, task):
        pagella.import_lm_eval(folder / "logs-quiz", out=tmp_path / "theirs", task=named)
    assert set(pagella.compare(tmp_path / "theirs", tmp_path / "ours").differences.n) == {len(QUIZ)}


def test_logs_that_were_imported_without_their_task_file_say_how_to_pair(folder, tmp_path):
    pagella.import_lm_eval(folder / "logs-quiz", out=tmp_path / "theirs")
    pagella.run(folder / "quiz.toml", folder / "tiny", name="my_quiz", out=tmp_path / "ours")
    with pytest.raises(InputError, match="with --task FILE"):
        pagella.compare(tmp_path / "theirs", tmp_path / "ours")


def test_truncation_choices_and_the_model_alone_are_named_too(folder, tmp_path):
    def causes(name, model=folder / "tiny", text=FILE, **options):
        (file := folder / f"{name}.toml").write_text(text)
        pagella.run(file, model, name="quiz", out=tmp_path / name, **options)
        return list(pagella.compare(tmp_path / "a", tmp_path / name).causes.get("cause", []))

    assert causes("a") == []
    assert causes("cut", max_length=24) == ["truncation"]
    # A prompt to write after has no final space.
    assert causes("written", method="written", chat=False, max_tokens=2) == ["prompt", "choices"]
    assert causes("other", tiny.save(tmp_path / "second", tiny.causal(seed=1))) == ["model"]


def test_a_score_that_is_not_the_logged_one_is_said(folder, tmp_path):
    logs = Path(shutil.copytree(folder / "logs-quiz", tmp_path / "logs"))
    [file] = logs.rglob("results_*.json")
    summary = json.loads(file.read_text("utf-8"))
    summary["results"]["my_quiz"]["acc,none"] = 0.99
    file.write_text(json.dumps(summary))
    assert (
        "0.9900 in lm-eval's results"
        in pagella.import_lm_eval(logs, out=tmp_path / "r").warnings[0]
    )
    [samples] = logs.rglob("samples_*")
    samples.write_text("".join(samples.read_text("utf-8").splitlines(True)[:-1]), "utf-8")
    with pytest.raises(InputError, match="lacks some of the samples"):
        pagella.import_lm_eval(logs, out=tmp_path / "r")
    samples.unlink()
    with pytest.raises(InputError, match="--log_samples"):
        pagella.import_lm_eval(logs, out=tmp_path / "r")


def test_the_layout_of_0_4_2(tmp_path):
    summary = {
        "results": {"q": {"acc,none": 1}},
        "configs": {"q": {"output_type": "multiple_choice"}},
    }
    (tmp_path / "results.json").write_text(json.dumps(summary | {"config": {"model_args": "m"}}))
    sample = {"doc_id": 0, "doc": {"q": 1}, "target": 1, "arguments": [["Q:", " a"], ["Q:", " b"]]}
    sample |= {"resps": [[[-2, False]], [[-1, True]]], "filtered_resps": [[-2, False], [-1, True]]}
    (tmp_path / "pretrained__m_q.jsonl").write_text(json.dumps([sample | {"acc": 1.0}], indent=2))
    [item] = pagella.import_lm_eval(tmp_path, out=tmp_path / "run").items.to_dict("records")
    assert (item["prompt"], item["logprobs"], item["correct"]) == ("Q: ", {"a": -2, "b": -1}, True)


def test_samples_that_do_not_name_their_filter_take_it_from_their_order(folder, tmp_path):
    logs = Path(shutil.copytree(folder / "logs-more", tmp_path / "logs"))
    [file] = logs.rglob("samples_my_writing*")
    text, count = re.subn(r'"filter": "\w+", ', "", file.read_text("utf-8"))  # as in 0.4.4
    file.write_text(text, "utf-8")
    scores = pagella.import_lm_eval(logs, out=tmp_path / "run", task="lm-eval:my_writing").scores
    assert count == 2 * len(QUIZ) and list(scores.metric[:2]) == ["exact_match", "exact_match_bare"]
    assert list(scores.value[:2]) == [3 / 8, 0]


def write_log(path, marks, task="q", config=(), keys=(), **summary):
    """Write a log of four choices a row, with a sample for each mark."""
    path.parent.mkdir(parents=True, exist_ok=True)
    summary |= {"results": {task: {"acc,none": sum(marks) / len(marks)}}, "config": dict(config)}
    keys = {"output_type": "multiple_choice", **dict(keys)}
    path.write_text(json.dumps(summary | {"configs": {task: keys}}))
    lines = []
    for n, mark in enumerate(marks):
        row = {"question": f"Riservata {task} {n}?", "answer": "A", "subject_category": "STEM"}
        row |= {f"option_{letter}": letter for letter in "abcd"}
        resps = [[[-1 if mark else -9, False]], *[[[-5, False]]] * 3]
        sample = {"doc_id": n, "doc": row, "target": 0, "resps": resps, "filtered_resps": resps}
        sample |= {"arguments": [[row["question"], f" {letter}"] for letter in "ABCD"], "acc": mark}
        lines.append(json.dumps(sample))
    file = path.with_name(f"samples_{task}_{path.stem.rpartition('_')[2]}.jsonl")
    file.write_text("\n".join(lines))
    return file


def all_text(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return "".join(f"{file.relative_to(folder)} {file.read_text('utf-8')}" for file in files)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("pretrained=org/m,token=hf_SECRET,revision=v2", "org/m@v2"),
        ({"pretrained": "org/m", "peft": "org/lora", "token": "hf_SECRET"}, "org/lora"),
        ("base_url=http://localhost/hf_SECRET", "hf-[0-9a-f]{8}"),
    ],
)
def test_a_token_among_a_models_arguments_is_not_stored(tmp_path, arguments, name):
    config = {"model": "hf", "model_args": arguments}
    samples = write_log(tmp_path / "logs/results.json", [1], config=config)
    samples.rename(samples.with_name("pretrained__m,token__hf_SECRET_q.jsonl"))  # as 0.4.2 does
    [result] = pagella.import_lm_eval(tmp_path / "logs", out=tmp_path / "run").results
    assert re.fullmatch(name, result.model) and "SECRET" not in all_text(tmp_path / "run")


def counted(results):
    """The headlines that count, each with its model and its conditions."""
    results = results.score_table.results
    return [(r.model, r.headline.estimate.value, r.conditions) for r in results]


def test_every_log_in_a_folder_is_read_and_the_latest_counts(tmp_path):
    write_log(tmp_path / "after/results_1.json", [1, 1], model_name="tuned", date=2.0)
    write_log(tmp_path / "before.json/results_1.json", [0, 0], model_name="tuned", date=1.0)
    write_log(tmp_path / "own_2025-01-02T03-04-05.678.json", [0, 1], model_name="own", date=3.0)
    (tmp_path / "tokenizer_config.json").write_text("{}")
    results = pagella.import_lm_eval(tmp_path, out=tmp_path / "runs")
    assert counted(results) == [("tuned", 1, {}), ("own", 0.5, {})]


@pytest.mark.parametrize(
    ("config", "conditions"),
    [
        ({"model_args": "load_in_4bit=True,dtype=auto"}, {"quantize": "4bit"}),
        ({"model_args": {"quantization": "fp8", "load_in_8bit": False}}, {"quantize": "fp8"}),
        ({"model_args": "dtype=auto", "model_dtype": "torch.float16"}, {"dtype": "float16"}),
        ({"model_args": "dtype=float16,max_length=64"}, {"dtype": "float16", "max_length": 64}),
    ],
)
def test_another_precision_stands_beside_the_first(tmp_path, config, conditions):
    write_log(tmp_path / "results_1.json", [1, 1], model_name="m", date=1.0)
    write_log(tmp_path / "results_2.json", [0, 1], model_name="m", date=2.0, config=config)
    results = pagella.import_lm_eval(tmp_path, out=tmp_path / "run")
    assert counted(results) == [("m", 1, {}), ("m", 0.5, conditions)]


def import_jobs(folder, *jobs):
    """Import one model's jobs, each a subset with its marks and any keys for `write_log`."""
    for n, (subset, marks, keys) in enumerate(jobs):
        task = f"global_mmlu_it_{subset}"
        write_log(folder / f"results_{n}.json", marks, task, model_name="m", date=n, **keys)
    return pagella.import_lm_eval(folder, out=folder / "run")


def test_subsets_from_several_jobs_are_one_task_with_the_latest_of_each(tmp_path):
    elsewhere = {"config": {"model_args": "device=cuda:1"}}
    jobs = ("stem", [0], {}), ("other", [0, 0, 1], elsewhere), ("stem", [1], {})
    results = import_jobs(tmp_path, *jobs)
    [result] = results.score_table.results
    assert (result.task, result.size, result.headline.estimate.value) == ("global-mmlu-it", 4, 0.5)
    assert not [warning for warning in results.warnings if "lm-eval" in warning]


@pytest.mark.parametrize(
    "keys",
    [
        {"keys": {"num_fewshot": 5}},
        {"config": {"limit": 2}},
        {"config": {"model_args": "add_bos_token=True"}},
        {"chat_template": "{{ messages }}"},
    ],
)
def test_subsets_that_were_asked_otherwise_stay_apart(tmp_path, keys):
    results = import_jobs(tmp_path, ("stem", [1], {}), ("other", [0, 1], keys))
    assert [result.size for result in results.results] == [1, 2]
    assert "results_0.json and results_1.json are not joined" in results.warnings[0]


def hub_answer(_, name, timeout):
    if name.startswith("down/"):
        raise TimeoutError
    return SimpleNamespace(gated=name == "org/gated", private=False)


def files(**by_split):
    return {"dataset_path": "json", "dataset_kwargs": {"data_files": by_split}}


@pytest.mark.parametrize(
    ("keys", "is_shown"),
    [
        ({"dataset_path": "org/open"}, True),
        ({"dataset_path": "/data/quiz"}, True),
        (files(test="data/quiz.jsonl"), True),
        (files(test="hf://datasets/org/open@v1/quiz.jsonl"), True),
        ({"dataset_path": "org/gated"}, False),
        ({"dataset_path": "down/unknown"}, False),
        (files(test="quiz.jsonl", train=["hf://datasets/org/gated/shots.jsonl"]), False),
        (files(test="https://huggingface.co/datasets/org/gated/resolve/main/quiz.jsonl"), False),
    ],
)
def test_logged_items_are_shared_only_if_known_to_be_open(tmp_path, keys, is_shown):
    write_log(tmp_path / "logs/results_1.json", [1], keys=keys)
    with patch("huggingface_hub.HfApi.dataset_info", hub_answer):
        pagella.import_lm_eval(tmp_path / "logs", out=tmp_path / "run")
    command("export", tmp_path / "run", "--format", "eee", "--out", f"{tmp_path}/eee/")
    assert "accuracy" in (text := all_text(tmp_path / "eee")) and ("Riservata" in text) == is_shown


def test_an_import_waits_only_once_for_a_hub_that_is_down(tmp_path):
    for name in "ab":
        write_log(tmp_path / name / "results_1.json", [1], keys={"dataset_path": f"down/{name}"})
    with patch("huggingface_hub.HfApi.dataset_info", side_effect=TimeoutError) as asked:
        results = pagella.import_lm_eval(tmp_path, out=tmp_path / "runs").results
    assert [result.is_restricted for result in results] == [True, True] and asked.call_count == 1


def test_the_order_of_a_samples_keys_does_not_matter():
    pairs = {f"gen_args_{n}": {"arg_1": f" {n}", "arg_0": "Q:"} for n in range(12)}
    rest = {"doc_id": 0, "doc": {}, "target": 0, "resps": [[0]], "filtered_resps": [0]}
    sample = Sample(arguments=dict(sorted(pairs.items())), **rest)
    assert sample.arguments == [("Q:", f" {n}") for n in range(12)]


KEYS = ["doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter", "acc"]
VALUES = st.recursive(
    st.sampled_from([None, -1, 2, True, "", "x", "nan", "99"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("arg_0"), inner),
    max_leaves=5,
)


@settings(max_examples=60)
@given(key=st.sampled_from(KEYS), value=VALUES)
def test_any_sample_is_imported_or_refused_in_a_sentence(folder, tmp_path_factory, key, value):
    logs = Path(shutil.copytree(folder / "logs-quiz", tmp_path_factory.mktemp("fuzz") / "logs"))
    [samples] = logs.rglob("samples_*")
    first, *others = samples.read_text("utf-8").splitlines()
    samples.write_text("\n".join([json.dumps(json.loads(first) | {key: value}), *others]), "utf-8")
    try:
        assert len(pagella.import_lm_eval(logs, out=logs / "run").items) == len(QUIZ)
    except InputError as error:
        assert "logs" in str(error)


IN_RESULTS = ["results", "configs", "n-samples", "config", "model_name", "chat_template"]


@settings(max_examples=80)
@given(key=st.sampled_from(IN_RESULTS), depth=st.integers(0, 3), value=VALUES, data=st.data())
def test_any_results_file_is_imported_or_refused_in_a_sentence(
    folder, tmp_path_factory, key, depth, value, data
):
    logs = Path(shutil.copytree(folder / "logs-quiz", tmp_path_factory.mktemp("fuzz") / "logs"))
    [results] = logs.rglob("results*")
    holder = whole = json.loads(results.read_text("utf-8"))
    while (depth := depth - 1) >= 0 and isinstance(holder.get(key), dict) and holder[key]:
        holder, key = holder[key], data.draw(st.sampled_from(sorted(holder[key])))
    holder[key] = value
    results.write_text(json.dumps(whole), "utf-8")
    try:
        assert len(pagella.import_lm_eval(logs, out=logs / "run").items) == len(QUIZ)
    except InputError as error:
        assert "logs" in str(error)


def test_an_imported_trial_does_not_count_again(folder, tmp_path):
    quiz = config(folder, "my_quiz", **CHOOSING, metric_list=metrics("acc", "acc_norm"))
    oracle.log([quiz], folder / "tiny", folder, trial := tmp_path / "trial", limit=2)
    whole = pagella.import_lm_eval(folder / "logs-quiz", out=tmp_path / "run").scores
    assert set(pagella.import_lm_eval(trial, out=tmp_path / "run").scores.n) == {2}
    [row] = pagella.rank(tmp_path / "run", raw=True).to_dict()["ranks"]
    assert row["scores"] == {"my_quiz": whole.value[0]}
