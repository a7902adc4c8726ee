"""Detect the format of a gene set file: a set per line (GMT), a set per column (GMX) or a table."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, pairwise, zip_longest

import pyarrow as pa

from clusterproof.genes.identifiers import is_gene_id
from clusterproof.genes.sets.gene_lists import is_term_column
from clusterproof.genes.sets.parsers import WEIGHT_SUFFIX
from clusterproof.inputs.candidates import select_best_candidate
from clusterproof.inputs.formats.records import detect_separator
from clusterproof.inputs.formats.text import iter_text_lines
from clusterproof.inputs.sources import SetFormat
from clusterproof.inputs.tabular.column_names import MEMBER_COLUMN, is_set_column
from clusterproof.inputs.tabular.missing_values import MISSING_GENE_IDS, MISSING_VALUES

MAX_SNIFFED_ROWS = 200
# Matches gene IDs of any type. Set names are typically longer or contain spaces.
GENERIC_ID = re.compile(r"[\w.@:()'|-]{1,20}")
MISSING_IDS = {*MISSING_VALUES, *MISSING_GENE_IDS}
# Scores of a file name suffix and of a table header. They outweigh the cell contents' score.
SUFFIX_SCORE, HEADER_SCORE = 4, 8

Cells = Sequence[str]


def parse_rows(text: str, max_rows: int | None = None) -> list[list[str]]:
    """Split `text` into rows of cells, skipping leading single-cell rows, which are titles."""
    rows = list(islice(_iter_rows(text), max_rows))
    return list(dropwhile(lambda row: len(row) == 1, rows)) or rows


def detect_format(text: str, name: str) -> SetFormat:
    """Infer the format of the file `name`, or raise `InputError` if it is ambiguous."""
    rows = [row[:MAX_SNIFFED_ROWS] for row in parse_rows(text, MAX_SNIFFED_ROWS)]
    if not rows:
        return "table"
    columns: list[Cells] = list(zip_longest(*rows, fillvalue=""))
    is_narrow = max(map(len, rows[len(rows) // 2 :]), default=0) <= 3
    scores: dict[SetFormat, float] = {
        "gmt": SUFFIX_SCORE * (".gmt" in name.lower()) + (0 if is_narrow else _score_gmt(columns)),
        "gmx": SUFFIX_SCORE * (".gmx" in name.lower()) + _score_gmx(rows, columns),
        "table": _score_table(rows, columns, is_narrow),
    }
    return select_best_candidate(scores, f"what format {name} has", "set_format")


def has_gmx_descriptions(rows: list[list[str]]) -> bool:
    """Return whether the second row has descriptions, as GMX specifies, and not genes."""
    return len(rows) > 2 and _compute_gene_fraction(rows[1], _has_recognized_ids(rows[2:])) <= 0.5


def has_gmt_descriptions(text: str) -> bool:
    """Return whether the second column has descriptions, as GMT specifies, and not genes.

    A gene that also occurs in the set's name or among its members counts as a description.
    """
    rows = [row for row in parse_rows(text, MAX_SNIFFED_ROWS) if len(row) > 2]
    cells = [
        row[1] for row in rows if row[1].upper() not in row[0].upper() and row[1] not in row[2:]
    ]
    gene_count = is_gene_id(pa.array(cells, pa.string())).sum() if len(set(cells)) > 1 else 0
    return bool(gene_count <= len(rows) / 2 or len(set(cells)) < len(cells) / 2)


def _iter_rows(text: str) -> Iterator[list[str]]:
    """Yield each line's trimmed cells, without blank lines, comments or trailing empty cells."""
    separator = detect_separator(text, is_ragged=True)
    for line in iter_text_lines(text):
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        except csv.Error:  # A field exceeds the csv module's size limit.
            cells = line.strip().split(separator)
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (cells[0].startswith(("#", "```")) and len(cells) == 1):
            yield cells


def _score_gmt(columns: list[Cells]) -> float:
    """Score the evidence for GMT, whose first two columns are not genes."""
    use_lookup = _has_recognized_ids([column[:20] for column in columns[2:]])
    return 1 - 0.8 * min(_compute_gene_fraction(c[2:] or c, use_lookup) for c in columns[:2])


def _score_gmx(rows: list[list[str]], columns: list[Cells]) -> float:
    """Score the evidence for GMX: contiguous columns of genes below one or two header rows."""
    has_gaps = any(below and not above for c in columns for above, below in pairwise(c[2:]))
    if len(rows) < 3 or has_gaps or len(columns) > len(rows[0]):
        return 0
    use_lookup = _has_recognized_ids(rows[2:])
    body_fraction = min(_compute_gene_fraction(column[2:], use_lookup) for column in columns[:2])
    return body_fraction**2 * (1 - min(_compute_gene_fraction(row, use_lookup) for row in rows[:2]))


def _score_table(rows: list[list[str]], columns: list[Cells], is_narrow: bool) -> float:
    """Score the evidence for a table: a header row, or a column of repeated set names."""
    if any(map(_is_header, rows[:5])):
        return HEADER_SCORE
    # Only a table has term accessions beyond the name and the description.
    if any(is_term_column(pa.array(column[1:], pa.string())) for column in columns[2:30]):
        return HEADER_SCORE
    nonempty = [[cell for cell in column if cell not in MISSING_IDS] for column in columns]
    unique_ratios = [len(set(cells)) / len(cells) if cells else 1 for cells in nonempty]
    if is_narrow:
        return 2 if min(unique_ratios, default=1) < 0.9 else 0.2
    # In GMT, descriptions may repeat, and related sets may start with the same genes.
    is_rectangular = len({len(row) for row in rows[len(rows) // 2 :]}) == 1
    return 2 * (unique_ratios[0] < 0.9 or (is_rectangular and min(unique_ratios[2:]) < 0.1))


def _is_header(row: Cells) -> bool:
    return any(map(is_set_column, row)) and any(map(MEMBER_COLUMN.fullmatch, row))


def _has_recognized_ids(rows: Sequence[Cells]) -> bool:
    """Return whether `is_gene_id` recognizes most cells, so `GENERIC_ID` need not be relied on."""
    ids = [WEIGHT_SUFFIX.sub("", c) for row in rows[:20] for c in row[:20] if c not in MISSING_IDS]
    return bool(ids) and bool(is_gene_id(pa.array(ids)).mean() > 0.5)


def _compute_gene_fraction(cells: Cells, use_lookup: bool) -> float:
    """Return the distinct gene IDs per nonempty cell. A set does not list a gene twice."""
    nonempty = [WEIGHT_SUFFIX.sub("", cell) for cell in cells if cell not in ("", "NA")]
    ids = [cell for cell in set(nonempty) - MISSING_IDS if GENERIC_ID.fullmatch(cell)]
    gene_count = is_gene_id(pa.array(ids)).sum() if use_lookup and ids else len(ids)
    return float(gene_count) / max(len(nonempty), 1)
