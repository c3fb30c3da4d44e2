"""Audits of a score: order, wording, contamination and pictures. Each makes a task from a task."""

from pagella.audits import contamination, order, pictures, wording
from pagella.audits.audit import Audit
from pagella.core.plan import AuditName

AUDITS: dict[AuditName, Audit] = {
    "order": order.AUDIT,
    "wording": wording.AUDIT,
    "contamination": contamination.AUDIT,
    "pictures": pictures.AUDIT,
}
