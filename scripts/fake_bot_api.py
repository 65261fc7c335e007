"""A Telegram Bot API server on loopback, for the tests and the scripts.

It follows the Bot API on offsets, long polling, 409 conflicts, 429 rate limits, privacy mode and chat migration.
"""

import email
import itertools
import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl

type Json = dict[str, Any]

BOT_ID = 123456
BOT_TOKEN = f"{BOT_ID}:AAloopback-only_token"
GROUP_ID, MODERATORS_ID, MODERATOR_ID = -1000007001000, -1000007002000, 900
_JSON_PARAMETERS = {"chat_id", "user_id", "message_id", "offset", "timeout", "limit", "protect_content", "show_alert"}
_JSON_PARAMETERS |= {"reply_markup", "entities", "allowed_updates", "link_preview_options", "commands", "scope"}


class Call(NamedTuple):
    """A request that succeeded. `time` is the value of `time.monotonic()` at its arrival."""

    method: str
    parameters: Json
    result: Any
    time: float


class ApiError(Exception):
    def __init__(self, status: int, description: str, **parameters: int) -> None:
        self.response = {"ok": False, "error_code": status, "description": description, "parameters": parameters}


def build_user(user_id: int, name: str | None = None) -> Json:
    return {"id": user_id, "is_bot": False, "first_name": name or f"Persona {user_id}"}


def _parse_form(content_type: str, body: bytes) -> Json:
    fields: Json = dict(parse_qsl(body.decode())) if "multipart" not in content_type else {}
    if "multipart" in content_type:
        parts: Any = email.message_from_bytes(f"content-type: {content_type}\r\n\r\n".encode() + body).get_payload()
        for part in parts:
            fields[part.get_param("name", header="content-disposition")] = part.get_payload(decode=True).decode()
        fields["document"] = fields[fields["document"].removeprefix("attach://")]
    return {name: json.loads(value) if name in _JSON_PARAMETERS else value for name, value in fields.items()}


class FakeBotApi:
    """Starts with one supergroup and one moderators' chat. `errors[method]` holds the next responses to `method`."""

    def __init__(self) -> None:
        self.chats: dict[int, Json] = {
            GROUP_ID: {"id": GROUP_ID, "type": "supergroup", "title": "Grupo de apoyo"},
            MODERATORS_ID: {"id": MODERATORS_ID, "type": "supergroup", "title": "Moderación"},
        }
        self.member_statuses = {(GROUP_ID, BOT_ID): "member", (MODERATORS_ID, BOT_ID): "member"}
        self.member_statuses[MODERATORS_ID, MODERATOR_ID] = "creator"
        self.has_privacy_mode = False
        self.errors: dict[str, list[ApiError]] = defaultdict(list)
        self.calls: list[Call] = []
        self.updates: list[Json] = []  # unconfirmed
        self.update_ids = itertools.count(1000)
        self.conflict_count = self.poll_count = self.flood_count = 0
        self.max_messages_per_minute: int | None = None  # for each group
        self._message_ids: dict[int, itertools.count[int]] = defaultdict(lambda: itertools.count(1))
        self._query_ids = itertools.count(1)
        self._migrations: dict[int, int] = {}
        self._changed = threading.Condition()

    def __enter__(self) -> Self:
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                size = int(self.headers.get("content-length", 0))
                if len(body := self.rfile.read(size)) < size:  # the client was killed
                    return
                while "transfer-encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
                    body += self.rfile.read(size + 2)[:-2]  # aiogram uploads a file in chunks
                response = api._handle_request(self.path, _parse_form(self.headers.get("content-type", ""), body))
                with suppress(ConnectionError):
                    self.send_response(response.get("error_code", 200))
                    self.send_header("content-type", "application/json")
                    self.end_headers()
                    self.wfile.write(json.dumps(response).encode())

            def log_message(self, *_: object, **__: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket.listen(128)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def get_environment(self) -> dict[str, str]:
        values = {"TOKEN": BOT_TOKEN, "API_URL": self.url, "GROUPS": GROUP_ID, "MODERATORS": MODERATORS_ID}
        return {f"ERISK_EDGE_TELEGRAM_{name}": str(value) for name, value in values.items()}

    def get_calls(self, method: str = "sendMessage", chat_id: int | None = None) -> list[Call]:
        calls = [call for call in list(self.calls) if call.method == method]
        return [call for call in calls if chat_id in (None, call.parameters.get("chat_id"))]

    def push_update(self, **fields: Any) -> None:
        with self._changed:
            self.updates.append({"update_id": next(self.update_ids), **fields})
            self._changed.notify_all()

    def push_message(self, user_id: int, text: str | None, chat_id: int = GROUP_ID, **fields: Any) -> Json:
        message = self._build_message(chat_id) | {"from": build_user(user_id, fields.pop("name", None))}
        message |= ({"text": text} if text else {}) | fields
        is_admin = self.member_statuses.get((chat_id, BOT_ID)) == "administrator"
        if chat_id > 0 or not self.has_privacy_mode or is_admin or not text or text.startswith("/"):
            self.push_update(message=message)
        return message

    def push_command(self, user_id: int, command: str) -> None:
        self.push_message(user_id, command, chat_id=user_id)

    def press_button(self, user_id: int, call: Call, label: str) -> None:
        """Press the button whose text contains `label`, on the message that `call` sent or edited."""
        buttons = itertools.chain(*call.parameters["reply_markup"]["inline_keyboard"])
        data = next(button["callback_data"] for button in buttons if label in button["text"])
        query = {
            "id": str(next(self._query_ids)),
            "from": build_user(user_id),
            "message": call.result,
            "chat_instance": "1",
            "data": data,
        }
        self.push_update(callback_query=query)

    def set_bot_status(self, chat_id: int, status: str) -> None:
        self.member_statuses[chat_id, BOT_ID] = status
        member = {"status": status, "user": build_user(BOT_ID)}
        self.push_update(my_chat_member={"chat": self.chats[chat_id], "new_chat_member": member})

    def migrate_chat(self, old_id: int, new_id: int, announce: bool = True) -> None:
        self.chats[new_id] = self.chats[old_id] | {"id": new_id, "type": "supergroup"}
        statuses = self.member_statuses
        statuses |= {(new_id, user_id): status for (chat_id, user_id), status in statuses.items() if chat_id == old_id}
        self._migrations[old_id] = new_id
        if announce:
            self.push_message(MODERATOR_ID, None, old_id, migrate_to_chat_id=new_id)
            self.push_message(MODERATOR_ID, None, new_id, migrate_from_chat_id=old_id)

    def _build_message(self, chat_id: int) -> Json:
        chat = self.chats.get(chat_id, {"id": chat_id, "type": "private"})
        return {"message_id": next(self._message_ids[chat_id]), "date": int(time.time()), "chat": chat}

    def _handle_request(self, path: str, parameters: Json) -> Json:
        start_time = time.monotonic()
        token, _, method = path.removeprefix("/bot").partition("/")
        try:
            with self._changed:
                if token != BOT_TOKEN:
                    raise ApiError(401, "Unauthorized")
                if self.errors[method]:
                    raise self.errors[method].pop(0)
                result = self._run_method(method, parameters)
                self.calls.append(Call(method, parameters, result, start_time))
        except ApiError as error:
            return error.response
        return {"ok": True, "result": result}

    def _run_method(self, method: str, parameters: Json) -> Any:
        chat_id = parameters.get("chat_id", 0)
        if chat_id in self._migrations:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise ApiError(400, description, migrate_to_chat_id=self._migrations[chat_id])
        if chat_id < 0 and chat_id not in self.chats:
            raise ApiError(400, "Bad Request: chat not found")
        if chat_id < 0 and self.member_statuses.get((chat_id, BOT_ID), "left") in ("left", "kicked"):
            raise ApiError(403, "Forbidden: bot was kicked from the supergroup chat")
        match method:
            case "getUpdates":
                return self._poll_updates(parameters)
            case "getMe":
                flags = {"is_bot": True, "can_read_all_group_messages": not self.has_privacy_mode}
                return build_user(BOT_ID) | flags | {"username": "apoyo_bot"}
            case "getChat":
                return self.chats.get(chat_id, {"id": chat_id, "type": "private"})
            case "getChatMember":
                user_id = parameters["user_id"]
                return {"status": self.member_statuses.get((chat_id, user_id), "left"), "user": build_user(user_id)}
            case "sendMessage" | "editMessageText" | "sendDocument":
                self._validate_message(chat_id, parameters)
                message = self._build_message(chat_id) | {"text": parameters.get("text")}
                return message | {"message_id": parameters.get("message_id", message["message_id"])}
            case "answerCallbackQuery" if len(parameters.get("text", "")) > 200:
                raise ApiError(400, "Bad Request: MESSAGE_TOO_LONG")
            case "answerCallbackQuery" | "editMessageReplyMarkup" | "setMyCommands":
                return True
        raise ApiError(404, "Not Found")

    def _validate_message(self, chat_id: int, parameters: Json) -> None:
        if "document" not in parameters and not 0 < len(parameters.get("text", "")) <= 4096:
            raise ApiError(400, "Bad Request: message is too long or empty")
        buttons = itertools.chain(*parameters.get("reply_markup", {}).get("inline_keyboard", []))
        if any(len(button.get("callback_data", "").encode()) > 64 for button in buttons):
            raise ApiError(400, "Bad Request: BUTTON_DATA_INVALID")
        times = [call.time for call in self.get_calls(chat_id=chat_id) if call.time > time.monotonic() - 60]
        if chat_id < 0 and self.max_messages_per_minute and len(times) >= self.max_messages_per_minute:
            self.flood_count += 1
            raise ApiError(429, "Too Many Requests", retry_after=int(times[0] + 61 - time.monotonic()))

    def _poll_updates(self, parameters: Json) -> list[Json]:
        poll_number = self.poll_count = self.poll_count + 1
        self.updates[:] = [update for update in self.updates if update["update_id"] >= parameters.get("offset", 0)]
        self._changed.notify_all()
        timeout = min(parameters.get("timeout", 0), 50)
        self._changed.wait_for(lambda: self.updates or self.poll_count != poll_number, timeout)
        if self.poll_count != poll_number:
            self.conflict_count += 1
            raise ApiError(409, "Conflict: terminated by other getUpdates request")
        allowed = parameters.get("allowed_updates")
        self.updates[:] = [update for update in self.updates if not allowed or update.keys() & set(allowed)]
        return self.updates[: parameters.get("limit", 100)]
