"""Audits of a score: option order, wording and contamination. Each makes a task from a task."""

from typing import Any

from pagella.audits import contamination, order, wording
from pagella.core.task import Suite

SUITES: tuple[Suite[Any, Any], ...] = (order.SUITE, wording.SUITE, contamination.SUITE)
