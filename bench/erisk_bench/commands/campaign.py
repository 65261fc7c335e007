"""`erisk-edge compete` and `erisk-edge practice-server`"""

import json
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import click
import uvicorn
from tabulate import tabulate

from erisk_edge.cli.corpus_options import add_corpus_options, build_names_option
from erisk_edge.cli.settings import apply_options
from erisk_edge.corpora import read_corpus
from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY, Bundle

from ..campaign.client import Client
from ..campaign.editions import EDITIONS, Entry, build_entry
from ..campaign.emissions import Meter
from ..campaign.practice import PracticeCampaign
from ..campaign.server import create_app
from ..campaign.team import Team
from ..campaign.transport import Transport, build_retry_policy

TOKEN_VARIABLE = "ERISK_EDGE_CAMPAIGN_TOKEN"
_log = partial(click.echo, err=True)


def _add_campaign_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--campaign", required=True, type=click.Choice(list(EDITIONS)), help="The protocol."),
        build_names_option("--task", "Such as 2, or 2a,2c in 2023. Not needed for 2025 or eRisk."),
        click.option("--runs", type=int, help="The team's runs.  [default: the fewest that the campaign takes]"),
        click.option("--trial", is_flag=True, help="Use the MentalRiskES trial endpoints."),
        click.option(
            "--token-file", type=click.Path(path_type=Path), help=f"Holds the token.  [default: ${TOKEN_VARIABLE}]"
        ),
    ]
    return apply_options(command, options)


def _read_token(file: Path | None) -> str:
    """The token is never a command-line argument, which process lists and shell history would expose."""
    try:
        token = file.read_text("utf-8-sig", "replace") if file else os.environ.get(TOKEN_VARIABLE, "")
    except OSError as error:  # the path is omitted: it may be the token itself
        raise InputError(f"can't read --token-file: {error.strerror}") from None
    if not (token := token.strip()):
        raise InputError(f"give the team's token in {TOKEN_VARIABLE}, or in a file with --token-file")
    if not (token.isascii() and token.isprintable()):
        raise InputError("the token must be one line of plain ASCII text")
    return token


def _group_paths_by_task(values: Sequence[str], entry: Entry, option: str) -> dict[str, list[Path]]:
    """Group values of the form [TASK=]PATH by task. The key is "" for values without a task."""
    names = [item.name for item in entry.subtasks]
    grouped: dict[str, list[Path]] = {}
    for value in values:
        task, equals, path = value.partition("=")
        task = task.removeprefix("task")
        if not equals or Path(value).exists():
            task, path = "", value
        elif task not in names:
            raise InputError(f"{option} {value}: there is no such path, and the tasks are {', '.join(names)}")
        grouped.setdefault(task, []).append(Path(path).expanduser())
    return grouped


def _load_bundles(directories: dict[str, list[Path]], entry: Entry) -> dict[str, list[Bundle]]:
    load_bundle = cache(Bundle.from_directory)
    bundles = {}
    for item in entry.subtasks:
        paths = directories.get(item.name) or directories.get("") or [DEFAULT_BUNDLE_DIRECTORY]
        if len(paths) not in (1, entry.runs):
            raise InputError(f"task {item.name} has {len(paths)} models for {entry.runs} runs: give one, or one each")
        bundles[item.name] = [load_bundle(directory) for directory in paths] * (entry.runs // len(paths))
    return bundles


@click.command()
@click.argument("url")
@_add_campaign_options
@click.option("--model", multiple=True, metavar="[TASK=]DIRECTORY", help="A bundle for each run, or one for all.")
@build_names_option("--risk", "The model's risks that a binary or regression task means.")
@click.option("--country", metavar="CODE", help="Where this computer is, such as ESP, for MentalRiskES emissions.")
@click.option("--state", required=True, type=click.Path(path_type=Path), metavar="DIRECTORY", help="Stores the state.")
@click.option("--timeout", default=60.0, show_default=True, type=click.FloatRange(0.001, 86400), help="In seconds.")
@click.option("--retries", default=20, show_default=True, type=click.IntRange(0), help="Maximum consecutive retries.")
@click.option("--join-late", is_flag=True, help="Continue although earlier rounds were missed.")
@click.option("--resend", is_flag=True, help="Send the current round's accepted runs again.")
def compete(
    url: str,
    campaign: str,
    task: tuple[str, ...],
    runs: int | None,
    trial: bool,
    token_file: Path | None,
    model: tuple[str, ...],
    risk: tuple[str, ...],
    country: str | None,
    state: Path,
    timeout: float,
    retries: int,
    join_late: bool,
    resend: bool,
) -> None:
    """Play a MentalRiskES or eRisk campaign against the server at URL.

    If it is stopped, run the same command again: it resumes from --state.
    """
    entry = build_entry(campaign, task, runs, trial)
    directories = _group_paths_by_task(model, entry, "--model")
    if runs is None:
        entry = build_entry(campaign, task, max([entry.runs, *map(len, directories.values())]), trial)
    if not (country or entry.edition.is_erisk):
        raise InputError("MentalRiskES asks for emissions, which depend on the country: give --country, such as ESP")
    with closing(Transport(url, _read_token(token_file), timeout)) as transport:
        team = Team(entry, _load_bundles(directories, entry), risk)
        meter = Meter(country) if country and not entry.edition.is_erisk else None
        client = Client(team, transport, meter, state, build_retry_policy(retries, _log), _log, join_late, resend)
        last_round = client.run_campaign()
    click.echo(f"The campaign ended after round {last_round}.")


def _print_scores(results: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(results))
        return
    for task in dict.fromkeys(result["task"] for result in results):
        runs = [result["metrics"] for result in results if result["task"] == task]
        header = [f"Task {task}", *(f"run {run}" for run in range(len(runs)))]
        rows = [[name, *(metrics.get(name) for metrics in runs)] for name in runs[0]]
        click.echo("\n" + tabulate(rows, header, floatfmt=".3f", missingval="-"))


@click.command()
@click.argument("data", type=click.Path(path_type=Path))
@_add_campaign_options
@add_corpus_options
@click.option("--task-gold", multiple=True, metavar="TASK=FILE", help="One task's gold file, in place of --gold.")
@click.option("--port", default=8001, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option("--p", type=click.FloatRange(0, 1, min_open=True), help="The speed constant.  [default: the task's]")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
def practice_server(
    data: Path,
    campaign: str,
    task: tuple[str, ...],
    runs: int | None,
    trial: bool,
    token_file: Path | None,
    gold: Path | None,
    task_gold: tuple[str, ...],
    port: int,
    p: float | None,
    as_json: bool,
    **corpus_options: Any,
) -> None:
    """Serve the corpus DATA as a campaign, on this computer only, and print the scores after the last round."""
    entry, token = build_entry(campaign, task, runs, trial), _read_token(token_file)
    gold_paths = _group_paths_by_task(task_gold, entry, "--task-gold")
    if "" in gold_paths:
        raise InputError("--task-gold takes TASK=FILE, such as 2=gold_task2.txt")
    corpora = {
        item.name: read_corpus(data, gold_paths.get(item.name, [gold])[-1], **corpus_options) for item in entry.subtasks
    }
    practice = PracticeCampaign(entry, corpora)

    def print_results() -> None:
        _print_scores(practice.compute_scores(p or entry.speed_constant), as_json)
        _log("The campaign is over. Stop the server with Ctrl-C.")

    with socket.create_server(("127.0.0.1", port)) as listener, suppress(KeyboardInterrupt):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _log(f"Serving {practice.round_count} rounds of {campaign} on http://127.0.0.1:{listener.getsockname()[1]}")
        # No access log: paths contain the token.
        config = uvicorn.Config(create_app(practice, token, print_results), access_log=False, log_level="warning")
        uvicorn.Server(config).run([listener])
