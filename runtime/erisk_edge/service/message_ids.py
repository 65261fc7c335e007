"""Tells new messages from retries and edits, by a hash of the message ID and a short digest of the text."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Literal

from ..messages import Message
from ..stores import Store
from ..subject import REMEMBERED_IDS, Subject

MessageKind = Literal["new", "duplicate", "edit"]

ID_HASH_SIZE = 8
# Deliberately short: 1 text in 65,536 matches any digest, so a search over possible texts cannot single one out.
_DIGEST_SIZE = 2
_ANY_TEXT = bytes(_DIGEST_SIZE)  # format 1 stored no digests
_ARCHIVE_BATCH_SIZE = 64


def compute_text_digest(text: str, key: bytes, salt: bytes = b"") -> bytes:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=_DIGEST_SIZE, key=key, salt=salt).digest()
    return b"\0\1" if digest == _ANY_TEXT else digest


def _find_recent_digests(subject: Subject, id_hash: bytes) -> list[bytes]:
    ids, digests, offset = subject.recent_ids, [], -1
    while (offset := ids.find(id_hash, offset + 1)) >= 0:
        start = len(subject.text_digests) - (len(ids) - offset) // ID_HASH_SIZE * _DIGEST_SIZE
        digests.append(subject.text_digests[start : start + _DIGEST_SIZE] if start >= 0 else _ANY_TEXT)
    return digests


def _split_bytes(content: bytes, size: int) -> list[bytes]:
    return [content[start : start + size] for start in range(0, len(content), size)]


class MessageIdTracker:
    """Classifies one batch within a transaction. `keys` are the messages' IDs, with None for a message to ignore."""

    def __init__(
        self, store: Store, subjects: Mapping[str, Subject], messages: Sequence[Message], keys: Sequence[str | None]
    ) -> None:
        self._store, self._subjects = store, subjects
        self.id_hashes = [blake2b(key.encode(), digest_size=ID_HASH_SIZE).digest() if key else b"" for key in keys]
        self._digests: dict[tuple[str, bytes], list[bytes]] = {}
        self._added_pairs: dict[str, list[tuple[bytes, bytes]]] = defaultdict(list)
        archive_lookups = defaultdict(list)
        for message, id_hash in zip(messages, self.id_hashes, strict=True):
            if id_hash and (subject := subjects.get(message.subject)):
                self._digests[message.subject, id_hash] = _find_recent_digests(subject, id_hash)
                if subject.has_archived_ids:
                    archive_lookups[message.subject].append(id_hash)
        for subject_id, id_hashes in archive_lookups.items():
            for id_hash, digest in store.get_archived_ids(subject_id, id_hashes):
                self._digests[subject_id, id_hash].append(digest)

    def record_message(self, index: int, message: Message, ignore_edits: bool) -> MessageKind:
        id_hash = self.id_hashes[index]
        known_digests = self._digests[message.subject, id_hash]
        digest = compute_text_digest(message.text, self._store.hash_key, id_hash)
        if known_digests and (ignore_edits or digest in known_digests or _ANY_TEXT in known_digests):
            return "duplicate"
        known_digests.append(digest)
        self._added_pairs[message.subject].append((id_hash, digest))
        return "edit" if len(known_digests) > 1 else "new"

    def save_ids(self) -> None:
        """Append the recorded messages to their subjects, and move the oldest entries to the store's archive."""
        for subject_id, pairs in self._added_pairs.items():
            subject = self._subjects[subject_id]
            ids = subject.recent_ids + b"".join([id_hash for id_hash, _ in pairs])
            digests = subject.text_digests + b"".join([digest for _, digest in pairs])
            id_count = len(ids) // ID_HASH_SIZE
            if (excess := id_count - REMEMBERED_IDS) >= _ARCHIVE_BATCH_SIZE:
                digests = digests.rjust(id_count * _DIGEST_SIZE, b"\0")
                old_ids = _split_bytes(ids[: excess * ID_HASH_SIZE], ID_HASH_SIZE)
                self._store.archive_ids(subject_id, zip(old_ids, _split_bytes(digests, _DIGEST_SIZE), strict=False))
                ids, digests = ids[excess * ID_HASH_SIZE :], digests[excess * _DIGEST_SIZE :]
                subject.has_archived_ids = True
            subject.recent_ids, subject.text_digests = ids, digests
