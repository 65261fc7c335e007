"""Describes the benchmark's hardware."""

import platform

import psutil
from codecarbon.core.cpu import is_rapl_available, is_raspberry
from cpuinfo import get_cpu_info

from .results import Machine

# The vector instructions that select onnxruntime's and torch's kernels.
_EXTENSIONS = (
    "sse4_1",
    "avx2",
    "avx_vnni",
    "avx512f",
    "avx512_vnni",
    "avx512_bf16",
    "amx_int8",
    "asimd",
    "asimddp",
    "i8mm",
)


def describe_machine() -> Machine:
    load, cpu = psutil.getloadavg()[0], get_cpu_info()
    flags = {flag.replace("_", "") for flag in cpu.get("flags", [])}
    return Machine(
        cpu.get("brand_raw") or platform.machine(),
        [name for name in _EXTENSIONS if name.replace("_", "") in flags],
        psutil.cpu_count() or 1,
        psutil.virtual_memory().total / 1e9,
        f"{platform.system()} {platform.machine()}",
        platform.python_version(),
        load,
    )


def has_energy_counters() -> bool:
    """Whether codecarbon can read RAPL or a Raspberry Pi 5's power chip. Without them it estimates."""
    return is_rapl_available() or is_raspberry()
