"""`erisk-edge setup`"""

import os
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from importlib.resources import files

import click
import msgspec

from ..errors import InputError
from ..server.console.resources import Resource
from ..telegram import texts
from ..telegram.api import BotApi, BotApiError, Json
from ..telegram.chats import can_read_messages, is_current_member, is_public_chat
from ..telegram.updates import ALLOWED_UPDATES
from .delivery import TOKEN_VARIABLE, DeliverySettings, send_test_notifications
from .saved_settings import format_toml, get_settings_path, read_saved_settings, write_private_file
from .settings import build_setting_option

_GROUPS_VARIABLE, _MODERATORS_VARIABLE = "ERISK_EDGE_TELEGRAM_GROUPS", "ERISK_EDGE_TELEGRAM_MODERATORS"


def _wait_for_enter(instruction: str) -> None:
    click.prompt(f"{instruction} Then press Enter", default="", show_default=False)


def _describe_chat(chat: Json) -> str:
    # repr() escapes control characters: anybody can add the bot to a group with any title.
    return f"{chat.get('title', '')!r} ({chat['id']}{', public' * is_public_chat(chat)})"


def _get_joined_chats(api: BotApi, chat_ids: Iterable[int]) -> dict[int, Json]:
    """Return the chats that the bot is still in, by their ids after any migration."""
    chats = {}
    for chat_id in chat_ids:
        try:
            if is_current_member(api.call_method("getChatMember", chat_id=chat_id, user_id=api.bot_id)):
                chats[chat_id] = api.call_method("getChat", chat_id=chat_id)
        except BotApiError as error:
            if error.status not in (400, 403):
                raise
            chats |= _get_joined_chats(api, [error.new_chat_id] if error.new_chat_id else [])
    return chats


def _find_chats(api: BotApi) -> list[Json]:
    """List the groups in the settings and in the pending updates. No offset is sent, so no update is consumed."""
    configured = f"{os.environ.get(_GROUPS_VARIABLE, '')} {os.environ.get(_MODERATORS_VARIABLE, '')}"
    chat_ids = [int(word) for word in configured.replace(",", " ").split() if word.removeprefix("-").isdecimal()]
    for update in api.call_method("getUpdates", allowed_updates=ALLOWED_UPDATES):
        if event := update.get("message") or update.get("my_chat_member"):
            chat_ids.append(event["chat"]["id"])
    return [*_get_joined_chats(api, [chat_id for chat_id in dict.fromkeys(chat_ids) if chat_id < 0]).values()]


def _select_chats(api: BotApi, username: str) -> tuple[list[Json], Json]:
    instruction = (
        f"\nAdd @{username} to the community's group and to a separate, private group for the moderators.\n"
        f"Write /start@{username} in both."
    )
    _wait_for_enter(instruction)
    while len(chats := _find_chats(api)) < 2:
        _wait_for_enter(
            f"Groups found: {', '.join(map(_describe_chat, chats)) or 'none'}. Two are needed.{instruction}"
        )
    for number, chat in enumerate(chats, 1):
        click.echo(f"  {number}. {_describe_chat(chat)}")

    def parse_groups(text: str) -> list[Json]:
        numbers = dict.fromkeys(text.replace(",", " ").split())
        groups = [chats[click.IntRange(1, len(chats))(number) - 1] for number in numbers]
        if not 0 < len(groups) < len(chats):
            raise click.BadParameter("choose at least one group, and leave one for the moderators")
        return groups

    def parse_moderators(text: str) -> Json:
        chat = chats[click.IntRange(1, len(chats))(text) - 1]
        if chat in groups or is_public_chat(chat):
            raise click.BadParameter("alerts name people, so this must be a private group that the bot does not read")
        return chat

    groups = click.prompt("Numbers of the groups to read, separated by commas", value_proc=parse_groups)
    return groups, click.prompt("Number of the moderators' group", value_proc=parse_moderators)


def _check_privacy_mode(api: BotApi, groups: list[Json]) -> None:
    for group in groups:
        while not can_read_messages(
            api.call_method("getMe"), api.call_method("getChatMember", chat_id=group["id"], user_id=api.bot_id)
        ):
            _wait_for_enter(
                f"Privacy mode hides the messages of {_describe_chat(group)}. Make the bot an administrator."
            )
            # Promoting the bot can turn a basic group into a supergroup, with a new id.
            group.update(next(iter(_get_joined_chats(api, [group["id"]]).values()), {}))


def _parse_phone(text: str) -> str:
    with suppress(msgspec.ValidationError):
        msgspec.convert({"name": "-", "phone": text.strip()}, Resource)
        return text.strip()
    raise click.BadParameter("expected a phone number, such as 024 or +34 900 000 000")


def _prompt_resources() -> str:
    """Return the content of a crisis resources file."""
    countries = tomllib.loads(files("erisk_edge.telegram").joinpath("crisis_lines.toml").read_text("utf-8"))
    choices = click.Choice([*countries, "other"], case_sensitive=False)
    suggestions = countries.get(click.prompt("\nThe community's country", type=choices), [])
    click.echo("Moderators and members will be shown these lines. Check each number: they can change.")
    resources = [
        line | {"phone": click.prompt(line["name"], default=line["phone"], value_proc=_parse_phone)}
        for line in suggestions
    ]
    while name := click.prompt(
        "Name of another crisis line (Enter to finish)" if resources else "Name of a crisis line",
        default="" if resources else None,
        show_default=False,
    ):
        resources.append({"name": name, "phone": click.prompt("Its phone number", value_proc=_parse_phone)})
    return "\n".join(f"[[resource]]\n{format_toml(resource)}" for resource in resources)


def _prompt_token() -> str:
    if (token := os.environ.get(TOKEN_VARIABLE)) and click.confirm("Keep the current bot token?", default=True):
        return token
    return click.prompt("Send /newbot to @BotFather in Telegram, and paste the token (hidden)", hide_input=True).strip()


@click.command()
@build_setting_option("--telegram-api-url", metavar="URL", help="A self-hosted Bot API server.")
def setup(telegram_api_url: str | None) -> None:
    """Set up the Telegram bot, step by step. Stop `erisk-edge serve` first: only one program can poll a bot."""
    path, token = get_settings_path(), _prompt_token()
    with BotApi(token, telegram_api_url) as api:
        try:
            username = api.call_method("getMe")["username"]
            click.echo(f"The token belongs to @{username}.")
            groups, moderators = _select_chats(api, username)
            _check_privacy_mode(api, groups)
        except BotApiError as error:
            advice = {401: "check the token with @BotFather", 409: "stop the other program that uses this bot"}
            raise InputError(f"Telegram: {error}; {advice.get(error.status, 'check the connection')}") from None
    settings = read_saved_settings()
    if "ERISK_EDGE_CRISIS_RESOURCES" not in settings or not click.confirm("Keep the crisis resources?", default=True):
        write_private_file(resources_path := path.with_name("crisis-resources.toml"), _prompt_resources())
        settings["ERISK_EDGE_CRISIS_RESOURCES"] = str(resources_path)
    if not (consent_path := path.with_name("consent.txt")).exists():
        write_private_file(consent_path, texts.CONSENT + "\n")
    settings.setdefault("ERISK_EDGE_TELEGRAM_CONSENT_FILE", str(consent_path))
    settings |= {"ERISK_EDGE_TELEGRAM_API_URL": telegram_api_url} if telegram_api_url else {}
    settings |= {TOKEN_VARIABLE: token, _MODERATORS_VARIABLE: str(moderators["id"])}
    settings[_GROUPS_VARIABLE] = ",".join(str(group["id"]) for group in groups)
    write_private_file(path, format_toml(settings))
    click.echo(f"\nThe settings are in {path}, which only you can read. Sending a test notification:")
    os.environ[TOKEN_VARIABLE] = token
    delivery = DeliverySettings(telegram_moderators=moderators["id"], telegram_api_url=telegram_api_url)
    with delivery.open_destinations() as destinations:
        send_test_notifications(destinations)
    click.echo(
        f"\nEdit the text that members agree to in {settings['ERISK_EDGE_TELEGRAM_CONSENT_FILE']}.\n"
        f"Then run `erisk-edge serve`, and write /consentimiento@{username} in the group to invite its members."
    )
