"""Metrics and slices, as headings."""

from pagella.report.page.entries import Place

_METRICS = {
    "accuracy_norm": "accuracy, per character",
    "accuracy_paper_matcher": "accuracy, paper's matcher",
    "accuracy_reviewed": "accuracy, reviewed",
    "cohen_kappa": "Cohen's kappa",
    "correct_norm": "right, per character",
    "prediction_norm": "answer, per character",
    "f1": "F1",
    "fleiss_kappa": "Fleiss' kappa",
    "gold_probability": "probability of the right answer",
    "mcc": "MCC",
    "mean_cps": "mean CPS",
    "rouge1": "ROUGE-1",
    "squad_em": "exact match",
    "squad_f1": "F1",
    "token_f1": "token F1",
    "f1_positive": "positive F1",
}
_WORDS = {"macro_f1": "macro-F1", "consistency_plus": "Cons.+", "spearman": "Spearman", "_": " "}
_ENDINGS = {
    "_calibrated": "calibrated",
    "_corrected": "corrected",
    "_cps": "CPS",
    "_best_prompt": "best prompt",
    "_range": "range over prompts",
    "_sd": "SD over prompts",
    "_at_least": "at least",
    "_at_most": "at most",
}


def metric_name(metric: str) -> str:
    for ending, words in _ENDINGS.items():
        if metric.endswith(ending) and metric not in _METRICS:
            return f"{metric_name(metric.removesuffix(ending))}, {words}"
    name = _METRICS.get(metric, metric)
    for word, shown in _WORDS.items():
        name = name.replace(word, shown)
    return name


def place_name(place: Place) -> str:
    return " · ".join(str(value) for _, value in place) or "all"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
