"""Name the page's metrics and terms, and explain those that it uses from terms.toml."""

import re
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from pagella.report.formatting import direction, qualified
from pagella.stats.metric import Metric

Term = Metric | str  # or a detail of an answer, or one of the page's own words

_MEANINGS = tomllib.loads(Path(__file__).with_name("terms.toml").read_text("utf-8"))
_UNKNOWN = _MEANINGS["unknown"]["metric"]
_NAMES = {
    "bleu": "BLEU",
    "chrf": "chrF",
    "chrf++": "chrF++",
    "sentence_chrf": "chrF",
    "json_fields": "JSON fields",
    "json_valid": "valid JSON",
    "pass_at_k": "pass@k",
    "cohen_kappa": "Cohen's kappa",
    "f1": "F1",
    "f1_positive": "positive F1",
    "fleiss_kappa": "Fleiss' kappa",
    "gold_probability": "probability of the right answer",
    "gold_bits_per_byte": "bits per byte of the right answer",
    "mcc": "MCC",
    "mean_cps": "mean CPS",
    "rouge1": "ROUGE-1",
    "squad_em": "exact match",
    "squad_f1": "F1",
    "token_f1": "token F1",
    "accuracy_norm": "accuracy, per character",
    "correct_norm": "right, per character",
    "prediction_norm": "answer, per character",
    "accuracy_paper_matcher": "accuracy, paper's matcher",
    "accuracy_reviewed": "accuracy, reviewed",
}
_WORDS = {"macro_f1": "macro-F1", "consistency_plus": "Cons.+", "spearman": "Spearman", "_": " "}
_ENDINGS = {
    **{end: end.replace("_", " ") for end in ("calibrated", "corrected", "at_least", "at_most")},
    "best_prompt": "best prompt",
    "cps": "CPS",
    "range": "range over prompts",
    "sd": "SD over prompts",
}


class Definition(NamedTuple):
    anchor: str
    name: str
    meaning: str


class Glossary(dict[Term, Definition]):
    """The terms that the page has used so far."""

    def define(self, term: Term) -> Definition:
        key = term.name if isinstance(term, Metric) and not term.is_users else term
        if key not in self:
            name = key if isinstance(key, str) else key.name
            anchor = f"term-{len(self)}-{re.sub(r'[^a-z0-9]+', '-', name.lower())}"
            meaning = _meaning(key) if isinstance(key, str) else _describe_user_metric(key)
            self[key] = Definition(anchor, term_name(key), meaning or _UNKNOWN)
        return self[key]


def term_name(term: Term) -> str:
    """Spell a term for a heading. A user's metric is never taken for one of Pagella's."""
    if isinstance(term, Metric) and term.is_users:
        words = filter(None, [term.base.replace("_", " "), _ENDINGS.get(term.variant)])
        return qualified(", ".join(words), direction(term))
    name = term if isinstance(term, str) else term.name
    for ending, phrase in _ENDINGS.items():
        if name.endswith(f"_{ending}") and name not in _NAMES:
            return f"{term_name(name.removesuffix(f'_{ending}'))}, {phrase}"
    name = _NAMES.get(name, name)
    for word, spelling in _WORDS.items():
        name = name.replace(word, spelling)
    return name


def metric_finder(metrics: Iterable[Metric]) -> Callable[[str], list[Term]]:
    """Make a function that splits a sentence into its words and the metrics that it names.

    Only names that the tables spell otherwise are looked for, and none within quotes or an option.
    """
    by_name = {metric.name: metric for metric in metrics if term_name(metric) != metric.name}
    names = "|".join(map(re.escape, sorted(by_name, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w'“/.-])(?<!--metric )({names})(?![\w'”/+-]|\.\w)")

    def split(sentence: str) -> list[Term]:
        pieces = pattern.split(sentence) if by_name else [sentence]
        return [by_name[piece] if n % 2 else piece for n, piece in enumerate(pieces)]

    return split


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _meaning(name: str) -> str:
    """Look a name up, or else explain it by a known name with endings and beginnings."""
    if name in _MEANINGS["names"]:
        return str(_MEANINGS["names"][name])
    for table, without in [("endings", name.removesuffix), ("beginnings", name.removeprefix)]:
        for part, meaning in _MEANINGS[table].items():
            if without(part) != name and (rest := _meaning(without(part))):
                return f"{rest} {meaning}"
    return ""


def _describe_user_metric(metric: Metric) -> str:
    scale = f", from {metric.low:g} to {metric.high:g}" if metric.is_bounded else ""
    better = "Lower" if metric.lower_is_better else "Higher"
    variant = _MEANINGS["endings"].get(f"_{metric.variant}", "")
    source = "A mark from the user's own scorer or from lm-eval"
    return f"{source}{scale}. {better} ranks first. {variant}".rstrip()
