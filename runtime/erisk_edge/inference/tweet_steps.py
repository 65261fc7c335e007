"""Normalizer steps that reproduce the output of pysentimiento 0.7's `preprocess_tweet` for Spanish.

RoBERTuito was trained on that output, so its quirks are deliberate. The steps damage chat: use them only for
that model, in the order of PREPROCESS_TWEET_STEPS.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial

PREPROCESS_TWEET_STEPS = tuple(
    f"tweet_{name}" for name in ("hashtags", "characters", "handles", "links", "runs", "emoji", "laughter")
)
_HASHTAG = re.compile(r"(?<!\w)#(?=[^\Wa-zA-Z]*+[a-zA-Z])(\w+)")
_CAPITALS_START = re.compile(r"(?<=[^A-Z])(?=[A-Z])")
_CHARACTERS = str.maketrans(
    dict.fromkeys("~£¥©°´¶·º×ا–—‘’•…™●☠☹☺♀♂⚰⛱⛹✈✓❤ー🕯🛰", "")
    | dict.fromkeys("¨«»“”", '"')
    | dict.fromkeys("♡♥", "❤️")
    | {"‼": "!", "€": "$", "☻": "😃"}
)
_DOMAINS = "ac|au|ca|ch|com?|de|edu|es|fr|gov|i[oqt]|jp|ly|mil|net|n[lo]|org|ru|s[em]|u[ks]"
_LINK = re.compile(
    rf"""(?<=[\W_]) (?: https?:// | [^\W_]++\. | (?u:\b) )  # never at the start of the text
    (?u:\w++\.){{1,5}} (?:{_DOMAINS}) (?:/[^\W_]+)*""",
    re.VERBOSE | re.ASCII,
)
_EMOJI_START = re.compile("[#*0-9](?=\ufe0f?\u20e3)|[®©\u203c-\U0001faff]")
_MAX_EMOJI_LENGTH = 10
_PIPE_DELIMITED = re.compile(r"\|([^|]+)\|")
_LAUGHTER_RUN = re.compile("[aj]{5,}")


def _expand_hashtag(match: re.Match[str]) -> str:
    return f"hashtag {_CAPITALS_START.sub(' ', match[1]).lower()}"


def _collapse_laughter(match: re.Match[str]) -> str:
    return "jaja" if "aj" in match[0][2:-1] else match[0]


def name_tweet_emoji(names: Mapping[str, str], text: str) -> str:
    """Replace each emoji with "emoji NAME emoji". `names` must include the skin-tone variants."""
    parts, end = [], 0
    while match := _EMOJI_START.search(text, end):
        start = match.start()
        prefixes = (text[start : start + length] for length in range(_MAX_EMOJI_LENGTH, 0, -1))
        symbol = next((prefix for prefix in prefixes if prefix in names), match[0])
        name = names.get(symbol, symbol)
        parts += [text[end:start], symbol if name == symbol else f"|{name.replace(' ', '_')}|"]
        end = start + len(symbol)
        if name != symbol and text.startswith(("\ufe0e", "\ufe0f"), end):  # a redundant variation selector
            end += 1
    text = "".join([*parts, text[end:]])
    # The writer's own pairs of pipes are wrapped too.
    return _PIPE_DELIMITED.sub(lambda name: f" emoji {name[1].replace('_', ' ')} emoji ", text)


TWEET_STEPS: dict[str, Callable[[str], str]] = {
    "tweet_hashtags": partial(_HASHTAG.sub, _expand_hashtag),
    "tweet_characters": lambda text: text.translate(_CHARACTERS),
    "tweet_handles": partial(re.compile(r"@\w{0,15}", re.ASCII).sub, "@usuario"),
    "tweet_links": partial(_LINK.sub, "url"),
    "tweet_runs": partial(re.compile(r"(.)\1{3,}").sub, r"\1\1\1"),
    "tweet_laughter": partial(_LAUGHTER_RUN.sub, _collapse_laughter),
}
