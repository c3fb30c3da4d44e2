"""Scoring by a judge: another model, which reads each reply and gives a verdict."""

from pagella.scorers.judge.scorer import DoubtJudge, JudgeScorer, PendingJudge

__all__ = ["DoubtJudge", "JudgeScorer", "PendingJudge"]
