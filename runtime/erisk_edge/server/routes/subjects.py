from ...results import Assessment, Consent, SubjectExport
from ..routing import AppContext, RouteTable, require_found
from ..schemas import NewConsent

routes = RouteTable()


@routes.add_route("GET", "/v1/subjects/{subject:any_text}", errors=(404, 503))
def get_subject(context: AppContext, subject: str) -> Assessment:
    """Read a subject's latest scores and open alerts."""
    return require_found(context.monitor.get(subject), "subject")


@routes.add_route("DELETE", "/v1/subjects/{subject:any_text}")
def forget_subject(context: AppContext, subject: str) -> None:
    """Erase a subject. Idempotent."""
    context.monitor.forget(subject)


@routes.add_route("GET", "/v1/exports/{subject:any_text}", errors=(404, 503))
def export_subject(context: AppContext, subject: str) -> SubjectExport:
    """Export all stored data of a subject."""
    return require_found(next(context.monitor.export(subject), None), "subject")


@routes.add_route("GET", "/v1/consents/{subject:any_text}", errors=(404, 503))
def get_consent(context: AppContext, subject: str) -> Consent:
    """Read whether a subject has granted or withdrawn consent."""
    return require_found(context.monitor.get_consent(subject), "consent record")


@routes.add_route("PUT", "/v1/consents/{subject:any_text}")
def grant_consent(context: AppContext, subject: str, body: NewConsent) -> None:
    """Record a subject's consent, which also ends a withdrawal."""
    context.monitor.grant_consent(subject, body.terms)


@routes.add_route("DELETE", "/v1/consents/{subject:any_text}")
def withdraw_subject(context: AppContext, subject: str) -> None:
    """Erase a subject, and skip their messages until they grant consent again. Idempotent."""
    context.monitor.withdraw(subject)
