"""Builds a bundle from its files, and writes it with its model card."""

from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from erisk_edge.errors import InputError
from erisk_edge.inference.bundle import MANIFEST, OPTIONAL_PARTS, Bundle, Manifest, Risk, compute_checksum

CARD = "README.md"


def build_checksummed_bundle(manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    checksums = {file: compute_checksum(content) for file, content in files.items() if file != MANIFEST}
    manifest = replace(manifest, checksums=checksums)
    return Bundle({**files, MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"}, manifest.name)


def replace_parts(bundle: Bundle, parts: Mapping[str, bytes], teachers: Mapping[str, str]) -> Bundle:
    """Replace analyzer files. Risks and stored states are unaffected."""
    return build_checksummed_bundle(
        replace(bundle.manifest, teachers={**bundle.manifest.teachers, **teachers}), {**bundle.files, **parts}
    )


def replace_risks(bundle: Bundle, risks: list[Risk]) -> Bundle:
    return build_checksummed_bundle(replace(bundle.manifest, risks=risks), bundle.files)


def _render_card(manifest: Manifest, details: str) -> str:
    teachers = "".join(f"- `{name}`. Licence: {licence}.\n" for name, licence in manifest.teachers.items())
    risks = "".join(f"| {risk.name} | {risk.threshold:.3f} | {risk.min_messages} |\n" for risk in manifest.risks)
    return (
        f"# {manifest.name}\n\nAn erisk-edge model bundle. It is a triage aid for people who have agreed to it, "
        f"never a diagnosis, and has no clinical validation.\n\n## Teachers\n{teachers}\n"
        f"## Outputs\n| Risk | Alerts from | Earliest message |\n|---|---|---|\n{risks}\n"
        f"Contexts: {', '.join(manifest.contexts) or 'none'}. State: {4 * manifest.state_size} bytes a subject.\n"
        f"{details}"
    )


def check_destination(directory: Path) -> None:
    if directory.exists() and not (directory / MANIFEST).exists() and (directory.is_file() or any(directory.iterdir())):
        raise InputError(f"{directory} holds something other than a bundle: name a new directory")


def check_only_replaces(directory: Path, base: Bundle, parts: Collection[str]) -> None:
    """Raise InputError if `directory` holds a bundle that differs from `base` in files other than `parts`."""
    if (directory / MANIFEST).exists():
        existing_files = Bundle.from_directory(directory).files
        if any(existing_files[name] != base.files.get(name) for name in existing_files.keys() - {MANIFEST, *parts}):
            raise InputError(
                f"{directory} holds another model: build on it with --student {directory}, or name a new directory"
            )


def write_bundle(bundle: Bundle, directory: Path, details: str = "") -> None:
    """`details` is appended to the model card."""
    check_destination(directory)
    directory.mkdir(parents=True, exist_ok=True)
    for name in set(OPTIONAL_PARTS) - set(bundle.files):  # stale files of the overwritten bundle
        (directory / name).unlink(missing_ok=True)
    for name, content in {**bundle.files, CARD: _render_card(bundle.manifest, details).encode()}.items():
        (directory / name).write_bytes(content)
