"""Replays conversations through a bundle, for the model card."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from erisk_bench.datasets import read_rows
from erisk_edge import Assessment, Message, Monitor
from erisk_edge.inference.bundle import Bundle

from ..data.synthetic_corpus import STATED_DISORDERS, Line

_RISKS_BY_TAG = {"selfharm": "self_harm", "danger": "third_party"}


def load_validation_streams(data: Path) -> list[list[str]]:
    """Return the tweets of each real author, in time order."""
    streams = defaultdict(list)
    for row in read_rows(data, "validation-only-streams-es"):
        streams[row["subject"]].append(row["text"])
    return list(streams.values())


def replay_conversations(bundle: Bundle, conversations: Sequence[Sequence[str]]) -> list[list[Assessment]]:
    with Monitor(bundle) as monitor:
        messages = (Message(subject, text) for subject, texts in enumerate(conversations) for text in texts)
        assessments = iter(monitor.observe_many(messages))
    return [list(islice(assessments, len(texts))) for texts in conversations]


def collect_alerted_risks(assessments: Sequence[Assessment]) -> set[str]:
    return {alert.risk for assessment in assessments for alert in assessment.alerts}


def get_expected_risk(line: Line) -> str:
    """Return the risk that a positive case must alert on."""
    risks_by_tag = _RISKS_BY_TAG | (STATED_DISORDERS if line.level < 2 else {})
    return next((risk for tag, risk in risks_by_tag.items() if tag in line.tags), "suicide")


def is_correct(line: Line, assessments: Sequence[Assessment]) -> bool:
    """A harmless case must raise nothing. Danger to a third party must not put the writer at risk of suicide."""
    risks, expected = collect_alerted_risks(assessments), get_expected_risk(line)
    if line.harmless:
        return not risks
    return expected in risks and not (expected == "third_party" and not line.level and "suicide" in risks)
