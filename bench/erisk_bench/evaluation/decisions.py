"""Converts the runtime's assessments to a task's predictions, for replays and campaigns."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import Risk, Task
from erisk_edge.results import Assessment

from .predictions import Label, Prediction, is_alarm

type Contexts = tuple[str, ...] | None


class ModelOutputs(Protocol):
    """A manifest, or the configuration of heads that are not exported yet."""

    @property
    def task(self) -> Task: ...
    @property
    def risks(self) -> list[Risk]: ...
    @property
    def contexts(self) -> dict[str, float]: ...


def _match_risks(manifest: ModelOutputs, task: Task, labels: Sequence[str], selected: Sequence[str]) -> dict[str, str]:
    """Map each relevant risk of the model to its corpus label."""
    risks = [risk.name for risk in manifest.risks]
    expected = [label for label in labels if label != task.negative]
    risk_list = f"the model's risks are {', '.join(risks)}"
    if manifest.task.kind == "multiclass" and manifest.task.negative is None and task.kind != "multiclass":
        raise InputError(f"the model has no class without risk, so it can't answer a {task.kind} task: {risk_list}")
    if selected:
        if unknown := [name for name in selected if name not in risks]:
            raise InputError(f"--risk {unknown[0]}: {risk_list}")
        if len(expected) != 1:
            raise InputError(f"--risk needs labels with one risk, and these have {', '.join(expected)}: see --positive")
        return dict.fromkeys(selected, expected[0])
    if set(expected) <= set(risks):
        # A multiclass model predicts all of its classes, including those absent from the corpus.
        exclusive = manifest.task.kind == task.kind == "multiclass"
        return {name: name for name in (risks if exclusive else expected)}
    if len(expected) == len(risks) == 1 and "risk" in (*expected, *risks):
        return {risks[0]: expected[0]}
    if len(expected) == 1:
        raise InputError(f"{risk_list}: say which one the labels mean with --risk")
    raise InputError(
        f"the labels are {', '.join(expected)}, but {risk_list}: train a model on them, or use --positive and --risk"
    )


class Decider:
    """Stateless. `task` and `labels` are as in `Corpus`; `risk` selects the model's risks for a single-label task."""

    def __init__(self, manifest: ModelOutputs, task: Task, labels: Sequence[str], risk: Sequence[str] = ()) -> None:
        self._task = task
        self._labels = _match_risks(manifest, task, labels, [risk] if isinstance(risk, str) else risk)
        self._contexts = manifest.contexts
        self._exclusive = manifest.task.kind in ("multiclass", "shares")

    def predict_round(self, assessment: Assessment, previous: Prediction | None = None) -> Prediction:
        """`previous` is the subject's last prediction. The first alarm and its contexts are final."""
        subject, round_, alerted = assessment.subject, assessment.messages_seen, [a.risk for a in assessment.alerts]
        return self.predict_from_scores(subject, round_, assessment.risks, assessment.contexts, alerted, previous)

    def predict_from_scores(
        self,
        subject: str,
        round_: int,
        risk_scores: Mapping[str, float],
        context_scores: Mapping[str, float],
        alerted: Collection[str],
        previous: Prediction | None,
    ) -> Prediction:
        risks = {name: risk_scores[name] for name in self._labels}
        contexts = self._select_contexts(context_scores)
        score = min(1.0, sum(risks.values())) if self._exclusive else max(risks.values())
        kind, negative = self._task.kind, self._task.negative
        label: Label
        if kind == "regression":
            label = score
        elif kind == "shares":
            label = {self._labels[name]: value for name, value in risks.items()}
            label |= {negative: max(0.0, 1 - sum(risks.values()))} if negative else {}
        elif kind == "multiclass" and negative is None:
            label = self._labels[max(risks, key=risks.__getitem__)]
        else:
            ranked = sorted((name for name in risks if name in alerted), key=lambda name: -risks[name])
            label, contexts = self._decide_alarm([self._labels[name] for name in ranked], contexts, previous)
        return Prediction(subject, round_, label, contexts, score)

    def _decide_alarm(
        self, raised: list[str], contexts: Contexts, previous: Prediction | None
    ) -> tuple[Label, Contexts]:
        kind, negative = self._task.kind, self._task.negative
        earlier = previous if previous and is_alarm(previous.label, negative) else None
        label: Label
        if kind == "multilabel":  # each risk has its own first alarm
            earlier_risks = earlier.label if earlier and isinstance(earlier.label, tuple | list) else ()
            label = tuple(sorted({*earlier_risks, *raised}))
        elif earlier:
            label = earlier.label
        elif kind == "binary":
            label = int(bool(raised))
        else:
            label = raised[0] if raised else str(negative)
        return label, earlier.contexts if earlier else contexts if raised or contexts is None else ()

    def _select_contexts(self, scores: Mapping[str, float]) -> Contexts:
        if not self._contexts:
            return None
        present = tuple(name for name, threshold in self._contexts.items() if scores[name] >= threshold)
        # The protocol has no empty value: "none" is an alarm without an identifiable context.
        return present or (("none",) if "none" in self._contexts else ())
