"""The encoder files of a bundle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec

from erisk_edge.inference.bundle import SPELLING, EncoderConfig
from erisk_edge.inference.sessions import Floats
from erisk_edge.inference.spelling import SpellingTables


@dataclass(frozen=True)
class EncoderParts:
    """`reference` is the torch model to verify the graph against. `files` may include a bundle's analyzer files."""

    encoder_config: EncoderConfig
    files: Mapping[str, bytes]
    teachers: dict[str, str]
    origin: str
    reference: Callable[[Sequence[str]], Floats] | None = None

    def prepend_steps(self, steps: Sequence[str]) -> EncoderParts:
        config = self.encoder_config
        return replace(self, encoder_config=msgspec.structs.replace(config, steps=[*steps, *config.steps]))


def build_encoder_files(
    graph: bytes, tokenizer: str, emoji: dict[str, str], spelling: SpellingTables | None = None
) -> dict[str, bytes]:
    files = {"encoder.onnx": graph, "tokenizer.json": tokenizer.encode(), "emoji.json": msgspec.json.encode(emoji)}
    return files | ({SPELLING: msgspec.json.encode(spelling)} if spelling else {})
