"""lm-eval's own task files, run on a folder of data sets."""

import os
from contextlib import chdir, contextmanager
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from rouge_score.rouge_scorer import RougeScorer

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # `datasets` would report reading a local file

_FOLDERS = (
    "okapi/mmlu_multilingual okapi/arc_multilingual okapi/hellaswag_multilingual xcopa belebele "
    "global_mmlu/default/it include/default/Italian multiblimp evalita_llm"
)
# Each of Pagella's tasks, with lm-eval's task or group.
NAMES = {
    "mmlu-it": "m_mmlu_it",
    "arc-it": "arc_it",
    "hellaswag-it": "hellaswag_it",
    "xcopa-it": "xcopa_it",
    "belebele-it": "belebele_ita_Latn",
    "global-mmlu-it": "global_mmlu_it",
    "include-it": "include_base_44_italian",
    "multiblimp-it": "multiblimp_ita",
    **{f"evalita-llm-{n}": f"evalita-mp_{n}" for n in ("te", "sa", "hs", "wic", "faq", "at", "ls")},
    "evalita-llm-ner": "evalita-mp_ner_group",
    "evalita-llm-rel": "evalita-mp_re",
    "evalita-llm-su": "evalita-mp_sum_fp_small",
    "evalita-llm-su-fanpage": "evalita-mp_sum_fp",
}


def _rouge(predictions, references):
    """What the metric that lm-eval fetches from the Hub computes, for its one pair."""
    return {"rouge1": _scorer().score(references[0], predictions[0])["rouge1"].fmeasure}


@cache
def _scorer():
    return RougeScorer(["rouge1"])


@cache
def manager(folders=_FOLDERS):
    """Index these of lm-eval's folders, or any others by their whole paths."""
    import lm_eval.tasks

    tasks = Path(lm_eval.tasks.__file__).parent
    folders = [str(tasks / name) for name in folders.split()]
    return lm_eval.tasks.TaskManager(include_path=folders, include_defaults=False)


@contextmanager
def _offline(folder):
    """`datasets` prefers a folder of a data set's name to the Hub."""
    import datasets

    with (
        chdir(folder),
        patch("evaluate.load", lambda *_, **__: SimpleNamespace(compute=_rouge)),
        patch.object(datasets.config, "HF_DATASETS_CACHE", Path(folder, ".cache")),
        patch.object(datasets.config, "HF_HUB_OFFLINE", True),
        patch("lm_eval.evaluator.add_env_info"),  # it asks pip for every package's version
    ):
        yield {"task_manager": manager(), "bootstrap_iters": 0}


def evaluate(names, model, folder, shots, **options):
    import lm_eval

    with _offline(folder) as usual:
        tasks = [NAMES[name] for name in names]
        return lm_eval.simple_evaluate(model, tasks=tasks, num_fewshot=shots, **usual, **options)


def log(tasks, model, folder, out, **options):
    """Write what --output_path and --log_samples do. `model` is a folder, or a model of lm-eval."""
    import lm_eval
    from lm_eval.loggers import EvaluationTracker

    tracker = EvaluationTracker(output_path=str(folder / out))
    backend, name = ("hf", model) if isinstance(model, Path) else (model, "scripted")
    options |= {"model_args": f"pretrained={name}", "device": "cpu", "evaluation_tracker": tracker}
    with _offline(folder) as usual, patch("lm_eval.models.huggingface.HFLM.get_model_info", dict):
        results = lm_eval.simple_evaluate(backend, tasks=tasks, **usual | options)
    samples = results.pop("samples")
    whole = results | {"samples": deepcopy(samples)}  # which saving turns into text
    tracker.save_results_aggregated(results=results, samples=samples)
    for name in results["configs"]:
        tracker.save_results_samples(task_name=name, samples=samples[name])
    return whole
