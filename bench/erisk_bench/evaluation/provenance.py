"""What an evaluation measured, and the record that detects subjects from a bundle's training data."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from erisk_edge.corpora.types import Corpus, LabelledSubject
from erisk_edge.errors import BundleError
from erisk_edge.inference.bundle import Bundle

TRAINING_RECORD = "training.json"
_FINGERPRINT_TEXT_LENGTH = 500  # characters


class Provenance(msgspec.Struct, frozen=True):
    """`seed` is the bootstrap's. The `training_*` fields are None without a training record."""

    model: str = "predictions"
    model_id: str | None = None
    data: str | None = None
    split: str = "all"
    seed: int = 0
    training_recipe: str | None = None
    training_seed: int | None = None
    training_overlap: int | None = None  # evaluated subjects that the model was fitted to


class TrainingRecord(msgspec.Struct, frozen=True):
    """Stored in a bundle's directory, outside its manifest: the runtime never reads it."""

    model_id: str
    recipe: str | None
    seed: int | None
    fingerprints: list[str]


def _compute_fingerprint(subject: LabelledSubject, salt: str) -> str:
    """Hash the start of the subject's text, so that a guessed id reveals nothing and a renamed subject matches.

    Different subjects can have the same short text, so its hash also covers the id.
    """
    text = " ".join(word for message in subject.messages for word in message.text.split())
    key = text[:_FINGERPRINT_TEXT_LENGTH] if len(text) >= _FINGERPRINT_TEXT_LENGTH else f"{subject.id}\n{text}"
    return hashlib.blake2b(key.encode(errors="replace"), digest_size=8, key=salt.encode()).hexdigest()


def build_training_record(
    bundle: Bundle, subjects: Iterable[LabelledSubject], recipe: str | None = None, seed: int | None = None
) -> TrainingRecord:
    fingerprints = {_compute_fingerprint(subject, bundle.id) for subject in subjects}
    return TrainingRecord(bundle.id, recipe, seed, sorted(fingerprints))


def write_training_record(record: TrainingRecord | None, directory: Path) -> None:
    if record:
        (directory / TRAINING_RECORD).write_bytes(msgspec.json.encode(record))


def read_training_record(bundle: Bundle, directory: Path | None = None) -> TrainingRecord | None:
    """Return the record in `directory` (default: the bundle's), unless it is absent or of an overwritten model."""
    path = Path(directory or bundle.origin, TRAINING_RECORD)
    try:
        record = msgspec.json.decode(path.read_bytes(), type=TrainingRecord) if path.is_file() else None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BundleError(f"{path} is damaged: {error}") from None
    return record if record and record.model_id == bundle.id else None


def describe_bundle(bundle: Bundle, corpus: Corpus) -> Provenance:
    provenance = Provenance(bundle.manifest.name, bundle.id)
    if (record := read_training_record(bundle)) is None:
        return provenance
    fingerprints = set(record.fingerprints)
    overlap = sum(_compute_fingerprint(subject, bundle.id) in fingerprints for subject in corpus.subjects)
    return msgspec.structs.replace(
        provenance, training_recipe=record.recipe, training_seed=record.seed, training_overlap=overlap
    )
