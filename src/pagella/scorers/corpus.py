"""Bits per byte, word perplexity and fertility of whole documents. Each is a ratio of totals."""

from dataclasses import replace
from math import inf, log

from pagella.core.errors import rows_warning
from pagella.core.requests import RollingScore
from pagella.data.documents import TEXT
from pagella.results.items import Mark, ScoredItem
from pagella.results.result import Result
from pagella.results.tallies import sliced_scores, tally_of
from pagella.scorers.task import TaskScorer
from pagella.stats.metric import BITS_PER_BYTE, perplexity
from pagella.store.evaluation import Evaluation
from pagella.task.corpus import STAGE
from pagella.task.items import Item

WORD_PERPLEXITY = replace(
    BITS_PER_BYTE,
    name="word_perplexity",
    low=1,
    on_request=True,  # its test would repeat that of bits per byte
    is_exponential=True,
    from_counts=perplexity,
)
FERTILITY = replace(BITS_PER_BYTE, name="fertility", on_request=True)  # it names no better model
_LOSSY = (
    "that the tokenizer cannot give back, as when it drops accents or has unknown tokens. The "
    "model pays nothing for what is lost, so it gets no bits per byte and no perplexity"
)


class CorpusScorer(TaskScorer):
    kind = "corpus"
    metrics = (BITS_PER_BYTE, WORD_PERPLEXITY, FERTILITY)

    def result(self, evaluation: Evaluation) -> Result:
        by_name, documents = evaluation.outputs(STAGE, RollingScore), evaluation.items(Item)
        outputs = {document.row: by_name[str(document.row)] for document in documents}
        lossy = [row for row, output in outputs.items() if not output.is_lossless]
        items = [_scored(document, outputs[document.row]) for document in documents]
        by_item = [[item] for item in items]
        metrics = [FERTILITY] if lossy else CorpusScorer.metrics
        tallies = [tally_of(metric, by_item) for metric in metrics]
        window = self.options.window or inf
        longer = sum(output.tokens > window for output in outputs.values())
        note = f"{longer:,} of the documents were longer than the window of {window:,} tokens."
        return Result(
            evaluation,
            sliced_scores(tallies, by_item, self.options.seed),
            items,
            warnings=[rows_warning(_LOSSY, lossy)] if lossy else [],
            notes=[note] if longer and not lossy else [],
            tallies=tallies,
        )


def _scored(document: Item, output: RollingScore) -> ScoredItem:
    text, nats = document.cells[TEXT], -output.logprob
    size, words = len(text.encode()), len(text.split())
    marks: dict[str, Mark] = {FERTILITY.name: (output.tokens, words)}
    details: dict[str, float] = {"bytes": size, "words": words, "tokens": output.tokens}
    if output.is_lossless:
        marks = {
            BITS_PER_BYTE.name: (nats / log(2), size),
            WORD_PERPLEXITY.name: (nats, words),
        } | marks
        details = {BITS_PER_BYTE.name: nats / log(2) / size, "logprob": output.logprob} | details
    return ScoredItem(
        marks,
        flags=() if output.is_lossless else ("lossy",),
        details=details,
        row=document.row,
        key=document.key,
        group=document.group or f"alone {document.key}",
        prompt=text,
        gold=None,
        slice=document.slice,
    )
