"""A model bundle: a directory of graphs and tables, described and checksummed by its manifest."""

import hashlib
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ..errors import BundleError
from .tokenization import Windows

FORMAT = 2
DEFAULT_BUNDLE_DIRECTORY = Path(__file__).parents[1] / "model"
MANIFEST = "manifest.json"
ENCODER_PARTS = ("encoder.onnx", "tokenizer.json", "emoji.json")
PARTS = (*ENCODER_PARTS, "step.onnx")
VOICE, TAGGER, LEXICON = ANALYZER_PARTS = ("voice.json", "tagger.onnx", "lexicon.json")
SPELLING = "spelling.json"
NGRAMS = "ngrams.json"
OPTIONAL_PARTS = (SPELLING, NGRAMS, *ANALYZER_PARTS)

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
TaskKind = Literal["binary", "multiclass", "multilabel", "regression", "shares"]
SUICIDE_LEVELS = ("none", "distress", "passive", "active", "imminent")


class Risk(msgspec.Struct, frozen=True):
    """A risk alerts when its trigger reaches `threshold`, and again only after falling under `rearm`.

    An `acute` risk alerts on every message that reaches the threshold.
    """

    name: str
    threshold: Probability
    rearm: Probability
    min_messages: int = 1
    acute: bool = False


class Task(msgspec.Struct, frozen=True):
    """The label type that the model was trained on. `negative` is the no-risk class, if any."""

    kind: TaskKind
    negative: str | None = None


class EncoderConfig(msgspec.Struct, frozen=True):
    """Features are mean-pooled over a message's windows, except the last `max_pooled_count`."""

    steps: list[str]
    windows: Windows
    feature_size: int = msgspec.field(name="width")
    max_pooled_count: int = msgspec.field(name="peaks")


class Manifest(msgspec.Struct, frozen=True):
    format: int
    name: str
    teachers: dict[str, str]  # name: licence
    encoder_config: EncoderConfig = msgspec.field(name="reading")
    state_size: int
    task: Task
    risks: list[Risk]
    contexts: dict[str, float]  # name: threshold
    checksums: dict[str, str]
    # Level: the threshold on the probability of that level or a higher one. Ascending, without "none".
    suicide_levels: dict[str, float] = {}

    def __post_init__(self) -> None:
        has_suicide_risk = any(risk.name == "suicide" for risk in self.risks)
        if self.suicide_levels and not (has_suicide_risk and tuple(self.suicide_levels) == SUICIDE_LEVELS[1:]):
            raise ValueError(f"suicide_levels requires a suicide risk and the keys {', '.join(SUICIDE_LEVELS[1:])}")

    @property
    def score_count(self) -> int:
        """The step graph outputs the risks, the contexts, the suicide levels and then each risk's trigger."""
        return 2 * len(self.risks) + len(self.contexts) + len(self.suicide_levels)

    def get_suicide_level(self, scores: Sequence[float]) -> str | None:
        """Return the level of the message that produced `scores`, or None if the model has no levels.

        A message that reaches the suicide threshold is at least "distress"; any other is at most "distress".
        """
        if not (thresholds := self.suicide_levels):
            return None
        first = len(self.risks) + len(self.contexts)
        for index, risk in enumerate(self.risks):
            if risk.name == "suicide" and scores[index - len(self.risks)] >= risk.threshold:
                levels = zip(thresholds.items(), scores[first:], strict=False)
                return ["distress", *(name for (name, threshold), score in levels if score >= threshold)][-1]
        return "distress" if scores[first] >= thresholds["distress"] else "none"


class _FormatHeader(msgspec.Struct):
    format: int


def compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_manifest(content: bytes, origin: str) -> Manifest:
    try:
        version = msgspec.json.decode(content, type=_FormatHeader).format
        if version > FORMAT:
            raise BundleError(
                f"{origin} has bundle format {version} and this release reads {FORMAT}: upgrade erisk-edge"
            )
        return msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BundleError(f"{origin} is damaged: {MANIFEST}: {error}") from None


class Bundle:
    """A bundle's files, checked against its manifest. `origin` identifies the bundle in error messages."""

    def __init__(self, files: Mapping[str, bytes], origin: str) -> None:
        if MANIFEST not in files:
            raise BundleError(f"{origin} is not a model bundle: it has no {MANIFEST}")
        self.manifest = _read_manifest(files[MANIFEST], origin)
        names = [*PARTS, *(name for name in OPTIONAL_PARTS if name in self.manifest.checksums)]
        for name in names:
            if name not in files:
                raise BundleError(f"{origin} is damaged: {name} is missing")
            if compute_checksum(files[name]) != self.manifest.checksums.get(name):
                raise BundleError(f"{origin} is damaged: {name} does not match its checksum")
        self.encoder_config = self.manifest.encoder_config
        self.files = {name: files[name] for name in (MANIFEST, *names)}
        self.origin = origin

    @classmethod
    def from_directory(cls, directory: str | Path = DEFAULT_BUNDLE_DIRECTORY) -> Bundle:
        paths = [Path(directory, name) for name in (MANIFEST, *PARTS, *OPTIONAL_PARTS)]
        try:
            return cls({path.name: path.read_bytes() for path in paths if path.is_file()}, str(directory))
        except OSError as error:
            raise BundleError(f"can't read {error.filename}: {error.strerror}") from None

    def select_files(self, *names: str) -> Bundle:
        """Return a copy that holds only the files in `names`."""
        subset = copy(self)
        subset.files = {name: content for name, content in self.files.items() if name in names}
        return subset

    def decode_json_file[Content](self, name: str, kind: type[Content]) -> Content:
        try:
            return msgspec.json.decode(self.files.get(name, b""), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BundleError(f"{self.origin} is damaged: {name}: {error}") from None

    @property
    def id(self) -> str:
        """A hash that is equal for state-compatible bundles. It excludes names, thresholds and analyzer files."""
        manifest = self.manifest
        outputs = [risk.name for risk in manifest.risks], list(manifest.contexts)
        return compute_checksum(msgspec.json.encode([self.encoder_id, manifest.checksums["step.onnx"], outputs]))[:16]

    @property
    def encoder_id(self) -> str:
        """A hash that is equal for bundles with identical features, which can share one encoder pass."""
        checksums = [
            self.manifest.checksums[name] for name in (*ENCODER_PARTS, SPELLING) if name in self.manifest.checksums
        ]
        return compute_checksum(msgspec.json.encode([self.manifest.encoder_config, checksums]))[:16]
