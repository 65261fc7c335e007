from starlette.exceptions import HTTPException

from ...errors import InputError
from ...results import Alert, AlertOrder, Status
from ..auth import Credential
from ..routing import MODERATORS, AppContext, RouteTable, require_found
from ..schemas import AlertQuery, NewNote, NewRelease, NewReview, NewTake, QueueQuery

routes = RouteTable()


def resolve_alert_filter(query: QueueQuery, default_order: AlertOrder) -> tuple[Status | None, AlertOrder]:
    """Return `status` and `order` for `Monitor.alerts`, whose verdict orders select the closed alerts."""
    order = query.order or ("verdict_time" if query.status == "closed" else default_order)
    is_verdict_order = order in ("verdict_time", "reviewer")
    if is_verdict_order and query.status in ("open", "all"):
        raise InputError(f"order={order} requires status confirmed, dismissed or closed")
    if query.status == "closed" and not is_verdict_order:
        raise InputError("status=closed requires order verdict_time or reviewer")
    return (None if query.status == "all" or query.status == "closed" else query.status), order


def _resolve_reviewer(context: AppContext, credential: Credential, reviewer: str | int | None) -> str | None:
    """Return the name for the audit trail: a named session's own, else the `reviewer` that the client sent."""
    if credential.name is not None or reviewer is None:
        return credential.name
    if credential.kind == "key" and context.sessions.has_moderator(str(reviewer)):
        raise HTTPException(403, "reviewer is the name of a named moderator: sign in with their link to use it")
    return str(reviewer)


def _require_reviewer(context: AppContext, credential: Credential, reviewer: str | int | None) -> str:
    if (name := _resolve_reviewer(context, credential, reviewer)) is None:
        raise InputError("the field 'reviewer' is missing")
    return name


@routes.add_route("GET", "/v1/alerts")
def list_alerts(context: AppContext, query: AlertQuery) -> list[Alert]:
    """List alerts. By default: imminent, then acute, then routine, each oldest first."""
    status, order = resolve_alert_filter(query, "urgency")
    return context.monitor.alerts(
        status, query.limit, query.offset, order=order, search=query.search, urgency=query.urgency
    )


@routes.add_route("GET", "/v1/alerts/{id}", credentials=MODERATORS, errors=(404, 503))
def get_alert(context: AppContext, id: str) -> Alert:
    """Read an alert with its current version."""
    return require_found(context.monitor.get_alert(id), "alert")


@routes.add_route("POST", "/v1/alerts/{id}/review", credentials=MODERATORS, errors=(403, 404, 409, 503))
def review_alert(context: AppContext, credential: Credential, id: str, body: NewReview) -> Alert:
    """Confirm or dismiss an alert."""
    reviewer = _resolve_reviewer(context, credential, body.reviewer)
    alert = context.monitor.review(
        id, body.status, body.note or "", reviewer, body.position, version=body.version, request_id=body.request_id
    )
    return require_found(alert, "alert")


@routes.add_route("POST", "/v1/alerts/{id}/notes", credentials=MODERATORS, errors=(403, 404, 503))
def add_note(context: AppContext, credential: Credential, id: str, body: NewNote) -> Alert:
    """Add a note to an alert without changing its status."""
    reviewer = _resolve_reviewer(context, credential, body.reviewer)
    return require_found(context.monitor.add_note(id, body.note, reviewer, request_id=body.request_id), "alert")


@routes.add_route("POST", "/v1/alerts/{id}/take", credentials=MODERATORS, errors=(403, 404, 409, 503))
def take_alert(context: AppContext, credential: Credential, id: str, body: NewTake) -> Alert:
    """Assign an open alert to the reviewer."""
    reviewer = _require_reviewer(context, credential, body.reviewer)
    return require_found(context.monitor.take_alert(id, reviewer, force=body.force), "alert")


@routes.add_route("POST", "/v1/alerts/{id}/release", credentials=MODERATORS, errors=(403, 404, 503))
def release_alert(context: AppContext, credential: Credential, id: str, body: NewRelease) -> Alert:
    """Unassign an alert, if the reviewer has taken it."""
    reviewer = _require_reviewer(context, credential, body.reviewer)
    return require_found(context.monitor.release_alert(id, reviewer), "alert")
