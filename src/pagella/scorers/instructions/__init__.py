"""Whether a reply follows the checkable instructions of its prompt, as in IFEval."""

from pagella.scorers.instructions.scorer import InstructionScorer

__all__ = ["InstructionScorer"]
