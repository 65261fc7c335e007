import time
from types import SimpleNamespace

import pytest

from erisk_edge import Message
from erisk_edge.inference.bundle import Risk
from erisk_edge.service.policy import RERAISE_MESSAGE_COUNT, RERAISE_SECONDS, Policy, rank_contributions, record_review
from erisk_edge.subject import Subject

REVIEW, REVIEW_WITHOUT_VERSION = "review", "review without version"


def apply_steps(steps, restarted_at=0, standalone_score=0.0, message_time=None, **risk_fields):
    """Return the subject and the scores that alerted."""
    manifest = SimpleNamespace(risks=[Risk("risk", threshold=0.5, rearm=0.3, **risk_fields)])
    policy, message = Policy(manifest), Message("ana", "", time=message_time)
    subject, alerted = Subject(b"", [0.0], restarted_at, restarted_at=restarted_at), []
    for step in steps:
        if isinstance(step, str):
            record_review(subject, manifest, "risk", saw_latest_score=step == REVIEW)
        else:
            alerted += [score for _, score in policy.apply_scores(subject, [step] * 2, message, [standalone_score] * 2)]
    return subject, alerted


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([0.4, 0.6, 0.7, 0.99], [0.6]),
        ([0.6, REVIEW, 0.4, 0.61, 0.79], [0.6]),  # oscillating around the threshold
        ([0.6, REVIEW, 0.2, 0.55], [0.6, 0.55]),  # fell below the lower threshold
        ([0.6, 0.2, REVIEW, 0.55], [0.6, 0.55]),
        ([0.6, REVIEW, 0.81, 0.99], [0.6, 0.81]),  # halfway to 1, once
        ([0.6, 0.9, REVIEW, 0.91, 0.96], [0.6, 0.96]),  # higher than the reviewer saw
        ([0.6, 0.9, REVIEW_WITHOUT_VERSION, 0.91, 0.96], [0.6, 0.91]),  # the reviewer may have seen only 0.6
        ([0.97, REVIEW, 1.0], [0.97]),
        ([0.6, REVIEW, 0.2, 0.55, 0.9], [0.6, 0.55]),  # an old review does not apply to a new alert
    ],
)
def test_rearming(steps, expected):
    assert apply_steps(steps)[1] == expected


@pytest.mark.parametrize(("standalone_score", "expected"), [(0.5, [0.98, 0.991]), (0.01, [0.98])])
def test_only_a_new_sign_raises_a_reviewed_risk_after_the_message_interval(standalone_score, expected):
    steps = [0.98, REVIEW, *[0.99] * (RERAISE_MESSAGE_COUNT - 1), 0.991, 0.992]
    assert apply_steps(steps, standalone_score=standalone_score)[1] == expected


@pytest.mark.parametrize(("offset", "expected"), [(60, [0.98, 0.99]), (-60, [0.98])])
def test_a_new_sign_raises_a_reviewed_risk_after_the_time_interval(offset, expected):
    message_time = time.time() + RERAISE_SECONDS + offset
    assert apply_steps([0.98, REVIEW, 0.99], standalone_score=0.5, message_time=message_time)[1] == expected


def test_an_acute_risk_alerts_every_time():
    assert apply_steps([0.6, 0.7, 0.4, REVIEW, 0.55], acute=True)[1] == [0.6, 0.7, 0.55]


@pytest.mark.parametrize("restarted_at", [0, 100])
def test_min_messages_counts_those_that_this_model_has_scored(restarted_at):
    assert apply_steps([0.6, 0.7, 0.8], restarted_at, min_messages=3)[1] == [0.8]


def test_the_largest_rises_are_named():
    subject, _ = apply_steps([0.05, 0.06, 0.4, 0.3, 0.5, 0.6])
    assert [contribution.position for contribution in rank_contributions(subject, "risk")] == [3, 5, 6]
