"""Measure an .xlsx workbook. calamine aborts the process if an allocation fails."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from string import ascii_uppercase, digits

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.expansion.tables import validate_table_size
from clusterproof.inputs.memory import validate_reading_memory
from clusterproof.inputs.sources import File

# Matches the reference of a cell that has content. Cells with only a style allocate no memory.
CELL_REFERENCE = re.compile(rb"""r=["'](?<!\wr=.)([A-Z]{1,3}\d{1,9})["'][^<>]*+(?<!/)>\s*<[^/]""")
SHARED_STRING_START = re.compile(rb"<(?:\w+:)?si\b")
# If the index does not directly follow the tag, the group is empty.
SHARED_STRING_INDEX = re.compile(rb"""t=["']s["'][^<>]*+(?<!/)>(?:\s*<(?:\w+:)?v>(\d{1,9})<)?""")
# calamine allocates this for every cell in a worksheet's bounding box, including empty cells.
BYTES_PER_CELL = 32
# XML beyond this size per tag is counted as text.
MARKUP_BYTES_PER_TAG = 32
# The bounding boxes may have this many cells, plus MAX_SPAN_PER_CELL for each cell with content.
FREE_CELL_COUNT, MAX_SPAN_PER_CELL = 2**23, 100


def validate_workbook_size(archive: zipfile.ZipFile, file: File) -> None:
    """Raise InputError if the cells and strings of the workbook `file` exceed a limit."""
    cell_count = spanned_count = text_bytes = 0
    lengths: list[int] = []
    references: Counter[bytes] = Counter()
    for member in archive.filelist:
        is_string_table = member.filename.lower().endswith("sharedstrings.xml")
        width = height = member_cell_count = 0
        for chunk in _iter_chunks(archive, member):
            text_bytes += max(len(chunk) - MARKUP_BYTES_PER_TAG * chunk.count(b"<"), 0)
            if is_string_table:
                rest, *strings = map(len, SHARED_STRING_START.split(chunk))
                lengths[-1:] = [length + rest for length in lengths[-1:]]
                lengths += strings
                limits.validate_count(limits.MAX_TABLE_ROWS, len(lengths), "strings", file.name)
            elif cells := b" ".join(CELL_REFERENCE.findall(chunk)):
                columns = set(cells.translate(None, digits.encode()).split())
                rows = set(cells.translate(None, ascii_uppercase.encode()).split())
                width = max(width, *map(_parse_column_letters, columns))
                height = max(height, *map(int, rows))
            references.update(SHARED_STRING_INDEX.findall(chunk))
            # The reference of a cell is optional, so cells are counted by their closing tags.
            member_cell_count += chunk.count(b"</c>") + chunk.count(b":c>") // 2
            validate_table_size(cell_count + member_cell_count, text_bytes, file.name, file.role)
        cell_count += member_cell_count
        spanned_count += max(width * height, member_cell_count)

    # calamine copies a shared string into every cell that refers to it.
    text_bytes += references.pop(b"", 0) * max(lengths, default=0)
    for index, count in references.items():
        text_bytes += count * lengths[int(index)] if int(index) < len(lengths) else 0
    validate_table_size(cell_count, text_bytes, file.name, file.role)
    limits.validate_unpacked_size(BYTES_PER_CELL * spanned_count, file.name)
    if spanned_count > FREE_CELL_COUNT + MAX_SPAN_PER_CELL * cell_count:
        raise InputError(
            f"{file.name} has {cell_count:,} values in a range of {spanned_count:,} cells; delete "
            "the cells outside the table"
        )
    validate_reading_memory(BYTES_PER_CELL * spanned_count + 2 * text_bytes, file.name)


def _iter_chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield the content of `member` in chunks that do not split a cell of ordinary length."""
    with archive.open(member) as stream:
        remainder = b""
        while chunk := stream.read(2**22):
            chunk = remainder + chunk
            start = max(len(chunk) - 2**16, 0)
            index = max(chunk.rfind(tag, start) for tag in (b"<c ", b":c ", b"<si>"))
            index = chunk.rfind(b"<", 0, index + 1) if index > 0 else len(chunk)
            yield chunk[:index]
            remainder = chunk[index:]
        yield remainder


def _parse_column_letters(letters: bytes) -> int:
    """Convert column letters to a 1-based number: A is 1, and AA is 27."""
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
