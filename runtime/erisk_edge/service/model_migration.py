"""Recurrent states are specific to a model, so a store keeps its bundle until it is migrated to another."""

from contextlib import closing, suppress
from pathlib import Path

import msgspec

from ..errors import BundleError, InputError, StoreError
from ..inference.bundle import MANIFEST, Bundle, Manifest, compute_checksum
from ..inference.sessions import Encoder, RecurrentScorer
from ..logs import log
from ..stores import Store, open_durable_store
from ..stores.records import FIRST_MODEL_ID, FIRST_MODEL_RISKS
from ..stores.sql import SqlStore
from .assessments import AssessmentBuilder

_FIRST_MODEL_FILES_ID = "87e6f1fbf5afd109"  # unlike a bundle ID, it covers the voice and mention files


def _load_bundle(model: str | Path | Bundle | None) -> Bundle:
    if model is None:
        return Bundle.from_directory()
    return model if isinstance(model, Bundle) else Bundle.from_directory(model)


def _holds_first_shipped_model(store: SqlStore) -> bool:
    checksums = store.manifest.checksums  # empty if the manifest is damaged
    files_id = compute_checksum(msgspec.json.encode(checksums, order="sorted"))[:16]
    return store.model_id == FIRST_MODEL_ID and (not checksums or files_id == _FIRST_MODEL_FILES_ID)


def _replace_model(store: SqlStore, bundle: Bundle) -> int:
    """Within an exclusive transaction, store `bundle`. Return the count of subjects whose state was reset."""
    reset_count, last_id = 0, ""
    if store.model_id not in (None, bundle.id):
        Encoder(bundle), RecurrentScorer(bundle)  # validate the graphs before any state is reset
        old_builder, builder = AssessmentBuilder(store.manifest), AssessmentBuilder(bundle.manifest)
        while page := store.get_subject_page(last_id):
            subjects = store.load_subjects(page).items()
            store.save_subjects({key: builder.migrate_subject(subject, old_builder) for key, subject in subjects})
            reset_count, last_id = reset_count + len(page), max(page)
    store.replace_bundle(bundle)
    return reset_count


def _upgrade_shipped_model(store: SqlStore, bundle: Bundle) -> None:
    with store.begin_exclusive_transaction():
        if not _holds_first_shipped_model(store):  # another process has done it
            return
        old_risks, subject_count = store.manifest.risks, _replace_model(store, bundle)
    log.warning(
        "%s was upgraded from the model of release 0.1.0 to %s. Its %d subjects have stale scores until they write.",
        *(store.name, bundle.manifest.name, subject_count),
    )
    if old_risks != FIRST_MODEL_RISKS:
        log.warning(
            "Your thresholds (%s) were fitted to the old model and no longer apply: the new model uses its own. "
            "To fit them again, run `erisk-edge train --thresholds-only` and `erisk-edge switch-model`.",
            ", ".join(f"{risk.name} {risk.threshold:g}" for risk in old_risks),
        )


def _load_stored_bundle(store: SqlStore) -> Bundle:
    try:
        with store.begin_read_transaction():
            return store.get_bundle()
    except BundleError as error:
        with suppress(BundleError):  # the shipped files may be the same, and the store has a copy of the manifest
            bundle = Bundle(_load_bundle(None).files | {MANIFEST: msgspec.json.encode(store.manifest)}, store.name)
            log.error("%s. Using the shipped copy of its files: `erisk-edge switch-model` repairs the store.", error)
            return bundle
        raise BundleError(f"{error}. Run `erisk-edge switch-model`, with --model if it is your own") from None


def load_current_bundle(store: Store, model: str | Path | Bundle | None) -> Bundle:
    """Return the bundle of a monitor that was opened with `model` and `store`."""
    return _load_stored_bundle(store) if model is None and isinstance(store, SqlStore) else _load_bundle(model)


def choose_bundle(store: Store, model: str | Path | Bundle | None) -> Bundle:
    """Return `model` if given, else the store's bundle, else the shipped one, which replaces that of release 0.1.0."""
    if model is not None or not isinstance(store, SqlStore) or store.model_id is None:
        return _load_bundle(model)
    if _holds_first_shipped_model(store) and (shipped := _load_bundle(None)).id != store.model_id:
        _upgrade_shipped_model(store, shipped)
    bundle = _load_stored_bundle(store)
    with suppress(BundleError):  # the shipped bundle is not required here
        if _load_bundle(None).id != bundle.id:
            advice = "If the shipped model is newer, `erisk-edge switch-model` migrates the store to it."
            log.warning("%s keeps its stored model, %s. %s", store.name, bundle.manifest.name, advice)
    return bundle


def register_bundle(store: Store, bundle: Bundle) -> None:
    with store:
        if not store.register_bundle(bundle):
            raise StoreError(
                f"{store.name} holds states of a different model than {bundle.origin}: omit `model` to use "
                "the stored one, or migrate the store with `erisk-edge switch-model`"
            )


def _check_risks_preserved(old: Manifest, new: Bundle) -> None:
    is_acute = {risk.name: risk.acute for risk in new.manifest.risks}
    dropped = [
        f"{risk.name} at once" if risk.name in is_acute else risk.name
        for risk in old.risks
        if risk.name not in is_acute or risk.acute > is_acute[risk.name]
    ]
    if dropped:
        raise InputError(f"{new.origin} would no longer alert on {', '.join(dropped)}: add --drop-risks to accept that")


def switch_model(location: str | Path, model: str | Path | Bundle | None = None, drop_risks: bool = False) -> int:
    """Atomically migrate a store to `model` (default: the shipped one). Return the count of reset subjects."""
    bundle = _load_bundle(model)
    with closing(open_durable_store(location)) as store, store.begin_exclusive_transaction():
        if not drop_risks:
            _check_risks_preserved(store.manifest, bundle)
        return _replace_model(store, bundle)
