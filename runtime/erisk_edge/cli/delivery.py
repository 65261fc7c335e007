"""The notification and Telegram settings of `serve`, and the commands that manage destinations."""

import functools
import importlib.util
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..client import StoreClient
from ..decoding import read_text_lines
from ..delivery import ACUTE, DeliveryError, Destination, Route, dispatcher
from ..delivery.content import TEST_NOTICE
from ..delivery.destination import build_entry
from ..errors import InputError
from ..monitor import Monitor
from ..server.console.resources import Resource
from ..stores import open_store
from .settings import apply_options, build_setting_option, store_setting

if TYPE_CHECKING:
    from ..telegram.api import BotApi

TOKEN_VARIABLE = "ERISK_EDGE_TELEGRAM_TOKEN"  # it has no flag, because other users can read a command line
_SECRET_VARIABLE = "ERISK_EDGE_WEBHOOK_SECRET"
_CHAT_ID = re.compile(r"-?[0-9]{1,19}")


def require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f'{module} is missing: install the "{extra}" extra, with pip install ".[{extra}]" in the checkout'
        )


def _parse_chat_ids(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[int, ...]:
    words = (text or "").replace(",", " ").split()
    if not all(_CHAT_ID.fullmatch(word) and int(word) < 0 for word in words):
        raise click.BadParameter("expected negative chat ids such as -1001234567890; `erisk-edge setup` finds them")
    return tuple(map(int, words))


@dataclass
class DeliverySettings:
    webhook_url: str | None = None
    notify: Sequence[str] = ()
    escalate: Sequence[str] = ()
    remind_minutes: float = 5
    notify_details: bool = False
    notify_text: bool = False
    telegram_groups: Sequence[int] = ()
    telegram_moderators: int | None = None
    telegram_consent_file: Path | None = None
    telegram_api_url: str | None = None

    @contextmanager
    def open_destinations(self) -> Iterator[list[Destination]]:
        """Exit this context after closing the monitor, whose last deliveries need the Bot API client."""
        with ExitStack() as stack:
            self._api: BotApi | None = None
            if token := os.environ.get(TOKEN_VARIABLE):
                require_extra("aiogram", "telegram")
                from ..telegram import api

                self._api = stack.enter_context(api.BotApi(token, self.telegram_api_url))
            targets = {f"notify-{number}": target for number, target in enumerate(self.notify, 1)}
            targets |= {f"escalate-{number}": target for number, target in enumerate(self.escalate, 1)}
            if self.telegram_moderators is not None:
                targets = {"telegram": str(self.telegram_moderators)} | targets
            self._destinations = [self._create_destination(name, target) for name, target in targets.items()]
            yield [*self._destinations, *([_create_webhook(self.webhook_url)] if self.webhook_url else [])]

    def _create_destination(self, name: str, target: str) -> Destination:
        route = Route(name, True, name.startswith("escalate"), self.remind_minutes * 60)
        if not _CHAT_ID.fullmatch(target):
            require_extra("apprise", "notify")
            from ..notifications import AppriseDestination

            return AppriseDestination(target, route, include_details=self.notify_details, include_text=self.notify_text)
        if self._api is None:
            raise InputError(f"the Telegram chat {target} is a destination, but {TOKEN_VARIABLE} is not set")
        if int(target) in self.telegram_groups:
            raise InputError(f"the chat {target} is in --telegram-groups, so its members must not receive alerts")
        from ..telegram.moderators import ModeratorsChat

        return ModeratorsChat(self._api, int(target), route, self.notify_text, self.telegram_groups)

    @contextmanager
    def run_bot(self, monitor: Monitor, resources: Sequence[Resource]) -> Iterator[None]:
        """Run the Telegram bot if its token is set. Call inside `open_destinations`."""
        if self.notify_text and not monitor.keep_evidence:
            raise InputError("--notify-text needs --keep-evidence: without it, no message text is stored")
        if (self._api is None) != (not self.telegram_groups):
            raise InputError(
                f"the bot needs both {TOKEN_VARIABLE} and ERISK_EDGE_TELEGRAM_GROUPS: run `erisk-edge setup`"
            )
        if self._api is None:
            yield
            return
        from ..telegram import bot, moderators, texts

        path = self.telegram_consent_file
        consent_text = "".join(read_text_lines(path)) if path else texts.CONSENT
        chats = [chat for chat in self._destinations if isinstance(chat, moderators.ModeratorsChat)]
        help_lines = [" · ".join(filter(None, (item.name, item.phone, item.url))) for item in resources]
        with bot.TelegramBot(monitor, self._api, self.telegram_groups, chats, consent_text, help_lines):
            yield


SETTING_NAMES = [field.name for field in fields(DeliverySettings)]
_OPTIONS = (
    build_setting_option("--webhook-url", metavar="URL", help=f"POST alerts here, signed with {_SECRET_VARIABLE}."),
    build_setting_option(
        "--notify", metavar="URL", multiple=True, help="Notify this Apprise URL of alerts. Repeatable."
    ),
    build_setting_option(
        "--escalate",
        metavar="URL|CHAT",
        multiple=True,
        help="Notify this Apprise URL or Telegram chat of acute alerts that nobody takes. Repeatable.",
    ),
    build_setting_option(
        "--remind-minutes",
        type=click.FloatRange(0, 1440, min_open=True),
        default=DeliverySettings.remind_minutes,
        show_default=True,
        help="Repeat an acute alert that nobody has taken after this long, and escalate it after twice as long.",
    ),
    build_setting_option("--notify-details", is_flag=True, help="Send names, risks and links to Apprise URLs."),
    build_setting_option("--notify-text", is_flag=True, help="Add the message to notifications that name a person."),
    build_setting_option(
        "--telegram-groups", metavar="IDS", callback=_parse_chat_ids, help="The groups to read, separated by commas."
    ),
    build_setting_option(
        "--telegram-moderators", metavar="ID", type=int, help="The private chat that receives alerts."
    ),
    build_setting_option(
        "--telegram-consent-file",
        metavar="FILE",
        type=click.Path(path_type=Path),
        help="The text that members agree to.",
    ),
    build_setting_option("--telegram-api-url", metavar="URL", help="A self-hosted Bot API server."),
)


def add_delivery_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options in SETTING_NAMES, and pass them to `command` as `delivery: DeliverySettings`."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        delivery = DeliverySettings(**{name: arguments.pop(name) for name in SETTING_NAMES})
        command(delivery=delivery, **arguments)

    return apply_options(run_command, _OPTIONS)


def _create_webhook(url: str) -> Destination:
    from ..webhooks import Webhook

    if not os.environ.get(_SECRET_VARIABLE):
        raise InputError(f'webhooks are signed: export {_SECRET_VARIABLE}="whsec_$(openssl rand -base64 32)"')
    return Webhook(url, os.environ[_SECRET_VARIABLE])


def send_test_notifications(destinations: Sequence[Destination]) -> None:
    """Print each destination's result. The outbox is bypassed, so that a failure shows at once."""
    with closing(open_store(None)) as store, ThreadPoolExecutor() as pool:
        futures = {
            destination.route.name: pool.submit(
                destination.send_entry, build_entry(destination.route, "notice", {"text": TEST_NOTICE}, ACUTE), store
            )
            for destination in destinations
        }
    failed_names = []
    for name, future in futures.items():
        try:
            future.result()
            click.echo(f"{name}: sent")
        except DeliveryError as error:
            click.echo(f"{name}: FAILED ({error})")
            failed_names.append(name)
    if failed_names:
        raise click.ClickException(f"the test notification did not reach {', '.join(failed_names)}")


@click.command()
@add_delivery_options
def test_notification(delivery: DeliverySettings) -> None:
    """Send a test notification to every destination. It takes the same settings as `serve`."""
    with delivery.open_destinations() as destinations:
        if not destinations:
            raise InputError("no destination is configured: run `erisk-edge setup`, or give --notify or --webhook-url")
        send_test_notifications(destinations)


@click.command()
@click.argument("name")
@store_setting
def remove_destination(name: str, store: str) -> None:
    """Stop queueing for the destination NAME, and discard its undelivered notifications. The alerts stay.

    NAME is webhook, telegram, notify-1, escalate-1 and so on. Remove it from the servers' settings first.
    """
    with StoreClient(store) as client:
        entry_count = dispatcher.remove_destination(client.store, name)
    click.echo(f"Removed {name}. Undelivered notifications discarded: {entry_count:,}")
