"""The `erisk-edge` command. Each subcommand is imported only when it is run."""

import errno
import importlib
from typing import Any, NamedTuple

import click

from ..errors import EriskError
from .saved_settings import load_saved_settings


class _Lazy(NamedTuple):
    module: str
    summary: str
    extra: str | None = None
    function: str = ""  # if it is not named after the command


_COMMANDS = {
    "serve": _Lazy("erisk_edge.cli.serve", "Serve the HTTP API and the moderator's console."),
    "setup": _Lazy("erisk_edge.cli.setup", "Set up the Telegram bot, step by step.", "telegram"),
    "test-notification": _Lazy("erisk_edge.cli.delivery", "Send a test notification to every destination."),
    "remove-destination": _Lazy("erisk_edge.cli.delivery", "Stop queueing notifications for a destination."),
    "console-link": _Lazy("erisk_edge.cli.console", "Make a link that signs a moderator in."),
    "list-sign-ins": _Lazy("erisk_edge.cli.console", "List who is signed in to the console."),
    "revoke-sign-in": _Lazy("erisk_edge.cli.console", "Sign one moderator out of the console."),
    "score": _Lazy("erisk_edge.cli.score", "Score a file of messages."),
    "import": _Lazy("erisk_edge.cli.import_history", "Load a chat export into a store.", function="import_history"),
    "backup": _Lazy("erisk_edge.cli.stores", "Back up a store, also while it is in use."),
    "copy-store": _Lazy("erisk_edge.cli.stores", "Copy a store, such as from SQLite to PostgreSQL."),
    "switch-model": _Lazy("erisk_edge.cli.stores", "Move a store to another model."),
    "export-subjects": _Lazy("erisk_edge.cli.stores", "Write out what is kept about subjects."),
    "export-labels": _Lazy("erisk_edge.cli.console", "Write the reviews as labels for training."),
    "forget": _Lazy("erisk_edge.cli.stores", "Erase subjects from a store."),
    "withdraw": _Lazy("erisk_edge.cli.consent", "Erase subjects and stop reading their messages."),
    "grant-consent": _Lazy("erisk_edge.cli.consent", "Record that subjects have agreed."),
    "check-store": _Lazy("erisk_edge.cli.stores", "List a store's damaged records."),
    "distill": _Lazy("erisk_distill.commands.distill", "Distill teachers into a small student.", "train"),
    "train": _Lazy("erisk_distill.commands.train", "Train on labelled subjects and write a bundle.", "train"),
    "export": _Lazy("erisk_distill.commands.export", "Turn trained weights into a verified bundle.", "train"),
    "probe": _Lazy("erisk_distill.commands.probe", "Compare encoders with a linear probe.", "train"),
    "rebuild": _Lazy("erisk_distill.commands.rebuild", "Rebuild the shipped model from the public data.", "train"),
    "evaluate": _Lazy("erisk_bench.commands.evaluate", "Score a model or predictions with the official metrics."),
    "compete": _Lazy("erisk_bench.commands.campaign", "Play a MentalRiskES or eRisk campaign.", "bench"),
    "practice-server": _Lazy("erisk_bench.commands.campaign", "Serve a local corpus as a campaign.", "bench"),
    "bench": _Lazy("erisk_bench.commands.bench", "Measure speed, memory and energy, alone or beside peers.", "bench"),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        lazy = _COMMANDS.get(cmd_name)
        return lazy and getattr(importlib.import_module(lazy.module), lazy.function or cmd_name.replace("-", "_"))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, lazy.summary) for name, lazy in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        lazy = _COMMANDS.get(next(iter(ctx.meta["arguments"]), ""))
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if lazy is None or lazy.extra is None:
                raise
            advice = f'install the "{lazy.extra}" extra, with pip install ".[{lazy.extra}]" in the checkout'
            raise click.ClickException(f"{error.name} is missing: {advice}") from None
        except EriskError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.errno == errno.EPIPE:  # click exits quietly on these
                raise
            raise click.ClickException(str(error)) from None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="erisk-edge")
def main() -> None:
    """Early signs of depression, anxiety and suicidal thoughts in Spanish chat.

    A triage aid for people who have agreed to it, never a diagnosis.
    """
    load_saved_settings()
