"""The models of an entry's runs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from erisk_edge import Assessment, Message, Monitor
from erisk_edge.corpora.gold import CONTEXTS
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import MANIFEST, Bundle, compute_checksum
from erisk_edge.inference.sessions import Floats
from erisk_edge.reading import prefix_error_location

from ..evaluation.decisions import Decider
from ..evaluation.predictions import Prediction
from .editions import Entry, Subtask
from .rounds import Round

LatestPredictions = dict[str, dict[str, Prediction]]  # by run key, then by subject


def format_run_key(subtask: Subtask, run: int) -> str:
    return f"task {subtask.name}, run {run}"


def _build_decider(bundle: Bundle, subtask: Subtask, risk: Sequence[str]) -> Decider:
    manifest = bundle.manifest
    with prefix_error_location(f"{bundle.origin} can't answer task {subtask.name}"):
        if subtask.extra == "contexts" and set(manifest.contexts) != set(CONTEXTS):
            raise InputError(f"its contexts must be {', '.join(CONTEXTS)}")
        risks = {item.name for item in manifest.risks}
        if len(subtask.labels) > 1:
            expected = {label for label in subtask.labels if label != subtask.task.negative}
            if not (expected <= risks if manifest.task.kind == "multilabel" else expected == risks):
                raise InputError(f"its risks are {', '.join(sorted(risks))}, not {', '.join(sorted(expected))}")
        return Decider(manifest, subtask.task, subtask.labels, risk if len(subtask.labels) == 1 else ())


def _restore_alerts(monitor: Monitor, assessment: Assessment) -> Assessment:
    """Restore the alerts of a message that was scored before a crash and is now reported as a duplicate."""
    if assessment.duplicate and (stored := monitor.get(assessment.subject)):
        assessment.alerts = [alert for alert in stored.alerts if alert.position == assessment.messages_seen]
    return assessment


class Team:
    """`bundles` maps each subtask name to one bundle per run. A repeated bundle is run once."""

    def __init__(self, entry: Entry, bundles: Mapping[str, Sequence[Bundle]], risk: Sequence[str] = ()) -> None:
        self.entry = entry
        self.risk = sorted(risk)
        self.models: dict[str, str] = {}  # by run key
        self._bundles: dict[str, Bundle] = {}
        self._deciders: dict[str, Decider] = {}
        self._monitors: dict[str, Monitor] = {}
        for subtask, run in entry.submissions:
            key, bundle = format_run_key(subtask, run), bundles[subtask.name][run]
            self.models[key] = compute_checksum(bundle.files[MANIFEST])[:16]  # includes thresholds, unlike Bundle.id
            self._bundles[self.models[key]] = bundle
            self._deciders[key] = _build_decider(bundle, subtask, risk)

    def open_stores(self, directory: Path, stack: ExitStack) -> None:
        for model, bundle in self._bundles.items():
            self._monitors[model] = stack.enter_context(Monitor(bundle, directory / f"model-{model}.db"))

    def predict_round(self, round_: Round, latest: LatestPredictions) -> None:
        """Update `latest` with the predictions for `round_`. Idempotent for the same `latest`."""
        messages = [Message(subject, text, f"round {round_.number}") for subject, text in round_.texts.items()]
        features: dict[str, Floats] = {}
        assessments = {}
        for model, monitor in self._monitors.items():
            if monitor.encoder_id not in features:
                features[monitor.encoder_id] = monitor.encode(list(round_.texts.values()))
            observed = monitor.observe_encoded(messages, features[monitor.encoder_id])
            assessments[model] = [_restore_alerts(monitor, assessment) for assessment in observed]
        for key, decider in self._deciders.items():
            predictions = latest.setdefault(key, {})
            for assessment in assessments[self.models[key]]:
                predictions[assessment.subject] = decider.predict_round(assessment, predictions.get(assessment.subject))
