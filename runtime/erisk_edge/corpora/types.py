"""Subjects with their gold labels, independent of the file layout."""

from dataclasses import dataclass, field

from ..inference.bundle import Task
from ..messages import Message


@dataclass(frozen=True)
class LabelledSubject:
    id: str
    messages: list[Message]  # in scoring order
    targets: tuple[float, ...]  # one for each of the corpus's labels
    contexts: tuple[int, ...] = ()  # 0 or 1 for each of the corpus's contexts


@dataclass(frozen=True)
class Corpus:
    """`labels` name the target columns, by the task's kind:

    binary      one, 0 or 1
    regression  one, from 0 to 1
    multiclass  one for each class, the negative one included, with a single 1
    shares      as multiclass, but any values that add up to 1
    multilabel  one for each risk, each 0 or 1
    """

    task: Task
    labels: list[str]
    subjects: list[LabelledSubject]
    contexts: list[str] = field(default_factory=list)
    from_erisk: bool = False  # eRisk has its own speed constant

    def is_positive(self, subject: LabelledSubject) -> bool:
        """Return whether an alert on `subject` is a true positive."""
        if self.task.kind in ("multiclass", "shares"):
            return self.labels[subject.targets.index(max(subject.targets))] != self.task.negative
        return max(subject.targets) >= 0.5
