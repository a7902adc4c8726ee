"""Split compound IDs (`ENSG00000171428|NAT1`) and multi-gene IDs (`HBA1 /// HBA2`)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.genes.identifiers import has_affixes, match_regex, strip_affixes, subsample_ids
from clusterproof.numerics.arrays import Int64Array

ACCESSION = r"(ENS[A-Z]*[GT]\d{11}(?:\.\d+)?|FBgn\d{7}|WBGene\d{8})"
# Pairs of pattern and replacement that rewrite each delimiter as "|", the most common one.
DELIMITER_REWRITES = [
    ("_PAR_Y", ""),
    (rf"{ACCESSION}[_:;, -]+", r"\1|"),
    (rf"[_:;, -]+{ACCESSION}", r"|\1"),
    (r"^([^ |]+)[ |]?\(([\w.|-]+)\)$", r"\1|\2"),
]
# The threshold is low because some tools, such as StringTie, add a symbol to only some IDs.
MIN_COMPOUND_FRACTION = 0.2
MAX_PART_COUNT = 8
GENE_SEPARATOR = r"\s*(?:///|[;,])\s*"
# Plant gene symbols number the members of a subfamily after a semicolon: PIP1;2, CYCD3;1.
SUBFAMILY_SYMBOL = r"([A-Za-z][\w.-]*);(\d{1,2}[A-Za-z]?)($|[\s;,/])"
MULTI_GENE_PATTERN = rf"^[^\s;,]+({GENE_SEPARATOR}[^\s;,]*)+$"


def split_compound_ids(ids: pa.Array) -> list[pa.Array]:
    """Return one array per part of `ids`, padded with "", or [] if the IDs are not compound.

    Affixes are removed, so `gene-NAT1` has the single part `NAT1`.
    """
    # Every affix and delimiter has punctuation, which is faster to test for than the patterns.
    is_plain = pc.ascii_is_alnum(subsample_ids(ids))
    if not len(ids) or is_plain.false_count / len(is_plain) < MIN_COMPOUND_FRACTION:
        return []
    if is_stripped := has_affixes(ids):
        ids = strip_affixes(ids)
    is_compound = pc.match_substring(_normalize_delimiters(subsample_ids(ids)), "|")
    if pc.mean(is_compound).as_py() < MIN_COMPOUND_FRACTION:
        return [ids] if is_stripped else []
    ids = _normalize_delimiters(ids)
    part_count = min(pc.max(pc.count_substring(ids, "|")).as_py() + 1, MAX_PART_COUNT)
    parts = pc.split_pattern(pc.binary_join_element_wise(ids, "|" * part_count, ""), "|")
    return [pc.utf8_trim_whitespace(pc.list_element(parts, part)) for part in range(part_count)]


def split_multi_gene_ids(ids: pa.Array) -> tuple[pa.Array, Int64Array]:
    """Return the genes of the IDs that list several genes, and each gene's index in `ids`."""
    rows = np.flatnonzero(match_regex(ids, MULTI_GENE_PATTERN))
    genes = split_gene_lists(ids.take(rows))
    parents = pc.list_parent_indices(genes).to_numpy()
    is_split = np.bincount(parents)[parents] > 1
    return genes.flatten().filter(is_split), rows[parents[is_split]]


def split_gene_lists(cells: pa.Array) -> pa.ListArray:
    """Split each cell at `GENE_SEPARATOR`, except within a symbol such as `PIP1;2`."""
    escaped = pc.replace_substring_regex(cells, SUBFAMILY_SYMBOL, "\\1\x1f\\2\\3")
    genes = pc.split_pattern_regex(escaped, GENE_SEPARATOR)
    return pa.ListArray.from_arrays(genes.offsets, pc.replace_substring(genes.values, "\x1f", ";"))


def _normalize_delimiters(ids: pa.Array) -> pa.Array:
    for pattern, replacement in DELIMITER_REWRITES:
        ids = pc.replace_substring_regex(ids, pattern, replacement)
    return ids
