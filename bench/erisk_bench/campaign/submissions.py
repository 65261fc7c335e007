"""The wire format of one run's predictions: the body of a POST."""

import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

import msgspec

from erisk_edge.corpora.gold import CONTEXTS, parse_names
from erisk_edge.corpora.types import Corpus
from erisk_edge.decoding import parse_json
from erisk_edge.errors import InputError

from ..evaluation.predictions import Prediction, parse_label
from .editions import Edition, Subtask
from .emissions import COUNTRY_KEY, HARDWARE_DEFAULTS, RUNNING_TOTALS, Emissions


class _Decision(msgspec.Struct):
    nick: str
    decision: Literal[0, 1]
    score: Annotated[float, msgspec.Meta(gt=-1e308, lt=1e308)]  # no NaN


class _Payload(msgspec.Struct):
    predictions: dict[str, Any]
    emissions: Emissions
    contexts: dict[str, str] = {}
    types: dict[str, str] = {}


def encode_erisk_submission(predictions: Collection[Prediction]) -> bytes:
    return json.dumps(
        [{"nick": item.subject, "decision": item.label, "score": item.score} for item in predictions]
    ).encode()


def encode_mentalriskes_submission(
    edition: Edition,
    subtask: Subtask,
    predictions: Collection[Prediction],
    emissions: Emissions,
    alarms: Mapping[str, Prediction],
) -> bytes:
    """`alarms` are the run's task 1 predictions, which task 2 of 2025 repeats."""
    labels = {
        item.subject: [item.label[name] for name in subtask.labels] if isinstance(item.label, dict) else item.label
        for item in predictions
    }
    payload: dict[str, Any] = {"predictions": labels}
    if subtask.extra == "contexts":
        payload["contexts"] = {item.subject: "#".join(item.contexts or ["none"]) for item in predictions}
    elif subtask.extra == "types":
        payload = {"predictions": {subject: alarms[subject].label for subject in labels}, "types": labels}
    payload["emissions"] = {
        key: value for key, value in emissions.items() if key != COUNTRY_KEY or edition.requires_country
    }
    return json.dumps([json.dumps(payload)]).encode()  # encoded twice, as in the official client


def _convert_value[T](value: object, target_type: type[T]) -> T:
    try:
        return msgspec.convert(value, target_type)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None


def parse_erisk_submission(body: bytes, round_: int) -> list[Prediction]:
    decisions = _convert_value(parse_json(body), list[_Decision])
    if len({item.nick for item in decisions}) < len(decisions):
        raise InputError("a subject has two decisions")
    return [Prediction(item.nick, round_, item.decision, score=item.score) for item in decisions]


def _check_emissions(edition: Edition, emissions: Emissions) -> None:
    keys = [*RUNNING_TOTALS, *HARDWARE_DEFAULTS, *([COUNTRY_KEY] if edition.requires_country else [])]
    if missing := [key for key in keys if key not in emissions]:
        raise InputError(f"emissions lacks {', '.join(missing)}")
    totals = {key: emissions[key] for key in RUNNING_TOTALS}
    _convert_value(totals, dict[str, Annotated[float, msgspec.Meta(ge=0, lt=1e308)]])


def parse_mentalriskes_submission(
    edition: Edition, subtask: Subtask, corpus: Corpus, body: bytes, round_: int
) -> tuple[list[Prediction], Emissions]:
    wrapped = parse_json(body)
    if not isinstance(wrapped, list) or len(wrapped) != 1:
        raise InputError("the body must be a JSON array with one element")
    payload = _convert_value(parse_json(wrapped[0]) if isinstance(wrapped[0], str) else wrapped[0], _Payload)
    if payload.emissions:  # the scorer allows an empty one
        _check_emissions(edition, payload.emissions)
    if subtask.extra == "types" and (
        payload.types.keys() != payload.predictions.keys() or any(v not in (0, 1) for v in payload.predictions.values())
    ):
        raise InputError("each subject needs a prediction of 0 or 1, and one of the types")
    predictions = []
    for subject, value in (payload.types if subtask.extra == "types" else payload.predictions).items():
        label, contexts = parse_label(value, corpus), None
        if subtask.extra == "contexts":
            contexts = parse_names(payload.contexts.get(subject, ""))
            if set(contexts) - set(CONTEXTS) or not (contexts or label == subtask.task.negative):
                raise InputError(f"an alarm needs contexts, joined by #, among {', '.join(CONTEXTS)}")
        predictions.append(Prediction(subject, round_, label, contexts))
    return predictions, payload.emissions
