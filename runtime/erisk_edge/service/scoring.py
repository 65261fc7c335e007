"""Applies a batch of encoded messages in one transaction."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from ..inference.analyzer import MessageAnalyzer
from ..inference.bundle import Bundle, Manifest, Risk
from ..inference.sessions import Floats, RecurrentScorer
from ..messages import Message
from ..results import PHRASE_RISK, Assessment, ScoreContribution, SkipReason
from ..stores import Store
from ..stores.base import create_subject
from ..subject import Subject
from .alerts import AlertEvent, AlertNotifier, ScoredMessage, raise_alerts
from .assessments import AssessmentBuilder
from .consent import find_blocked_subjects
from .edits import MIN_TRIGGER, SignProfiler
from .message_ids import MessageIdTracker, MessageKind
from .policy import Policy, rank_contributions

LONG_TEXT_LENGTH = 2000
_STANDALONE_CHUNK_SIZE = 64


class _Rules:
    """Everything that depends on a manifest's thresholds."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.policy = manifest, Policy(manifest)
        self.builder, self.profiler = AssessmentBuilder(manifest), SignProfiler(manifest)


class Batch:
    """The messages of one transaction. A subclass changes how they are applied."""

    is_import = False

    def __init__(self, messages: Sequence[Message], features: Floats, require_consent: bool) -> None:
        self.messages, self.features, self.require_consent = messages, features, require_consent
        self.keys = [message.message_id for message in messages]  # what identifies each message within its subject

    def admit_message(self, message: Message, subject: Subject, now: float) -> bool:
        """Return whether to read a message that is not a known duplicate, and record its metadata."""
        sent = message.time.timestamp() if message.time else now
        first, last = subject.live_range or (sent, sent)
        subject.live_range = (sent if sent < first else first, sent if sent > last else last)
        if message.display_name:
            subject.display_name = message.display_name
        return True

    def finish_subjects(self, subjects: dict[str, Subject]) -> None:
        """Called before the subjects are saved."""


class _BatchRun:
    """Advances the locked `subjects` by a batch's messages, and collects the input of `raise_alerts`."""

    def __init__(self, scorer: Scorer, store: Store, batch: Batch, subjects: dict[str, Subject]) -> None:
        self._step, self._keep_evidence, self._rules = scorer.step, scorer.keep_evidence, scorer.get_rules(store)
        self._batch, self._subjects, self._now = batch, subjects, time.time()
        self._standalone_chunks: dict[int, Floats] = {}
        self.tracker = MessageIdTracker(store, subjects, batch.messages, batch.keys) if any(batch.keys) else None
        self.scored_messages: list[ScoredMessage] = []
        self.reindexed_subjects: dict[str, Subject] = {}

    def score_messages(self, blocked: dict[str, SkipReason], phrase_matches: list[bool]) -> list[Assessment]:
        messages, features, subjects = self._batch.messages, self._batch.features, self._subjects
        if len(messages) == 1 and not blocked:  # `observe`, which needs no grouping
            score_rows, states = self._step(features, np.frombuffer(subjects[messages[0].subject].state, "<f4")[None])
            return [self._apply_message(0, score_rows.tolist()[0], states.tobytes(), phrase_matches[0])]
        assessments: list[Assessment] = [None] * len(messages)  # type: ignore[list-item]
        # Time step n holds each subject's nth message, so it takes one call of the step graph.
        indices_by_time_step: dict[int, list[int]] = {}
        time_steps: dict[str, int] = {}
        for index, message in enumerate(messages):
            if message.subject in blocked:
                assessments[index] = self._skip_message(message, blocked[message.subject])
            else:
                time_step = time_steps[message.subject] = time_steps.get(message.subject, -1) + 1
                indices_by_time_step.setdefault(time_step, []).append(index)
        for indices in indices_by_time_step.values():
            states = np.frombuffer(b"".join([subjects[messages[index].subject].state for index in indices]), "<f4")
            rows = features if len(indices) == len(messages) else features.take(indices, axis=0)
            score_rows, states = self._step(rows, states.reshape(len(indices), -1))
            for row, scores in enumerate(score_rows.tolist()):
                index = indices[row]
                assessments[index] = self._apply_message(index, scores, states[row].tobytes(), phrase_matches[index])
        return assessments

    def _skip_message(self, message: Message, reason: SkipReason) -> Assessment:
        blank = create_subject(self._rules.manifest)
        return replace(self._rules.builder.assess_subject(message.subject, blank, message.message_id), skipped=reason)

    def _apply_message(self, index: int, scores: list[float], state: bytes, matches_phrase: bool) -> Assessment:
        batch, rules, message = self._batch, self._rules, self._batch.messages[index]
        subject = self._subjects[message.subject]
        kind: MessageKind = "new"
        id_hash, events, was_damaged, old_name = b"", None, subject.damaged, subject.display_name
        if self.tracker and (id_hash := self.tracker.id_hashes[index]):
            kind = self.tracker.record_message(index, message, ignore_edits=batch.is_import)
        if is_read := kind != "duplicate" and batch.admit_message(message, subject, self._now):
            if not subject.last_seen or subject.display_name != old_name:
                self.reindexed_subjects[message.subject] = subject
            subject.last_seen, subject.damaged = self._now, False
            adds_sign = id_hash and self._record_signs(index, subject, id_hash, kind, scores, matches_phrase)
            if kind == "new" or adds_sign:
                subject.state = state
                standalone_scores = self._score_standalone(index) if subject.reviewed else None
                raised = rules.policy.apply_scores(subject, scores, message, standalone_scores)
                if raised or matches_phrase or self._keep_evidence:
                    events = _build_events(subject, message, raised, matches_phrase)
        assessment = rules.builder.assess_subject(message.subject, subject, message.message_id)
        assessment.duplicate, assessment.edited = not is_read, kind == "edit"
        assessment.suicide_level, assessment.damaged = rules.manifest.get_suicide_level(scores), was_damaged
        if events is not None:
            self.scored_messages.append(ScoredMessage(message, assessment, subject.display_name, events))
        return assessment

    def _score_standalone(self, index: int) -> list[float]:
        """Return the scores of a message without history. Few messages need them, so they are computed on demand."""
        row = index % _STANDALONE_CHUNK_SIZE
        if (start := index - row) not in self._standalone_chunks:
            features = self._batch.features[start : start + _STANDALONE_CHUNK_SIZE]
            blank_states = np.zeros((len(features), self._step.state_size), np.float32)
            self._standalone_chunks[start] = self._step(features, blank_states)[0]
        return self._standalone_chunks[start][row].tolist()

    def _record_signs(
        self, index: int, subject: Subject, id_hash: bytes, kind: MessageKind, scores: list[float], matches_phrase: bool
    ) -> bool:
        """Store the sign profile of a new message, or of an edit that adds a sign. Return whether it was stored."""
        if not matches_phrase and max(scores[-len(self._rules.manifest.risks) :]) < MIN_TRIGGER:
            return False
        profiler, text_length = self._rules.profiler, len(self._batch.messages[index].text)
        profile = profiler.build_profile(scores, self._score_standalone(index), matches_phrase, text_length)
        if profile is None or (kind == "edit" and not profiler.adds_sign(subject, id_hash, profile)):
            return False
        profiler.record_profile(subject, id_hash, profile)
        return True


def _build_events(
    subject: Subject, message: Message, raised: list[tuple[Risk, float]], matches_phrase: bool
) -> list[AlertEvent]:
    events = [
        AlertEvent(risk.name, risk.acute, score, rank_contributions(subject, risk.name)) for risk, score in raised
    ]
    if matches_phrase:
        contribution = ScoreContribution(subject.messages_seen, message.message_id, 1.0, message.url)
        events.append(AlertEvent(PHRASE_RISK, True, 1.0, [contribution]))
    return sorted(events, key=lambda event: not event.is_acute)


class Scorer:
    def __init__(
        self,
        bundle: Bundle,
        analyzer: MessageAnalyzer,
        matches_phrase: Callable[[str], bool] | None,
        keep_evidence: bool,
    ) -> None:
        self.step, self.keep_evidence, self._rules = RecurrentScorer(bundle), keep_evidence, _Rules(bundle.manifest)
        self._analyzer, self._matches_phrase = analyzer, matches_phrase

    def get_rules(self, store: Store) -> _Rules:
        if (rules := self._rules).manifest is not store.manifest:  # the thresholds were switched
            rules = self._rules = _Rules(store.manifest)
        return rules

    def apply_batch(self, store: Store, batch: Batch, notifier: AlertNotifier | None) -> list[Assessment]:
        texts = [message.text for message in batch.messages]
        voices, mentions = self._analyzer(texts, batch.features)
        batch.features = self.step.append_ngram_features(texts, batch.features)
        phrase_matches = [*map(self._matches_phrase, texts)] if self._matches_phrase else [False] * len(texts)
        for index, text in enumerate(texts if self.keep_evidence else ()):
            if len(text) > LONG_TEXT_LENGTH:  # slow, so evaluated before the store is locked
                mentions[index] = [*mentions[index]]
        with store:
            subjects = store.load_or_create_subjects({message.subject for message in batch.messages})
            if blocked := find_blocked_subjects(store, subjects, batch.require_consent):
                store.discard_new_subjects(blocked)
                subjects = {key: subject for key, subject in subjects.items() if key not in blocked}
            run = _BatchRun(self, store, batch, subjects)
            assessments = run.score_messages(blocked, phrase_matches)
            for index, assessment in enumerate(assessments):
                if not assessment.skipped:
                    assessment.voice, assessment.mentions = voices[index], mentions[index]
            if run.scored_messages:
                raise_alerts(store, run.scored_messages, self.keep_evidence, notifier)
            if run.tracker:
                run.tracker.save_ids()
            batch.finish_subjects(subjects)
            store.save_subjects(subjects)
            if run.reindexed_subjects:
                store.index_subjects(run.reindexed_subjects)
        if notifier and run.scored_messages and any(scored.events for scored in run.scored_messages):
            notifier.wake()
        return assessments
