"""The Spanish text of the notifications that people read."""

import re
from typing import NamedTuple

import msgspec

from ..results import Alert
from ..stores import OutboxEntry, Store

TEST_NOTICE = "Notificación de prueba de erisk-edge. Si la estás leyendo, las alertas también llegarán aquí."
_MAX_EXCERPT_LENGTH = 500  # with the longest name and link, a notification stays under Telegram's 4,096 characters
_HEADINGS = {"imminent": "🆘 RIESGO INMINENTE", "acute": "🔴 Alerta urgente", "routine": "🟡 Alerta"}
_EVENT_LABELS = {
    "alert.updated": " · nueva señal",
    "alert.reminder": " · recordatorio: nadie la ha atendido",
    "alert.escalated": " · escalada: nadie la ha atendido",
}
_RISK_LABELS = {
    "depression": "depresión",
    "anxiety": "ansiedad",
    "suicide": "ideación suicida",
    "self_harm": "autolesión",
    "third_party": "otra persona en peligro",
    "phrase": "frase vigilada",
}
_VERDICT_LABELS = {"confirmed": "✅ Confirmada por: ", "dismissed": "✖️ Descartada por: "}
# Line breaks could forge a field, and bidirectional controls could reverse the text after them.
_LAYOUT_CHARACTERS = re.compile(r"[\s\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069]+")


class Line(NamedTuple):
    """`user_text` follows `text`. A user wrote it, so a destination must keep it from being read as markup."""

    text: str
    user_text: str = ""


class Event(NamedTuple):
    """An outbox entry with the current state of its alert, or with the text of its notice."""

    type: str
    alert: Alert | None
    notice: str = ""


def load_event(entry: OutboxEntry, store: Store) -> Event | None:
    """Return None if `entry` is obsolete: its alert was erased, closed or raised again, or a reminder's was taken."""
    body = msgspec.json.decode(entry.body)
    if body["type"] == "notice":
        return Event("notice", None, body["data"]["text"])
    with store.begin_read_transaction():
        alert = store.get_alert(body["data"]["id"])
    if alert is None or alert.status != "open":
        return None
    is_reminder = body["type"] in ("alert.reminder", "alert.escalated")
    if is_reminder and alert.taken_by is not None:
        return None
    if alert.position > body["data"]["position"] and body["type"] != "alert.opened" and not is_reminder:
        return None
    return Event(body["type"], alert)


def _flatten_text(text: str) -> str:
    return _LAYOUT_CHARACTERS.sub(" ", text).strip()


def format_heading(alert: Alert, event_type: str) -> str:
    return _HEADINGS[alert.urgency] + _EVENT_LABELS.get(event_type, "")


def describe_alert(alert: Alert, include_text: bool) -> list[Line]:
    """Return who, what kind, and the state of the review. The link is left to the destination."""
    name = f"{alert.display_name} ({alert.subject})" if alert.display_name else alert.subject
    lines = [Line("Persona: ", name), Line(f"Posible señal de: {_RISK_LABELS.get(alert.risk, alert.risk)}")]
    if alert.raise_count > 1:
        lines.append(Line(f"Mensajes que han activado la alerta: {alert.raise_count}"))
    if include_text and alert.evidence:
        text = alert.evidence[-1].text
        lines.append(Line("Mensaje: ", text[:_MAX_EXCERPT_LENGTH] + "…" * (len(text) > _MAX_EXCERPT_LENGTH)))
    if alert.status != "open":
        lines.append(Line(_VERDICT_LABELS[alert.status], alert.reviewed_by or "?"))
    else:
        if (later_count := alert.version - alert.position) > 0:
            lines.append(Line(f"Mensajes suyos posteriores: {later_count}. Léelos antes de decidir."))
        if alert.taken_by:
            lines.append(Line("🙋 La atiende: ", alert.taken_by))
    return [Line(line.text, _flatten_text(line.user_text)) for line in lines]
