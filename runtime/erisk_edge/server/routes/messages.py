from typing import Annotated, Any

from msgspec import Meta
from starlette.exceptions import HTTPException

from ...errors import InputError
from ...messages import Message
from ...results import Assessment
from .. import schemas
from ..limits import MAX_ARRAY_LENGTH
from ..routing import AppContext, RouteTable
from ..validation import convert_record

routes = RouteTable()
_BODY_SCHEMA = schemas.Message | Annotated[list[schemas.Message], Meta(max_length=MAX_ARRAY_LENGTH)]


def _parse_message(record: object) -> Message:
    fields = convert_record(record, schemas.Message)
    return Message(fields.subject, fields.text, fields.message_id, fields.time, fields.display_name, fields.url)


def _parse_messages(records: list[object]) -> list[Message]:
    if len(records) > MAX_ARRAY_LENGTH:
        raise HTTPException(413, f"the array has {len(records):,} records; the limit is {MAX_ARRAY_LENGTH:,}")
    messages: list[Message] = []
    try:
        for record in records:
            messages.append(_parse_message(record))
    except InputError as error:
        raise InputError(f"record {len(messages) + 1}: {error}") from None
    return messages


@routes.add_route("POST", "/v1/messages", body_schema=_BODY_SCHEMA)
async def post_messages(context: AppContext, query: schemas.MessageQuery, body: Any) -> Assessment | list[Assessment]:
    """Apply one message, or an array atomically, and return after the commit."""
    is_array = isinstance(body, list)
    messages = _parse_messages(body) if is_array else [_parse_message(body)]
    body.clear()  # unknown fields can decode to far more memory than the request's size
    assessments = await context.intake.apply_messages(messages, query.mentions)
    return assessments if is_array else assessments[0]
