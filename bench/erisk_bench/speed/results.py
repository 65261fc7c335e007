"""The schema of `bench --json`."""

from msgspec import Struct, field


class Timing(Struct):
    """Times are in µs per message; `cpu` is in cores."""

    messages: int
    mean_us: float
    p50_us: float
    p99_us: float
    per_second: float
    times_ours: float  # time relative to erisk-edge, on the messages that both processed
    cpu: float
    peak_mb: float


class Energy(Struct):
    """Per million single messages."""

    watt_hours: float
    grams_co2: float


class SystemResult(Struct):
    single: Timing = field(name="one")
    batched: Timing
    start_seconds: float
    flops: float | None
    disk_mb: float
    energy: Energy
    auc: float | None
    libraries: dict[str, str]


class StartupTimes(Struct):
    """Process wall-clock times in seconds."""

    onnxruntime: float
    erisk_edge: float
    embedded: float
    score: float


class Throughput(Struct, order=True):
    per_second: float  # messages, or requests for the empty route
    peak_mb: float | None = None
    generator_cpu: float | None = None


class StoreGrowth(Struct):
    subjects: int
    peak_mb: float
    store_mb: float
    forget_ms: float
    message_wait_ms: float  # the longest, during the erasure


class ServiceResult(Struct):
    rates: dict[str, Throughput]  # the keys are those of report.RATE_LABELS
    scored_count: int
    idle_cpu: float
    subjects: list[StoreGrowth]
    alert_count: int
    console_ms: dict[str, float]


class Machine(Struct):
    cpu: str
    extensions: list[str]
    cores: int
    memory_gb: float
    system: str
    python: str
    load: float  # the average of the minute before the run


class Comparison(Struct):
    name: str
    value: float
    unit: str = "×"


class BenchmarkReport(Struct):
    machine: Machine
    model: str
    state_bytes: int
    messages: int
    mean_characters: float
    country: str
    energy_measured: bool
    systems: dict[str, SystemResult]
    stages_us: dict[str, float]
    history_us: list[tuple[int, float]]  # by a message's position in its subject's history
    length_us: list[tuple[int, float]]  # by character count
    long_message_ratio: float
    start: StartupTimes
    service: ServiceResult | None
    comparisons: list[Comparison] = []
