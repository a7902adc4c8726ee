"""Open a zip archive in memory. Member names are never used as file system paths."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, override

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.expansion.streams import read_stream
from clusterproof.inputs.sources import File

ZIP_MAGIC = b"PK\x03\x04"
WORKBOOK_MEMBER = "xl/workbook.xml"
READ_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    NotImplementedError,
    RuntimeError,
)


class _LimitedZipFile(zipfile.ZipFile):
    """An archive whose `read` applies the limits of a gzip file to a compressed member."""

    def __init__(self, stream: IO[bytes], file: File) -> None:
        super().__init__(stream)
        self._file = file

    @override
    def read(self, name: str | zipfile.ZipInfo, pwd: bytes | None = None) -> bytes:
        member = self.getinfo(name) if isinstance(name, str) else name
        if member.compress_type == zipfile.ZIP_STORED:
            return super().read(member, pwd)
        with self.open(member, pwd=pwd) as stream:
            source = f"{member.filename} in {self._file.name}"
            return read_stream(stream, source, self._file.role).read()


@contextmanager
def open_zip(file: File) -> Iterator[zipfile.ZipFile]:
    """Open a zip archive within the size limit, and convert its read errors to InputError."""
    try:
        with file.open() as stream, _LimitedZipFile(stream, file) as archive:
            # The declared sizes are safe to trust: zipfile reads no more than `file_size` bytes.
            size = sum(member.file_size for member in archive.filelist)
            # A workbook's XML is streamed, so `validate_workbook_size` limits its content instead.
            role = None if WORKBOOK_MEMBER in archive.namelist() else file.role
            limits.validate_unpacked_size(size, file.name, role)
            yield archive
    except READ_ERRORS as error:
        raise InputError(f"{file.name} is a corrupt or encrypted zip file: {error}") from None
