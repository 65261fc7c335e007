"""The voice and the disease mentions of a message."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..results import Mention
from .bundle import LEXICON, TAGGER, VOICE, Bundle
from .mentions.lazy import LazyMentions
from .sessions import Encoder, Floats
from .voice.head import VoiceHead

if TYPE_CHECKING:
    from .mentions.finder import MentionFinder
    from .mentions.lexicon import Term


class MessageAnalyzer:
    def __init__(self, bundle: Bundle, encoder: Encoder, lexicons: Iterable[str | Path] = ()) -> None:
        self._bundle, self._encoder = bundle.select_files(TAGGER, LEXICON), encoder
        self._voice = VoiceHead.from_bundle(bundle) if VOICE in bundle.files else None
        self._has_tagger = TAGGER in bundle.files
        self._user_terms: list[Term] = []
        for path in lexicons:
            from .mentions.user_terms import read_user_terms

            if not self._has_tagger:
                raise InputError(f"{bundle.origin} has no tagger, so it can't use lexicon={path}")
            self._user_terms += read_user_terms(Path(path))

    @cached_property
    def _finder(self) -> MentionFinder:
        """Loaded on first use, so that a caller who reads only risks spends no time or memory on it."""
        from .mentions.finder import MentionFinder

        return MentionFinder(self._bundle, self._encoder, self._user_terms)

    def find_mentions(self, text: str) -> list[Mention]:
        return self._finder(text)

    def __call__(self, texts: Sequence[str], features: Floats) -> tuple[Sequence[str | None], list[Sequence[Mention]]]:
        voices = self._voice(texts, features) if self._voice else [None] * len(texts)
        return voices, [LazyMentions(self.find_mentions, text) if self._has_tagger else [] for text in texts]
