"""Binary and text access to a plain or gzip file, an archive member or standard input."""

import gzip
import io
import sys
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Self

from ..errors import InputError
from .options import ReadOptions

MAX_BYTES = 2**30  # of any input that is loaded into memory
MAX_LINE_LENGTH = 2**22
MAX_COMPRESSION_RATIO = 100  # chat exports compress 3 to 30 times
RATIO_EXEMPT_BYTES = 2**26


def check_size(size: int, origin: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{origin} exceeds the limit of {MAX_BYTES:,} uncompressed bytes")


def check_expansion(size: int, compressed_size: int, origin: str, remedy: str = "decompress it first") -> None:
    """Raise InputError if a small file expands to a `size` that would exhaust memory, disk or time."""
    if size > max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * compressed_size):
        raise InputError(f"{origin} expands past the limit of {MAX_COMPRESSION_RATIO} times its size: {remedy}")


class _LimitedGzipFile(gzip.GzipFile):
    def __init__(self, compressed: IO[bytes], origin: str) -> None:
        super().__init__(fileobj=compressed)
        self._compressed, self._origin = compressed, origin

    def readinto(self, buffer: Buffer) -> int:
        check_expansion(self.tell(), self._compressed.tell(), self._origin)
        return super().readinto(buffer)


@dataclass(frozen=True)
class SourceFile:
    path: PurePosixPath  # relative to the corpus root
    origin: str  # the name in error messages
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    was_decompressed: bool = False

    @classmethod
    def from_path(cls, path: Path | str | SourceFile, root: Path | None = None) -> SourceFile:
        """The `path` "-" selects standard input."""
        if isinstance(path, SourceFile):
            return path
        if str(path) == "-":
            return cls(PurePosixPath("-"), "standard input", lambda: nullcontext(sys.stdin.buffer))
        full_path = Path(path)
        relative_path = full_path.relative_to(root) if root else full_path
        return cls(PurePosixPath(relative_path.as_posix()), str(path), lambda: full_path.open("rb"))

    @classmethod
    def from_zip_member(cls, archive: zipfile.ZipFile, member: zipfile.ZipInfo, archive_origin: str) -> SourceFile:
        path, origin = PurePosixPath(member.filename.replace("\\", "/")), f"{archive_origin}/{member.filename}"

        def open_member() -> IO[bytes]:
            check_expansion(member.file_size, member.compress_size, origin)
            return archive.open(member)

        return cls(path, origin, open_member, was_decompressed=True)

    @property
    def name(self) -> PurePosixPath:
        """The lowercase file name without a .gz suffix."""
        return PurePosixPath(self.path.name.lower().removesuffix(".gz"))

    @property
    def is_gzip(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @property
    def is_hidden(self) -> bool:
        return any(part.startswith((".", "__MACOSX", "~$")) for part in self.path.parts)

    @contextmanager
    def open_binary(self) -> Iterator[io.BufferedReader]:
        try:
            with self.open() as file:
                raw = _LimitedGzipFile(file, self.origin) if self.is_gzip else file
                yield io.BufferedReader(raw)  # type: ignore[arg-type]
        except gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError:
            raise InputError(f"{self.origin} is damaged: decompression failed") from None
        except RuntimeError:  # zipfile raises this for both causes
            raise InputError(f"{self.origin} is encrypted or has an unsupported compression: extract it") from None
        except OSError as error:
            raise InputError(f"cannot read {self.origin}: {error.strerror}") from None

    @contextmanager
    def decode_stream(self, stream: IO[bytes], options: ReadOptions) -> Iterator[IO[str]]:
        """Yield `stream` as text with untranslated line endings. A decoding error becomes an InputError."""
        encoding = self.get_encoding(options)
        with io.TextIOWrapper(stream, encoding or "utf-8-sig", newline="") as text:
            try:
                yield text
            except UnicodeError as error:
                raise InputError(
                    f"{self.origin}{_locate_decoding_error(stream, error)}: not {encoding or 'UTF-8'} text: save it as "
                    "UTF-8, or give --encoding, such as cp1252 for Excel's CSV or utf-16 for its Unicode text "
                    f"(for this file alone, --encoding {self.path.name}=cp1252)"
                ) from None

    def read_all(self, stream: IO[bytes]) -> bytes:
        content = io.BytesIO()
        while chunk := stream.read(2**20):
            content.write(chunk)
            check_size(content.tell(), self.origin)
        return content.getvalue()

    def read_bytes(self) -> bytes:
        with self.open_binary() as stream:
            return self.read_all(stream)

    def read_text(self, options: ReadOptions) -> str:
        with self.decode_stream(io.BytesIO(self.read_bytes()), options) as text:
            return text.read()

    def load_into_memory(self) -> Self:
        """Return a copy of at most MAX_BYTES that can be reopened, even if this source is a pipe."""
        copy = replace(self, open=partial(io.BytesIO, self.read_bytes()))
        return replace(copy, path=self.path.with_suffix(""), was_decompressed=True) if self.is_gzip else copy

    def get_encoding(self, options: ReadOptions) -> str | None:
        return options.encodings.get(self.path.name) or options.encodings.get("")


def _locate_decoding_error(stream: IO[bytes], error: UnicodeError) -> str:
    """Return ", line N", or "" if `stream` is a pipe and cannot be read again."""
    if not (isinstance(error, UnicodeDecodeError) and stream.seekable()):
        return ""
    offset = stream.tell() - len(error.object) + error.start
    stream.seek(0)
    blocks = (stream.read(min(2**20, offset - start)) for start in range(0, offset, 2**20))
    return f", line {1 + sum(block.count(b'\n') for block in blocks)}"
