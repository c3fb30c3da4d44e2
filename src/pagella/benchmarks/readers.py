"""The readers that a task file can name as its `prepare`."""

from pagella.benchmarks.evalita.ami import read_ami
from pagella.benchmarks.evalita.gxg import read_gxg
from pagella.benchmarks.evalita.sentipolc import read_test_or_table
from pagella.benchmarks.invalsi.questions import EXAM_READERS
from pagella.benchmarks.maths.mmlu_prox import read_mmlu_prox
from pagella.benchmarks.maths.polymath import read_polymath
from pagella.benchmarks.preparing import PREPARING_READERS
from pagella.task.layout import Reader

READERS = {
    "": Reader(),
    **EXAM_READERS,
    "ami": Reader(read_ami),
    "gxg": Reader(read_gxg),
    "sentipolc": Reader(read_test_or_table),
    "mmlu-prox": Reader(read_mmlu_prox),
    "polymath": Reader(read_polymath),
    **PREPARING_READERS,
}
