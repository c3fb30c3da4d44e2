"""Exams: Invalsi MATE, Invalsi ITA, Olimpiadi MATE (Puccetti et al. 2024), and a user's own."""

from pathlib import Path

from pagella.core.task import Suite, TaskInfo
from pagella.exams.assessment import assess
from pagella.exams.benchmarks import BENCHMARKS
from pagella.exams.prompts import plan
from pagella.exams.selection import read
from pagella.exams.settings import ExamSettings
from pagella.exams.submissions import imported

__all__ = ["SAMPLE", "SAMPLE_OPTIONS", "SUITE"]

# Model-written and model-labelled: scores on it are not comparable with the benchmarks'.
SAMPLE = Path(__file__).with_name("sample.csv")
SAMPLE_OPTIONS = {"by": ("materia",)}

SUITE = Suite(
    name="exams",
    tasks={
        name: TaskInfo(each.title, each.size, each.origin or "your own file", each.area)
        for name, each in BENCHMARKS.items()
    },
    settings=ExamSettings,
    read=read,
    plan=plan,
    assess=assess,
    imported=imported,
    imported_options={"method": "written"},
    groups={"invalsi": [name for name, each in BENCHMARKS.items() if each.origin]},
)
