"""Opens and updates the alerts of a batch of messages."""

import secrets
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from ..inference.bundle import SUICIDE_LEVELS
from ..messages import Message, replace_surrogates
from ..results import PHRASE_RISK, Alert, Assessment, Evidence, ScoreContribution, Urgency
from ..stores import Store

MAX_NOTE_LENGTH = 10_000
MAX_EVIDENCE_COUNT = 5
MAX_FOLLOW_UP_COUNT = 20
_MAX_FOLLOW_UP_LENGTH = 4096  # every later message rewrites the alert's record
_RISKS_WITHOUT_LEVEL = ("third_party", PHRASE_RISK)  # a suicide level describes the writer's own risk


class AlertNotifier(Protocol):
    def enqueue_alert(self, alert: Alert, opened: bool) -> None: ...

    def wake(self) -> None: ...


class AlertEvent(NamedTuple):
    """One threshold crossing or phrase match, which opens or updates an alert."""

    risk: str
    is_acute: bool
    score: float
    contributions: list[ScoreContribution]


class ScoredMessage(NamedTuple):
    message: Message
    assessment: Assessment
    display_name: str | None
    events: list[AlertEvent]


def _apply_event(previous: Alert | None, scored: ScoredMessage, event: AlertEvent, time: datetime) -> Alert:
    message, position = scored.message, scored.assessment.messages_seen
    alert = previous or Alert(secrets.token_hex(12), message.subject, event.risk, 0, 0, [], time, time, raise_count=0)
    urgency: Urgency = alert.urgency
    level = alert.suicide_level
    if event.is_acute:
        message_level = None if event.risk in _RISKS_WITHOUT_LEVEL else scored.assessment.suicide_level
        level = max(filter(None, (level, message_level)), key=SUICIDE_LEVELS.index, default=None)
        urgency = "imminent" if "imminent" in (level, urgency) else "acute"
    return replace(
        alert,
        score=event.score,
        position=position,
        messages=event.contributions,
        updated=time,
        urgency=urgency,
        suicide_level=level,
        version=position,
        raise_count=alert.raise_count + 1,
        display_name=scored.display_name,
        url=message.url,
    )


def _build_evidence(scored: ScoredMessage, time: datetime, is_follow_up: bool) -> Evidence:
    message, assessment = scored.message, scored.assessment
    text = replace_surrogates(message.text)
    if is_follow_up and len(text) > _MAX_FOLLOW_UP_LENGTH:
        text = f"{text[: _MAX_FOLLOW_UP_LENGTH // 2]} […] {text[-_MAX_FOLLOW_UP_LENGTH // 2 :]}"
    mentions = [] if is_follow_up else [*assessment.mentions]
    return Evidence(assessment.messages_seen, message.message_id, text, assessment.voice, mentions, time, message.url)


def raise_alerts(store: Store, batch: list[ScoredMessage], keep_evidence: bool, notifier: AlertNotifier | None) -> None:
    """Apply each event to the open alert for its risk, or to a new one, and append the alert to the assessment.

    `notifier` is None for an import, whose messages never change an alert that a later message has raised.
    """
    open_alerts: dict[str, dict[str, Alert]] = defaultdict(dict)
    for alert in store.get_subject_alerts({scored.message.subject for scored in batch}, "open"):
        open_alerts[alert.subject][alert.risk] = alert
    changed, notifications = {}, []
    for scored in batch:
        alerts, time = open_alerts[scored.message.subject], scored.message.time or datetime.now(UTC)
        for event in scored.events:
            if (previous := alerts.get(event.risk)) and notifier is None and time < previous.updated:
                continue
            alert = _apply_event(previous, scored, event, time)
            if keep_evidence:
                evidence = [*alert.evidence, _build_evidence(scored, time, is_follow_up=False)]
                alert = replace(alert, evidence=evidence[-MAX_EVIDENCE_COUNT:])
            alerts[event.risk] = changed[alert.id] = alert
            notifications.append((alert, previous is None))
            # The assessment goes to the sender of the message, who must not see the moderators' work.
            scored.assessment.alerts.append(replace(alert, reviews=[], follow_ups=[], taken_by=None, taken_at=None))
        for risk in alerts.keys() - {event.risk for event in scored.events} if keep_evidence and notifier else ():
            follow_ups = [*alerts[risk].follow_ups, _build_evidence(scored, time, is_follow_up=True)]
            alerts[risk] = changed[alerts[risk].id] = replace(
                alerts[risk], follow_ups=follow_ups[-MAX_FOLLOW_UP_COUNT:]
            )
    if changed:
        store.save_alerts(changed.values())
    if notifier:
        for alert, opened in notifications:
            notifier.enqueue_alert(alert, opened)
