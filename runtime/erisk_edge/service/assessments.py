"""Builds result types from stored subjects."""

from collections.abc import Collection
from datetime import UTC, datetime

from msgspec.structs import replace

from ..inference.bundle import Manifest
from ..results import Alert, Assessment, History, SubjectExport
from ..stores import Store
from ..stores.base import create_subject
from ..subject import OldScores, Subject
from .consent import load_consents
from .policy import rank_contributions

STALE_MESSAGE_COUNT = 50


class AssessmentBuilder:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._risks = [risk.name for risk in manifest.risks]
        self._contexts = list(manifest.contexts)

    def assess_subject(self, subject_id: str, subject: Subject, message_id: str | None = None) -> Assessment:
        scores = iter(subject.scores)
        risks = dict(zip(self._risks, scores))  # noqa: B905 (the other columns follow)
        contexts = dict(zip(self._contexts, scores))  # noqa: B905
        assessment = Assessment(subject_id, subject.messages_seen, risks, contexts, [], message_id)
        if (old := subject.old_scores) is not None:
            scored_count = subject.messages_seen - subject.restarted_at
            if scored_count < STALE_MESSAGE_COUNT:
                assessment.stale_risks = dict(old.risks)
            if scored_count == 0:
                assessment.risks, assessment.contexts, assessment.stale = dict(old.risks), dict(old.contexts), True
        return assessment

    def _split_history(self, subject: Subject) -> dict[str, bytes]:
        return {risk: subject.history[index :: len(self._risks)] for index, risk in enumerate(self._risks)}

    def build_export(self, subject_id: str, subject: Subject, alerts: list[Alert]) -> SubjectExport:
        assessment = self.assess_subject(subject_id, subject)
        open_alerts = [alert for alert in alerts if alert.status == "open"]
        assessment.alerts = sorted(open_alerts, key=lambda alert: alert.urgency != "imminent")
        assessment.display_name, assessment.damaged = subject.display_name, subject.damaged
        if len(subject.scores) == self.manifest.score_count:
            assessment.suicide_level = self.manifest.get_suicide_level(subject.scores)
        series = {risk: [byte / 100 for byte in column] for risk, column in self._split_history(subject).items()}
        first = subject.messages_seen - max(map(len, series.values()), default=0) + 1
        history = History(first, series, max(0, subject.restarted_at - first + 1))
        movers = {risk: rank_contributions(subject, risk) for risk in self._risks}
        last_seen = datetime.fromtimestamp(subject.last_seen, UTC)
        return SubjectExport(subject_id, last_seen, assessment, alerts, history, movers)

    def migrate_subject(self, subject: Subject, old_builder: AssessmentBuilder) -> Subject:
        """Convert `subject` from the model of `old_builder` to this one, resetting its state."""
        last = old_builder.assess_subject("", subject)
        risks = last.stale_risks or {}  # two switches in a row must not hide a risk either
        risks |= {name: max(score, risks.get(name, score)) for name, score in last.risks.items()}
        columns, history, movers = old_builder._split_history(subject), b"", {}
        if columns and columns.keys() <= set(self._risks):
            zeros = bytes(len(subject.history))
            rows = zip(*(columns.get(risk, zeros) for risk in self._risks), strict=False)
            history, movers = b"".join(map(bytes, rows)), subject.movers
        blank = create_subject(self.manifest)
        subject = replace(subject, state=blank.state, scores=blank.scores, history=history, movers=movers, signs=b"")
        subject.alerted, subject.reviewed, subject.review_points = {}, {}, {}
        subject.restarted_at, subject.old_scores = subject.messages_seen, OldScores(risks, last.contexts)
        return subject


def export_subjects(store: Store, subject_ids: Collection[str]) -> list[SubjectExport]:
    with store.begin_read_transaction():
        builder, subjects = AssessmentBuilder(store.manifest), store.load_subjects(subject_ids)
        alerts: dict[str, list[Alert]] = {subject_id: [] for subject_id in subjects}
        for alert in store.get_subject_alerts(subjects):
            alerts[alert.subject].append(alert)
        consents = load_consents(store, subjects)
    exports = (builder.build_export(key, subject, alerts[key]) for key, subject in subjects.items())
    return [replace(export, consent=consents.get(export.subject)) for export in exports]
