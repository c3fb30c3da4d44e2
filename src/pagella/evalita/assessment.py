"""A stored evaluation's scores, outcomes, references and warnings, put together."""

from collections.abc import Iterator
from itertools import chain

from pagella.core.scores import Assessment, Outcome, flag_warnings
from pagella.core.task import Finished
from pagella.evalita import doubts, scoring
from pagella.evalita.decisions import Classified, classified, word_values
from pagella.evalita.published import published

_FLAGS = {"truncated": "had a text too long for the model, which read only part of it"}


def assess(evaluation: Finished) -> Assessment:
    run = classified(evaluation)
    by_label = [_outcomes(run, name) for name in run.plain]
    outcomes = list(chain.from_iterable(zip(*by_label, strict=True)))
    warnings = [*doubts.warnings(run), *flag_warnings(outcomes, _FLAGS)]
    notes = list(doubts.notes(run))
    if not run.has_gold:
        return Assessment((), outcomes, warnings=warnings, notes=notes)
    scores = scoring.scores(run)
    notes += doubts.interval_notes(scores[0])
    figures, caveats = published(evaluation, run)
    references = [*scoring.baselines(run), *figures]
    tallies = list(scoring.tallies(run))
    return Assessment(scores, outcomes, references, warnings, [*notes, *caveats], tallies)


def _outcomes(run: Classified, name: str) -> Iterator[Outcome]:
    plain, slice, words = run.plain[name], {"label": name}, run.words
    own = {word: words.index(word) for word in chain(*plain.label.words.values())}
    classes, groups = plain.label.classes, scoring.groups_of(run)
    golds = [classes[position] for position in plain.gold.tolist()]
    margins = plain.margins.tolist()
    calibrated = run.calibrated[name].names() if run.calibrated else []
    for row, (text, prediction) in enumerate(zip(run.texts, plain.names(), strict=True)):
        details: dict[str, object] = {"id": text.id}
        if text.columns:
            details["columns"] = dict(text.columns)
        output = run.outputs[row] if run.outputs else None
        if output:
            details |= {"margin": margins[row], "prediction_calibrated": calibrated[row]}
        yield Outcome(
            row=text.row,
            key=text.key,
            group=groups[row],
            prompt=output.prompt if output else text.text,
            gold=golds[row] if golds else None,
            prediction=prediction,
            correct=prediction == golds[row] if golds else None,
            slice=slice,
            logprobs={word: word_values(output)[i] for word, i in own.items()} if output else None,
            flags=("truncated",) if output and output.truncated else (),
            details=details,
        )
