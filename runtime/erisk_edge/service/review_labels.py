"""Moderators' verdicts as labels for `train`."""

from collections.abc import Iterable, Sequence

from ..results import PHRASE_RISK, Alert, SubjectExport

NO_RISK = ("none",)

Label = tuple[str, ...]


def derive_label(alerts: Sequence[Alert]) -> Label | None:
    """Return the risks ever confirmed, or None if an alert for another risk is open."""
    if any(alert.risk == PHRASE_RISK and alert.status != "dismissed" for alert in alerts):
        alerts = [alert for alert in alerts if alert.risk != PHRASE_RISK]  # it names no risk that a model can learn
        if not any(alert.status == "confirmed" for alert in alerts):
            return None
    confirmed = {alert.risk for alert in alerts if alert.status == "confirmed"}
    if any(alert.status == "open" and alert.risk not in confirmed for alert in alerts):
        return None
    return tuple(sorted(confirmed)) or NO_RISK


def derive_labels(exports: Iterable[SubjectExport], unalerted: bool) -> dict[str, Label]:
    """Return labels by subject. Subjects without alerts were not reviewed: they count only with `unalerted`."""
    return {
        export.subject: label
        for export in exports
        if (export.alerts or unalerted) and (label := derive_label(export.alerts))
    }
