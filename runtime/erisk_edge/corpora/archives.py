"""Lists the files of a directory, zip archive or tar archive."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

from ..errors import InputError
from ..reading.sources import SourceFile, check_expansion, check_size

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")


def _list_visible_files(files: Iterator[SourceFile]) -> list[SourceFile]:
    return sorted((file for file in files if not file.is_hidden), key=lambda file: file.path)


def _iter_tar_files(root: Path) -> Iterator[SourceFile]:
    """Load each member into memory, since a compressed tar has no random access."""
    size = 0
    try:
        with tarfile.open(root, "r|*") as archive:
            for member in archive:
                check_size(size := size + member.size, str(root))
                check_expansion(size, root.stat().st_size, str(root), "extract it")
                if member.isfile() and (content := archive.extractfile(member)):
                    name = PurePosixPath(member.name)
                    yield SourceFile(name, f"{root}/{name}", partial(io.BytesIO, content.read()))
    except tarfile.TarError:
        raise InputError(f"{root} is damaged: decompression failed") from None


def is_tree(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith((".zip", *_TAR_SUFFIXES))


@contextmanager
def open_tree(root: Path) -> Iterator[list[SourceFile]]:
    """Yield the files of the directory or archive `root`, without extracting them to disk."""
    if root.is_dir():
        yield _list_visible_files(SourceFile.from_path(path, root) for path in root.rglob("*") if path.is_file())
        return
    if root.name.lower().endswith(_TAR_SUFFIXES):
        yield _list_visible_files(_iter_tar_files(root))
        return
    try:
        archive = zipfile.ZipFile(root)
    except zipfile.BadZipFile:
        raise InputError(f"{root} is not a zip archive, or is damaged") from None
    except OSError as error:
        raise InputError(f"cannot read {root}: {error.strerror}") from None
    with archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        check_size(sum(member.file_size for member in members), str(root))
        yield _list_visible_files(SourceFile.from_zip_member(archive, member, str(root)) for member in members)
