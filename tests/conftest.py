import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real benchmark files and of values that other tools computed on them."""
    folder = os.environ.get("PAGELLA_REFERENCE_DIR")
    if not folder:
        pytest.skip("PAGELLA_REFERENCE_DIR is not set")
    return Path(folder).resolve()
