"""The crisis resources shown beside every acute alert. They depend on the country, so the operator lists them."""

import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec

from ...decoding import read_text_lines
from ...errors import InputError

_PHONE_NUMBER = re.compile(
    r"(?P<number>\(?[+*]?[0-9() .-]*[0-9])(?:[ ,;(]*(?:ext\w*|x|anexo|int\w*)[ .:=]*(?P<extension>[0-9]+)\)?)?", re.I
)


class Resource(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A help line or protocol, as the operator configured it."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    phone: Annotated[str, msgspec.Meta(pattern="[0-9]")] | None = None
    url: Annotated[str, msgspec.Meta(pattern=r"^https?://\S+$")] | None = None
    note: str | None = None


class DialableResource(Resource, frozen=True):
    """`phone_uri` is the RFC 3966 form of `phone`, or null if that is not exactly one number."""

    phone_uri: str | None = None


def build_phone_uri(phone: str | None) -> str | None:
    if not (match := _PHONE_NUMBER.fullmatch((phone or "").strip())):
        return None
    number = match["number"].replace("(0)", "") if "+" in match["number"] else match["number"]  # the trunk prefix
    return "tel:" + re.sub(r"[() .-]", "", number) + (f";ext={match['extension']}" if match["extension"] else "")


def add_phone_uri(resource: Resource) -> DialableResource:
    return DialableResource(**msgspec.structs.asdict(resource), phone_uri=build_phone_uri(resource.phone))


class _ResourceFile(msgspec.Struct, forbid_unknown_fields=True):
    resource: Annotated[list[Resource], msgspec.Meta(min_length=1)]


def read_resources(path: Path) -> list[Resource]:
    try:
        return msgspec.convert(tomllib.loads("".join(read_text_lines(path))), _ResourceFile).resource
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        advice = "each [[resource]] has a name and, optionally, phone, url (https://…) and note, all in quotes"
        raise InputError(f"{path}: {error}; {advice}") from None
