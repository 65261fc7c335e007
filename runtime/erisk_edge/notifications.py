"""Notifications to ntfy, e-mail, Slack and other services through Apprise. It needs the `notify` extra."""

import logging
import re

import apprise

from .delivery import DeliveryError, Destination, Route
from .delivery.content import describe_alert, format_heading, load_event
from .errors import InputError
from .results import Alert
from .stores import OutboxEntry, Store

_GENERIC_BODY = "Hay una alerta pendiente. Revísala en la consola o en el chat de moderación."
_DEFAULT_ROUTE = Route("notify-1", receives_notices=True, reminder_seconds=300)
# Apprise's own timeout abandons threads that then block the interpreter's exit. The worker enforces the deadline.
_ASSET = apprise.AppriseAsset(
    app_id="erisk-edge",
    app_desc="erisk-edge",
    async_mode=False,
    service_timeout=0,
    image_url_mask="",
    image_url_logo="",
)
logging.getLogger("apprise").propagate = False  # its records can contain URLs, which contain credentials


def _escape_mentions(text: str) -> str:
    """Apprise escapes markup, but passes @everyone and <!channel> on. A zero-width space disables them."""
    return re.sub(r"@|<(?=[!#])", "\\g<0>\u200b", text)


class AppriseDestination(Destination):
    """The service at the Apprise `url`.

    By default, a notification says only that an alert is waiting and how urgent it is. `include_details` adds the
    name, the risk and the link. `include_text` adds the message to those, if the alert has evidence.
    """

    max_routine_per_minute = 20

    def __init__(
        self, url: str, route: Route = _DEFAULT_ROUTE, *, include_details: bool = False, include_text: bool = False
    ) -> None:
        self.route, self._url = route, url
        self._include_details, self._include_text = include_details, include_text
        if len(self._create_client()) != 1:
            raise InputError(f"the URL of {route.name} must be one Apprise URL, such as ntfys://ntfy.example.org/topic")

    def _create_client(self) -> apprise.Apprise:
        """Each attempt needs its own: a client has per-request state, and sleeps between requests."""
        return apprise.Apprise(self._url, asset=_ASSET)

    def _format_body(self, alert: Alert) -> str:
        if not self._include_details:
            return _GENERIC_BODY
        lines = [line.text + _escape_mentions(line.user_text) for line in describe_alert(alert, self._include_text)]
        return "\n".join([*lines, alert.url or ""]).strip()

    def send_entry(self, entry: OutboxEntry, store: Store) -> bool:
        if (event := load_event(entry, store)) is None:
            return False
        title, body, severity = "erisk-edge", event.notice, apprise.NotifyType.WARNING
        if event.alert:
            title, body = format_heading(event.alert, event.type), self._format_body(event.alert)
            severity = severity if event.alert.urgency == "routine" else apprise.NotifyType.FAILURE
        with self._create_client().notify(body, title, severity, apprise.NotifyFormat.TEXT) as result:
            if not result:
                status = re.search(r"error=(\d{3})\b", " ".join(record.message for record in result.logs()))
                raise DeliveryError(
                    f"status {status[1]}" if status else "the service is unreachable or refused the request"
                )
        return True
