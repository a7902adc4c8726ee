"""Select the gene ID column of a matrix, and search for genes in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.genes.compound_ids import split_compound_ids, split_multi_gene_ids
from clusterproof.genes.id_map import IdMap
from clusterproof.genes.identifiers import (
    REFSEQ,
    SYMBOL,
    detect_id_type,
    has_affixes,
    is_gene_id,
    strip_affixes,
    subsample_ids,
)
from clusterproof.genes.matching import GeneMatch, defer_organism_detection, match_genes
from clusterproof.genes.organisms import estimate_human_fraction
from clusterproof.inputs.bulk import gene_matrix
from clusterproof.inputs.bulk.gene_matrix import GeneMatrix, IdColumn, is_mostly_numeric
from clusterproof.inputs.candidates import select_best_candidate
from clusterproof.inputs.names import find_indices
from clusterproof.inputs.sources import Organism
from clusterproof.inputs.tabular import column_names
from clusterproof.inputs.tabular.missing_values import MISSING_GENE_IDS
from clusterproof.numerics.arrays import Float64Array, Int64Array

# About 75% of small integers are human Entrez IDs, so the threshold must be higher than that.
MIN_ENTREZ_FRACTION = 0.9
# Row numbers start below this, and the Entrez IDs of the other built-in organisms above it.
MAX_FIRST_ROW_NUMBER = 10_000


@dataclass(frozen=True)
class GeneList:
    """Gene IDs to search for, such as those of a collection."""

    ids: pa.Array
    organism: Organism | None = None
    """None if it must be detected from `ids`."""


@dataclass(frozen=True)
class GeneFinder:
    """The gene lists that a job searches for, with its options `id_map` and `organism`."""

    gene_lists: Sequence[GeneList]
    id_map: IdMap | None = None
    organism: Organism | None = None
    """The organism of the matrix, or None if it must be detected."""

    def match_gene_list(self, query: GeneList, column: IdColumn, means: Float64Array) -> GeneMatch:
        """Match the genes of `query` to the rows of `column`, whose mean values are `means`.

        A multi-gene row matches each of its genes that has no single-gene row.
        """
        split_ids, split_rows = split_multi_gene_ids(column.ids)
        ids = pa.concat_arrays([column.ids, split_ids])
        # The offset ranks every multi-gene row below all single-gene rows.
        means = np.concatenate([means, means[split_rows] - np.ptp(means) - 1])
        query_ids = query.ids
        if not self.id_map and has_affixes(query_ids) and not has_affixes(column.ids):
            query_ids = strip_affixes(query_ids)
        organisms = [
            defer_organism_detection(query_ids, query.organism),
            defer_organism_detection(ids, self.organism),
        ]
        allow_mapping = not is_row_number_column(column)
        match = match_genes(query_ids, ids, means, self.id_map, allow_mapping, organisms)
        source_rows = np.concatenate([np.arange(len(column.ids)), split_rows, [-1]])
        return replace(match, rows=source_rows[match.rows])

    def find_rows(self, column: IdColumn) -> Int64Array:
        """Return the row in `column` of each gene of the concatenated gene lists, or -1."""
        means = np.zeros(len(column.ids))
        rows = [self.match_gene_list(query, column, means).rows for query in self.gene_lists]
        return np.concatenate([np.zeros(0, np.int64), *rows])


def is_row_number_column(column: IdColumn) -> bool:
    """Return whether `column` appears to contain row numbers, possibly filtered or sorted.

    Row numbers must be detected because they would otherwise match as Entrez IDs.
    """
    name, ids = column.name, column.ids
    if column.is_explicit or not is_mostly_numeric(ids):
        return False
    if gene_matrix.is_row_numbering(ids) or column_names.ROW_NUMBER_COLUMN.fullmatch(name):
        return True
    if column_names.is_numeric_id_column(name) and name.lower() != "id":
        return False
    integer_ids = ids.filter(pc.match_substring_regex(ids, r"^[0-9]{1,18}$"))
    numbers = integer_ids.cast(pa.int64()).to_numpy()
    if len(np.unique(numbers)) < len(ids) / 2:  # Many duplicates indicate lengths or counts.
        return True
    if numbers.max() > limits.MAX_GENES or numbers.min() > MAX_FIRST_ROW_NUMBER:
        return False
    return estimate_human_fraction(integer_ids) < MIN_ENTREZ_FRACTION


def select_id_column(matrix: GeneMatrix, finder: GeneFinder) -> IdColumn:
    """Return the ID column, or part of a compound ID, that matches the most genes of `finder`.

    Its empty IDs are filled from the other ID columns, so a row with no symbol has its accession.

    Raises:
        InputError: Two columns have similar scores but assign genes to different rows.
    """
    columns = _list_candidate_columns(matrix)
    if len(columns) == 1:
        return columns[0]
    rows = [finder.find_rows(column) for column in columns]
    scores = [
        int((matches >= 0 if finder.gene_lists else is_gene_id(subsample_ids(column.ids))).sum())
        for column, matches in zip(columns, rows, strict=True)
    ]

    def is_equivalent(first: int, second: int) -> bool:
        is_shared = (rows[first] >= 0) & (rows[second] >= 0)
        ids = columns[first].ids  # IDs are compared, because two rows with one ID are one gene.
        is_equal = pc.equal(ids.take(rows[first][is_shared]), ids.take(rows[second][is_shared]))
        has_matches = scores[second] > 0 and finder.gene_lists
        return not has_matches or bool(is_equal.true_count > 0.5 * scores[second])

    def compute_sort_key(index: int) -> tuple[float, bool, int, int]:
        """Break ties by content, so that the result is independent of the column order."""
        ids, is_default = columns[index].ids, index == 0 and not scores[index]
        exact_count = sum(pc.is_in(query.ids, ids).true_count for query in finder.gene_lists)
        return scores[index], is_default, exact_count, len(ids.unique())

    ranking = sorted(range(len(columns)), key=compute_sort_key, reverse=True)
    question = f"which column of {matrix.name} names the genes"
    ranked_scores = {index: scores[index] for index in ranking}
    best = select_best_candidate(
        ranked_scores, question, "id_column", lambda index: columns[index].name, is_equivalent
    )
    # A panel lists each probe's target accession, by which distinct probes would be summed.
    lists_accessions = any(detect_id_type(query.ids) == REFSEQ for query in finder.gene_lists)
    if detect_id_type(columns[best].ids) == REFSEQ and not (finder.id_map or lists_accessions):
        candidates = (index for index in ranking if scores[index] > scores[best] / 2)
        best = next((index for index in candidates if _has_unique_symbols(columns[index])), best)
    fallbacks = [
        columns[index].ids
        for index in ranking
        if (scores[index] and is_equivalent(best, index))
        or column_names.GENE_COLUMN.fullmatch(columns[index].name)
    ]
    nullable = [pc.if_else(pc.equal(ids, ""), None, ids) for ids in [columns[best].ids, *fallbacks]]
    return replace(columns[best], ids=pc.coalesce(*nullable).fill_null(""))


def _has_unique_symbols(column: IdColumn) -> bool:
    return detect_id_type(column.ids) == SYMBOL and len(column.ids.unique()) == len(column.ids)


def _list_candidate_columns(matrix: GeneMatrix) -> list[IdColumn]:
    """List the ID columns and their parts, without numeric ones that are unlikely to be IDs."""
    columns = [_clear_missing_ids(part) for c in matrix.id_columns for part in _expand_parts(c)]
    columns = [column for column in columns if not is_row_number_column(column)] or columns
    has_id_name = column_names.is_numeric_id_column
    if any(has_id_name(column.name) and is_mostly_numeric(column.ids) for column in columns):
        return [c for c in columns if has_id_name(c.name) or not is_mostly_numeric(c.ids)]
    return columns


def _expand_parts(column: IdColumn) -> list[IdColumn]:
    """Return `column` and the parts of its compound IDs, or only the part that the user chose."""
    parts = [
        IdColumn(f"part {number} of {column.name}", ids, is_explicit=number == column.part)
        for number, ids in enumerate(split_compound_ids(column.ids), 1)
    ]
    if column.part and column.part > len(parts):
        raise InputError(f'IDs in "{column.name}" have no part {column.part} (option id_column)')
    return [parts[column.part - 1]] if column.part else [column, *parts]


def _clear_missing_ids(column: IdColumn) -> IdColumn:
    is_missing = find_indices(column.ids, pa.array(MISSING_GENE_IDS)) >= 0
    return replace(column, ids=pc.if_else(is_missing, "", column.ids))
