"""The state and the scores of a campaign over a local corpus."""

from collections.abc import Mapping
from typing import Any

from erisk_edge.corpora.types import Corpus
from erisk_edge.errors import InputError

from ..evaluation import evaluate_predictions
from ..evaluation.predictions import Prediction
from .editions import Entry, Subtask
from .emissions import Emissions
from .rounds import build_round_record
from .submissions import parse_erisk_submission, parse_mentalriskes_submission

_Run = tuple[Subtask, int]


def _check_task_matches(corpus: Corpus, subtask: Subtask) -> None:
    def format_task(kind: str, labels: Any) -> str:
        return f"{kind} ({', '.join(labels)})" if len(labels) > 1 else kind

    if corpus.task != subtask.task or (len(subtask.labels) > 1 and set(corpus.labels) - set(subtask.labels)):
        raise InputError(
            f"task {subtask.name} is {format_task(subtask.task.kind, subtask.labels)}, but the gold labels are "
            f"{format_task(corpus.task.kind, corpus.labels)}: see --gold, --task-gold and --positive"
        )


class PracticeCampaign:
    """`corpora` maps each subtask name to a corpus with the same messages and that subtask's gold labels."""

    def __init__(self, entry: Entry, corpora: Mapping[str, Corpus]) -> None:
        for subtask in entry.subtasks:
            _check_task_matches(corpora[subtask.name], subtask)
        self.entry = entry
        self._corpora = corpora
        self._messages = {subject.id: subject.messages for subject in corpora[entry.subtasks[0].name].subjects}
        self.round_count = max(map(len, self._messages.values()))
        self._round = 1
        self._fetched = False
        self._submitted_runs: set[_Run] = set()
        self._histories: dict[_Run, dict[str, list[Prediction]]] = {run: {} for run in entry.submissions}
        self._emissions: dict[_Run, Emissions] = {}

    @property
    def finished(self) -> bool:
        return self._round > self.round_count

    def fetch_round(self) -> list[dict[str, Any]]:
        self._fetched = True
        round_, count = self._round, len(self._messages)
        return [
            build_round_record(self.entry.edition, round_, messages[round_ - 1], (round_ - 1) * count + serial, serial)
            for serial, messages in enumerate(self._messages.values(), 1)
            if round_ <= len(messages)
        ]

    def submit_run(self, subtask: Subtask, run: int, body: bytes) -> None:
        """Store the submission atomically. Raise InputError if it is invalid."""
        if self.finished:
            raise InputError("the campaign is over")
        if not self._fetched:
            raise InputError("GET the round before submitting predictions")
        if (subtask, run) in self._submitted_runs:
            raise InputError(f"run {run} was already submitted for this round")
        edition, emissions = self.entry.edition, dict[str, Any]()
        if edition.is_erisk:
            predictions = parse_erisk_submission(body, self._round)
        else:
            predictions, emissions = parse_mentalriskes_submission(
                edition, subtask, self._corpora[subtask.name], body, self._round
            )
        active = {subject for subject, messages in self._messages.items() if self._round <= len(messages)}
        submitted = {item.subject for item in predictions}
        for problem, subjects in (
            ("unknown subjects", submitted - set(self._messages)),
            ("missing subjects", (set(self._messages) if edition.is_erisk else active) - submitted),
        ):
            if subjects:
                raise InputError(f"{problem} ({len(subjects)}): {', '.join(map(repr, sorted(subjects)[:5]))}")

        for item in predictions:
            history = self._histories[subtask, run].setdefault(item.subject, [])
            # eRisk repeats finished subjects for up to thousands of rounds.
            if item.subject in active or (item.label, item.score) != (history[-1].label, history[-1].score):
                history.append(item)
        self._emissions[subtask, run] = emissions
        self._submitted_runs.add((subtask, run))
        if len(self._submitted_runs) == len(self._histories):
            self._round, self._fetched, self._submitted_runs = self._round + 1, False, set()

    def compute_scores(self, p: float | None) -> list[dict[str, Any]]:
        results = []
        for (subtask, run), histories in self._histories.items():
            predictions = (item for history in histories.values() for item in history)
            metrics = evaluate_predictions(self._corpora[subtask.name], predictions, p=p).metrics
            # Official clients send NaN for a missing GPU, which is invalid JSON.
            emissions = {key: None if value != value else value for key, value in self._emissions[subtask, run].items()}
            results.append({"task": subtask.name, "run": run, "metrics": metrics, "emissions": emissions})
        return results
