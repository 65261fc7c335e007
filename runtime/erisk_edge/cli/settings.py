"""Settings of the commands that work on a store. Each is a flag or an environment variable."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import platformdirs


def get_data_directory() -> Path:
    return platformdirs.user_data_path("erisk-edge", appauthor=False)


def build_setting_option(flag: str, **attributes: Any) -> Callable[[Any], Any]:
    """Return an option that `--some-name` or ERISK_EDGE_SOME_NAME sets."""
    variable = "ERISK_EDGE_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_envvar=True, **attributes)


def apply_options(command: Callable[..., Any], options: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    """Apply `options` to `command` as decorators, listed from top to bottom."""
    for option in reversed(options):
        command = option(command)
    return command


store_setting = build_setting_option(
    "--store",
    metavar="FILE|URL",
    default=lambda: str(get_data_directory() / "state.db"),
    show_default="state.db in your data directory",
    help="A SQLite file or a postgresql:// URL.",
)


def build_model_setting(default: str) -> Callable[[Any], Any]:
    path = click.Path(path_type=Path)
    return build_setting_option("--model", type=path, metavar="DIRECTORY", show_default=default, help="A model bundle.")


alert_phrases_setting = build_setting_option(
    "--alert-phrases", type=click.Path(path_type=Path), metavar="FILE", help="Phrases that always alert, one per line."
)
keep_evidence_setting = build_setting_option(
    "--keep-evidence", is_flag=True, help="Store the text of messages that raise an alert."
)
host_setting = build_setting_option("--host", default="127.0.0.1", show_default=True, help="The server's address.")
port_setting = build_setting_option(
    "--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="The server's port. 0: any free one."
)


def build_server_url(host: str, port: int) -> str:
    """Return the URL at which this machine reaches a server that listens on `host` and `port`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
