"""Replays a corpus through the runtime, round by round."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

from erisk_edge import Message, Monitor
from erisk_edge.corpora.types import Corpus
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import Bundle

from .decisions import Decider
from .predictions import Prediction

_BATCH_SIZE = 512


def _iter_messages(corpus: Corpus) -> Iterator[Message]:
    """Yield messages without ids: the monitor skips duplicates, but every corpus message is a round."""
    active, index = corpus.subjects, 0
    while active := [subject for subject in active if index < len(subject.messages)]:
        yield from (Message(subject.id, subject.messages[index].text) for subject in active)
        index += 1


def replay_corpus(model: Path | Bundle | None, corpus: Corpus, risk: Sequence[str] = ()) -> Iterator[Prediction]:
    """Yield one prediction per message, in round order."""
    with Monitor(model) as monitor:
        decider = Decider(monitor.manifest, corpus.task, corpus.labels, risk)
        contexts = monitor.manifest.contexts
        if contexts and corpus.contexts and not set(contexts) & set(corpus.contexts):
            raise InputError(
                f"the contexts are {', '.join(corpus.contexts)}, but the model's are {', '.join(contexts)}"
            )
        latest: dict[str, Prediction] = {}
        for batch in batched(_iter_messages(corpus), _BATCH_SIZE, strict=False):
            for assessment in monitor.observe_many(batch):
                latest[assessment.subject] = decider.predict_round(assessment, latest.get(assessment.subject))
                yield latest[assessment.subject]
