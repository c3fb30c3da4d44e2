"""lm-eval's tasks, run by Pagella, against the same tasks run by lm-eval."""

import json
import re
import shutil
import sys
from contextlib import chdir
from types import SimpleNamespace
from unittest.mock import patch
from zlib import crc32

import lm_eval_rows
import oracle
import pytest
import samples
import tiny
from commands import pagella as command
from lm_eval_rows import BY_LIKELIHOOD, FACTS, SENTENCES, TASK_FILES, WRITTEN
from scripted import Scripted

import pagella
from pagella import InputError
from pagella.api import jobs
from pagella.core.requests import Generated, Scored
from pagella.models.local.model import LocalModel

FOLDERS = (
    "arc hellaswag winogrande truthfulqa super_glue/boolq super_glue/cb glue/cola glue/mrpc webqs "
    f"leaderboard/musr lambada wikitext gsm8k triviaqa translation {TASK_FILES}"
)
OTHERS = ["prova_ita_bench", "prova_calamita"]
NAMES = {"acc": "accuracy", "acc_norm": "accuracy_norm"}


def named(names):
    return [f"lm-eval:{name}" for name in names]


def reply_to(prompt):
    """Answer some questions rightly, some in the wrong form and some wrongly."""
    question = prompt.rpartition("\n\n")[2]
    if numbers := [int(number) for number in re.findall(r"\d+", question)]:
        forms = [" So\n#### {}", " It is {} apples.", " It is 1{}.\n\nQuestion: 7"]
        return forms[numbers[0] % 3].format(sum(numbers))
    for number, (english, italian, german) in enumerate(SENTENCES):
        if english in question:
            words = (german if "German" in question else f"<{italian}>").split()
            return " ".join(["", *words[:2], *words[2 + number % 2 :]]) + "\n\nmore"
    number = next(n for n, fact in enumerate(FACTS) if fact[0] in question)
    return [" {}. Yes", "\n{}", " not {}"][number % 3].format(FACTS[number][1])


def likelihood_of(text):
    return -(crc32(text.encode()) % 1000) / 100


def scripted_for_lm_eval():
    from lm_eval.api.model import LM
    from lm_eval.models.utils import postprocess_generated_text

    class Writer(LM):
        loglikelihood_rolling = None

        def loglikelihood(self, requests):
            return [(likelihood_of("".join(request.args)), False) for request in requests]

        def generate_until(self, requests):
            pairs = (request.args for request in requests)
            return [
                postprocess_generated_text(reply_to(p), keys["until"], None) for p, keys in pairs
            ]

    return Writer()


def run_scripted(names, script, **options):
    model = Scripted(script)
    with patch.object(jobs, "open_model", lambda *_: model):
        return pagella.run(names, "scripted", **options), model.asked


def writing(request):
    """Answer as a server does, which does not say what is greedy."""
    prompt = request.prompt.plain()
    if request.verb == "generate":
        return Generated(prompt, reply_to(prompt))
    return Scored(prompt, tuple(likelihood_of(prompt + text) for text in request.continuations))


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    import datasets

    folder = lm_eval_rows.write(tmp_path_factory.mktemp("lm-eval"))
    tiny.save(folder / "tiny", tiny.causal(max_position_embeddings=256))
    with (
        chdir(folder),
        patch.object(datasets.config, "HF_DATASETS_CACHE", folder / ".cache"),
        patch.object(datasets.config, "HF_HUB_OFFLINE", True),
        patch("huggingface_hub.constants.HF_HUB_OFFLINE", True),
    ):
        yield folder


@pytest.fixture(scope="module")
def both(work):
    """Every task by both tools: on a tiny model, or on scripted replies."""
    options = {"task_manager": oracle.manager(FOLDERS)}
    scored, written = [*BY_LIKELIHOOD, *OTHERS], [*WRITTEN, "prova_calamita_scritto"]
    first = oracle.log(scored, work / "tiny", work, "logs/tiny", **options)
    second = oracle.log(written, scripted_for_lm_eval(), work, "logs/scripted", **options)
    ours = pagella.run(named(scored), work / "tiny", include_path=TASK_FILES, out="ours/tiny")
    run_scripted(named(written), writing, include_path=TASK_FILES, out="ours/scripted")
    assert not [warning for warning in ours.warnings if "lm-eval" in warning]
    return SimpleNamespace(
        ours=pagella.load("ours"),
        figures=first["results"] | second["results"],
        samples=first["samples"] | second["samples"],
    )


def scores_of(results):
    """Each score by its task, or its subtask, and its metric."""
    rows = results.scores.to_dict("records")
    return {(row["slice"].get("subtask", row["task"]), row["metric"]): row for row in rows}


def test_every_figure_is_lm_evals_and_has_an_interval(both):
    ours, count = scores_of(both.ours), 0
    for task, figures in both.figures.items():
        for key in (key for key in figures if "," in key and "_stderr" not in key):
            metric, filter = key.split(",")
            name = NAMES.get(metric, metric) + "_flexible_extract" * (filter == "flexible-extract")
            score, count = ours[task, name], count + 1
            assert score["value"] == pytest.approx(figures[key], rel=1e-4), (task, key)
            assert score["low"] <= score["value"] <= score["high"] > score["low"], (task, key)
    assert count == 45
    assert ours["gsm8k", "exact_match"]["value"] == 2 / 6
    assert ours["gsm8k", "exact_match_flexible_extract"]["value"] == 4 / 6
    assert "3 rows that start with one of the task's stop" in " ".join(both.ours.warnings)
    assert 10 < ours["wmt16-en-de", "bleu"]["value"] < 100


def assert_same_requests(results, theirs):
    """Check each prompt, and each choice's log-probability."""
    items = results.items
    tasks = items.subtask.fillna(items.task) if "subtask" in items else items.task
    for task, logged in theirs.items():
        rows = items[tasks == task].to_dict("records")
        assert len(rows) == len({sample["doc_id"] for sample in logged})
        for row, sample in zip(rows, logged, strict=False):
            contexts = [arguments[0] for arguments in sample["arguments"]]
            if "truncated" not in row["flags"]:
                assert all(context.startswith(row["prompt"].rstrip(" ")) for context in contexts)
                assert len({*contexts}) > 1 or contexts[0].rstrip(" ") == row["prompt"].rstrip(" ")
            if isinstance(row.get("logprobs"), dict):
                expected = [responses[0][0] for responses in sample["resps"]]
                assert list(row["logprobs"].values()) == pytest.approx(expected, abs=2e-3)


def test_every_prompt_and_log_probability_is_lm_evals(both):
    assert_same_requests(both.ours, both.samples)
    items = both.ours.items
    first = items[items.task == "winogrande"].iloc[1]
    assert (first.prompt, first.gold) == ("Sarah lent Mariah a pen, since ", "Sarah had two.")
    assert list(first.logprobs) == ["Sarah had two.", "Mariah had two."]


@pytest.fixture(scope="module")
def imported(both):
    return pagella.import_lm_eval("logs", out="theirs")


def test_logs_import_as_the_same_results(both, imported):
    ours, theirs = scores_of(both.ours), scores_of(imported)
    assert {key for key in ours if key[1] != "cut_off"} == theirs.keys()
    for key, score in theirs.items():
        parts = ["value"] if key == ("prova_astrattezza", "pearson") else ["value", "low", "high"]
        assert [score[n] for n in parts] == pytest.approx(
            [ours[key][n] for n in parts], rel=1e-3
        ), key


def test_a_run_opens_and_compares_without_lm_eval(imported, monkeypatch):
    for module in [name for name in sys.modules if name.split(".")[0] == "lm_eval"]:
        monkeypatch.setitem(sys.modules, module, None)
    comparison = pagella.compare("ours/tiny", "theirs/tiny-lm-eval")
    differences = comparison.differences
    assert list(differences.a) == pytest.approx(list(differences.b), rel=1e-3)
    assert len(set(differences.task)) == 17
    assert list(comparison.causes.cause) == ["truncation"]  # of which logs say nothing
    assert any(re.match("prova_astrattezza.*cannot be tested", w) for w in comparison.warnings)
    with pytest.raises(InputError, match=r"needs lm_eval.*\[lm-eval\]"):
        pagella.run("lm-eval:cola", "tiny")


def test_a_chat_with_examples_and_a_final_space_is_asked_as_lm_eval_asks_it(work):
    options = {"task_manager": oracle.manager(FOLDERS), "num_fewshot": 1}
    chat = {"apply_chat_template": True, "system_instruction": "Sii breve."}
    theirs = oracle.log(["winogrande", "cola"], work / "tiny", work, "chat", **options, **chat)
    ours = pagella.run(
        named(["winogrande", "cola"]), "tiny", shots=1, chat=True, system="Sii breve."
    )
    assert_same_requests(ours, theirs["samples"])

    options["gen_kwargs"] = {"max_gen_toks": 6}
    theirs = oracle.log(["prova_foglietto"], work / "tiny", work, "space", **options)["samples"]
    options = {"shots": 1, "max_tokens": 6, "out": "space/run"}
    items = pagella.run(f"lm-eval:{TASK_FILES}/calamita/foglietto.yaml", "tiny", **options).items
    assert list(items.prompt) == [sample["arguments"][0][0] for sample in theirs["prova_foglietto"]]
    replies = items.response.str.replace(r"<s>|<\|turn\|>", "", regex=True)  # which lm-eval drops
    assert list(replies) == [sample["resps"][0][0] for sample in theirs["prova_foglietto"]]


def test_a_trial_has_the_full_runs_prompts_and_is_not_asked_again(work, tmp_path):
    trial, first = run_scripted("lm-eval:gsm8k", writing, limit=2, out=tmp_path)
    whole, rest = run_scripted("lm-eval:gsm8k", writing, out=tmp_path)
    assert (len(first), len(rest)) == (2, 4) and {*trial.items.prompt} < {*whole.items.prompt}
    assert set(pagella.load(tmp_path).table.n) == {6}


def test_a_group_of_groups_may_both_score_and_write(work, tmp_path):
    members = ["prova_senso", "prova_patente", "prova_traduzione"]
    means = [{"metric": name} for name in ("acc", "f1", "bleu")]
    group = {"group": "misto", "task": members, "aggregate_metric_list": means}
    (tmp_path / "misto.yaml").write_text(json.dumps(group))
    index = {"task_manager": oracle.manager(f"{TASK_FILES} {tmp_path}")}
    theirs = oracle.log(["misto"], scripted_for_lm_eval(), work, tmp_path / "logs", **index)
    folders = [TASK_FILES, tmp_path]
    ours, _ = run_scripted("lm-eval:misto", writing, include_path=folders, out=tmp_path / "ours")
    for results in ours, pagella.import_lm_eval(tmp_path / "logs", out=tmp_path / "theirs"):
        [result], figures = results.results, theirs["results"]
        values = [score.estimate.value for score in result.scores[:3]]
        assert values == pytest.approx([figures["misto"][f"{m['metric']},none"] for m in means])
        inner = result.find("accuracy", {"group": "prova_senso"}).estimate.value
        assert inner == pytest.approx(figures["prova_senso"]["acc,none"]) and not result.warnings
    differences = pagella.compare(tmp_path / "ours", tmp_path / "theirs").differences
    assert list(differences.a) == list(differences.b) == pytest.approx(values)


def write_task(folder, name, **keys):
    usual = {"dataset_path": "prova/frasi", "test_split": "validation", "doc_to_text": "text"}
    (folder / f"{name}.yaml").write_text(json.dumps({"task": name, **usual, **keys}))
    return f"lm-eval:{folder}/{name}.yaml"


def test_repeats_are_sampled_apart_and_filtered_together(work, tmp_path):
    voting = [{"function": "majority_vote"}, {"function": "take_first"}]
    filters = [{"name": "maj@3", "filter": voting}, {"name": "first", "filter": voting[1:]}]
    keys = {"generation_kwargs": {"do_sample": True, "temperature": 0.5, "top_k": 5}, "repeats": 3}
    task = write_task(tmp_path, "votes", doc_to_target="sì", filter_list=filters, **keys)
    replies = iter(["no", "sì", "sì"] * 7)
    results, asked = run_scripted(task, lambda _: Generated("", next(replies)), out=tmp_path / "r")
    assert len({request.seed for request in asked}) == 21 and asked[0].decoding.temperature == 0.5
    assert list(results.scores.value[:2]) == [1, 0] and "top_k" in results.warnings[0]
    assert results.scores.metric[1] == "exact_match_first"


def test_files_on_the_hub_are_restricted_while_their_gating_is_unknown(work, tmp_path):
    import datasets

    rows = datasets.DatasetDict(validation=datasets.Dataset.from_list([{"text": "Chi?"}]))
    for file, source in {"hf://datasets/org/x/a.jsonl": "hf:org/x", "x/a.jsonl": "a.jsonl"}.items():
        data = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"validation": file}}}
        task = write_task(tmp_path, "files", doc_to_target="sì", **data)
        with patch.object(datasets, "load_dataset", return_value=rows):
            results, _ = run_scripted(task, lambda _: Generated("", "sì"), out=tmp_path / source)
        [result] = results.results
        assert (result.settings["data"], result.is_restricted) == (source, source == "hf:org/x")


MARKING = """def clean(reply):
    return reply{}
def mark(doc, replies):
    return dict(exact_match=float(clean(replies[0]) == "sì"))
"""
BY_OWN_CODE = """
task: own
dataset_path: prova/frasi
test_split: validation
doc_to_text: text
doc_to_target: sì
process_results: !function utils.mark
num_fewshot: 1
fewshot_config: {{sampler: first_n, samples: [{{text: {}}}]}}
metric_list: [{{metric: exact_match, aggregation: mean, higher_is_better: true}}]
"""


def run_own_code(folder, out, cleaning="", example="Chi?"):
    (folder / "utils.py").write_text(MARKING.format(cleaning), "utf-8")
    (folder / "own.yaml").write_text(BY_OWN_CODE.format(example), "utf-8")
    task = f"lm-eval:{folder}/own.yaml"
    return run_scripted(task, lambda _: Generated("", "Sì"), out=folder / out)


def test_runs_that_other_code_marked_are_not_compared_but_each_is_with_logs(work, tmp_path):
    a, b, theirs = (tmp_path / name for name in ("a", "b", "theirs"))
    before, _ = run_own_code(tmp_path, "a")
    after, _ = run_own_code(tmp_path, "b", ".lower()")
    assert (before.scores.value[0], after.scores.value[0]) == (0, 1)
    assert "|scorer_code:" in after.scores.signature[0]
    for refused in pagella.rank, pagella.compare:
        with pytest.raises(InputError, match="different code"):
            refused(a, b)
    assert not run_own_code(tmp_path, "a", ".lower()")[1]
    assert list(pagella.rank(a, b).ranks["rank"]) == [1, 1]

    model = scripted_for_lm_eval()
    model.generate_until = lambda requests: ["Sì"] * len(requests)
    oracle.log(["own"], model, work, tmp_path / "logs", task_manager=oracle.manager(str(tmp_path)))
    [logged] = pagella.import_lm_eval(tmp_path / "logs", out=theirs).results
    assert logged.definition.checksum == after.results[0].definition.checksum
    assert list(pagella.compare(theirs, b).differences.difference) == [0]


def test_other_examples_are_another_definition(work, tmp_path):
    for out, example in ("a", "Chi?"), ("b", "Dove?"):
        run_own_code(tmp_path, out, example=example)
    assert "a: definition" in " ".join(pagella.compare(tmp_path / "a", tmp_path / "b").warnings)


def test_a_figure_that_is_not_a_number_is_undefined_and_stops_nothing(work, tmp_path):
    (tmp_path / "marks.py").write_text("def never(_):\n    return float('nan')\n")
    (tmp_path / "odd.yaml").write_text(
        f"include: {TASK_FILES}/calamita/patente.yaml\n"
        "metric_list: [{metric: f1, aggregation: !function marks.never}]"
    )
    results, _ = run_scripted(f"lm-eval:{tmp_path}/odd.yaml", writing, out=tmp_path / "run")
    assert results.to_dict()["scores"][0]["value"] is None and "undefined" in repr(results)


def test_a_server_is_asked_to_write_where_a_mark_needs_the_greedy_text(work, tmp_path):
    def server(request):
        if request.verb == "score":
            return Scored(request.prompt.plain(), (-2.0,), (1,))
        return Generated("", " sofa" if "cat" in request.prompt.text else " nines")

    scores = scores_of(run_scripted("lm-eval:lambada_openai", server, out=tmp_path)[0])
    assert scores["lambada_openai", "accuracy"]["value"] == 1 / 6
    assert scores["lambada_openai", "perplexity"]["value"] == pytest.approx(7.389056)


def test_a_blocked_question_is_wrong_though_its_gold_comes_first(work, tmp_path):
    def server(request):
        return Scored("", (0.0, 0.0), (1, 1), blocked=True)

    assert run_scripted("lm-eval:cola", server, out=tmp_path)[0].scores.value[0] == -1


def test_a_study_mixes_all_kinds_of_task_and_resumes_without_asking_twice(
    work, tmp_path, monkeypatch
):
    for seed in (1, 2):
        tiny.save(tmp_path / f"m{seed}", tiny.causal(seed=seed))
    shutil.copy(samples.EXAM, tmp_path / "exam.csv")
    (tmp_path / "pairs.toml").write_text(
        'kind = "choice"\ndata = "pairs.csv"\ngold_as = "first"\n'
        '[[prompts]]\ntext = ""\nchoices = ["{giusta}", "{errata}"]\n'
    )
    (tmp_path / "pairs.csv").write_text("giusta,errata\nIl gatto,La gatto\nIl cane,Lo cane\n")
    (study := tmp_path / "study.toml").write_text(
        'models = ["m1", "m2"]\ntasks = [{ task = "exam", data = "exam.csv", limit = 3 }, '
        f'"pairs.toml", "lm-eval:cola", "lm-eval:{TASK_FILES}/ita_bench/senso.yaml"]'
    )
    assert "pass --include-path" in command("study", study).err
    asked, answer = [], LocalModel.answer

    def dying(model, requests):
        for name, output in answer(model, requests):
            if len(asked) == stop:
                raise KeyboardInterrupt
            asked.append((model.identity["name"], requests[name]))
            yield name, output

    monkeypatch.setattr(LocalModel, "answer", dying)
    monkeypatch.setattr("pagella.api.studying.write_page", lambda *_: [])
    stop = 3 + 2 + 10 + 4  # within the first model's last task
    assert command("study", study, "--include-path", TASK_FILES).status == 130
    stop = None
    results = pagella.study(study, include_path=TASK_FILES)
    assert len(asked) == len({*asked}) == 2 * (3 + 2 + 10 + 12)
    assert results.score_table.ranking().tasks == ["exam", "cola", "pairs", "prova_senso"]
    table = (tmp_path / "runs/study/tables/scores.md").read_text("utf-8")
    assert all(name in table for name in ("exam", "cola", "pairs", "senso", "m1", "m2"))


def test_the_report_and_exports_take_every_shape_of_task(both, tmp_path):
    tasks = ("wikitext", "prova_senso", "gsm8k", "prova_astrattezza")
    folders = [r.evaluation.folder for r in both.ours.results if r.task in tasks]
    page = pagella.write_report(*folders, out=tmp_path / "report.html").read_text("utf-8")
    command("export", *folders, "--format", "markdown", "--out", tmp_path / "table.md")
    table = (tmp_path / "table.md").read_text("utf-8").replace("\\", "")
    assert all(name in page and name in table for name in tasks) and "prova_senso_cloze" in page


def test_a_dry_run_shows_lm_evals_prompt(work):
    [task] = command("run", "lm-eval:mrpc", "-m", "tiny", "--dry-run", "--json").json["tasks"]
    assert task["prompt"].endswith("same thing?\nAnswer: ") and task["choices"] == ["no", "yes"]
    assert (task["items"], task["waiting"], task["data"]) == (6, 6, "nyu-mll/glue")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("hellaswag", "use: pagella run lm-eval:hellaswag"),
        ("quiz.yaml", "use: pagella run lm-eval:quiz.yaml"),
        (f"prova_senso --include-path {TASK_FILES}", "run lm-eval:prova_senso --include-path"),
        ("lm-eval:helaswag", "did you mean lm-eval:hellaswag?"),
        ("lm-eval:prova_senso", "with --include-path"),
        (f"lm-eval:{TASK_FILES}/ita_bench/senso.yaml", "holds prova_senso_mc, which lm-eval does"),
        ("lm-eval:humaneval", "executes the code that a model writes"),
        ("lm-eval:piqa", "cache does not hold baber/piqa, the data of piqa"),
        ("lm-eval:truthfulqa_mc2 --shots 2", "fixes num_fewshot at 0"),
        ("lm-eval:cola --max-tokens 2", "which has nothing written"),
        ("lm-eval:cola --data x.csv", "--data does not apply"),
        ("exam --include-path .", "--include-path is for"),
    ],
)
def test_a_mistake_gets_one_sentence(work, arguments, words):
    finished = command("run", *arguments.split(), "-m", "tiny")
    assert finished.status and words in finished.err and finished.err.count("\n") == 1


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"metric_list": [{"metric": "nessuna"}]}, "the metric nessuna, which neither"),
        ({"metric_list": [{"metric": "acc", "aggregation": "moda"}]}, "aggregation moda"),
        ({"doc_to_text": "{{assente}}"}, "'assente' is undefined"),
        ({"unsafe_code": True}, "executes the code"),
    ],
)
def test_a_faulty_task_is_refused_before_any_model_is_loaded(work, tmp_path, keys, words):
    task = write_task(tmp_path, "faulty", doc_to_target="text", **keys)
    with patch.dict(sys.modules, evaluate=None), pytest.raises(InputError, match=words):
        pagella.run(task, "no such model")


def test_no_file_can_allow_code(tmp_path):
    (tmp_path / "trusted").mkdir()
    (tmp_path / "trusted/link.yaml").symlink_to(TASK_FILES / "calamita/patente.yaml")
    for keys, words in {
        'tasks = ["lm-eval:cola"]\ninclude_path = "."': "at include_path",
        'tasks = [{ task = "lm-eval:cola", include_path = "." }]': "include_path",
        'tasks = ["lm-eval:trusted/../other.YAML"]': "can run code",
        'tasks = ["lm-eval:trusted/link.yaml"]': "can run code",
        f'tasks = ["lm-eval:{TASK_FILES}/ita_bench/_scelta_yaml"]': "no task, group or tag",
    }.items():
        (study := tmp_path / "study.toml").write_text(f'models = ["m"]\n{keys}')
        with pytest.raises(InputError, match=words):
            pagella.study(study, include_path=tmp_path / "trusted")
