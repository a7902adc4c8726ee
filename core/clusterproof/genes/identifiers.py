"""Classify and normalize gene IDs, and convert between the ID types of human genes.

IDs are Arrow string arrays. An ID type is an index into `ID_TYPES`.
"""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clusterproof.genes.builtin import HUMAN_IDS, get_builtin_path, load_gene_table
from clusterproof.genes.id_index import IdIndex, hash_ids
from clusterproof.inputs.names import find_indices
from clusterproof.inputs.tabular.missing_values import MISSING_GENE_IDS
from clusterproof.numerics.arrays import BoolArray, Int64Array

ID_PATTERNS = {
    "ensembl": r"ENS[A-Z]*G\d{11}",
    "transcript": r"ENS[A-Z]*T\d{11}",
    "refseq": r"[NXY][MRP]_\d+",
    "entrez": r"\d+$",
    "flybase": r"FBGN\d+$",
    "wormbase": r"WBGENE\d+$",
    "probe": r".*_AT$|ILMN_\d+$",
}
ID_TYPES = [*ID_PATTERNS, "symbol"]
# A probe's ID can start with an accession, so it is tested first.
ID_TYPE_REGEX = re.compile(
    "|".join(f"(?P<{name}>{ID_PATTERNS[name]})" for name in ["probe", *ID_TYPES[:-2]]),
    re.ASCII,
)
SYMBOL = ID_TYPES.index("symbol")
ENSEMBL, TRANSCRIPT, REFSEQ, ENTREZ = map(
    ID_TYPES.index, ["ensembl", "transcript", "refseq", "entrez"]
)
SUBSAMPLE_SIZE = 200
MONTH = "(jan|feb|m[aä]r|mrz|apr|ma[yi]|jun|jul|aug|sept?|o[ck]t|nov|de[cz])"
NUMERIC_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}"
DATE_PATTERN = rf"(?i)^(\d\d?[-/. ]+{MONTH}\b.*|{MONTH}[-/ ]\d\d|{NUMERIC_DATE}\b.*)$"
VERSIONED_ACCESSION = r"^(ENS[A-Z]*[GT]\d{11}|[NXY][MRP]_\d+)\.\d+(_PAR_Y)?$"
# A plant's gene model is its locus with an isoform number: AT1G10000.1, Solyc01g005000.2.1.
GENE_MODEL = (
    r"(?i)^(AT[MC]G\d{5}|[A-Z][\w.]*\d[A-Z]?G\d{5,}|ZM\d{5}[A-Z]{1,2}\d{6})((\.\d+)+|_[TP]\d+)$"
)
# The feature type in GFF IDs, and the genome in Cell Ranger's mixed-species references. What
# remains must have a letter, because the 7 of gene-7 is not an Entrez ID.
PREFIXED_ID = (
    r"(?i)^((gene|rna|transcript)[-:]|(GRC[hmrz]\d+(\.p\d+)?|(hg|mm|rn|dm|ce|danRer)\d+)[_-]+)"
    r"(.*[a-z].*)$"
)


def match_regex(ids: pa.Array, pattern: str) -> BoolArray:
    """Return a NumPy mask of the IDs that contain a match of `pattern`."""
    return np.asarray(pc.match_substring_regex(ids, pattern))


def subsample_ids(ids: pa.Array) -> pa.Array:
    """Return at most `SUBSAMPLE_SIZE` evenly spaced elements of `ids`."""
    return ids.take(np.arange(0, len(ids), len(ids) // SUBSAMPLE_SIZE + 1))


def normalize_ids(ids: pa.Array) -> pa.Array:
    """Convert `ids` to uppercase, and strip the version from Ensembl and RefSeq accessions."""
    ids = pc.ascii_upper(ids)
    has_period = pc.match_substring(ids, ".")
    if not pc.any(has_period).as_py():
        return ids
    unversioned = pc.replace_substring_regex(ids.filter(has_period), VERSIONED_ACCESSION, r"\1")
    return pc.replace_with_mask(ids, has_period, unversioned)


def strip_affixes(ids: pa.Array) -> pa.Array:
    """Remove each ID's prefix (see `PREFIXED_ID`), and reduce gene models to their loci."""
    ids = pc.replace_substring_regex(ids, PREFIXED_ID, r"\6")
    return pc.replace_substring_regex(ids, GENE_MODEL, r"\1")


def has_affixes(ids: pa.Array) -> bool:
    """Return whether `strip_affixes` changes most of a subsample of `ids`."""
    subsample = subsample_ids(ids)
    return bool(pc.not_equal(strip_affixes(subsample), subsample).true_count > len(subsample) / 2)


def classify_ids(normalized_ids: pa.Array) -> Int64Array:
    """Return the type of each ID, which is `SYMBOL` if none of `ID_PATTERNS` matches its start."""
    id_types, pending = np.full(len(normalized_ids), SYMBOL), np.arange(len(normalized_ids))
    # Arrow matches faster than Python, but compiles its pattern in every call. So it classifies
    # only the most frequent type and the symbols, and only in a long array.
    if len(pending) > SUBSAMPLE_SIZE and (main_type := detect_id_type(normalized_ids)) != SYMBOL:
        is_match = match_regex(normalized_ids, f"^(?:{ID_PATTERNS[ID_TYPES[main_type]]})")
        if ID_TYPES[main_type] != "probe":
            is_match &= ~np.asarray(pc.ends_with(normalized_ids, "_AT"))
        id_types[is_match], pending = main_type, pending[~is_match]
    if len(pending) > SUBSAMPLE_SIZE:
        any_pattern = f"^(?:{'|'.join(ID_PATTERNS.values())})"
        pending = pending[match_regex(normalized_ids.take(pending), any_pattern)]
    matches = map(ID_TYPE_REGEX.match, normalized_ids.take(pending).fill_null("").to_pylist())
    id_types[pending] = [ID_TYPES.index(str(m.lastgroup)) if m else SYMBOL for m in matches]
    return id_types


def detect_id_type(ids: pa.Array) -> int:
    """Return the most frequent ID type in a subsample of `ids`."""
    return int(np.bincount(classify_ids(normalize_ids(subsample_ids(ids)))).argmax())


def find_first_occurrences(ids: pa.Array) -> Int64Array:
    """Return the index of each ID's first occurrence. Missing IDs and dates count as unique."""
    first_indices, hashes = np.arange(len(ids)), hash_ids(ids)
    sorted_hashes = np.sort(hashes)
    if not len(repeated := sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]):
        return first_indices
    candidates = np.flatnonzero(pc.is_in(hashes, pa.array(repeated)))
    candidate_ids = ids.take(candidates)
    first_indices[candidates] = candidates[find_indices(candidate_ids, candidate_ids)]
    duplicates = np.flatnonzero(first_indices != np.arange(len(ids)))
    duplicate_ids = ids.take(duplicates)
    is_missing = np.asarray(pc.is_in(duplicate_ids, pa.array([*MISSING_GENE_IDS, "nan"])))
    unidentified = duplicates[is_missing | match_regex(duplicate_ids, DATE_PATTERN)]
    first_indices[unidentified] = unidentified
    return first_indices


def is_gene_id(ids: pa.Array) -> BoolArray:
    """Return a mask of the IDs that are accessions, probe IDs or human symbols, ignoring case."""
    normalized_ids = normalize_ids(ids)
    id_types = classify_ids(normalized_ids)
    is_gene: BoolArray = (id_types != SYMBOL) & (id_types != ENTREZ)
    # No symbol contains a space, and almost none an underscore.
    is_candidate = ~is_gene & ~match_regex(normalized_ids, "[ _]")
    if is_candidate.any():
        is_gene[is_candidate] = map_to_entrez(normalized_ids.filter(is_candidate), SYMBOL) >= 0
    return is_gene


def estimate_gene_fraction(ids: pa.Array) -> float:
    """Return the fraction of a subsample of `ids` for which `is_gene_id` is true."""
    return float(is_gene_id(subsample_ids(ids)).mean())


def map_to_entrez(normalized_ids: pa.Array, id_type: int) -> Int64Array:
    """Return the human Entrez ID of each ID of the type `id_type`, or -1."""
    return _lookup_entrez(normalized_ids, ID_TYPES[id_type])


def map_aliases_to_entrez(ids: pa.Array) -> Int64Array:
    """Return the Entrez ID of each former symbol that is unique and no longer in use, or -1."""
    # Other organisms' symbols contain lowercase letters, and many equal a human alias by chance.
    has_lowercase = match_regex(pc.replace_substring(ids, "orf", ""), "[a-z]")
    return np.where(has_lowercase, -1, _lookup_entrez(normalize_ids(ids), "alias"))


def map_to_symbols(ids: pa.Array) -> pa.Array:
    """Convert `ids` to human symbols. Symbols are unchanged, and unmapped IDs become null."""
    normalized_ids = normalize_ids(ids)
    id_types, entrez_ids = classify_ids(normalized_ids), np.full(len(ids), -1)
    for id_type in np.unique(id_types[id_types != SYMBOL]):
        has_type = id_types == id_type
        entrez_ids[has_type] = map_to_entrez(normalized_ids.filter(has_type), id_type)
    symbols = pc.if_else(id_types == SYMBOL, ids, None)
    if (entrez_ids >= 0).any():
        genes, gene_symbols = _list_symbols_by_entrez()
        rows = np.searchsorted(genes, entrez_ids).clip(max=len(genes) - 1)
        rows = pa.array(rows, mask=genes[rows] != entrez_ids)
        symbols = pc.coalesce(symbols, gene_symbols.take(rows))
    # Many noncoding genes lack an Entrez ID.
    if (is_pending := (id_types == ENSEMBL) & np.asarray(symbols.is_null())).any():
        table, rows = load_gene_table("human"), np.full(len(ids), -1)
        rows[is_pending] = _index_ensembl_ids().find_indices(normalized_ids.filter(is_pending))
        symbols = pc.coalesce(symbols, table["symbol"].take(pa.array(rows, mask=rows < 0)))
    return symbols


def _lookup_entrez(normalized_ids: pa.Array, type_name: str) -> Int64Array:
    index, entrez_ids = _index_human_ids(type_name)
    return entrez_ids[index.find_indices(normalized_ids)]


@cache
def _index_ensembl_ids() -> IdIndex:
    return IdIndex(load_gene_table("human")["id"])


@cache
def _list_symbols_by_entrez() -> tuple[Int64Array, pa.Array]:
    table = _select_human_ids("symbol").sort_by("gene")
    return table["gene"].to_numpy().astype(np.int64), table["id"].combine_chunks()


@cache
def _load_human_ids() -> pa.Table:
    return pq.ParquetFile(get_builtin_path(HUMAN_IDS), read_dictionary=["kind"]).read()


@cache
def _select_human_ids(type_name: str) -> pa.Table:
    table = _load_human_ids()
    return table.filter(pc.equal(table["kind"], type_name)).select(["id", "gene"])


@cache
def _index_human_ids(type_name: str) -> tuple[IdIndex, Int64Array]:
    """Index the IDs of one type, and list their Entrez IDs followed by -1."""
    table = _select_human_ids(type_name)[::-1]  # Of IDs that differ only in case, the last wins.
    ids = pc.ascii_upper(table["id"].combine_chunks())
    return IdIndex(ids), np.append(table["gene"].to_numpy().astype(np.int64), -1)
