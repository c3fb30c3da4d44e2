"""The readers that a task file can name as its `prepare`."""

from functools import partial

from pagella.benchmarks.evalita import ami, gxg, sentipolc
from pagella.benchmarks.invalsi import questions
from pagella.benchmarks.preparing import PREPARING
from pagella.task.read import Reader

_EXAM = partial(
    Reader, own_columns=questions.own_columns, own_names=questions.NAMES, cells=questions.CELLS
)
READERS = {
    "": Reader(),
    "exam": _EXAM(items=partial(questions.read_questions, questions.ANY_EXAM)),
    "invalsi": _EXAM(items=partial(questions.read_questions, questions.INVALSI)),
    "olimpiadi": _EXAM(items=partial(questions.read_questions, questions.OLIMPIADI)),
    "ami": Reader(table=ami.read_ami),
    "gxg": Reader(table=gxg.read_gxg),
    "sentipolc": Reader(table=sentipolc.read_any),
    **PREPARING,
}
