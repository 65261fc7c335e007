"""`erisk-edge bench`"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

import click
import msgspec

from erisk_edge import InputError, Monitor
from erisk_edge.cli.options import DIRECTORY, add_reading_options, cache_option, model_option
from erisk_edge.inference.bundle import DEFAULT_BUNDLE_DIRECTORY, TAGGER
from erisk_edge.reading import ReadOptions
from erisk_edge.results import to_json

from ..campaign.emissions import Meter
from ..speed.comparisons import compare_results
from ..speed.machine import describe_machine, has_energy_counters
from ..speed.peers import PEERS
from ..speed.peers.building import load_or_build_peer
from ..speed.processes import BenchmarkTarget, Worker
from ..speed.quality import compute_ideation_auc
from ..speed.report import format_report
from ..speed.results import BenchmarkReport
from ..speed.runner import run_benchmarks
from ..speed.servers import create_temporary_schema
from ..speed.service import ServiceSizes, measure_service
from ..speed.startup import measure_startup
from ..speed.systems import BASELINE, WITH_MENTIONS
from ..speed.workload import load_timed_records


def _compute_monitor_auc(monitor: Monitor, data: Path | None) -> float | None:
    if data is None or "suicide" not in (risk.name for risk in monitor.manifest.risks):
        return None

    def score_texts(texts: Sequence[str]) -> list[float]:
        return [monitor.observe(*record).risks["suicide"] for record in enumerate(texts)]

    return compute_ideation_auc(score_texts, data)


def _build_peer_target(name: str, cache: Path, data: Path | None, python: str) -> BenchmarkTarget:
    interpreter = python if PEERS[name].kind == "pipeline" else sys.executable
    return BenchmarkTarget(name, *load_or_build_peer(name, cache, data, python), interpreter)


@click.command()
@model_option
@click.option(
    "--messages",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help='A table with a "text" field.  [default: built-in chat]',
)
@click.option("--count", default=5000, show_default=True, type=click.IntRange(1), help="Messages to time, at most.")
@click.option(
    "--seconds",
    default=12.0,
    show_default=True,
    type=click.FloatRange(0.01, 3600),
    help="Time limit for one system in one measurement.",
)
@click.option("--full", is_flag=True, help="Also measure score, import, the server, the bot and large stores.")
@click.option(
    "--postgres", metavar="URL", help="With --full: also measure servers on a temporary schema in this database."
)
@click.option("--peers", is_flag=True, help="Also measure other systems. Needs the peers extra, and downloads 1.6 GB.")
@click.option(
    "--peers-python",
    type=click.Path(exists=True, dir_okay=False, executable=True),
    help="The Python that has the peers extra.  [default: this one]",
)
@click.option("--data", type=DIRECTORY, help="The public data sets, to give each system's ideation AUC.")
@click.option("--country", default="ESP", show_default=True, metavar="CODE", help="Electricity grid, for CO2.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--out", type=DIRECTORY, help="Also write speed.md, speed.json and, with --data, the chart speed.svg here."
)
@add_reading_options
@cache_option
def bench(
    model: Path | None,
    messages: Path | None,
    count: int,
    seconds: float,
    full: bool,
    postgres: str | None,
    peers: bool,
    peers_python: str | None,
    data: Path | None,
    country: str,
    as_json: bool,
    out: Path | None,
    reading: ReadOptions,
    cache: Path,
) -> None:
    """Measure what a message costs on one thread: time, FLOPs, memory and energy."""
    if peers_python and not peers:
        raise InputError("--peers-python needs --peers")
    if postgres and not full:
        raise InputError("--postgres needs --full")
    postgres_url = postgres and click.get_current_context().with_resource(create_temporary_schema(postgres))
    meter, directory = Meter(country), model or DEFAULT_BUNDLE_DIRECTORY
    records = load_timed_records(messages, count, reading)
    machine, texts = describe_machine(), [text for _, text in records]
    with Monitor(directory) as monitor:
        baseline, manifest = (
            BenchmarkTarget(BASELINE, directory, _compute_monitor_auc(monitor, data)),
            monitor.manifest,
        )
    if out:
        out.mkdir(parents=True, exist_ok=True)
    monitors = [baseline, BenchmarkTarget(WITH_MENTIONS, directory)] if TAGGER in manifest.checksums else [baseline]
    python = peers_python or sys.executable
    targets = monitors + [_build_peer_target(name, cache, data, python) for name in PEERS if peers]

    click.echo("Timing each system", err=True)
    systems = run_benchmarks(targets, records, seconds, meter)
    click.echo("Timing stages, growth and start", err=True)
    with Worker(baseline) as worker:
        measures = "measure_stages", "measure_history", "measure_lengths", "measure_long_message_ratio"
        stages, history, length, long_message_ratio = (
            worker("run_breakdown", name, texts, seconds) for name in measures
        )
    start, service = measure_startup(directory, seconds / 2), None
    if full:
        click.echo("Timing commands, servers and large stores", err=True)
        service = measure_service(monitors, records, cache, seconds, ServiceSizes(), postgres_url)
    run = BenchmarkReport(
        machine=machine,
        model=manifest.name,
        state_bytes=4 * manifest.state_size,
        messages=len(texts),
        mean_characters=mean(map(len, texts)),
        country=country.upper(),
        energy_measured=has_energy_counters(),
        systems=systems,
        stages_us=stages,
        history_us=history,
        length_us=length,
        long_message_ratio=long_message_ratio,
        start=start,
        service=service,
    )
    run.comparisons = list(compare_results(run))

    click.echo(to_json(run) if as_json else format_report(run).rstrip())
    if out:
        (out / "speed.md").write_text(format_report(run), "utf-8")
        (out / "speed.json").write_bytes(msgspec.json.format(to_json(run)) + b"\n")
        if any(system.auc for system in systems.values()):
            from ..speed.chart import draw_chart

            draw_chart(run, out / "speed.svg")
