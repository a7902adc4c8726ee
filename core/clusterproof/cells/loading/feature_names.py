"""The names under which features are reported: gene symbols, where they are known."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.genes.builtin import load_gene_table
from clusterproof.genes.compound_ids import split_compound_ids
from clusterproof.genes.identifiers import (
    SYMBOL,
    detect_id_type,
    has_affixes,
    is_gene_id,
    subsample_ids,
)
from clusterproof.genes.organisms import detect_organism, map_to_organism_symbols
from clusterproof.inputs.sources import Organism
from clusterproof.numerics.arrays import BoolArray

# These RNAs are short and lack a poly(A) tail, so their counts depend on the protocol, and a
# correction for gene length inflates them. They would be top markers that other studies lack.
SMALL_RNA_BIOTYPES = [
    "miRNA",
    "misc_RNA",
    "Mt_rRNA",
    "Mt_tRNA",
    "rRNA",
    "scaRNA",
    "snoRNA",
    "snRNA",
]


def find_symbol_column(id_columns: list[pa.Array]) -> pa.Array | None:
    """Return the first column of symbols, preferring one without a prefix such as `GRCh38_`."""
    columns = [ids for ids in id_columns if detect_id_type(ids) == SYMBOL]
    return min(columns, key=has_affixes) if len(columns) > 1 else next(iter(columns), None)


def get_gene_names(id_columns: list[pa.Array], organism: Organism | None) -> pa.Array:
    """Return each gene's symbol or, if it has none, its first ID. `organism` None is detected."""
    if (symbols := find_symbol_column(id_columns)) is not None:
        return symbols
    ids = id_columns[0]
    return map_to_organism_symbols(ids, organism or detect_organism(subsample_ids(ids)) or "human")


def find_small_rnas(gene_names: pa.Array, organism: Organism | None) -> BoolArray:
    """Compute the mask of the results of `get_gene_names` that have `SMALL_RNA_BIOTYPES`."""
    organism = organism or detect_organism(subsample_ids(gene_names)) or "human"
    return np.asarray(pc.is_in(gene_names, _list_small_rna_names(organism)))


@cache
def _list_small_rna_names(organism: Organism) -> pa.Array:
    genes = load_gene_table(organism)
    genes = genes.filter(pc.is_in(genes["biotype"], pa.array(SMALL_RNA_BIOTYPES)))
    return pc.coalesce(genes["symbol"], genes["id"]).unique()


def expand_compound_ids(id_columns: list[pa.Array]) -> list[pa.Array]:
    """Append a column for each part of compound IDs (`ENSG00000171428|NAT1`) that names genes."""
    parts = (part for ids in id_columns for part in split_compound_ids(ids))
    return id_columns + [part for part in parts if is_gene_id(subsample_ids(part)).mean() > 1 / 3]
