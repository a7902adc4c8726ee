"""Join gene set collections to the genes of a matrix, and record the match statistics."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from clusterproof.errors import format_names
from clusterproof.genes.builtin import HUMAN_IDS, ORTHOLOGS, read_provenance
from clusterproof.genes.gene_rows import GeneRows
from clusterproof.genes.id_columns import GeneFinder, GeneList, is_row_number_column
from clusterproof.genes.identifiers import ID_TYPES, SYMBOL, detect_id_type
from clusterproof.genes.matching import GeneMatch
from clusterproof.genes.organisms import detect_organism, map_to_organism_symbols
from clusterproof.genes.sets.collections import Collection
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.inputs.bulk.gene_matrix import GeneMatrix, IdColumn
from clusterproof.inputs.names import deduplicate_names, find_indices
from clusterproof.inputs.sources import Organism
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

# The `id_map` to suggest for each ID type that the built-in map covers incompletely or not at all.
SUGGESTED_ID_MAPS = {
    "probe": "the array's table of probes and genes",
    "transcript": "the table of transcripts and genes of their annotation (tx2gene)",
}


@dataclass(frozen=True)
class GeneSets:
    """The sets of all of a job's collections, concatenated and matched to one matrix."""

    names: list[str]
    descriptions: list[str]
    memberships: Memberships
    """The matched members, as indices of the matrix's genes."""
    full_sizes: Int64Array
    """Size of each set, including unmatched members."""
    collection_indices: Int64Array
    """Index of each set's collection in `collection_names`."""
    collection_names: list[str]

    @property
    def source(self) -> str:
        """The comma-separated collection names, for messages."""
        return ", ".join(self.collection_names)

    def build_label_columns(self, is_selected: BoolArray) -> dict[str, pa.Array]:
        """Return the result columns `gene_set` and `description` of the selected sets."""
        return {
            "gene_set": pa.array(self.names, pa.string()).filter(is_selected),
            "description": pa.array(self.descriptions, pa.string()).filter(is_selected),
        }


@dataclass(frozen=True)
class UnmatchedCollection:
    """A collection none of whose genes matched, with a message that gives the likely cause."""

    message: str
    is_builtin: bool

    @property
    def warning(self) -> str:
        """The message as a sentence."""
        return f"{self.message[0].upper()}{self.message[1:]}."


@dataclass(frozen=True)
class JoinedGenes:
    """The genes of a matrix, with their values and the sets that they belong to."""

    values: Float64Array
    """Samples × genes."""
    ids: pa.Array
    names: pa.Array
    """Display name of each gene: its symbol if one was mapped, and otherwise its ID."""
    organism: Organism | None
    lengths: Float64Array | None
    sets: GeneSets
    unmatched: list[UnmatchedCollection]


def build_gene_list(collection: Collection) -> GeneList:
    """Return the genes of `collection` as a query. All built-in collections are human."""
    return GeneList(collection.ids, "human" if collection.is_builtin else None)


def join_genes(
    genes: GeneRows, collections: list[Collection], is_fitted: BoolArray, diagnostics: Diagnostics
) -> JoinedGenes:
    """Match each collection to `genes`, and concatenate their sets.

    Args:
        genes: The matrix, with its rows resolved to genes.
        collections: Collections in the order of the request.
        is_fitted: Mask of the samples whose mean selects among rows that match the same gene.
        diagnostics: Receives the match statistics and warnings.
    """
    matrix, ids, organism = genes.matrix, genes.id_column.ids, genes.organism
    means = matrix.values.mean(axis=0, where=is_fitted[:, None] & ~np.isnan(matrix.values))
    gene_names = ids if organism in (None, "human") else map_to_organism_symbols(ids, organism)
    memberships, unmatched, summaries = [], [], []
    for collection in collections:
        match = genes.finder.match_gene_list(build_gene_list(collection), genes.id_column, means)
        if match.match_count == 0:
            unmatched.append(_build_unmatched(collection, genes))
        summaries.append(_summarize_match(collection, match, genes))
        diagnostics.warnings.extend(_iter_warnings(collection, match, genes))
        gene_names = _substitute_symbols(gene_names, collection.ids, match)
        memberships.append(collection.memberships.reindex_genes(match.rows))
    diagnostics.decisions["collections"] = summaries

    sets = GeneSets(
        _deduplicate_set_names([name for c in collections for name in c.set_names], diagnostics),
        [description for collection in collections for description in collection.descriptions],
        Memberships.concatenate(memberships),
        Memberships.concatenate([collection.memberships for collection in collections]).sizes,
        np.repeat(np.arange(len(memberships)), np.fromiter(map(len, memberships), int)),
        [collection.name for collection in collections],
    )
    return JoinedGenes(matrix.values, ids, gene_names, organism, matrix.lengths, sets, unmatched)


def join_id_column(
    name: str,
    column: IdColumn,
    means: Float64Array,
    finder: GeneFinder,
    collections: list[Collection],
    diagnostics: Diagnostics,
) -> JoinedGenes:
    """Match each collection to a column of gene IDs that has no matrix.

    Args:
        name: The input's name, for messages.
        column: The IDs.
        means: Of several IDs that match one gene, the one with the highest value is selected.
        finder: Has the options `id_map` and `organism`.
        collections: Collections in the order of the request.
        diagnostics: Receives the organism, the match statistics and warnings.
    """
    organism = diagnostics.decisions["organism"] = finder.organism or detect_organism(column.ids)
    rows = GeneRows(GeneMatrix(name, [column], means[None], None), finder, organism)
    return join_genes(rows, collections, np.ones(1, np.bool_), diagnostics)


def _build_unmatched(collection: Collection, genes: GeneRows) -> UnmatchedCollection:
    matrix_name, column = genes.matrix.name, genes.id_column
    message = (
        f"no gene of {collection.name} is in {matrix_name}. {collection.name} has "
        f'{_describe_ids(collection.ids)}; column "{column.name}" of {matrix_name} has '
        f"{_describe_ids(column.ids)}. {_describe_likely_cause(collection, genes)}"
    )
    return UnmatchedCollection(message, collection.is_builtin)


def _describe_ids(ids: pa.Array) -> str:
    return f"{ID_TYPES[detect_id_type(ids)]} IDs such as {format_names(ids[:3].to_pylist())}"


def _describe_likely_cause(collection: Collection, genes: GeneRows) -> str:
    if is_row_number_column(genes.id_column):
        return (
            "These appear to be row numbers. Add the genes' IDs or, if these are Entrez IDs, name "
            "their column with the option id_column"
        )
    if id_map := genes.finder.id_map:
        return f"{id_map.name} does not tie the two together; it needs a column of each"
    if suggestion := SUGGESTED_ID_MAPS.get(ID_TYPES[detect_id_type(genes.id_column.ids)]):
        return f"Give {suggestion} as id_map"
    if genes.organism is None:
        return (
            "These are of no built-in type or organism. Name another column with the option "
            "id_column, or give an id_map or sets with the same IDs"
        )
    if (organism := detect_organism(collection.ids)) is None:
        return f"Those of {collection.name} are of no built-in type or organism, so give an id_map"
    if organism != genes.organism:
        return f"No orthologue of these {organism} genes is among these {genes.organism} genes"
    return f"Both are {organism} genes, so the matrix lacks these ones; it may have been filtered"


def _substitute_symbols(gene_names: pa.Array, query_ids: pa.Array, match: GeneMatch) -> pa.Array:
    """Replace the name of each row that matched a symbol through an ID map with that symbol."""
    if not match.is_mapped_symbol.any():
        return gene_names
    indices, symbol_indices = np.arange(len(gene_names)), np.flatnonzero(match.is_mapped_symbol)
    indices[match.rows[symbol_indices]] = len(gene_names) + symbol_indices
    return pa.concat_arrays([gene_names, query_ids]).take(indices)


def _summarize_match(collection: Collection, match: GeneMatch, genes: GeneRows) -> dict[str, Any]:
    """Return the collection's entry in `decisions.collections` of result.json."""
    builtin_provenance = read_provenance(ORTHOLOGS if match.is_cross_species else HUMAN_IDS)
    provenance = {"name": id_map.name} if (id_map := genes.finder.id_map) else builtin_provenance
    return {
        "name": collection.name,
        "sets": len(collection.set_names),
        "genes": len(collection.ids),
        "genes_found": match.match_count,
        "share_found": round(match.match_count / len(collection.ids), 4),
        "found_without_case_or_version": int(match.is_normalized.sum()),
        "found_through_id_map": int(match.is_mapped.sum()),
        "found_by_earlier_symbol": match.alias_match_count,
        "through_orthologues": match.is_cross_species,
        "id_map": provenance if match.is_mapped.any() else None,
    }


def _iter_warnings(collection: Collection, match: GeneMatch, genes: GeneRows) -> Iterator[str]:
    """Yield warnings on a low match rate, case-insensitive matches, and genes as descriptions."""
    name, matrix_name, row_ids = collection.name, genes.matrix.name, genes.id_column.ids
    match_count, gene_count = match.match_count, len(collection.ids)
    if 0 < match_count < gene_count / (10 if match.is_cross_species else 2):
        yield f"Only {match_count:,} of the {gene_count:,} genes of {name} are in {matrix_name}."
    if match.is_normalized.sum() > match_count / 2 and detect_id_type(row_ids) == SYMBOL:
        yield (
            f"Most genes of {name} match {matrix_name} only without regard to case. "
            "If the organisms differ, that is a match by name, not by orthology."
        )
    descriptions = collection.descriptions[:50]
    if any(descriptions) and (find_indices(pa.array(descriptions), row_ids) >= 0).mean() > 0.5:
        yield (
            f"The descriptions in {name} look like genes ({format_names(descriptions, 3)}). If it "
            "has no descriptions, add an empty second column, or each set loses its first gene."
        )


def _deduplicate_set_names(names: list[str], diagnostics: Diagnostics) -> list[str]:
    if len(set(names)) == len(names):
        return names
    duplicates = format_names([name for name, count in Counter(names).items() if count > 1])
    diagnostics.warnings.append(f"Sets that share a name were numbered: {duplicates}.")
    return deduplicate_names(names)
