"""Thresholds, hysteresis and the attribution of a score to messages."""

import time

from ..inference.bundle import Manifest, Risk
from ..messages import Message
from ..results import ScoreContribution
from ..subject import HISTORY_LENGTH, Subject

MAX_CONTRIBUTIONS = 3
# A reviewed risk that stays above its threshold is raised again by a sign that comes after either interval.
RERAISE_MESSAGE_COUNT = 100
RERAISE_SECONDS = 7 * 24 * 3600
_MIN_SIGN_SCORE = 0.1  # the trigger of a message scored without history
_MIN_RISE = 0.03
_DECAY = 0.95
_MIN_INCREASE = 0.05


def rank_contributions(subject: Subject, risk: str) -> list[ScoreContribution]:
    """Return the messages that increased `risk` most, weighted by exponential decay."""

    def compute_weight(item: ScoreContribution) -> float:
        return item.rise * _DECAY ** (subject.messages_seen - item.position)

    ranked = sorted(subject.movers.get(risk, ()), key=compute_weight, reverse=True)
    latest = subject.messages_seen
    return [item for item in ranked if compute_weight(item) >= _MIN_RISE or item.position == latest][:MAX_CONTRIBUTIONS]


def _can_raise_alert(subject: Subject, risk: Risk, score: float, message: Message, is_sign: bool) -> bool:
    if subject.messages_seen - subject.restarted_at < risk.min_messages:
        return False
    if risk.acute or risk.name not in subject.alerted:
        return True
    if (reviewed := subject.reviewed.get(risk.name)) is None:
        return False
    if score - reviewed >= max((1 - reviewed) / 2, _MIN_INCREASE):  # halfway from the reviewed score to 1
        return True
    position, review_time = subject.review_points.get(risk.name, (0, 0))
    elapsed_seconds = (message.time.timestamp() if message.time else time.time()) - review_time
    return is_sign and (subject.messages_seen - position >= RERAISE_MESSAGE_COUNT or elapsed_seconds >= RERAISE_SECONDS)


def _remove_risk(scores: dict[str, float], risk: str) -> dict[str, float]:
    return {name: score for name, score in scores.items() if name != risk}


def record_review(subject: Subject, manifest: Manifest, risk: str, saw_latest_score: bool) -> None:
    """Record the score of `risk` that the reviewer saw, which is the baseline for the next alert."""
    if (baseline := subject.alerted.get(risk)) is None:
        return
    if saw_latest_score:
        scores = dict(zip((other.name for other in manifest.risks), subject.scores, strict=False))
        baseline = max(baseline, scores.get(risk, 0))
    subject.reviewed = subject.reviewed | {risk: baseline}
    subject.review_points = subject.review_points | {risk: (subject.messages_seen, time.time())}


class Policy:
    def __init__(self, manifest: Manifest) -> None:
        risk_count = len(manifest.risks)  # the triggers are the last columns
        self._columns = [(risk, index, index - risk_count) for index, risk in enumerate(manifest.risks)]
        self._older_history = slice(-(HISTORY_LENGTH - 1) * risk_count, None)

    def apply_scores(
        self, subject: Subject, scores: list[float], message: Message, standalone_scores: list[float] | None
    ) -> list[tuple[Risk, float]]:
        """Advance `subject` by one message. Return each risk that alerts, with its score.

        `standalone_scores` are those of `message` without history. They matter only if `subject.reviewed` has entries.
        """
        previous, subject.scores = subject.scores, scores
        subject.messages_seen += 1
        raised, hundredths = [], []
        for risk, score_index, trigger_index in self._columns:
            score, trigger = scores[score_index], scores[trigger_index]
            hundredths.append(round(score * 100))
            rise, alerts = score - previous[score_index], False
            if trigger >= risk.threshold:
                standalone_trigger = standalone_scores[trigger_index] if standalone_scores else 0
                is_sign = rise >= _MIN_RISE or standalone_trigger >= _MIN_SIGN_SCORE
                alerts = _can_raise_alert(subject, risk, score, message, is_sign)
            elif trigger < risk.rearm and risk.name in subject.alerted:
                subject.alerted = _remove_risk(subject.alerted, risk.name)
                subject.reviewed = _remove_risk(subject.reviewed, risk.name)
            if alerts:
                raised.append((risk, score))
                if risk.acute:  # attribute the alert to this message even if the score is saturated
                    rise = trigger
                else:
                    if risk.name in subject.reviewed:
                        rise = max(rise, _MIN_RISE)  # so that the alert names this message
                        subject.reviewed = _remove_risk(subject.reviewed, risk.name)
                    subject.alerted = subject.alerted | {risk.name: score}
            if rise >= _MIN_RISE or (alerts and rise > 0):
                item = ScoreContribution(subject.messages_seen, message.message_id, round(rise, 3), message.url)
                subject.movers = subject.movers | {risk.name: [*rank_contributions(subject, risk.name), item]}
        subject.history = subject.history[self._older_history] + bytes(hundredths)
        return raised
