"""`erisk-edge serve`"""

import gc
import logging
import secrets
import signal
import socket
import sys
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

from ..errors import InputError
from ..monitor import Monitor
from ..server.allocator import configure_single_arena, release_free_memory
from ..server.app import create_app
from ..server.auth import CredentialSigner, Token, load_token, read_environment_token
from ..server.connections import HttpServer
from ..server.console.resources import read_resources
from ..server.routing import ConsoleConfig
from ..service.model_migration import load_current_bundle
from .delivery import SETTING_NAMES, DeliverySettings, add_delivery_options
from .settings import (
    alert_phrases_setting,
    build_model_setting,
    build_server_url,
    build_setting_option,
    get_data_directory,
    host_setting,
    keep_evidence_setting,
    port_setting,
    store_setting,
)
from .shared_help import LEXICON_HELP

_EXAMPLE = '{"subject": "ana", "text": "llevo semanas sin ganas de nada"}'


def _create_listener(host: str, port: int) -> socket.socket:
    if not host:  # an unset shell variable would open every address
        raise InputError("the host is empty: give 127.0.0.1, or 0.0.0.0 for every address")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"can't listen on {host}, port {port}: {error.strerror}; try --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _reject_demo_conflicts(*names: str) -> None:
    """Reject the options in `names` as flags. Environment variables are ignored: they configure the real server."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise InputError(f"--demo stores nothing and sends no notification: leave --{name.replace('_', '-')} out")


def _print_demo_link(signer: CredentialSigner, url: str) -> None:
    with suppress(OSError):  # a closed standard output must not fail a sign-in
        click.echo(f"A new sign-in link:\n\n{signer.build_login_link(url)}\n")


def _print_banner(url: str, store: str, console: ConsoleConfig, token: Token) -> None:
    storage = "model-written conversations in memory" if console.demo else f"the store {store}"
    link_advice = "another is printed after each use" if console.demo else "`erisk-edge console-link` makes more"
    lines = [
        f"Serving on {url}, with {storage}.",
        f"Open the console with this link, which signs in once, within an hour ({link_advice}):",
        console.signer.build_login_link(url),
    ]
    if token.shell_expression:
        curl = f"curl {url}/v1/messages -H \"Authorization: Bearer {token.shell_expression}\" -d '{_EXAMPLE}'"
        lines += ["Or send a message:", curl]
    click.echo("\n\n".join(lines) + "\n")


@click.command()
@build_model_setting("the store's own, else the shipped one")
@store_setting
@host_setting
@port_setting
@add_delivery_options
@keep_evidence_setting
@build_setting_option(
    "--retention-days", type=click.IntRange(1, 36500), help="Forget subjects who send nothing for this long."
)
@build_setting_option(
    "--crisis-resources",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Help lines to show beside every acute alert, in TOML.",
)
@alert_phrases_setting
@build_setting_option("--require-consent", is_flag=True, help="Skip the messages of subjects with no recorded consent.")
@build_setting_option("--lexicon", multiple=True, type=click.Path(path_type=Path), help=LEXICON_HELP)
@build_setting_option(
    "--workers", default=1, show_default=True, type=click.IntRange(1, 64), help="Processes that encode messages."
)
@click.option("--demo", is_flag=True, help="Replay model-written conversations, and keep nothing.")
def serve(
    model: Path | None,
    store: str,
    host: str,
    port: int,
    delivery: DeliverySettings,
    keep_evidence: bool,
    retention_days: int | None,
    crisis_resources: Path | None,
    alert_phrases: Path | None,
    require_consent: bool,
    lexicon: tuple[Path, ...],
    workers: int,
    demo: bool,
) -> None:
    """Serve the HTTP API and the moderator's console.

    Requests need a bearer token: ERISK_EDGE_TOKEN if that is set, or else one that is made once and kept in your
    data directory.
    """
    logging.basicConfig(format="%(levelname)s: %(message)s")
    # uvicorn re-raises the signal after draining, and the default handler would exit with the store still open.
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    resources = read_resources(crisis_resources) if crisis_resources else []
    configure_single_arena()
    with ExitStack() as stack:
        listener = stack.enter_context(_create_listener(host, port))
        url = build_server_url(host, listener.getsockname()[1])
        open_monitor = partial(Monitor, model, lexicon=lexicon, alert_phrases=alert_phrases or ())
        if demo:
            from ..server.console.demo import RESOURCES, replay_demo

            _reject_demo_conflicts("store", "retention_days", "require_consent", *SETTING_NAMES)
            token = read_environment_token() or Token(secrets.token_urlsafe(), "")
            # A separate signing secret, so that a demo key is not valid on a real server.
            signer = CredentialSigner(secrets.token_urlsafe())
            console = ConsoleConfig(signer, resources or RESOURCES, True, partial(_print_demo_link, signer, url))
            monitor = stack.enter_context(open_monitor(keep_evidence=True))
            stack.callback(replay_demo(monitor).stop)
        else:
            destinations = stack.enter_context(delivery.open_destinations())
            retention = timedelta(days=retention_days) if retention_days else None
            token = load_token(get_data_directory())
            console = ConsoleConfig(CredentialSigner(token.secret), resources)
            monitor = open_monitor(
                store,
                keep_evidence=keep_evidence,
                destinations=destinations,
                retention=retention,
                require_consent=require_consent,
            )
            stack.enter_context(monitor)
            stack.enter_context(delivery.run_bot(monitor, resources))
        pool = None
        if workers > 1 and not demo:
            from ..server.workers import WorkerPool

            bundle = load_current_bundle(monitor.store, model)
            pool = stack.enter_context(closing(WorkerPool(monitor, bundle, workers, lexicon)))
        server = HttpServer(create_app(monitor, token.secret, console, pool))
        release_free_memory()
        gc.freeze()  # startup objects are permanent, so garbage collection can skip them
        _print_banner(url, monitor.store_name, console, token)
        server.run([listener])
