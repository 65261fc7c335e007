"""The public API: a facade over `inference` and `service`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from copy import copy
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from .client import StoreClient
from .delivery import Destination, Dispatcher
from .errors import InputError
from .inference.analyzer import MessageAnalyzer
from .inference.bundle import Bundle
from .inference.sessions import Encoder, Floats
from .messages import Message, validate_messages
from .results import Assessment, ImportSummary
from .service.history_import import import_messages
from .service.model_migration import choose_bundle, register_bundle
from .service.periodic_task import PeriodicTask
from .service.retention import validate_retention
from .service.scoring import Batch, Scorer
from .stores import open_store

if TYPE_CHECKING:
    from .webhooks import Webhook

_EXPIRY_INTERVAL_SECONDS = 3600


def _load_phrase_matcher(phrases: Iterable[str] | Path, bundle: Bundle) -> Callable[[str], bool] | None:
    if not phrases:
        return None
    from .service.phrases import PhraseMatcher

    return PhraseMatcher(phrases, bundle).matches_text


class Monitor(StoreClient):
    """Scores each subject's messages incrementally. Thread-safe. docs/embedding.md describes the arguments."""

    def __init__(
        self,
        model: str | Path | Bundle | None = None,
        store: str | Path | None = None,
        *,
        keep_evidence: bool = False,
        webhook: Webhook | None = None,
        destinations: Iterable[Destination] = (),
        retention: timedelta | None = None,
        lexicon: str | Path | Iterable[str | Path] = (),
        alert_phrases: Iterable[str] | Path = (),
        require_consent: bool = False,
    ) -> None:
        if retention is not None:
            validate_retention(retention)
        if isinstance(webhook, str):
            raise InputError("webhook must be an erisk_edge.webhooks.Webhook(url, secret), not a URL string")
        self.keep_evidence, self.require_consent = keep_evidence, require_consent
        with ExitStack() as resources:
            self._store = open_store(store)
            resources.callback(self._store.close)
            bundle = choose_bundle(self._store, model)
            self.encode, self.encoder_id = Encoder(bundle), bundle.encoder_id
            self._tokenizer, self._erasure_count = self.encode.tokenizer, self._store.erasure_count
            analyzer = MessageAnalyzer(bundle, self.encode, [lexicon] if isinstance(lexicon, str | Path) else lexicon)
            self._scorer = Scorer(bundle, analyzer, _load_phrase_matcher(alert_phrases, bundle), keep_evidence)
            register_bundle(self._store, bundle)  # after loading: an invalid bundle must not be saved in a new store
            self.delivery = Dispatcher(self._store, [*destinations] if webhook is None else [webhook, *destinations])
            resources.callback(self.delivery.close)
            if retention is not None:
                expiry = PeriodicTask("expiry", partial(self.expire, retention), _EXPIRY_INTERVAL_SECONDS)
                resources.callback(expiry.stop)
            self._resources = resources.pop_all()

    def observe(
        self,
        subject: str | int,
        text: str,
        message_id: str | int | None = None,
        time: datetime | str | float | None = None,
        display_name: str | None = None,
        url: str | None = None,
    ) -> Assessment:
        message = Message(subject, text, message_id, time, display_name, url)
        return self.observe_encoded([message], self.encode([text]))[0]

    def observe_many(self, messages: Iterable[Message], *, require_consent: bool = False) -> list[Assessment]:
        """Apply `messages` atomically and return their assessments in input order."""
        messages = validate_messages(messages)
        features = self.encode([message.text for message in messages])
        return self.observe_encoded(messages, features, require_consent=require_consent)

    def observe_encoded(
        self, messages: Sequence[Message], features: Floats, *, require_consent: bool = False
    ) -> list[Assessment]:
        """`observe_many` with `features` from `encode`, which monitors with the same `encoder_id` can share."""
        batch = Batch(messages, features, require_consent or self.require_consent)
        assessments = self._scorer.apply_batch(self._store, batch, self.delivery)
        if self._store.erasure_count != self._erasure_count:
            self._clear_text_caches()
        return assessments

    def import_messages(self, messages: Iterable[Message], *, require_consent: bool = True) -> ImportSummary:
        """Apply past `messages`, in time order, without notifications. Idempotent, so it can be resumed."""
        require_consent = require_consent or self.require_consent
        return import_messages(self._store, self._scorer, self.encode, messages, require_consent)

    def _clear_text_caches(self) -> None:
        self._erasure_count = self._store.erasure_count
        self._tokenizer.clear_cache()

    def poll_erasures(self) -> None:
        """Drop the tokenizer's word cache if any process has erased a subject since it was last dropped."""
        with self._store.begin_read_transaction():
            if self._store.erasure_count != self._erasure_count:
                self._clear_text_caches()

    def scratch(self) -> Self:
        """Return an empty in-memory monitor that shares this one's model, and needs no consent and notifies nobody."""
        clone = copy(self)
        clone._store, clone._resources, clone.require_consent = open_store(None), ExitStack(), False
        clone._store.manifest, clone._erasure_count = self.manifest, 0
        clone.delivery = Dispatcher(clone._store, [])
        return clone

    def close(self) -> None:
        self._resources.close()
