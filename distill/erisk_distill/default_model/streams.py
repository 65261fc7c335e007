"""Long synthetic conversations for training the heads, built from messages that the student was not trained on.

Each stream follows the tag sequences of synthetic subjects, with runs of harmless messages around them. These train the
heads to keep scores low on long harmless runs, to respond after such a run, and to decay to 0.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from erisk_edge.inference.sessions import Floats

from ..data.synthetic_corpus import CONTEXTS, DISORDERS, SIGNS, STATED_DISORDERS, Block, Line

CONTEXT_LABELS = (*CONTEXTS, "none")
# In messages since the last sign: a target holds, is then unconstrained, and is then 0.
_HOLD_LENGTH, _DECAY_LENGTH = 10, 35
_HISTORY_LENGTH = 20
_FIRST_SIGN_TARGET = 0.5  # one weak sign is not enough for an alert
_OBLIQUE_BOOST = 4.0  # added to the suicide logit of an oblique message if a sign came recently
_HARMLESS = frozenset(["harmless"])
_MIN_POOL_SIZE = 5


class _Turn(NamedTuple):
    row: int  # in the feature table
    line: Line | None = None
    contexts: frozenset[str] = frozenset()  # of the at-risk subject whose tag sequence this follows


def _list_pool_keys(tags: frozenset[str]) -> list[frozenset[str]]:
    """Return the keys of the message pools for `tags`, the most specific first."""
    tags -= {"f", "m"}
    return [tags | {"exact"}, tags.difference(CONTEXTS), *(frozenset([sign]) for sign in SIGNS if sign in tags)]


class StreamSampler:
    """The feature table has a row for each of `lines`, and then `ordinary_count` rows of real messages."""

    def __init__(self, subjects: Sequence[Block], lines: Sequence[Line], ordinary_count: int) -> None:
        self._subjects, self._lines = subjects, lines
        self._ordinary_rows = range(len(lines), len(lines) + ordinary_count)
        self._pools: dict[frozenset[str], list[int]] = defaultdict(list)
        for row, line in enumerate(lines):
            for key in {*_list_pool_keys(line.tags), *([_HARMLESS] if line.harmless else [])}:
                self._pools[key].append(row)

    def _sample_turn(self, tags: frozenset[str], rng: random.Random) -> _Turn:
        keys = (key for key in _list_pool_keys(tags) if len(self._pools[key]) >= _MIN_POOL_SIZE)
        row = rng.choice(self._pools[next(keys, _HARMLESS)])
        return _Turn(row, self._lines[row])

    def _sample_harmless_run(self, length: int, rng: random.Random) -> list[_Turn]:
        hard_share = rng.choice([0.0, 0.0, 0.1, 0.4])
        pools = rng.choices([self._pools[_HARMLESS], self._ordinary_rows], [hard_share, 1 - hard_share], k=length)
        turns = [_Turn(rng.choice(pool)) for pool in pools]
        if turns and rng.random() < 0.35:  # an isolated sign
            sign = rng.choice([*DISORDERS, *DISORDERS, *SIGNS])
            turns[rng.randrange(rng.choice([length, min(length, 3)]))] = self._sample_turn(frozenset([sign]), rng)
        return turns

    def _sample_subject_turns(self, rng: random.Random) -> list[_Turn]:
        block = rng.choice(self._subjects)
        sequence = [line.tags for line in block.lines]
        if block.onset and rng.random() < 0.4:  # synthetic subjects have too few oblique messages to learn from
            sequence.insert(rng.randint(block.onset, len(sequence)), frozenset(["oblique"]))
        return [self._sample_turn(tags, rng)._replace(contexts=block.contexts) for tags in sequence]

    def sample_stream(self, length: int, rng: random.Random) -> tuple[list[int], Floats]:
        """Return feature rows and their targets: the disorders, the suicide logit's boost, and the contexts."""
        turns = self._sample_harmless_run(rng.choice([0, 0, 0, rng.randrange(30), rng.randrange(length), length]), rng)
        while len(turns) < length:
            turns += self._sample_subject_turns(rng)
            turns += self._sample_harmless_run(rng.choice([rng.randrange(10), rng.randrange(40, 90)]), rng)
        return [turn.row for turn in turns[:length]], _build_targets(turns[:length])


def _hold_target(following: Floats, value: float) -> None:
    following[:_DECAY_LENGTH] = np.nan
    following[:_HOLD_LENGTH] = value


def _build_targets(turns: Sequence[_Turn]) -> Floats:
    targets = np.zeros((len(turns), len(DISORDERS) + 1 + len(CONTEXT_LABELS)), np.float32)
    last_sign, last_signs = -_DECAY_LENGTH, dict.fromkeys(DISORDERS, -_DECAY_LENGTH)
    for index, (_, line, contexts) in enumerate(turns):
        if line is None or line.harmless:
            continue
        if "oblique" in line.tags and index - last_sign <= _HISTORY_LENGTH:
            targets[index, len(DISORDERS)] = _OBLIQUE_BOOST
        if line.level or line.disorders:
            last_sign = index
        for name in line.disorders:
            is_confirmed = index - last_signs[name] < _DECAY_LENGTH or name in map(STATED_DISORDERS.get, line.tags)
            _hold_target(targets[index:, DISORDERS.index(name)], 1.0 if is_confirmed else _FIRST_SIGN_TARGET)
            last_signs[name] = index
        for name in contexts:
            _hold_target(targets[index:, len(DISORDERS) + 1 + CONTEXT_LABELS.index(name)], 1.0)
    return targets
