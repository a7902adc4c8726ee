"""Detect the separator of delimited text, and split its lines into records."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

SEPARATORS = "\t;, "
SNIFF_LINE_COUNT = 30

# The 1-based number of a record's last line, and its fields.
type Record = tuple[int, list[str]]


def iter_lines(data: bytes) -> Iterator[str]:
    """Iterate over the lines of UTF-8 text, with their line endings."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", "ignore", newline="")


def detect_separator(
    text: str | Sequence[str], separators: str = SEPARATORS[:3], is_ragged: bool = False
) -> str:
    """Return the separator of the first `SNIFF_LINE_COUNT` lines.

    csv.Sniffer fails on R's header without a row name field, and on titles above the header.

    Args:
        text: The text, or its lines.
        separators: The candidates, in order of precedence.
        is_ragged: Whether the field count may vary between lines, as in GMT. The separator is then
            a tab if half of the lines have one, or else the most frequent candidate. Otherwise it
            is the candidate that gives the most lines an equal field count.
    """
    all_lines = io.StringIO(text[: 2**23], None) if isinstance(text, str) else text
    lines = list(islice(all_lines, SNIFF_LINE_COUNT))

    def score_separator(separator: str) -> tuple[bool, int]:
        records = split_records(lines, separator)
        if is_ragged:
            counts = [len(fields) - 1 for _, fields in records if not fields[0].startswith("#")]
            return separator == "\t" and 2 * sum(map(bool, counts)) >= len(counts) > 0, sum(counts)
        # A space is the separator of last resort, because names may contain spaces.
        frequency = find_modal_width(records)[1]
        return frequency > 1 and separator != " ", frequency

    return max(separators, key=score_separator)


def split_records(lines: Sequence[str], separator: str) -> list[Record]:
    """Split `lines` into records, omitting blank ones."""
    reader = csv.reader(lines, delimiter=separator)
    try:
        return [(reader.line_num, fields) for fields in reader if "".join(fields).strip()]
    except csv.Error:  # A field exceeds csv.field_size_limit, so this is not the separator.
        return []


def find_modal_width(records: list[Record]) -> tuple[int, int]:
    """Return the most frequent field count above 1, and its frequency. Later records win ties."""
    widths = Counter(len(fields) for _, fields in reversed(records) if len(fields) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)
