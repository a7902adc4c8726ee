"""Decompress a file and decode its text."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any

from bs4.dammit import UnicodeDammit

from clusterproof.errors import InputError
from clusterproof.inputs.expansion.streams import read_stream, validate_stream
from clusterproof.inputs.sources import File

DECOMPRESSORS: dict[bytes, tuple[str, Callable[[IO[bytes]], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    # The digit is bzip2's block size.
    **{b"BZh%d" % digit: ("bzip2", bz2.open) for digit in range(1, 10)},
    b"\xfd7zXZ": ("xz", lzma.open),
}
# Tried in this order, unless the file has a byte-order mark.
ENCODINGS = ["utf-8", "windows-1252"]

# Suppress the decoding warning for binary files, for which `read_utf8_bytes` raises an error.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def decompress_file(file: File) -> File:
    """Decompress a gzip, bzip2 or xz file, and enforce the size limit of its role.

    Returns:
        The uncompressed file, whose role is None if its format is exempt from the role's limit.
    """
    if not file.starts_with(*DECOMPRESSORS):
        if file.role is None:
            return file
        with file.open() as stream:
            return replace(file, role=validate_stream(stream, file.name, file.role))
    codec, open_stream = DECOMPRESSORS[next(filter(file.starts_with, DECOMPRESSORS))]
    try:
        with file.open() as compressed, open_stream(compressed) as stream:
            return read_stream(stream, file.name, file.role)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{file.name} is a corrupt {codec} file: {error}") from None


def read_utf8_bytes(file: File) -> bytes:
    """Decompress a text file and transcode it to UTF-8. UTF-8 without a BOM is not copied.

    Raises:
        InputError: The file is binary or empty.
    """
    data = decompress_file(file).read()
    if _is_utf8(data):
        data = data.removeprefix(codecs.BOM_UTF8)
    else:
        data = (UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or "\0").encode()
    if b"\0" in data:
        raise InputError(f"{file.name} has an unsupported binary format; save it as CSV or .xlsx")
    if not data or data.isspace():
        raise InputError(f"{file.name} is empty")
    return data


def _is_utf8(data: bytes) -> bool:
    """Validate `data` in chunks, because a decoded copy takes up to four times its size."""
    chunks = (data[start : start + 2**20] for start in range(0, len(data), 2**20))
    try:
        return data.isascii() or all(codecs.iterdecode(chunks, "utf-8"))
    except UnicodeDecodeError:
        return False


def read_text(file: File) -> str:
    """Decompress and decode a text file."""
    return read_utf8_bytes(file).decode()


def iter_text_lines(text: str) -> Iterator[str]:
    """Iterate over lines with universal newlines. io.StringIO would take 4 bytes per character."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
