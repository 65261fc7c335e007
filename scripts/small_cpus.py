"""Replays the shipped model's reference answers on emulated small CPUs: a Raspberry Pi 4's, and x86 without VNNI.

Needs Debian's qemu-user. Each CPU gets Python from Debian 14 (forky) and its own wheels, unpacked in the cache
directory: nothing is installed, and root is not required. Nothing is timed.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import click
import platformdirs

from erisk_edge import Assessment, Message, Monitor
from erisk_edge.inference.bundle import Bundle

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = ROOT / "tests/fixtures/reference-answers.jsonl"
TOLERANCE = 0.02
MAX_CHANGED_SHARE = 0.01  # of messages: rounding can change a decision whose score is at its threshold
DECISIONS = ("alerts", "voice", "mentions")
Row = dict[str, Any]

_PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
_APT_SOURCE = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian forky main"
_DOT_PRODUCTS = ("ASIMDDP", "AVX512VNNI")  # numpy's names for the int8 instructions that small CPUs lack
# qemu shows an ARM program the host's /proc/cpuinfo, on which onnxruntime crashes. This describes a Pi 4's core.
_CORTEX_A72 = (
    "processor\t: {}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"
)
_ILLNESSES = (
    "a mi madre le han diagnosticado cáncer de mama y no sé cómo ayudarla",
    "Sanidad confirma 300 nuevos casos de gripe y dos de meningitis en la región",
    "tengo migraña desde el lunes y encima me ha vuelto el asma 😩",
    "mi hermano tiene diabetes tipo 1 y ahora también depresión",
    "#DíaMundialDelAlzheimer un estudio relaciona el insomnio con la demencia",
    "me dieron la baja por un trastorno de ansiedad generalizada",
)


class Cpu(NamedTuple):
    model: str
    machine: str
    debian_architecture: str
    loader: str


CPUS = (
    Cpu("cortex-a72", "aarch64", "arm64", "ld-linux-aarch64.so.1"),
    Cpu("Haswell", "x86_64", "amd64", "ld-linux-x86-64.so.2"),
)


def _build_answer(assessment: Assessment) -> Row:
    return {
        "risks": {name: round(score, 4) for name, score in assessment.risks.items()},
        "contexts": {name: round(score, 4) for name, score in assessment.contexts.items()},
        "alerts": [alert.risk for alert in assessment.alerts],
        "voice": assessment.voice,
        "mentions": [[mention.start, mention.end] for mention in assessment.mentions],
    }


def compute_answers(rows: list[Row]) -> list[Row]:
    """Return two answers per row: from `observe`, then from `observe_many`, which uses other kernels."""
    with Monitor() as single, Monitor() as batched:
        assessments = [single.observe(row["subject"], row["text"]) for row in rows]
        assessments += batched.observe_many(Message(row["subject"], row["text"]) for row in rows)
        return [_build_answer(assessment) for assessment in assessments]


def read_reference() -> list[Row]:
    header, *rows = map(json.loads, REFERENCE.read_text("utf-8").splitlines())
    if header["checksums"] != Bundle.from_directory().manifest.checksums:
        raise click.ClickException("the shipped model has changed: run python scripts/small_cpus.py --regenerate")
    return rows


def compute_differences(rows: list[Row], answers: list[Row]) -> dict[str, float]:
    """Return the maximum error of risks and of contexts, and the share of messages in which each decision differs."""
    pairs = list(zip(rows * 2, answers, strict=True))
    largest = {
        kind: max(abs(score - answer[kind][name]) for row, answer in pairs for name, score in row[kind].items())
        for kind in ("risks", "contexts")
    }
    return largest | {kind: sum(row[kind] != answer[kind] for row, answer in pairs) / len(pairs) for kind in DECISIONS}


def find_violations(differences: dict[str, float]) -> list[str]:
    limits = dict.fromkeys(DECISIONS, MAX_CHANGED_SHARE)
    return [kind for kind, value in differences.items() if not value <= limits.get(kind, TOLERANCE)]


def _regenerate_reference() -> None:
    from erisk_distill.data.synthetic_corpus import read_synthetic_corpus

    rng, blocks = random.Random(0), read_synthetic_corpus("train")
    subjects = rng.sample([block for block in blocks if block.subject], 8)
    sampled_texts = rng.sample([line.text for block in blocks if not block.subject for line in block.lines], 100)
    rows = [{"subject": block.subject, "text": line.text} for block in subjects for line in block.lines]
    single_texts = [*sampled_texts, *_ILLNESSES, ". ".join(sampled_texts[:10]), ". ".join(sampled_texts[10:50])]
    rows += [{"subject": f"alone-{number}", "text": text} for number, text in enumerate(single_texts)]
    header = {"messages": "model-written", "checksums": Bundle.from_directory().manifest.checksums}
    lines = [header, *(row | answer for row, answer in zip(rows, compute_answers(rows), strict=False))]
    REFERENCE.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), "utf-8")
    click.echo(f"Wrote {len(rows)} answers to {REFERENCE.relative_to(ROOT)}")


def _run_command(*command: object, **options: Any) -> bytes:
    process = subprocess.run(list(map(str, command)), capture_output=True, **options)
    if process.returncode:
        raise click.ClickException(f"{command[0]} ended with status {process.returncode}:\n{process.stderr.decode()}")
    return process.stdout


def _unpack_python(cpu: Cpu, directory: Path) -> None:
    """Use a separate apt state directory, so that the host's package database is neither read nor changed."""
    apt = directory / "apt"
    for name in ("lists/partial", "archives/partial", "none"):
        (apt / name).mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    (apt / "sources.list").write_text(_APT_SOURCE + "\n")
    settings = {
        "APT::Architecture": cpu.debian_architecture,
        "APT::Architectures": cpu.debian_architecture,
        "Dir::State": apt,
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt,
        "Dir::Etc::SourceList": apt / "sources.list",
        "Dir::Etc::SourceParts": apt / "none",
    }
    apt_get = ["apt-get", "--yes", *(f"-o{name}={value}" for name, value in settings.items())]
    _run_command(*apt_get, "update")
    _run_command(
        *apt_get, "install", "--download-only", "--no-install-recommends", f"python{_PYTHON_VERSION}", "libstdc++6"
    )
    for package in (apt / "archives").glob("*.deb"):
        _run_command("dpkg-deb", "--extract", package, directory / "root")
    shutil.rmtree(apt)


def _prepare_environment(cpu: Cpu, directory: Path) -> None:
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    marker_file, marker = directory / "dependencies.json", [_PYTHON_VERSION, *requirements]
    if marker_file.exists() and json.loads(marker_file.read_text()) == marker:
        return
    shutil.rmtree(directory, ignore_errors=True)
    _unpack_python(cpu, directory)
    tags = ["manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(17, 37))]
    target = [f"--python-version={_PYTHON_VERSION}", "--only-binary=:all:"]
    target += [f"--platform={tag}_{cpu.machine}" for tag in tags]
    _run_command(
        sys.executable, "-m", "pip", "install", "--no-compile", "--target", directory / "wheels", *target, *requirements
    )
    marker_file.write_text(json.dumps(marker))


def _compute_emulated_answers(cpu: Cpu, directory: Path) -> list[Row]:
    root = directory / "root"
    library_directory = root / f"usr/lib/{cpu.machine}-linux-gnu"
    loader = [library_directory / cpu.loader, "--library-path", library_directory]
    emulator: list[object] = [shutil.which(f"qemu-{cpu.machine}"), "-cpu", cpu.model]
    if cpu.machine == "aarch64":
        (directory / "overlay/proc").mkdir(parents=True, exist_ok=True)
        (directory / "overlay/proc/cpuinfo").write_text("".join(map(_CORTEX_A72.format, range(os.cpu_count() or 1))))
        emulator += ["-L", directory / "overlay"]
    settings = {"PYTHONHOME": str(root / "usr"), "PYTHONPATH": f"{directory / 'wheels'}:{ROOT / 'runtime'}"}
    settings |= {"PYTHONNOUSERSITE": "1", "OPENBLAS_NUM_THREADS": "1"}
    python = root / f"usr/bin/python{_PYTHON_VERSION}"
    output = json.loads(_run_command(*emulator, *loader, python, __file__, "--answer", env=settings))
    if output["dot_products"]:
        raise click.ClickException(
            f"the emulated {cpu.model} must lack int8 dot products, but has {output['dot_products']}"
        )
    return output["answers"]


def _print_answers() -> None:
    from numpy._core._multiarray_umath import __cpu_features__

    dot_products = [name for name in _DOT_PRODUCTS if __cpu_features__.get(name)]
    click.echo(json.dumps({"dot_products": dot_products, "answers": compute_answers(read_reference())}))


@click.command(help=__doc__)
@click.option("--regenerate", is_flag=True, help="Regenerate the reference answers on this CPU, and exit.")
@click.option("--answer", is_flag=True, hidden=True)  # passed to the emulated process
def main(regenerate: bool, answer: bool) -> None:
    if regenerate or answer:
        return _regenerate_reference() if regenerate else _print_answers()
    if not all(shutil.which(f"qemu-{cpu.machine}") for cpu in CPUS):
        raise click.ClickException("the emulator is missing: apt-get install qemu-user")
    rows, failed = read_reference(), []
    click.echo(f"{len(rows)} messages, one at a time and in a batch.\n")
    click.echo("| CPU | Largest difference in a risk | In a context | Other alerts | Other voice | Other mentions |")
    click.echo("|---|--:|--:|--:|--:|--:|")
    for cpu in CPUS:
        directory = platformdirs.user_cache_path("erisk-edge", appauthor=False) / "small-cpus" / cpu.machine
        _prepare_environment(cpu, directory)
        differences = compute_differences(rows, _compute_emulated_answers(cpu, directory))
        cells = [f"{value:.1%}" if kind in DECISIONS else f"{value:.4f}" for kind, value in differences.items()]
        click.echo(f"| {cpu.model}, {cpu.machine} | {' | '.join(cells)} |")
        failed += [f"{kind} on {cpu.model}" for kind in find_violations(differences)]
    if failed:
        raise click.ClickException(f"differences from the reference exceed the tolerance: {', '.join(failed)}")
    return None


if __name__ == "__main__":
    main()
