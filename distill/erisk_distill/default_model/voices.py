"""Messages with a voice: model-labelled real tweets, and written chat."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from erisk_bench.datasets import Part, assign_part, read_part

from ..data.synthetic_corpus import SIGNS, Line, hash_text, read_health_chat, read_tweet_voices
from ..public_data import read_disease_tweets

NO_VOICE = "none"  # the tweet is not about health
_KINDS = {**dict.fromkeys([*SIGNS, "badweek", "denial"], "self"), "danger": "other", "third": "other", "news": "news"}


def load_real_voices(data: Path, part: Part) -> list[tuple[str, str]]:
    """Return texts and their voices, in a fixed shuffled order."""
    texts = [message.text.strip() for message in read_disease_tweets(data)["training"]]
    texts += [row["text"] for name in ("profner-es", "emoji-tweets-es") for row in read_part(data, name, part)]
    voices, keyed = read_tweet_voices(), {hash_text(text): text for text in texts if assign_part(text) == part}
    return [(text, voices[key]) for key, text in sorted(keyed.items()) if key in voices]


def get_voice(line: Line) -> str | None:
    return next((voice for kind, voice in _KINDS.items() if kind in line.tags), None)


def iter_synthetic_voices(lines: Iterable[Line]) -> Iterator[tuple[str, str]]:
    yield from ((line.text, voice) for line in lines if (voice := get_voice(line)))


def load_health_chat_voices() -> list[tuple[str, str]]:
    return [(message.text, voice) for voice, message in read_health_chat()]
