"""EVALITA's shared tasks, and a user's own texts, classified by prompting with no training."""

from pathlib import Path

from pagella.core.downloads import Download
from pagella.core.task import Suite, TaskInfo
from pagella.evalita.assessment import assess
from pagella.evalita.prompts import plan
from pagella.evalita.settings import EvalitaSettings
from pagella.evalita.submissions import imported, submission
from pagella.evalita.tasks import TASKS, SharedTask
from pagella.evalita.texts import read

__all__ = ["SAMPLE", "SAMPLE_OPTIONS", "SUITE", "submission"]

# Model-written and model-labelled.
SAMPLE = Path(__file__).with_name("sample.csv")
SAMPLE_OPTIONS = {
    "template": "{text} Si parla di {mask}.",
    "label": ("sport", "musica", "cucina"),
}


def _info(task: SharedTask) -> TaskInfo:
    if isinstance(task.origin, Download):
        origin = f"downloaded from github.com/{task.origin.repository}"
    else:
        origin = f"on request at {task.origin}" if task.origin else "your own file"
    return TaskInfo(task.title, task.size, origin, "classification")


SUITE = Suite(
    name="evalita",
    tasks={name: _info(task) for name, task in TASKS.items()},
    settings=EvalitaSettings,
    read=read,
    plan=plan,
    assess=assess,
    imported=imported,
    groups={
        "evalita": [name for name, task in TASKS.items() if task.files],
        "gxg": [name for name in TASKS if name.startswith("gxg-")],
    },
)
