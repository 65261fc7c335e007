"""Separates a member's text from what WhatsApp writes in its place, in Spanish and English."""

import re

from .chat_export import MEDIA_ONLY, SERVICE

LEFT_TO_RIGHT_MARK = "\u200e"  # iOS writes it before generated text
DELETED = "deleted message"

_MEDIA = (
    r"(?:imagen|image|audio|v[ií]deo|sticker|GIF|documento?|multimedia|media|nota de v[ií]deo|video note"
    r"|tarjeta de contacto|contact card) (?:omitid[ao]|omitted)"
)
_MARKER_HINT = re.compile(r"[<(]|omit")
_MARKERS = re.compile(
    r"\u200e?<(?:Se editó este mensaje|This message was edited)\.?>\s*\Z"
    r"|\u200e?<(?:(?:adjunto|attached): [^>\n]{1,255}|[\w ]{1,60} (?:omitid[ao]|omitted))>"
    r"|\A[^\n]{1,255}\.\w{0,5} \((?:archivo adjunto|file attached)\)$"
    rf"|(?:\A|\u200e){_MEDIA}$"
    # iOS writes a document's name and page count before its placeholder.
    r"|\A[^\n]{1,255}\.(?:pdf|docx?|xlsx?|pptx?|txt|csv|zip|epub)(?: • [^\n]{1,30})? "
    r"(?=\u200e(?:documento omitido|document omitted|<adjunto|<attached))",
    re.IGNORECASE | re.MULTILINE,
)
_DELETED = re.compile(
    r"(?:Se eliminó este mensaje|Eliminaste este mensaje|Este mensaje (?:fue|ha sido) eliminado"
    r"|This message was deleted|You deleted this message)(?: (?:por|como|by|as) admin.{0,80})?\.?"
)
_GENERATED = re.compile(
    r"null|(?:ENCUESTA|POLL):\n(?s:.*)|(?:[Uu]bicación|[Ll]ocation): https://\S+"
    r"|ubicación en tiempo real compartida|live location shared"
    r"|(?:Llamada(?: de voz)?|Videollamada) perdida|Missed (?:voice|video) call"
    r"|(?:Esperando (?:este|el) mensaje|Waiting for this message)(?:\. .{0,80})?"
    r"|(?:Los mensajes y las llamadas están cifrados|Messages and calls are end-to-end encrypted).{0,300}"
)
_SERVICE_WORDS = re.compile(
    r"\b(?:cre(?:ó|aste)|añadi(?:ó|ste)|agreg(?:ó|aste)|elimin(?:ó|aste)|cambi(?:ó|aste)|fij(?:ó|aste)|sali(?:ó|ste)"
    r"|uni(?:ó|ste|rse)|(?:des)?(?:activ|bloque)(?:ó|aste)|admin|administradora?|(?:video)?llamada|cifrados?"
    r"|un contacto|mensajes temporales|visualización única"
    r"|created|added|removed|changed|deleted|pinned|left|join(?:ed)?|turned (?:on|off)|(?:un)?blocked|call"
    r"|encrypted|a contact|disappearing messages|view once)\b",
    re.IGNORECASE,
)
_SERVICE_SENTENCE = re.compile(r"(?:\S (?:cambió|creó|changed|created)|^Cambiaste|^Creaste) \w")
_SENDER_CHARACTERS = str.maketrans(
    {"\xa0": " ", "\u202f": " ", "\u2011": "-"}
    | dict.fromkeys("\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069")
)


def normalize_sender(sender: str) -> str | None:
    """Return `sender` with plain spaces and hyphens, or None if it starts a service message with a colon in it."""
    sender = sender.translate(_SENDER_CHARACTERS).strip()
    return None if not sender or _SERVICE_SENTENCE.search(sender) else sender


def extract_own_text(text: str) -> tuple[str, str]:
    """Return `text` without placeholders, and "". If nothing is left, return "" and the kind of message."""
    is_marked = text.startswith(LEFT_TO_RIGHT_MARK)
    if _MARKER_HINT.search(text):
        text, marker_count = _MARKERS.subn("", text)
        is_marked = is_marked and not marker_count
    if not (text := text.strip("\u200e \t\n")):
        return "", MEDIA_ONLY
    if _DELETED.fullmatch(text):
        return "", DELETED
    if _GENERATED.fullmatch(text) or (is_marked and _SERVICE_WORDS.search(text)):
        return "", SERVICE
    return text, ""
