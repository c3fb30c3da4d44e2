"""Audits of a score. Each module has `read`, `plan` and `result`, and makes a task from a task."""

from typing import Any

from pagella.audits import contamination, order, pictures, wording

AUDITS: dict[str, Any] = {
    "order": order,
    "wording": wording,
    "contamination": contamination,
    "pictures": pictures,
}
