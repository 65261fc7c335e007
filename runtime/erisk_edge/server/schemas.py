"""Request and response structs: the one source for validation and for the OpenAPI document.

A request field's `description` completes its validation error: "<field> must be <description>".
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..delivery import DeliveryStatus
from ..inference.bundle import Risk
from ..messages import MAX_ID_LENGTH, MAX_TEXT_LENGTH, MAX_URL_LENGTH
from ..results import Alert, AlertOrder, Status, SubjectSummary, Urgency, Verdict
from ..service.reviews import MAX_NOTE_LENGTH
from ..subject import HISTORY_LENGTH
from .console.resources import DialableResource
from .limits import MAX_PAGE_PARAMETER

StringId = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH, extra_json_schema={"pattern": r"^[^\x00]*$"})]
_ID = Meta(description=f"an integer or a string of 1 to {MAX_ID_LENGTH} characters")
_NOTE = Meta(description=f"a string of at most {MAX_NOTE_LENGTH:,} characters")
_Id = Annotated[StringId | int, _ID]
_OptionalId = Annotated[StringId | int | None, _ID]
_Label = Annotated[StringId | None, Meta(description=f"a string of 1 to {MAX_ID_LENGTH} characters")]
_Flag = Annotated[bool, Meta(description="true or false")]
_ShortText = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
_LongText = Annotated[str, Meta(max_length=MAX_URL_LENGTH)]
_Note = Annotated[str, Meta(max_length=MAX_NOTE_LENGTH)]
_Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
_TEXTS = f"an array of at most {HISTORY_LENGTH} strings of at most {MAX_TEXT_LENGTH:,} characters"
_Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE_PARAMETER)]
_LIMIT = Meta(description=f"an integer from 1 to {MAX_PAGE_PARAMETER:,}")
_Offset = Annotated[int, Meta(ge=0, le=MAX_PAGE_PARAMETER, description=f"an integer from 0 to {MAX_PAGE_PARAMETER:,}")]


class Message(Struct):
    """One message. Unknown fields are ignored."""

    subject: _Id
    text: Annotated[_Text, Meta(description=f"a string of at most {MAX_TEXT_LENGTH:,} characters")]
    message_id: _OptionalId = None
    time: Annotated[str | float | None, Meta(description="ISO 8601 or Unix time in seconds")] = None
    display_name: Annotated[_ShortText | None, Meta(description=f"a string of at most {MAX_ID_LENGTH} characters")] = (
        None
    )
    url: Annotated[_LongText | None, Meta(description=f"an https URL of at most {MAX_URL_LENGTH:,} characters")] = None


class MessageQuery(Struct):
    mentions: _Flag = True


class NewReview(Struct):
    status: Annotated[Verdict, Meta(description="confirmed or dismissed")]
    note: Annotated[_Note | None, _NOTE] = None
    reviewer: _OptionalId = None
    position: Annotated[int | None, Meta(description="an integer: the alert's, as the reviewer saw it")] = None
    version: Annotated[int | None, Meta(description="an integer: the alert's, as the reviewer saw it")] = None
    request_id: _Label = None


class NewNote(Struct):
    note: Annotated[_Note, _NOTE]
    reviewer: _OptionalId = None
    request_id: _Label = None


class NewRelease(Struct):
    reviewer: _OptionalId = None


class NewTake(NewRelease):
    force: _Flag = False


class NewConsent(Struct):
    terms: _Label = None


class SubjectName(Struct):
    subject: _Id


class Erasure(SubjectName):
    withdraw: _Flag = False


class Search(Struct):
    search: Annotated[_LongText, Meta(min_length=1, description=f"a string of 1 to {MAX_URL_LENGTH:,} characters")]


class Conversation(Struct):
    texts: Annotated[list[_Text], Meta(max_length=HISTORY_LENGTH, description=_TEXTS)]


class QueueQuery(Struct):
    status: Annotated[
        Status | Literal["closed", "all"], Meta(description="open, confirmed, dismissed, closed or all")
    ] = "open"
    order: Annotated[AlertOrder | None, Meta(description="urgency, newest, verdict_time or reviewer")] = None
    limit: Annotated[_Limit | None, _LIMIT] = None
    offset: _Offset = 0


class AlertQuery(QueueQuery):
    search: Annotated[_LongText, Meta(description=f"a string of at most {MAX_URL_LENGTH:,} characters")] = ""
    urgency: Annotated[Urgency | None, Meta(description="imminent, acute or routine")] = None


class Problem(Struct):
    """Why a request failed. It never quotes the request."""

    detail: str


class Health(Struct):
    status: Literal["ok"]


class Session(Struct):
    """A bearer credential for the console's routes and for reviews."""

    key: str


class Setup(Struct):
    """The console's configuration."""

    risks: list[Risk]
    contexts: dict[str, float]
    keep_evidence: bool
    resources: list[DialableResource]
    demo: bool
    scratch_limit: int
    moderator: str | None


class Queue(Struct):
    """A page of the `total` alerts that match. The other fields do not depend on the query.

    `newest_urgent` has the most recently opened imminent and acute alerts, which may be beyond the page.
    """

    alerts: list[Alert]
    total: int
    open_alerts: dict[str, int]
    open_by_urgency: dict[Urgency, int]
    newest_urgent: list[Alert]
    delivery: DeliveryStatus
    store_up: bool
    damaged_records: int


class SearchResults(Struct):
    """Subjects, and their open alerts, whose ID or display name contains the search."""

    subjects: list[SubjectSummary]
    alerts: list[Alert]
