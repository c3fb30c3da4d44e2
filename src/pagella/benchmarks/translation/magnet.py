"""MAGNET's examples put each translation between < and >, which are no part of it."""

from pagella.scorers.base import Sample
from pagella.scorers.translation import TranslationScorer


class MagnetScorer(TranslationScorer):
    def translation(self, sample: Sample) -> str:
        return sample.reply.strip().removeprefix("<").removesuffix(">")
