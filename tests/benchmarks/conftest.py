import shutil
from pathlib import Path

import pytest

ROWS = Path(__file__).with_name("rows")


@pytest.fixture(scope="session")
def data_sets(reference, tmp_path_factory):
    """A folder with every benchmark's rows: real ones where there are any, or else our own."""
    folder = tmp_path_factory.mktemp("data-sets")
    for source in (ROWS, reference / "data/hub"):
        for file in (path for path in source.rglob("*") if path.is_file()):
            (copy := folder / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    for name in ("italic-1000.jsonl", "italic-5-shots.jsonl"):
        shutil.copyfile(reference / "data/exams" / name, folder / name)
    return folder
