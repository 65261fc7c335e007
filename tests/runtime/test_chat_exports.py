"""Telegram, WhatsApp and Discord exports."""

import csv
import io
import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from erisk_edge import InputError
from erisk_edge.reading import ReadOptions, SourceFile, read_messages
from erisk_edge.reading.telegram_messages import extract_bot_api_text, format_message_id, to_bare_chat_id

EXPORTS = Path(__file__).parents[1] / "fixtures" / "exports"
GREETING, STATEMENT = "buenas noches a todos", "he decidido suicidarme"


def read_content(content, name="chat", **options):
    """Return the messages of `content`, which is text, bytes or JSON data, and the notes as one string."""
    text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
    data, notes = text if isinstance(text, bytes) else text.encode(), []
    file = SourceFile(PurePosixPath(name), name, lambda: io.BytesIO(data))
    return list(read_messages(file, ReadOptions(notify=notes.append, **options))), "\n".join(notes)


def list_texts(messages):
    return [(message.subject, message.text) for message in messages]


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "expected", "note"),
    [
        (
            "rich-message",
            [(1, GREETING), (2, f"Cómo estoy\n{STATEMENT}"), (3, "quiero morir, ya no aguanto más")],
            "",
        ),
        ("quote", [(1, STATEMENT), (2, "estoy aquí contigo, escríbeme")], ""),
        ("forward", [(1, GREETING), (1, "tengo ganas de quitarme la vida")], "2 forwarded messages"),
        ("anonymous-admins", [(1, GREETING)], "2 messages whose sender is a chat"),
        ("old-escapes", [(1, GREETING), (2, STATEMENT)], ""),
        ("no-sender", [(1, STATEMENT)], "1 message with no sender"),
    ],
)
def test_telegram_export_yields_only_each_senders_own_text(name, expected, note):
    messages, notes = read_content((EXPORTS / f"telegram-{name}.json").read_bytes())
    assert list_texts(messages) == [(f"user700{number}", text) for number, text in expected]
    assert note in notes and bool(note) == bool(notes)


def build_telegram_export(*entries, chat_type="private_supergroup"):
    defaults = {"id": 5, "type": "message", "date_unixtime": "1788300060", "from": "Ana Gil", "from_id": "user7"}
    return {"name": "Apoyo", "type": chat_type, "id": 7001000, "messages": [defaults | entry for entry in entries]}


def test_old_escapes_do_not_change_an_escaped_backslash():
    content = json.dumps(build_telegram_export({"text": "a\x0cb \\x0C"})).replace("\\f", "\\x0C")
    assert read_content(content)[0][0].text == "a\x0cb \\x0C"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(["plain", "bold", "blockquote"]), st.text("añ😭 \n", min_size=1, max_size=4)))
)
def test_bot_and_export_extract_the_same_text(parts):
    parts, entities, offset = [*parts, ("plain", "fin")], [], 0
    for kind, text in parts:
        entities.append({"type": kind, "offset": offset, "length": len(text.encode("utf-16-le")) // 2})
        offset += entities[-1]["length"]
    live_text = extract_bot_api_text({"caption": "".join(text for _, text in parts), "caption_entities": entities})
    entry = {"text": [text if kind == "plain" else {"type": kind, "text": text} for kind, text in parts]}
    assert read_content(build_telegram_export(entry))[0][0].text == live_text
    assert live_text.count("😭") == sum(text.count("😭") for kind, text in parts if kind != "blockquote")


def test_bot_and_export_extract_the_same_rich_text():
    def build_plain(text):
        return {"type": "plain", "text": text}

    exported_blocks = [
        {"type": "paragraph", "text": {"type": "concat", "text": [build_plain("no pue"), build_plain("do")]}},
        {"type": "blockquote", "blocks": [{"type": "paragraph", "text": build_plain("ajeno")}]},
        {"type": "list", "items": [{"text": build_plain("uno")}, {"blocks": [{"text": build_plain("dos")}]}]},
        {"type": "table", "title": build_plain("tabla"), "rows": [{"cells": [{"text": build_plain(c)} for c in "ab"]}]},
    ]
    live_blocks = [
        {"type": "paragraph", "text": ["no pue", {"type": "bold", "text": "do"}]},
        {"type": "pullquote", "text": "ajeno"},
        {"type": "list", "items": [{"label": "1.", "blocks": [{"text": text}]} for text in ("uno", "dos")]},
        {"type": "table", "caption": "tabla", "cells": [[{"text": "a"}, {"text": "b"}]]},
    ]
    (message,), _ = read_content(build_telegram_export({"rich_message": {"blocks": exported_blocks}}))
    live_text = extract_bot_api_text({"rich_message": {"blocks": live_blocks}})
    assert message.text == live_text == "no puedo\nuno\ndos\ntabla\na\nb"


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"sender_user": {"id": 7}}, "hola"),
        ({"sender_user": {"id": 8, "first_name": "Ana", "last_name": "Gil"}}, ""),
        ({"sender_user_name": "Ana Gil"}, "hola"),
        ({"sender_user_name": "Bea"}, ""),
        ({"type": "channel", "chat": {"id": -1}}, ""),
    ],
)
def test_bot_reads_only_forwards_of_the_senders_own_text(origin, expected):
    sender = {"id": 7, "first_name": "Ana", "last_name": "Gil"}
    assert extract_bot_api_text({"from": sender, "forward_origin": origin, "text": "hola"}) == expected


def test_bot_ids_are_used_only_where_they_match_the_bots():
    entries = [{"text": "hola"}, {"text": "antes", "id": -999_999_990}]
    messages, _ = read_content(build_telegram_export(*entries), bot_ids=True)
    live_id = format_message_id(to_bare_chat_id(-1000007001000), 5)
    assert [message.message_id for message in messages] == [live_id, None]
    assert [message.url for message in messages] == ["https://t.me/c/7001000/5", None]
    messages, _ = read_content(build_telegram_export(*entries, chat_type="private_group"), bot_ids=True)
    assert {(message.message_id, message.url, message.display_name) for message in messages} == {
        (None, None, "Ana Gil")
    }


WHATSAPP_TIME = datetime(2026, 6, 20, 20, 28, tzinfo=UTC)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "header",
    [
        "20/6/26 20:28 - ",
        "20/06/2026, 20:28 - ",
        "20/6/26, 8:28\u202fp.\xa0m. - ",
        "20/6/2026 8:28 de la noche - ",
        "6/20/26, 8:28\u202fPM - ",
        "2026-06-20, 8:28 p.m. - ",
        "20.06.26, 20.28 - ",
        "[20/6/26, 20:28:00] ",
        "\u200e[20/6/26 8:28:00\u202fp.\xa0m.] ",
        "[6/20/26, 8:28:00 PM] ",
    ],
)
def test_whatsapp_locales_parse_to_the_same_messages(header, newline):
    lines = [f"\ufeff{header}Ana: mira: uno", "", "dos", f"{header}\u202a+34\xa0600\u201111\u202c: hola", ""]
    messages, notes = read_content(newline.join([*lines[:-1], f"{header}~\u202fBea: sí", f"{header}ana: otra"]))
    assert list_texts(messages) == [
        ("Ana", "mira: uno\n\ndos"),
        ("+34 600-11", "hola"),
        ("~ Bea", "sí"),
        ("ana", "otra"),
    ]
    assert ({message.time for message in messages}, notes) == ({WHATSAPP_TIME}, "")


@pytest.mark.parametrize(
    ("clock", "hour"), [("12:05 a. m.", 0), ("12:05 p. m.", 12), ("12:05 de la noche", 0), ("1:05 de la tarde", 13)]
)
def test_whatsapp_twelve_hour_times_are_converted(clock, hour):
    assert read_content(f"20/6/26, {clock} - Ana: hola")[0][0].time.hour == hour


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Ana: <Multimedia omitido>", None),
        ("Ana: <Media omitted>\nqué día", "qué día"),
        ("Ana: IMG-20260620-WA0001.jpg (archivo adjunto)\nqué día", "qué día"),
        ("Ana: PTT-1.opus (file attached)", None),
        ("Ana: qué día \u200e<adjunto: 00000012-PHOTO.jpg>", "qué día"),
        ("Ana: ya no.puedo \u200eimagen omitida", "ya no.puedo"),
        ("Ana: \u200eGIF omitted", None),
        ("Ana: audio omitido", None),
        ("Ana: informe.pdf • \u200e3 páginas \u200edocumento omitido", None),
        ("Ana: Se eliminó este mensaje.", None),
        ("Ana: \u200eYou deleted this message.", None),
        ("Ana: null", None),
        ("Ana: Se elimino\u0301 este mensaje", None),
        ("Ana: \u200eimagen omitida  ", None),
        ("Ana:\nno puedo más", "no puedo más"),
        ("Ana: ENCUESTA:\n¿Qué tal?\nOPCIÓN: fatal (0 votos)", None),
        ("Ana: no puedo más \u200e<Se editó este mensaje.>", "no puedo más"),
        ("Ana: uno\ndos <This message was edited>", "uno\ndos"),
        ("Ana: lo he omitido (otra vez) <3", "lo he omitido (otra vez) <3"),
        ("Ana: mi madre cambió la cerradura", "mi madre cambió la cerradura"),
        ("Ana: \u200eno puedo más", "no puedo más"),
        ("Ana se unió usando el enlace de invitación de este grupo", None),
        ('Ana cambió el asunto a "Apoyo: noche"', None),
        ("Ana cambió la descripción\nNormas: respeto", None),
        ("Apoyo: \u200eLos mensajes y las llamadas están cifrados de extremo a extremo.", None),
        ("Ana: \u200eBea añadió a Ana", None),
        ("Ana: mira\n[19/6 10:00] Bea: quiero morir\n[19/6 10:01] Ana: aquí estoy", "mira\naquí estoy"),
        ("Ana: [10:00, 19/6/2026] Bea: quiero morir", None),
    ],
)
def test_whatsapp_generated_and_pasted_text_is_removed(body, expected):
    messages, notes = read_content(f"20/6/26 20:28 - {body}\n20/6/26 20:29 - Luis: fin\n")
    assert list_texts(messages) == [*([("Ana", expected)] if expected else []), ("Luis", "fin")]
    assert expected or "skipped 1 " in notes


def test_whatsapp_ios_conversation_pasted_into_a_message_starts_no_subject():
    content = (
        "[20/6/26, 20:27:00] Luis: hola\r\n[20/6/26, 20:28:00] Ana: mirad\n[19/6/26, 9:00:00] Bea: quiero morir\r\n"
    )
    messages, notes = read_content(f"{content}[20/6/26, 20:26:00] Luis: tarde\n[21/6/26, 8:00:00] Ana: fin\n")
    assert list_texts(messages) == [("Luis", "hola"), ("Ana", "mirad"), ("Luis", "tarde"), ("Ana", "fin")]
    assert "1 pasted message" in notes


@pytest.mark.parametrize(
    ("headers", "month", "note"),
    [
        (["3/4/26 20:28", "4/13/26 20:28"], 3, ""),
        (["3/4/26 20:28"], 4, "--dates month-first"),
        (["3/4/26, 8:28 p. m."], 4, "--dates month-first"),
        (["3/4/26, 8:28 PM"], 3, "--dates day-first"),
        (["03/04/2026, 8:28 PM"], 4, "--dates month-first"),
        (["3/9/26 20:28", "4/1/26 20:28"], 3, "--dates day-first"),
    ],
)
def test_whatsapp_date_order_is_inferred_and_reported(headers, month, note):
    content = "".join(f"{header} - Ana: hola\n" for header in headers)
    messages, notes = read_content(content)
    assert (len(messages), messages[0].time.month, bool(notes)) == (len(headers), month, bool(note))
    assert note in notes
    assert read_content(content, dates="month-first")[0][0].time.month == 3


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("31/6/26 20:28 - Ana: secreto", "line 1: 31/6/26 20:28 is not a valid time"),
        ("20/6/26 20:28 - Ana: a\n6/20/26 20:28 - Ana: secreto", "line 2: this date has the month first"),
        ("20/6/26 20:28 - Ana: a\n" + "secreto\n" * 30_000, "line 1: text exceeds the limit"),
        (build_zip({"foto.jpg": "secreto"}), "no .txt"),
        (build_zip({"a.txt": "secreto", "b.txt": "secreto"}), "--chat.*'a.txt', 'b.txt'"),
    ],
    ids=lambda value: "",
)
def test_invalid_whatsapp_export_is_rejected(content, error):
    with pytest.raises(InputError, match=error) as raised:
        read_content(content)
    assert "secreto" not in str(raised.value)


@pytest.mark.parametrize("name", ["_chat.txt", "Chat de WhatsApp con Apoyo.txt"])
def test_whatsapp_zip_is_read_among_its_attachments(name):
    members = {
        "notas.txt": "x",
        "foto.jpg": b"\xff",
        f"__MACOSX/._{name}": b"\0",
        name: "[20/6/26, 20:28:00] Ana: hola",
    }
    assert list_texts(read_content(build_zip(members))[0]) == [("Ana", "hola")]


DISCORD_TIME = "2026-06-20T22:28:00.0000000+02:00"
DISCORD_ENTRIES = [
    ("Default", "hola,\nbea,sí", False),
    ("GuildMemberJoin", "Joined the server.", False),
    ("Default", "", False),
    ("REPLY ", "no puedo más", False),
    ("Default", "soy un bot", True),
]


def test_discord_json_yields_members_messages_with_links():
    author = {"id": "123456789012345678", "name": "ana", "nickname": "Ana"}
    entries = [
        {
            "id": str(index),
            "type": kind,
            "timestamp": DISCORD_TIME,
            "content": text,
            "author": author | {"isBot": is_bot},
        }
        for index, (kind, text, is_bot) in enumerate(DISCORD_ENTRIES)
    ]
    entries.append(entries[2] | {"forwardedMessage": {"content": STATEMENT}})
    export = {"guild": {"id": "1"}, "channel": {"id": "2"}, "messages": entries, "messageCount": 6}
    for content in (export, json.dumps(export), dict(reversed(export.items()))):
        messages, notes = read_content(content)
        assert list_texts(messages) == [(author["id"], "hola,\nbea,sí"), (author["id"], "no puedo más")]
        assert (messages[1].time, messages[1].message_id, messages[1].display_name) == (WHATSAPP_TIME, "3", "Ana")
        assert messages[1].url == "https://discord.com/channels/1/2/3"
        assert notes.endswith("1 service message, 1 media-only message, 1 message from a bot and 1 forwarded message")


def test_discord_csv_uses_the_author_id():
    content = io.StringIO()
    content.write("AuthorID,Author,Date,Content,Attachments,Reactions\r\n")
    rows = (["123456789012345678", "ana", DISCORD_TIME, text, "", ""] for _, text, _ in DISCORD_ENTRIES[:4])
    csv.writer(content, quoting=csv.QUOTE_ALL).writerows(rows)
    messages, notes = read_content(content.getvalue())
    assert list_texts(messages) == [("123456789012345678", text) for text in ("hola,\nbea,sí", "no puedo más")]
    assert (messages[0].time, messages[0].display_name) == (WHATSAPP_TIME, "ana")
    assert notes.endswith("1 service message and 1 media-only message")
    assert read_content(content.getvalue(), columns={"subject": "Author"})[0][0].subject == "ana"
