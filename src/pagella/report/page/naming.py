"""Metrics and slices, as headings."""

from pagella.report.page.entries import Place

_METRICS = {
    "accuracy_norm": "accuracy, per character",
    "accuracy_paper_matcher": "accuracy, paper's matcher",
    "accuracy_reviewed": "accuracy, reviewed",
    "f1": "F1",
    "f1_positive": "positive F1",
}
_WORDS = {"macro_f1": "macro-F1", "consistency_plus": "Cons.+", "spearman": "Spearman", "_": " "}
CALIBRATED = "_calibrated"


def metric_name(metric: str) -> str:
    if metric.endswith(CALIBRATED):
        return f"{metric_name(metric.removesuffix(CALIBRATED))}, calibrated"
    name = _METRICS.get(metric, metric)
    for word, shown in _WORDS.items():
        name = name.replace(word, shown)
    return name


def place_name(place: Place) -> str:
    return " · ".join(str(value) for _, value in place) or "all"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
