"""Runs a campaign to its last round, resuming from the journal."""

from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import msgspec
from tenacity import Retrying

from erisk_edge.errors import InputError

from .editions import Subtask
from .emissions import Emissions, Meter
from .journal import Journal
from .rounds import Round, parse_round
from .submissions import encode_erisk_submission, encode_mentalriskes_submission
from .team import LatestPredictions, Team, format_run_key
from .transport import CampaignError, PermanentRequestError, RetryableRequestError, Transport


class _Progress(msgspec.Struct):
    round: int = 0
    digest: str = ""
    decided: bool = False
    accepted: list[str] = []
    unconfirmed: set[str] = set()  # run keys of the POSTs that got no definite response
    emissions: Emissions = {}


@dataclass
class Client:
    team: Team
    transport: Transport
    meter: Meter | None
    state_directory: Path
    retrying: Retrying
    log: Callable[[str], None]
    join_late: bool = False
    resend: bool = False

    def run_campaign(self) -> int:
        """Return the number of the last round."""
        with ExitStack() as stack:
            self._journal = stack.enter_context(closing(Journal(self.state_directory / "journal.db")))
            self._load_journal()
            self.team.open_stores(self.state_directory, stack)
            for attempt in self.retrying:  # a retry starts with the GET: a failed POST may have advanced the round
                self._retry_state = attempt.retry_state
                with attempt:
                    while round_ := self._fetch_round():
                        self._predict_round(round_)
                        self._submit_round(round_)
        if not self._progress.round:
            raise CampaignError("the server returned no round: the campaign is over, or not open yet")
        return self._progress.round

    def _load_journal(self) -> None:
        self._progress: _Progress = self._journal.read_value("progress", _Progress, _Progress())
        self._latest: LatestPredictions = self._journal.read_value("latest", LatestPredictions, {})
        self._rejections: dict[str, str] = {}
        team, entry = self.team, self.team.entry
        setup = {"campaign": entry.edition.name, "trial": entry.trial, "models": team.models, "risk": team.risk}
        stored = self._journal.read_value("setup", dict, setup)
        if self._progress.round and stored["models"] != team.models and self._adopt_run_count(stored["models"]):
            stored["models"] = team.models
        if self._progress.round and (changed := [name for name in setup if setup[name] != stored[name]]):
            raise InputError(
                f"{self.state_directory} was created with other settings ({', '.join(changed)}): "
                "use the same settings, or another --state"
            )
        self._journal.write_values(setup=setup, progress=self._progress, latest=self._latest)
        if self.resend:
            self._progress.unconfirmed.update(self._progress.accepted)
            self._progress.accepted = []

    def _adopt_run_count(self, stored_models: dict[str, str]) -> bool:
        """Adapt the state to a corrected --runs. Return False if the tasks or an existing run's model differ."""
        models, entry = self.team.models, self.team.entry
        first_runs = {format_run_key(subtask, 0) for subtask in entry.subtasks}
        if first_runs != {key for key in stored_models if key.endswith(" 0")}:
            return False
        for subtask, run in entry.submissions:
            key = format_run_key(subtask, run)
            if stored_models.get(key, models[key]) != models[key]:
                return False
            if key not in stored_models:
                earlier_keys = (format_run_key(subtask, index) for index in range(run))
                source = next((other for other in earlier_keys if models[other] == models[key]), None)
                if source is None and self._progress.round > 1:  # this model has missed rounds
                    return False
                self._latest[key] = dict(self._latest.get(source or key, {}))
                self._progress.decided &= source is not None
        return True

    def _fetch_round(self) -> Round | None:
        entry = self.team.entry
        try:
            return parse_round(entry.edition, self.transport.get_path(entry.fetch_path))
        except InputError as error:  # such as a maintenance page
            raise RetryableRequestError(str(error)) from None

    def _predict_round(self, round_: Round) -> None:
        progress = self._progress
        if (round_.number, round_.digest) != (progress.round, progress.digest):
            self._check_round_order(round_)
            self._progress = progress = _Progress(round_.number, round_.digest, emissions=progress.emissions)
            self._journal.write_values(progress=progress)
            self._rejections.clear()
            self._retry_state.attempt_number = 1
        if not progress.decided:
            with self.meter.accumulate_cost(progress.emissions) if self.meter else nullcontext():
                self.team.predict_round(round_, self._latest)
            progress.decided = True
            self._journal.write_values(progress=progress, latest=self._latest)
            self.log(f"Round {round_.number}: {len(round_.texts)} subjects")

    def _check_round_order(self, round_: Round) -> None:
        last_round = self._progress.round
        if round_.number <= last_round:
            raise CampaignError(
                f"round {round_.number} does not follow round {last_round} in {self.state_directory}: "
                "each campaign requires another --state"
            )
        if round_.number > last_round + 1 and not self.join_late:
            raise CampaignError(
                f"the server is at round {round_.number}, but {self.state_directory} is at round {last_round}: "
                "use their --state, or skip the missed rounds with --join-late"
            )

    def _submit_round(self, round_: Round) -> None:
        entry, progress = self.team.entry, self._progress
        completed = {*progress.accepted, *self._rejections}
        pending = [submission for submission in entry.submissions if format_run_key(*submission) not in completed]
        if not pending and self._rejections:
            raise PermanentRequestError(f"round {round_.number} was refused: {'; '.join(self._rejections.values())}")
        if not pending:
            raise RetryableRequestError(
                f"the server accepted every run of round {round_.number} but has not advanced "
                "(it may expect more runs or tasks; if it lost these, use --resend)"
            )
        for subtask, run in pending:
            self._submit_run(round_, subtask, run)

    def _submit_run(self, round_: Round, subtask: Subtask, run: int) -> None:
        progress, key = self._progress, format_run_key(subtask, run)
        is_repeat = key in progress.unconfirmed
        progress.unconfirmed.add(key)
        self._journal.write_values(progress=progress)
        try:
            path = self.team.entry.get_submit_path(subtask, run)
            self.transport.post_body(path, self._encode_run(round_, subtask, run))
        except PermanentRequestError as error:
            if is_repeat:  # the first POST may have been accepted; if so, the round advances
                self._rejections[key] = str(error)
                self.log(f"Round {round_.number}: the repeated submission of {key} was refused: {error}")
                return
            progress.unconfirmed.remove(key)
            self._journal.write_values(progress=progress)
            raise PermanentRequestError(f"round {round_.number} was refused: {error}") from None
        progress.unconfirmed.remove(key)
        progress.accepted.append(key)
        self._journal.write_values(progress=progress)
        self._retry_state.attempt_number = 1

    def _encode_run(self, round_: Round, subtask: Subtask, run: int) -> bytes:
        entry, latest = self.team.entry, self._latest[format_run_key(subtask, run)]
        if entry.edition.is_erisk:
            return encode_erisk_submission(latest.values())  # includes finished subjects
        current = [latest[subject] for subject in round_.texts]
        alarms = self._latest[format_run_key(entry.subtasks[0], run)]
        return encode_mentalriskes_submission(entry.edition, subtask, current, self._progress.emissions, alarms)
