"""The console's routes. Subject IDs are in bodies: a browser rewrites a path such as `..`, and proxies log paths."""

from functools import partial

from starlette.exceptions import HTTPException

from ...messages import Message
from ...results import AlertOrder, Assessment, SubjectExport, Urgency
from ...subject import HISTORY_LENGTH
from ..auth import Credential
from ..console.resources import add_phone_uri
from ..intake import evaluate_mentions
from ..routing import MODERATORS, AppContext, RouteTable, require_found
from ..schemas import Conversation, Erasure, Queue, QueueQuery, Search, SearchResults, Session, Setup, SubjectName
from .alerts import resolve_alert_filter

PAGE_SIZE = 50
NEWEST_URGENT_COUNT = 20  # for each urgency
_URGENT: tuple[Urgency, ...] = ("imminent", "acute")
routes = RouteTable()


# A key is not accepted: it could renew itself indefinitely.
@routes.add_route("POST", "/v1/console/session", "console_session", credentials=("token", "link"))
def create_session(context: AppContext, credential: Credential) -> Session:
    """Exchange a sign-in link's code, or the token, for a session key."""
    if (key := context.sessions.start_session(credential)) is None:
        raise HTTPException(401, "the sign-in link has been used or revoked")
    context.console.on_session_change()
    return Session(context.console.signer.sign_credential(key))


@routes.add_route("DELETE", "/v1/console/session", "console_sign_out", credentials=("key",))
def end_session(context: AppContext, credential: Credential) -> None:
    """End the caller's session on every server."""
    context.sessions.end_session(credential.id)
    context.console.on_session_change()


@routes.add_route("GET", "/v1/console/setup", "console_setup", credentials=MODERATORS)
async def get_setup(context: AppContext, credential: Credential) -> Setup:
    """Read the console's configuration."""
    monitor, console = context.monitor, context.console
    risks, contexts = monitor.manifest.risks, monitor.manifest.contexts
    resources = [add_phone_uri(resource) for resource in console.resources]
    return Setup(risks, contexts, monitor.keep_evidence, resources, console.demo, HISTORY_LENGTH, credential.name)


def _read_queue(context: AppContext, query: QueueQuery, store_up: bool) -> Queue:
    monitor, is_closed = context.monitor, query.status == "closed"
    default_order: AlertOrder = (
        "urgency" if query.status == "open" else "newest" if query.status == "all" else "verdict_time"
    )
    status, order = resolve_alert_filter(query, default_order)
    alerts = monitor.alerts(status, query.limit or PAGE_SIZE, query.offset, order=order)  # finds damaged records
    backlog, list_newest = monitor.backlog(), partial(monitor.alerts, "open", NEWEST_URGENT_COUNT, order="newest")
    return Queue(
        alerts=alerts,
        total=sum(backlog.open_alerts.values()) if status == "open" else monitor.count_alerts(status, closed=is_closed),
        open_alerts=backlog.open_alerts,
        open_by_urgency=backlog.open_by_urgency,
        newest_urgent=[alert for urgency in _URGENT for alert in list_newest(urgency=urgency)],
        delivery=monitor.delivery.get_status(),
        store_up=store_up,
        damaged_records=backlog.damaged_records,
    )


@routes.add_route("GET", "/v1/console/queue", "console_queue", credentials=MODERATORS)
async def get_queue(context: AppContext, query: QueueQuery) -> Queue:
    """Read a page of the queue, with the status of the store and of notifications."""
    return await context.executor.run_blocking(partial(_read_queue, context, query, context.health.get_cached_status()))


@routes.add_route("POST", "/v1/console/search", "console_search", credentials=MODERATORS)
def search_subjects(context: AppContext, body: Search) -> SearchResults:
    """Search by part of a subject's ID or display name, ignoring case and accents."""
    subjects = context.monitor.find_subjects(body.search, PAGE_SIZE)
    return SearchResults(subjects, context.monitor.alerts("open", PAGE_SIZE, search=body.search))


@routes.add_route("POST", "/v1/console/subject", "console_subject", credentials=MODERATORS, errors=(404, 503))
def export_subject(context: AppContext, body: SubjectName) -> SubjectExport:
    """Export all stored data of a subject."""
    return require_found(next(context.monitor.export(body.subject), None), "subject")


@routes.add_route("POST", "/v1/console/erase", "console_erase", credentials=MODERATORS)
def erase_subject(context: AppContext, body: Erasure) -> None:
    """Erase a subject and, with `withdraw`, skip their later messages. Idempotent."""
    (context.monitor.withdraw if body.withdraw else context.monitor.forget)(body.subject)


@routes.add_route("POST", "/v1/console/scratch", "console_scratch", credentials=MODERATORS)
def assess_conversation(context: AppContext, body: Conversation) -> list[Assessment]:
    """Assess each text of a conversation without storing anything."""
    with context.monitor.scratch() as scratch:
        assessments = scratch.observe_many([Message("scratch", text) for text in body.texts])
    evaluate_mentions(assessments)  # here, off the event loop
    return assessments
