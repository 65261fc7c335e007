"""Opens a system by name. Each imports only its own libraries, which count toward its startup and memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from .peers import PEERS

BASELINE, WITH_MENTIONS = "erisk-edge", "erisk-edge-mentions"
LABELS = {BASELINE: "erisk-edge", WITH_MENTIONS: "erisk-edge, reading `mentions`"} | {
    name: peer.label for name, peer in PEERS.items()
}
Record = tuple[int, str]  # a subject and a text


class System(Protocol):
    def score_one(self, subject: int, text: str) -> object: ...
    def score_many(self, records: Sequence[Record]) -> object: ...


class _MonitorSystem:
    def __init__(self, directory: Path) -> None:
        from erisk_edge import Message, Monitor

        self._monitor, self._message = Monitor(directory), Message

    def score_one(self, subject: int, text: str) -> object:
        return self._monitor.observe(subject, text)

    def score_many(self, records: Sequence[Record]) -> object:
        return self._monitor.observe_many([self._message(subject, text) for subject, text in records])


class _MentionsSystem(_MonitorSystem):
    """Mentions are computed on first access."""

    def score_one(self, subject: int, text: str) -> object:
        return list(self._monitor.observe(subject, text).mentions)

    def score_many(self, records: Sequence[Record]) -> object:
        assessments = self._monitor.observe_many([self._message(subject, text) for subject, text in records])
        return [list(assessment.mentions) for assessment in assessments]


def open_system(name: str, directory: Path) -> System:
    if name not in PEERS:
        return {BASELINE: _MonitorSystem, WITH_MENTIONS: _MentionsSystem}[name](directory)
    from .peers.linear import Classifier

    module = PEERS[name].module
    return getattr(module, "Classifier", Classifier)(module.Features(directory), directory)
