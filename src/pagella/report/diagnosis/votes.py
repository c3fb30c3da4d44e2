"""Find the items on which the better models agree on an answer other than the gold.

A model is taken to know an answer with some probability, its skill, and otherwise to guess by its
habits. Its answer is then evidence of a known weight: the logarithm of how much likelier it is if
that answer is the true one. The weights of several models add up.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice
from math import exp, log
from statistics import fmean

from pagella.report.diagnosis.answers import AnswerSheet, RunAnswers
from pagella.results.samples import canonical_answer
from pagella.stats.intervals import NORMAL_QUANTILE, wilson

Options = tuple[str, ...]  # empty for an open question
Keys = Mapping[int, tuple[str, Options]]  # each item's gold and options, by position

_LEAST_SKILL = 1 / 3  # half right, of four options. Weaker models share too many mistakes
_RAREST_GUESS = 0.1  # models make the same slips, however many answers are possible
# About the odds against any one other answer, if one gold in twenty is wrong.
_LEAST_EVIDENCE = log(50)


@dataclass(frozen=True)
class Dissent:
    """The answer that the models prefer to an item's gold."""

    answer: str
    models: Sequence[str]  # that give it
    for_gold: int
    voters: int
    probability: float | None  # their mean, where they have probabilities
    evidence: float


class Voter:
    """A run's answers, with the weight that each deserves."""

    def __init__(self, run: RunAnswers, keys: Keys) -> None:
        self.run, self.keys = run, keys
        self.places = {
            position: place
            for place, position in enumerate(run.positions.tolist())
            if position in keys
        }
        self.votes = {position: self._shares(position) for position in self.places}
        self.sizes = Counter(keys[position][1] for position in self.votes)
        self.habits: defaultdict[tuple[Options, str], float] = defaultdict(float)
        for position, shares in self.votes.items():
            for answer, share in shares.items():
                self.habits[keys[position][1], answer] += share
        self.skill = self._skill()

    def weight(self, position: int, answer: str) -> float:
        return log(1 + self.skill / ((1 - self.skill) * self._guess(position, answer)))

    def probabilities(self, position: int) -> Mapping[str, float] | None:
        """Average the options' probabilities over the item's prompts, if the run has them."""
        items, gold = self.run.items[self.places[position]], self.keys[position][0]
        scores = [item.scores_by(self.run.metric.variant) for item in items if item.gold == gold]
        totals: defaultdict[str, float] = defaultdict(float)
        for values in filter(None, scores):
            top = max(values.values())
            whole = sum(exp(value - top) for value in values.values())
            for answer, value in values.items():
                totals[answer] += exp(value - top) / whole / len(scores)
        return totals if all(scores) else None

    def spelling(self, position: int, vote: str) -> str:
        """Give an answer as the run wrote it."""
        answers = filter(None, self.run.answers[self.places[position]])
        return next(answer for answer in answers if vote in (answer, _canonical(answer)))

    def _shares(self, position: int) -> dict[str, float]:
        """Split the run's vote among its prompts and samples. One without an answer abstains."""
        (gold, options), place = self.keys[position], self.places[position]
        # Under another prompt, the same answer may go by another word.
        pairs = zip(self.run.items[place], self.run.answers[place], strict=True)
        answers = [answer for item, answer in pairs if item.gold == gold]
        shares: dict[str, float] = {}
        for answer in filter(None, answers):
            vote = answer if options or answer == gold else _canonical(answer)
            shares[vote] = shares.get(vote, 0) + 1 / len(answers)
        return shares

    def _guess(self, position: int, answer: str) -> float:
        """Estimate how often the run gives this answer, from other items with the same options."""
        options = self.keys[position][1]
        elsewhere = self.habits.get((options, answer), 0) - self.votes[position].get(answer, 0)
        count = len(options) or 1 / _RAREST_GUESS
        return max((elsewhere + 1) / (self.sizes[options] - 1 + count), _RAREST_GUESS)

    def _skill(self) -> float:
        """Estimate the share of the answers that it knows, as 0 unless that is clearly enough."""
        golds = {position: self.keys[position][0] for position, v in self.votes.items() if v}
        if not golds:
            return 0.0
        n, right = len(golds), sum(self.votes[p].get(gold, 0) for p, gold in golds.items())
        chance = fmean([self._guess(position, gold) for position, gold in golds.items()])
        skill = ((right + 1) / (n + 2) - chance) / (1 - chance)
        is_clear = wilson(min(right / n, 1), n, NORMAL_QUANTILE)[0] > chance
        return skill if is_clear and skill >= _LEAST_SKILL else 0.0


def better_models(sheet: AnswerSheet, keys: Keys) -> list[Voter]:
    """List the runs whose answers are evidence, or none if all of them together are too little."""
    voters = [voter for run in sheet.runs if (voter := Voter(run, keys)).skill]
    typical = (fmean(v.weight(p, keys[p][0]) for p in list(v.votes)[:1000]) for v in voters)
    return voters if len(voters) > 1 and sum(typical) >= _LEAST_EVIDENCE else []


def find_dissents(voters: Sequence[Voter], keys: Keys) -> Iterator[tuple[int, Dissent]]:
    for position, (gold, _) in keys.items():
        present = [voter for voter in voters if voter.votes.get(position)]
        is_doubted = sum(voter.votes[position].get(gold, 0) <= 0.5 for voter in present) > 1
        if is_doubted and (dissent := _dissent(present, position, gold)):
            yield position, dissent


def could_doubt(voters: Sequence[Voter], position: int, gold: str, options: Options) -> bool:
    """Tell whether the voters that answered an item would make it a suspect by agreeing."""

    def is_enough(answer: str) -> bool:
        weights = (voter.weight(position, answer) for voter in voters if voter.votes.get(position))
        return any(total >= _LEAST_EVIDENCE for total in islice(accumulate(weights), 1, None))

    # To an open question, the answer that weighs most is one that no model gave elsewhere.
    return any(is_enough(answer) for answer in options or [""] if answer != gold)


def _dissent(voters: Sequence[Voter], position: int, gold: str) -> Dissent | None:
    """Let the models' answers decide whether an item is suspect, and their probabilities how."""
    support: defaultdict[str, float] = defaultdict(float)
    for voter in voters:
        for answer, share in voter.votes[position].items():
            support[answer] += share * voter.weight(position, answer)
    against = support.pop(gold, 0.0)
    answer = max(support, key=support.__getitem__, default="")
    if not answer or (lead := support[answer] - against) < _LEAST_EVIDENCE:
        return None
    backers = [voter for voter in voters if voter.votes[position].get(answer, 0) > 0.5]
    if len(backers) < 2 or 2 * lead < sum(voter.weight(position, answer) for voter in voters):
        return None
    evidence, probabilities = 0.0, []
    for voter in voters:
        if shares := voter.probabilities(position):
            probabilities.append(shares.get(answer, 0))
        shares = shares or voter.votes[position]
        evidence += shares.get(answer, 0) * voter.weight(position, answer)
        evidence -= shares.get(gold, 0) * voter.weight(position, gold)
    return Dissent(
        backers[0].spelling(position, answer),
        [voter.run.name for voter in backers],
        sum(voter.votes[position].get(gold, 0) > 0.5 for voter in voters),
        len(voters),
        fmean(probabilities) if probabilities else None,
        evidence,
    )


@lru_cache(maxsize=2**16)
def _canonical(answer: str) -> str:
    return f"≈{canonical_answer(answer)}"  # never the gold, which a wrong answer may resemble
