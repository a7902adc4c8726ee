"""Assign a gene ID to each row of a matrix, and sum the rows that belong to one gene."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.errors import InputError, format_names
from clusterproof.genes import identifiers
from clusterproof.genes.id_columns import GeneFinder, is_row_number_column, select_id_column
from clusterproof.genes.identifiers import REFSEQ, TRANSCRIPT, detect_id_type, normalize_ids
from clusterproof.genes.organisms import detect_organism
from clusterproof.inputs.bulk.gene_matrix import GeneMatrix, IdColumn
from clusterproof.inputs.sources import Organism, Scale
from clusterproof.inputs.tabular.column_names import TRANSCRIPT_COLUMN
from clusterproof.jobs.diagnostics import Diagnostics

# An ID map with more source IDs per target ID than this is treated as a transcript-to-gene map.
MIN_TRANSCRIPTS_PER_GENE = 1.5


@dataclass(frozen=True)
class GeneRows:
    """A matrix whose rows have been resolved to genes."""

    matrix: GeneMatrix
    """Has exactly one ID column."""
    finder: GeneFinder
    """Has no ID map if the map was used to convert transcripts to genes."""
    organism: Organism | None

    @property
    def id_column(self) -> IdColumn:
        return self.matrix.id_columns[0]


def resolve_gene_rows(
    matrix: GeneMatrix, scale: Scale, finder: GeneFinder, diagnostics: Diagnostics
) -> GeneRows:
    """Select the ID column of `matrix`, sum transcripts and duplicates, and detect the organism.

    Args:
        matrix: Modified in place, so it must not be reused.
        scale: Scale of the values, which determines whether rows can be summed.
        finder: Genes to search for, by which the candidate ID columns are scored.
        diagnostics: Receives the decisions and warnings.
    """
    column = select_id_column(matrix, finder)
    _record_date_ids(column.ids, matrix.name, diagnostics)
    # Counts and transcripts per million are additive, but probe intensities are not.
    gene_column = None
    if scale == "counts" or (scale == "linear" and detect_id_type(column.ids) == TRANSCRIPT):
        gene_column = _map_transcripts(column, finder, matrix.name, diagnostics)
    if gene_column:
        column, finder = gene_column, replace(finder, id_map=None)
    matrix = replace(matrix, id_columns=[column])
    if scale == "counts" or gene_column:
        matrix = matrix.sum_rows(identifiers.find_first_occurrences(column.ids))
    ids = matrix.id_columns[0].ids
    organism = finder.organism or (None if is_row_number_column(column) else detect_organism(ids))
    diagnostics.decisions["organism"] = organism
    diagnostics.decisions["genes"] = {
        "rows": len(column.ids),
        "rows_summed_into_others": len(column.ids) - len(ids),
        "id_column": column.name,
        "id_type": identifiers.ID_TYPES[detect_id_type(ids)],
    }
    return GeneRows(matrix, finder, organism)


def _map_transcripts(
    column: IdColumn, finder: GeneFinder, matrix_name: str, diagnostics: Diagnostics
) -> IdColumn | None:
    """Return `column` with gene IDs in place of transcript IDs, where a map has them.

    The result is None if the rows are not transcripts, or if the gene lists contain transcripts.
    """
    id_type = detect_id_type(column.ids)
    if not ((is_accession := id_type in (TRANSCRIPT, REFSEQ)) or finder.id_map):
        return None
    row_ids = normalize_ids(column.ids)
    for gene_list in finder.gene_lists:
        if pc.mean(pc.is_in(normalize_ids(gene_list.ids), row_ids)).as_py() > 0.1:
            return None
    if finder.id_map:
        candidates = [
            genes
            for source_name, genes in finder.id_map.iter_translations(column.ids)
            if is_accession
            or TRANSCRIPT_COLUMN.fullmatch(source_name)
            or len(genes.drop_null()) > MIN_TRANSCRIPTS_PER_GENE * len(genes.drop_null().unique())
        ]
    else:
        candidates = [identifiers.map_to_symbols(column.ids)]
    columns = [replace(column, ids=pc.coalesce(genes, column.ids)) for genes in candidates]
    scores = [np.count_nonzero(replace(finder, id_map=None).find_rows(c) >= 0) for c in columns]
    if not scores or (finder.gene_lists and not max(scores)):
        return None
    best = max(range(len(scores)), key=lambda i: (scores[i], len(columns[i].ids.unique())))
    unmapped = column.ids.filter(candidates[best].is_null())
    mapped_count = len(row_ids) - len(unmapped)
    if len(unmapped) > mapped_count and not finder.id_map and id_type == TRANSCRIPT:
        raise InputError(
            f"the built-in ID map covers only {mapped_count:,} of the {len(row_ids):,} transcripts "
            f"of {matrix_name}; set id_map to the annotation's transcript-to-gene table (tx2gene)"
        )
    if len(unmapped):
        diagnostics.warnings.append(
            f"The genes of {len(unmapped):,} transcripts of {matrix_name} are not known, so each "
            f"stands alone: {format_names(unmapped[:3].to_pylist())}."
        )
    diagnostics.decisions["transcripts_summed"] = mapped_count
    return columns[best]


def _record_date_ids(ids: pa.Array, matrix_name: str, diagnostics: Diagnostics) -> None:
    """Report IDs that were converted to dates. They are ambiguous: 1-Mar is MARCH1 or MARC1."""
    dates = ids.filter(identifiers.match_regex(ids, identifiers.DATE_PATTERN)).to_pylist()
    diagnostics.decisions["ids_that_are_dates"] = dates
    if dates:
        diagnostics.warnings.append(
            f"A spreadsheet seems to have turned some gene IDs of {matrix_name} into dates, so "
            f"they match no set: {format_names(dates)}."
        )
