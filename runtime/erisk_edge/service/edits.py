"""Decides whether an edit adds a sign to what the earlier versions of its message showed.

Only such an edit advances the subject's state, so a corrected typo does not count twice. To compare versions without
their text, `Subject.signs` holds a coarse profile of each recent message that showed a sign.
"""

from ..inference.bundle import SUICIDE_LEVELS, Manifest
from ..subject import Subject
from .message_ids import ID_HASH_SIZE

MIN_TRIGGER = 0.025  # below it, a strength rounds to 0
_MAX_PROFILE_COUNT = 100
_STRENGTH_STEPS = 20
_ALERTING = 255
_MAX_TYPO_LENGTH = 3


class SignProfiler:
    """A profile has a byte for each risk, then for a phrase match, the suicide level and the text length modulo 256."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._is_acute = [*(risk.acute for risk in manifest.risks), True]
        self._profile_size = len(manifest.risks) + 3

    def build_profile(
        self, scores: list[float], standalone_scores: list[float], matches_phrase: bool, text_length: int
    ) -> bytes | None:
        """Return None for a message with no sign. An acute risk depends on the preceding messages, as in a burst."""
        risks, strengths = self._manifest.risks, []
        for index, risk in enumerate(risks, -len(risks)):
            trigger = scores[index] if risk.acute else standalone_scores[index]
            strength = 0 if risk.acute else round(trigger * _STRENGTH_STEPS)
            strengths.append(_ALERTING if trigger >= risk.threshold else strength)
        level = SUICIDE_LEVELS.index(self._manifest.get_suicide_level(scores) or "none")
        if not (matches_phrase or any(strengths)):
            return None
        return bytes([*strengths, _ALERTING * matches_phrase, level, text_length % 256])

    def find_profiles(self, subject: Subject, id_hash: bytes) -> list[bytes]:
        return [rest[: self._profile_size] for rest in subject.signs.split(id_hash)[1:]]

    def record_profile(self, subject: Subject, id_hash: bytes, profile: bytes) -> None:
        retained_size = (_MAX_PROFILE_COUNT - 1) * (ID_HASH_SIZE + self._profile_size)
        subject.signs = subject.signs[-retained_size:] + id_hash + profile

    def adds_sign(self, subject: Subject, id_hash: bytes, profile: bytes) -> bool:
        versions = self.find_profiles(subject, id_hash) or [bytes(self._profile_size)]
        *old_strengths, old_level, _ = map(max, zip(*versions, strict=True))
        *strengths, level, length = profile
        is_rewritten = all(_MAX_TYPO_LENGTH < (length - old[-1]) % 256 < 256 - _MAX_TYPO_LENGTH for old in versions)
        for is_acute, old, new in zip(self._is_acute, old_strengths, strengths, strict=True):
            if new >= min(2 * old + 2, _ALERTING) > old:
                return True
            # "I mean it", appended to a message that was dismissed as a joke, must reach a moderator.
            if is_acute and new == _ALERTING and (level > old_level or is_rewritten):
                return True
        return False
