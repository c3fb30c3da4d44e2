import json
import os
import subprocess
import sys

import datasets
import lm_eval
import pytest
import tiny
import transformers
from lm_eval.api.instance import Instance
from lm_eval.api.model import CachingLM
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from pagella import InputError
from pagella.harness import PagellaLM

PASSAGE = "Il gatto dorme sul divano e il cane corre nel prato con la palla rossa. "
PAIRS = [
    *((PASSAGE + "Risposta:", option) for option in (" vero", " falso", " il cane corre", " A")),
    (PASSAGE + "Risposta: ", "vero"),
    (PASSAGE + "Risposta:", " vero"),
    (PASSAGE * 4, "Il gatto"),
    ("", "Il gatto dorme"),
    ("Questa frase è", " ironica</s>"),
]


@pytest.fixture(autouse=True)
def no_download_counter(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


def both(family="llama", **options):
    model = tiny.causal(family)
    return [backend(model, tokenizer=tiny.tokenizer(), **options) for backend in (PagellaLM, HFLM)]


def instances(request_type, arguments):
    return [Instance(request_type, {}, pair, index) for index, pair in enumerate(arguments)]


def task(folder):
    words = PASSAGE.split()
    rows = [
        {"text": " ".join(words[: n + 2]), "choices": words[n : n + 3], "gold": n % 3}
        for n in range(12)
    ]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {
        "task": "parole",
        "dataset_path": "json",
        "dataset_kwargs": {
            "data_files": {"test": str(folder / "rows.jsonl")},
            "cache_dir": str(folder / "cache"),
        },
        "output_type": "multiple_choice",
        "test_split": "test",
        "fewshot_split": "test",
        "num_fewshot": 5,
        "doc_to_text": "text",
        "doc_to_choice": "choices",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }


def evaluated(model, config, **options):
    manager = TaskManager(include_defaults=False)
    results = lm_eval.simple_evaluate(
        model=model, tasks=[config], task_manager=manager, bootstrap_iters=0, **options
    )
    samples = results["samples"]["parole"]
    logprobs = [logprob for sample in samples for logprob, _ in sample["filtered_resps"]]
    return results["results"]["parole"]["acc,none"], logprobs


@pytest.mark.parametrize("family", ["llama", "gemma2", "bloom", "mamba"])
@pytest.mark.parametrize("max_length", [None, 24])
def test_likelihoods_are_lm_evals_own(family, max_length):
    actual, expected = (
        model.loglikelihood(instances("loglikelihood", PAIRS))
        for model in both(family, max_length=max_length)
    )
    assert [value for value, _ in actual] == pytest.approx([v for v, _ in expected], abs=1e-3)
    assert [greedy for _, greedy in actual] == [greedy for _, greedy in expected]


def test_only_the_likeliest_tokens_are_greedy():
    ours, theirs = both()
    context = ours.tok_encode(PASSAGE)
    written = ours.model.generate(
        ours.tok_batch_encode([PASSAGE])[0], max_new_tokens=3, do_sample=False
    )[0, len(context) :].tolist()
    requests = [(None, context, written), (None, context, [*written[:2], written[2] ^ 1])]
    for model in (ours, theirs):
        assert [greedy for _, greedy in model._loglikelihood_tokens(requests)] == [True, False]


def test_rolling_windows_and_generation_after_scoring():
    texts = instances("loglikelihood_rolling", [(PASSAGE * 5,), ("Il gatto",)])
    prompts = instances("generate_until", [(PASSAGE, {"until": ["\n"], "max_gen_toks": 8})])
    ours, theirs = both(max_length=32, batch_size=2)
    written = theirs.generate_until(prompts)
    expected = theirs.loglikelihood_rolling(texts)
    assert ours.loglikelihood_rolling(texts) == pytest.approx(expected, abs=1e-3)
    assert ours.generate_until(prompts) == written != [""]


def test_a_shared_context_is_read_once():
    ours, _ = both()
    read = []
    embeddings = ours.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].numel()))
    pairs = [(PASSAGE * 8, f"il {word} corre") for word in PASSAGE.split()]
    ours.loglikelihood(instances("loglikelihood", pairs))
    assert 0 < sum(read) < 2 * len(ours.tok_encode(PASSAGE * 8))


def test_lm_evals_cache_is_filled_as_results_arrive(tmp_path):
    ours, _ = both()
    cache = CachingLM(ours, str(tmp_path / "cache.db"))
    actual = ours.loglikelihood(instances("loglikelihood", PAIRS[:3]))
    assert sorted(cache.dbdict.values()) == sorted(actual)


@pytest.mark.parametrize("chat", [False, True])
def test_a_five_shot_task_on_a_local_file(tmp_path, chat):
    folder = tiny.save(tmp_path / "model", tiny.causal())
    options = {"apply_chat_template": chat, "fewshot_as_multiturn": chat}
    accuracy, actual = evaluated(PagellaLM(folder), task(tmp_path), **options)
    own_accuracy, expected = evaluated(HFLM(folder, device="cpu"), task(tmp_path), **options)
    assert len(actual) == 36
    assert actual == pytest.approx(expected, abs=1e-3)
    assert accuracy == own_accuracy


def test_the_command_line(tmp_path):
    folder = tiny.save(tmp_path / "model", tiny.causal())
    (tmp_path / "parole.yaml").write_text(json.dumps(task(tmp_path)))
    command = [sys.executable, "-m", "pagella.harness", "--model", "pagella"]
    command += ["--model_args", f"pretrained={folder}", "--device", "cpu"]
    command += ["--tasks", "parole.yaml", "--output_path", "out"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "home")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    [file] = tmp_path.glob("out/*/results_*.json")
    results = json.loads(file.read_text())
    expected, _ = evaluated(HFLM(folder, device="cpu"), task(tmp_path))
    assert results["config"]["model"] == "pagella"
    assert results["results"]["parole"]["acc,none"] == expected


def test_what_the_engine_cannot_do_is_refused():
    with pytest.raises(InputError, match="mixed_precision_dtype"):
        both(mixed_precision_dtype="bfloat16")
    sizes = {"vocab_size": 400, "d_model": 8, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    t5 = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes))
    with pytest.raises(InputError, match="causal models only"):
        PagellaLM(t5, tokenizer=tiny.tokenizer())
    with pytest.raises(InputError, match="'' has 0 tokens"):
        both()[0].loglikelihood(instances("loglikelihood", [("Il gatto", "")]))


def test_weights_that_change_between_calls_are_the_ones_that_score():
    model, text = tiny.causal(), " ".join(tiny.CORPUS[:45])
    back_end = PagellaLM(model, tokenizer=tiny.tokenizer())
    requests = [Instance("loglikelihood", {}, (f"{n} {text}", " gatto"), 0) for n in range(3)]
    back_end.loglikelihood(requests)
    model.model.layers[0].mlp.down_proj.weight.data *= 3
    expected = HFLM(model, tokenizer=tiny.tokenizer()).loglikelihood(requests)
    assert back_end.loglikelihood(requests)[0][0] == pytest.approx(expected[0][0], abs=1e-3)
