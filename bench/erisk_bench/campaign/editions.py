"""The campaigns, their tasks and their endpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import Task

from ..evaluation.predictions import WIRE_SHARE_LABELS
from ..metrics import SPEED_CONSTANTS

_TRIAL_SPEED_CONSTANTS = {"2023.task1": 0.0292, "2023.task2": 0.0179}
_STANCES = ("suffer+in favour", "suffer+against", "suffer+other", "control")
_DISORDERS = ("none", "depression", "anxiety")
_TYPES = ("betting", "onlinegaming", "trading", "lootboxes")


@dataclass(frozen=True)
class Subtask:
    """The target of one POST. `source` is the task whose GET returns its messages."""

    name: str
    source: str
    task: Task
    labels: tuple[str, ...] = ("risk",)
    extra: Literal["contexts", "types"] | None = None


@dataclass(frozen=True)
class Edition:
    name: str
    feed: Literal["messages", "writings", "discussions"]
    subtasks: tuple[Subtask, ...]
    runs: range  # the permitted run counts
    requires_country: bool = False
    requires_all_subtasks: bool = False

    @property
    def is_erisk(self) -> bool:
        return self.feed != "messages"

    @property
    def first_round(self) -> int:
        """The number of the first round in the protocol. Internal round numbers start at 1."""
        return 0 if self.is_erisk else 1


_BINARY, _REGRESSION = Task("binary"), Task("regression")
_2023 = (
    Subtask("1a", "1", _BINARY),
    Subtask("1b", "1", _REGRESSION),
    Subtask("2a", "2", _BINARY),
    Subtask("2b", "2", _REGRESSION),
    Subtask("2c", "2", Task("multiclass", "control"), _STANCES),
    Subtask("2d", "2", Task("shares", "control"), WIRE_SHARE_LABELS),
    Subtask("3a", "3", _BINARY),
    Subtask("3b", "3", _REGRESSION),
)
_2024 = (
    Subtask("1", "1", Task("multiclass", "none"), _DISORDERS),
    Subtask("2", "2", Task("multiclass", "none"), _DISORDERS, "contexts"),
    Subtask("3", "3", _BINARY),
)
_2025 = (Subtask("1", "1", _BINARY), Subtask("2", "1", Task("multiclass"), _TYPES, "types"))
_ERISK = (Subtask("1", "1", _BINARY),)

EDITIONS = {
    edition.name: edition
    for edition in (
        Edition("mentalriskes-2023", "messages", _2023, range(1, 4)),
        Edition("mentalriskes-2024", "messages", _2024, range(3, 4), requires_country=True),
        Edition("mentalriskes-2025", "messages", _2025, range(3, 4), requires_country=True, requires_all_subtasks=True),
        Edition("erisk", "writings", _ERISK, range(1, 6), requires_all_subtasks=True),
        Edition("erisk-discussions", "discussions", _ERISK, range(1, 6), requires_all_subtasks=True),
    )
}


@dataclass(frozen=True)
class Entry:
    """Subtasks that share one sequence of rounds. Paths contain a `{token}` placeholder."""

    edition: Edition
    subtasks: tuple[Subtask, ...]
    runs: int
    trial: bool = False

    @property
    def submissions(self) -> list[tuple[Subtask, int]]:
        """The POSTs of one round, in submission order."""
        return [(subtask, run) for run in range(self.runs) for subtask in self.subtasks]

    @property
    def speed_constant(self) -> float | None:
        """The official scorer's p, where it is known."""
        year = self.edition.name.removeprefix("mentalriskes-")
        key = "erisk" if self.edition.is_erisk else f"{year}.task{self.subtasks[0].source}"
        return (SPEED_CONSTANTS | (_TRIAL_SPEED_CONSTANTS if self.trial else {})).get(key)

    @property
    def fetch_path(self) -> str:
        return self._build_path(self.subtasks[0].source, f"get{self.edition.feed}")

    def get_submit_path(self, subtask: Subtask, run: int) -> str:
        return f"{self._build_path(subtask.name, 'submit')}/{run}"

    def _build_path(self, task: str, action: str) -> str:
        prefix = "" if self.edition.is_erisk else f"/task{task}"
        return f"{prefix}/{action}{'_trial' if self.trial else ''}/{{token}}"


def build_entry(campaign: str, tasks: Sequence[str], runs: int | None, trial: bool) -> Entry:
    """`runs` defaults to the minimum that the campaign accepts."""
    edition = EDITIONS[campaign]
    known = [subtask.name for subtask in edition.subtasks]
    names = {task.removeprefix("task") for task in tasks}
    if names - set(known) or not (names or edition.requires_all_subtasks):
        raise InputError(f"choose --task among those of {campaign}: {', '.join(known)}")
    subtasks = tuple(subtask for subtask in edition.subtasks if subtask.name in names or edition.requires_all_subtasks)
    if len({subtask.source for subtask in subtasks}) > 1:
        raise InputError(f"tasks {' and '.join(sorted(names))} have separate rounds: run one command for each")
    runs = edition.runs[0] if runs is None else runs
    if runs not in edition.runs:
        run_limits = f"1 to {edition.runs[-1]}" if len(edition.runs) > 1 else f"exactly {edition.runs[0]}"
        raise InputError(f"{campaign} takes {run_limits} runs, not {runs}")
    if trial and edition.is_erisk:
        raise InputError("eRisk has no --trial: its practice server has a URL of its own")
    return Entry(edition, subtasks, runs, trial)
