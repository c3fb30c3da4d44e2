import csv

import pytest
from scripted import evaluated


@pytest.fixture
def table(tmp_path):
    def write(rows, name="data.csv"):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return tmp_path / name

    return write


@pytest.fixture
def audited(tmp_path):
    def run(suite, task, data, model, **options):
        return suite.assess(evaluated(suite, task, data, model, tmp_path / "run", **options))

    return run
