"""Formats a report as Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from math import floor, log10
from operator import attrgetter

from msgspec.structs import astuple
from tabulate import tabulate

from .results import BenchmarkReport, ServiceResult
from .runner import BATCH_SIZE
from .servers import ARRAY_SIZE, CONNECTION_COUNT
from .systems import LABELS

Cell = str | float | None
_SERVERS = {
    "sqlite": "SQLite",
    "workers": "SQLite, `--workers 2`",
    "postgres": "PostgreSQL",
    "postgres_pair": "PostgreSQL, two servers",
}
_LOADS = {"arrays": f"arrays of {ARRAY_SIZE}", "singles": f"single messages on {CONNECTION_COUNT} connections"}
RATE_LABELS = {
    "observe": "`observe`, in memory",
    "observe_many": "`observe_many`, in memory",
    "score_small": "`score --json`, {tenth:,} messages",
    "score": "`score --json`, {all:,} messages",
    "score_jobs": "`score --json --jobs 2`, {all:,} messages",
    "import": "`import` into SQLite, {half:,} messages",
    "bot": "Telegram bot, SQLite",
    **{f"{server}_{load}": f"HTTP, {_SERVERS[server]}: {_LOADS[load]}" for server in _SERVERS for load in _LOADS},
    "no_mentions": "HTTP, SQLite: single messages with `mentions=false`",
    "empty_route": "HTTP: an empty route",
}
_OPTIONAL_RATES = {
    "bot": "the bot, which needs the `telegram` extra",
    "postgres_singles": "PostgreSQL, which needs `--postgres`",
}


def format_number(value: float | None) -> str:
    """Round to three significant digits."""
    if value is None or value == 0:
        return "-" if value is None else "0"
    value = float(f"{value:.3g}")
    return f"{value:,.{max(0, 2 - floor(log10(abs(value))))}f}"


def _format_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    cells = [[cell if isinstance(cell, str) else format_number(cell) for cell in row] for row in rows]
    alignment = ["left"] + ["right"] * (len(headers) - 1)
    return f"### {title}\n" + tabulate(cells, headers, "pipe", disable_numparse=True, colalign=alignment)


def _format_environment(run: BenchmarkReport) -> str:
    machine = run.machine
    libraries: dict[str, list[str]] = {}
    for name, system in run.systems.items():
        for library, version in system.libraries.items():
            versions = libraries.setdefault(library, [version])
            if versions[0] != version:
                versions.append(f"({version} for {name})")
    return (
        f"- Machine: {machine.cpu} (vector instructions: {', '.join(machine.extensions) or 'unknown'}), "
        f"{machine.cores} cores, {machine.memory_gb:.0f} GB, {machine.system}; load {machine.load:.1f} at the start.\n"
        f"- Python {machine.python}, {', '.join(' '.join([name, *used]) for name, used in libraries.items())}.\n"
        f"- Model: {run.model}, with {run.state_bytes:,} bytes of state a subject.\n"
        f"- Messages: {run.messages:,}, of {run.mean_characters:.0f} characters on average. One thread."
    )


def _select_fields(result: object, names: str) -> tuple[Cell, ...]:
    return attrgetter(*names.split())(result)


def _format_systems(run: BenchmarkReport) -> Iterator[str]:
    single, batched, footprint = [], [], []
    for name, system in run.systems.items():
        row = _select_fields(system.single, "mean_us p50_us p99_us per_second times_ours cpu")
        single.append([LABELS[name], system.auc, *row, f"{system.single.messages:,}"])
        row = _select_fields(system.batched, "mean_us per_second times_ours cpu peak_mb")
        batched.append([LABELS[name], *row, f"{system.batched.messages:,}"])
        row = _select_fields(system, "single.peak_mb disk_mb start_seconds energy.watt_hours energy.grams_co2")
        footprint.append([LABELS[name], system.flops and system.flops / 1e6, *row])
    headers = ["System", "Ideation AUC", "Mean µs", "p50", "p99", "A second", "× our time", "Cores", "Timed"]
    yield _format_table("One message at a time", headers, single)
    headers = ["System", "Mean µs", "A second", "× our time", "Cores", "Peak RAM MB", "Timed"]
    yield _format_table(f"In calls of {BATCH_SIZE} messages", headers, batched)
    headers = ["System", "MFLOPs", "Peak RAM MB", "Files MB", "Cold start s", "Wh a million", "g CO2 a million"]
    yield _format_table("Footprint, one message at a time", headers, footprint)
    source = "measured, by the chip's own counters" if run.energy_measured else "an estimate, from CPU time"
    yield f"Energy is {source}. CO2 is for the electricity of {run.country}."


def _format_service(service: ServiceResult) -> Iterator[str]:
    count = service.scored_count
    counts = {"all": count, "half": count // 2, "tenth": count // 10}
    rows: list[Sequence[Cell]] = [
        [label.format_map(counts), *astuple(service.rates[key])]
        for key, label in RATE_LABELS.items()
        if key in service.rates
    ]
    yield _format_table("Commands and servers", ["Path", "A second", "Peak RAM MB", "Load generator's cores"], rows)
    if missing := [advice for key, advice in _OPTIONAL_RATES.items() if key not in service.rates]:
        yield f"Not measured: {'; '.join(missing)}."
    rows = [[f"{row.subjects:,}", *astuple(row)[1:]] for row in service.subjects]
    headers = ["Subjects", "Peak RAM MB", "Store MB", "`forget` ms", "Longest wait of a message meanwhile, ms"]
    yield _format_table("A server on SQLite", headers, rows)
    yield _format_table(
        f"The console with {service.alert_count:,} open alerts", ["Request", "ms"], service.console_ms.items()
    )


def format_report(run: BenchmarkReport) -> str:
    comparisons = ([item.name, format_number(item.value) + item.unit] for item in run.comparisons)
    growth = [
        *((f"A subject's message {position:,}", time) for position, time in run.history_us),
        *((f"A message of {size:,} characters", time) for size, time in run.length_us),
    ]
    processes = ["`import onnxruntime`", "`import erisk_edge`", "`Monitor`, one message", "`score`, one message"]
    parts = [
        _format_environment(run),
        _format_table("Summary", ["Measure", "Measured"], comparisons),
        *_format_systems(run),
        _format_table("Stages of `observe`", ["Stage", "µs"], run.stages_us.items()),
        _format_table("Growth", ["`observe` of", "µs"], growth),
        _format_table("Startup", ["Process", "Seconds"], zip(processes, astuple(run.start), strict=True)),
        *(_format_service(run.service) if run.service else ()),
    ]
    return "\n\n".join(parts) + "\n"
