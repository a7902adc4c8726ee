"""Detect the organism of a list of gene IDs, and find the genes' symbols and human orthologs."""

from functools import cache
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clusterproof.genes import identifiers
from clusterproof.genes.builtin import ORTHOLOGS, get_builtin_path, load_gene_table
from clusterproof.genes.id_index import IdIndex
from clusterproof.genes.identifiers import (
    ENSEMBL,
    SYMBOL,
    map_to_entrez,
    normalize_ids,
    subsample_ids,
)
from clusterproof.inputs.names import find_indices
from clusterproof.inputs.sources import Organism
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

# The nomenclature committees of these organisms name a gene after its human ortholog.
HUMAN_NOMENCLATURE_ORGANISMS = {"mouse", "rat", "zebrafish"}
# Above this fraction of human IDs, no other organism is considered.
HUMAN_FRACTION_THRESHOLD = 0.3
# Any other organism must account for at least this fraction of the IDs.
MIN_ORGANISM_FRACTION = 0.05
OTHER_ORGANISMS: tuple[Organism, ...] = get_args(Organism)[1:]
ACCESSION_PREFIXES: dict[str, Organism] = {
    "ENSG0": "human",
    "ENSMUSG": "mouse",
    "ENSRNOG": "rat",
    "ENSDARG": "zebrafish",
    "FBgn": "fly",
    "WBGene": "worm",
}


def estimate_human_fraction(ids: pa.Array) -> float:
    """Return the fraction of human IDs in a subsample of `ids`. Symbols must be uppercase."""
    subsample, id_type = subsample_ids(ids), identifiers.detect_id_type(ids)
    is_in_map = map_to_entrez(normalized_ids := normalize_ids(subsample), id_type) >= 0
    has_human_case = id_type != SYMBOL or np.asarray(pc.equal(subsample, normalized_ids))
    return float((is_in_map & has_human_case).mean())


def is_human(ids: pa.Array) -> bool:
    return estimate_human_fraction(ids) > HUMAN_FRACTION_THRESHOLD


def detect_organism(ids: pa.Array) -> Organism | None:
    """Return the built-in organism that accounts for the most of `ids`, or None.

    Symbols are case-sensitive, because many differ only in case: Mdm2 (rodent), mdm2 (zebrafish).
    """
    if is_human(ids):
        return "human"
    id_type, human_count = identifiers.detect_id_type(ids), 0
    if (map_to_entrez(normalize_ids(subsample_ids(ids)), id_type) >= 0).any():
        human_count = int((map_to_entrez(normalize_ids(ids), id_type) >= 0).sum())
    query_ids = ids if id_type == SYMBOL else normalize_ids(ids)
    index, has_id = _index_conserved_ids(id_type != SYMBOL)
    is_found = np.zeros(has_id.shape[1] + 1, np.bool_)
    is_found[index.find_indices(query_ids)] = True
    match_counts = has_id[:, np.flatnonzero(is_found[:-1])].sum(axis=1)
    if match_counts.max() >= max(0.9 * human_count, MIN_ORGANISM_FRACTION * len(ids)):
        return OTHER_ORGANISMS[match_counts.argmax()]
    if human_count:
        return "human"
    first_id = ids[0].as_py() if len(ids) else ""
    return next((o for p, o in ACCESSION_PREFIXES.items() if first_id.startswith(p)), None)


def map_to_organism_symbols(ids: pa.Array, organism: Organism) -> pa.Array:
    """Convert `ids` to the symbols of `organism`. Symbols and unmapped IDs are unchanged."""
    if organism == "human":
        return pc.coalesce(identifiers.map_to_symbols(ids), ids)
    return _map_gene_rows(ids, organism)[0]


def map_to_current_symbols(ids: pa.Array, organism: Organism) -> pa.Array:
    """Convert `ids` like `map_to_organism_symbols`, and also update former non-human symbols."""
    if organism == "human":
        return map_to_organism_symbols(ids, organism)
    return _map_gene_rows(ids, organism)[1]


def get_biotypes(ids: pa.Array, organism: Organism) -> pa.Array:
    """Return the Ensembl biotype of each symbol, Ensembl ID or Entrez ID, or null if unknown."""
    if organism == "human" and identifiers.detect_id_type(ids) not in (SYMBOL, ENSEMBL):
        ids = map_to_organism_symbols(ids, organism)
    return load_gene_table(organism)["biotype"].take(_find_gene_rows(ids, organism))


def list_coding_symbols(organism: Organism) -> pa.Array:
    """Return the distinct symbols of the protein-coding genes of `organism`."""
    genes = load_gene_table(organism)
    return genes["symbol"].filter(pc.equal(genes["biotype"], "protein_coding")).drop_null().unique()


def find_human_orthologs(
    ids: pa.Array, organism: Organism, means: Float64Array
) -> tuple[Int64Array, pa.Array]:
    """List the human orthologs of the genes `ids` of `organism`. A gene may have several.

    Returns:
        Indices into `ids` and the corresponding human symbols, in descending order of confidence
        and then of `means`. Human IDs are only sorted.
    """
    by_mean = np.argsort(-means, kind="stable")
    if organism == "human":
        return by_mean, ids.take(by_mean)
    pairs, ids = _load_ortholog_pairs(organism), ids.take(by_mean)
    symbols, current_symbols = _map_gene_rows(ids, organism)
    ranks = find_indices(pairs["symbol"].combine_chunks(), current_symbols)
    matched = np.flatnonzero(ranks >= 0)
    matched = matched[np.lexsort([ranks[matched], -pairs["support"].to_numpy()[matched]])]
    indices, orthologs = by_mean[ranks[matched]], pairs["human"].combine_chunks().take(matched)
    if organism not in HUMAN_NOMENCLATURE_ORGANISMS:
        return indices, orthologs
    # Symbols that are not current human symbols come last; older human data may still use them.
    uppercase = normalize_ids(symbols)
    is_current = map_to_entrez(uppercase, SYMBOL) >= 0
    parts = [uppercase.filter(is_current), orthologs, uppercase.filter(~is_current)]
    indices = np.concatenate([by_mean[is_current], indices, by_mean[~is_current]])
    return indices, pa.concat_arrays(parts)


def _map_gene_rows(ids: pa.Array, organism: Organism) -> tuple[pa.Array, pa.Array]:
    """Convert non-human `ids` to symbols: with former symbols unchanged, and with them updated."""
    genes, rows = load_gene_table(organism), _find_gene_rows(ids, organism)
    current_symbols = pc.coalesce(genes["symbol"].take(rows), ids)
    is_former = genes["is_former"].take(rows).fill_null(False)
    return pc.if_else(is_former, ids, current_symbols), current_symbols


def _find_gene_rows(ids: pa.Array, organism: Organism) -> pa.Array:
    """Return each symbol's or ID's row in the gene table of `organism`, or null."""
    rows = _index_gene_table(organism, is_normalized=False).find_indices(ids)
    if (is_unmatched := rows < 0).any():
        index = _index_gene_table(organism, is_normalized=True)
        rows[is_unmatched] = index.find_indices(normalize_ids(ids.filter(is_unmatched)))
    return pa.array(rows % len(load_gene_table(organism)), mask=rows < 0)


@cache
def _index_gene_table(organism: Organism, is_normalized: bool) -> IdIndex:
    """Index the concatenated columns `symbol` and `id` of the gene table of `organism`."""
    genes = load_gene_table(organism)
    keys = pa.concat_arrays([genes["symbol"], genes["id"]])
    return IdIndex(pc.ascii_upper(keys) if is_normalized else keys)


@cache
def _index_conserved_ids(is_normalized: bool) -> tuple[IdIndex, BoolArray]:
    """Index the symbols, Ensembl IDs and Entrez IDs that the table of orthologs has.

    Returns:
        The index, and `OTHER_ORGANISMS` × its keys: whether the organism has that ID.
    """
    table, columns = _load_ortholog_table(), ("symbol", "ensembl", "entrez")
    ids = pa.concat_arrays([table[name].combine_chunks() for name in columns])
    encoded = (normalize_ids(ids) if is_normalized else ids).dictionary_encode()
    organisms = find_indices(table["organism"].combine_chunks(), pa.array(OTHER_ORGANISMS))
    has_id = np.zeros((len(OTHER_ORGANISMS), len(encoded.dictionary)), np.bool_)
    has_id[np.tile(organisms, len(columns)), encoded.indices.to_numpy()] = True
    return IdIndex(encoded.dictionary), has_id & np.asarray(pc.not_equal(encoded.dictionary, ""))


@cache
def _load_ortholog_pairs(organism: Organism) -> pa.Table:
    """Load pairs of the current `symbol` and `human`, with `support`, their number of databases."""
    table = _load_ortholog_table()
    is_pair = pc.and_(pc.equal(table["organism"], organism), pc.not_equal(table["human"], ""))
    table = table.filter(is_pair).combine_chunks()
    # A former symbol may now belong to another gene, so the Ensembl ID takes precedence.
    rows = _find_gene_rows(table["ensembl"].chunk(0), organism)
    by_symbol = map_to_current_symbols(table["symbol"].chunk(0), organism)
    symbols = pc.coalesce(load_gene_table(organism)["symbol"].take(rows), by_symbol)
    return table.select(["human", "support"]).append_column("symbol", symbols)


@cache
def _load_ortholog_table() -> pa.Table:
    return pq.ParquetFile(get_builtin_path(ORTHOLOGS)).read()
