"""The scorers that a task file can name. Each gives the published figure, and a corrected one."""

from pagella.stats import evalita_llm, italic, squad_it
from pagella.stats.marks import Scorer

SCORERS: dict[str, Scorer] = {
    "admission": evalita_llm.ADMISSION,
    "sentiment": evalita_llm.SENTIMENT,
    "entities": evalita_llm.ENTITIES,
    "relations": evalita_llm.RELATIONS,
    "substitutes": evalita_llm.SUBSTITUTES,
    "italic-short": italic.SHORT,
    "italic-cot": italic.CHAIN_OF_THOUGHT,
    "squad-it": squad_it.SCORER,
}
