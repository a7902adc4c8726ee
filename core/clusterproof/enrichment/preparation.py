"""Read an enrichment's inputs, select the background, and match the genes and the sets to it."""

from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from clusterproof import limits
from clusterproof.enrichment.columns import find_contrast_columns, list_value_columns
from clusterproof.enrichment.gene_results import GeneResults
from clusterproof.enrichment.reading import read_gene_results
from clusterproof.enrichment.request import EnrichmentOptions, EnrichmentRequest, GeneTableOptions
from clusterproof.enrichment.table_files import load_gene_tables
from clusterproof.errors import InputError, format_names
from clusterproof.genes import organisms
from clusterproof.genes.id_columns import GeneFinder, GeneList
from clusterproof.genes.id_map import IdMap
from clusterproof.genes.identifiers import detect_id_type
from clusterproof.genes.sets.collections import count_sets, load_collections
from clusterproof.genes.sets.joining import GeneSets, build_gene_list, join_id_column
from clusterproof.inputs.bulk.gene_matrix import IdColumn
from clusterproof.inputs.names import deduplicate_names, find_indices
from clusterproof.inputs.sources import Attachments
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float64Array, Int64Array


@dataclass(frozen=True)
class Background:
    """The genes to which all contrasts and sets of a job are matched."""

    name: str
    genes: GeneResults
    is_assumed: bool = False


@dataclass(frozen=True)
class Contrast:
    """One table or list, restricted to the genes of the background."""

    results: GeneResults
    rows: Int64Array
    """Each gene's index in the background. They are distinct."""
    is_ranked: bool
    is_complete: bool
    """Whether its own genes are its background."""


@dataclass(frozen=True)
class PreparedEnrichment:
    """The validated input of an enrichment."""

    options: EnrichmentOptions
    diagnostics: Diagnostics
    contrasts: list[Contrast]
    sets: GeneSets
    gene_names: pa.Array
    """The symbol, or else the ID, of each gene of the background."""
    bias: Float64Array
    """Each gene's length or mean expression, or 0 for all if neither is known."""
    assumed_background: str | None


def prepare_enrichment(
    request: EnrichmentRequest, attachments: Attachments, diagnostics: Diagnostics
) -> PreparedEnrichment:
    """Read and validate the input of an enrichment."""
    tables = load_gene_tables("genes", request.genes, request, attachments, diagnostics)
    source_name = diagnostics.sources[-1]["name"]
    collections = load_collections(request.gene_sets, request, attachments, diagnostics)
    id_map = IdMap.load(request.id_map, attachments, diagnostics)
    finder = GeneFinder(list(map(build_gene_list, collections)), id_map, request.organism)
    results = _read_contrasts(tables, source_name, request, finder, diagnostics)
    size = count_sets(collections) * len(results)
    limits.validate_count(limits.MAX_CONTRASTS_TIMES_SETS, size, "contrasts × sets", "the job")

    is_complete = [
        request.method == "ranked" or (not request.background and genes.is_complete())
        for genes in results
    ]
    if request.background:
        background = _read_background(request, finder, attachments, diagnostics)
    elif any(is_complete):
        results = _unify_id_types(results, finder)
        complete = [genes for genes, flag in zip(results, is_complete, strict=True) if flag]
        background = Background(source_name, _merge_genes(complete))
    else:
        background = _assume_background(results, finder)
    genes = background.genes
    column = IdColumn("gene", genes.ids, is_explicit=True)
    means = np.zeros(len(genes.ids)) if genes.mean is None else np.nan_to_num(genes.mean)
    joined = join_id_column(background.name, column, means, finder, collections, diagnostics)
    for collection in joined.unmatched:
        if len(joined.unmatched) == len(collections):
            raise InputError(collection.message)
        diagnostics.warnings.append(collection.warning)

    finder, contrasts = replace(finder, organism=joined.organism), []
    for result, flag in zip(results, is_complete, strict=True):
        rows = _match_background(result, background, column, means, finder, diagnostics)
        _, first_indices = np.unique(rows, return_index=True)
        matched = np.sort(first_indices[rows[first_indices] >= 0])
        is_ranked = flag and request.method != "list" and result.effect is not None
        contrasts.append(Contrast(result.take(matched), rows[matched], is_ranked, flag))
    if not any(len(contrast.rows) for contrast in contrasts):
        raise InputError(
            f"no gene of {source_name} is among {background.name}: it has "
            f"{format_names(results[0].ids[:3].to_pylist())}, and they are such as "
            f"{format_names(genes.ids[:3].to_pylist())}. Set the option organism or id_map"
        )
    has_lengths = genes.length is not None and bool((genes.length > 0).any())
    bias = genes.length if has_lengths and genes.length is not None else means
    weighting = "length" if has_lengths else "mean" if means.any() else None
    diagnostics.decisions["enrichment_weighted_by"] = weighting
    return PreparedEnrichment(
        EnrichmentOptions.from_request(request),
        diagnostics,
        contrasts,
        joined.sets,
        organisms.map_to_organism_symbols(joined.names, "human")
        if joined.organism == "human"
        else joined.names,
        np.nan_to_num(bias, nan=np.nanmedian(bias)),
        background.name if background.is_assumed else None,
    )


def _read_contrasts(
    tables: dict[str, Table],
    source_name: str,
    options: EnrichmentOptions,
    finder: GeneFinder,
    diagnostics: Diagnostics,
) -> list[GeneResults]:
    """Read every contrast. If some worksheets have statistics, the others are skipped."""
    inferred = GeneTableOptions()
    selected = {
        sheet: table
        for sheet, table in tables.items()
        if find_contrast_columns(table, inferred)[0].has_statistics
        or options.effect_column in table.header
    } or tables
    if skipped := [sheet for sheet in tables if sheet not in selected]:
        warning = f"Worksheets without gene statistics were left out: {format_names(skipped)}."
        diagnostics.warnings.append(warning)
    results = []
    for sheet, table in selected.items():
        _validate_columns(table, options)
        for genes in read_gene_results(table, options, finder, diagnostics):
            name = " ".join(filter(None, [sheet * (len(selected) > 1), genes.name]))
            results.append(replace(genes, name=name or PurePath(source_name).stem))
            limits.validate_count(limits.MAX_CONTRASTS, len(results), "contrasts", source_name)
    if not results:
        raise InputError(f"{source_name} has no row with a gene ID and values in its statistics")
    names = deduplicate_names([genes.name for genes in results])
    return [replace(genes, name=name) for genes, name in zip(results, names, strict=True)]


def _validate_columns(table: Table, options: EnrichmentOptions) -> None:
    """Reject a table that would be taken for a list only because its effects were not found."""
    contrast = find_contrast_columns(table, options)[0]
    has_unread_numbers = not contrast.has_statistics and bool(list_value_columns(table))
    needs_effect = options.method == "ranked" or (
        has_unread_numbers and not options.method and not options.id_column
    )
    if needs_effect and not contrast.effect_role:
        raise InputError(
            f"{table.name} has no column of log fold changes or scores; it has "
            f"{format_names(filter(None, table.header), 20)}. Name one with the option "
            'effect_column, set the option method to "list", or run a study on a matrix'
        )


def _read_background(
    request: EnrichmentRequest,
    finder: GeneFinder,
    attachments: Attachments,
    diagnostics: Diagnostics,
) -> Background:
    assert request.background
    options = GeneTableOptions()
    tables = load_gene_tables("background", request.background, options, attachments, diagnostics)
    name = diagnostics.sources[-1]["name"]
    results = [
        genes
        for table in tables.values()
        for genes in read_gene_results(table, options, finder, Diagnostics())
    ]
    if not results:
        raise InputError(f"{name} (option background) has no gene IDs; list one gene per line")
    return Background(name, _merge_genes(results))


def _unify_id_types(results: list[GeneResults], finder: GeneFinder) -> list[GeneResults]:
    """Convert all IDs to symbols if the worksheets have different types of ID."""
    if len({detect_id_type(genes.ids) for genes in results}) == 1:
        return results
    organism = finder.organism or organisms.detect_organism(results[0].ids) or "human"
    return [replace(r, ids=organisms.map_to_current_symbols(r.ids, organism)) for r in results]


def _merge_genes(results: list[GeneResults]) -> GeneResults:
    """Return the distinct genes of `results`, each with the first mean and length that it has."""

    def concatenate(arrays: list[Float64Array | None]) -> Float64Array | None:
        present = [array for array in arrays if array is not None]
        return np.concatenate(present) if len(present) == len(arrays) else None

    ids = pa.concat_arrays([genes.ids for genes in results])
    mean, length = concatenate([r.mean for r in results]), concatenate([r.length for r in results])
    return GeneResults("", ids, mean=mean, length=length).take(find_indices(ids.unique(), ids))


def _assume_background(results: list[GeneResults], finder: GeneFinder) -> Background:
    """Assume the organism's protein-coding genes or, if the list has others, those of the sets."""
    ids = _merge_genes(results).ids
    if not finder.id_map and (organism := finder.organism or organisms.detect_organism(ids)):
        biotypes = organisms.get_biotypes(ids, organism).to_pylist()
        if 2 * biotypes.count("protein_coding") >= len(ids):
            genes = GeneResults("", organisms.list_coding_symbols(organism))
            return Background(f"all protein-coding {organism} genes", genes, is_assumed=True)
    set_ids = pa.concat_arrays([gene_list.ids for gene_list in finder.gene_lists]).unique()
    return Background("all genes of the gene sets", GeneResults("", set_ids), is_assumed=True)


def _match_background(
    genes: GeneResults,
    background: Background,
    column: IdColumn,
    means: Float64Array,
    finder: GeneFinder,
    diagnostics: Diagnostics,
) -> Int64Array:
    """Return the index of each of `genes` in the background, or -1, and warn of those."""
    if ((rows := find_indices(genes.ids, column.ids)) >= 0).all():
        return rows
    ids = genes.ids
    if background.is_assumed and finder.organism and not finder.id_map:
        ids = organisms.map_to_current_symbols(ids, finder.organism)
    rows = np.where(rows < 0, finder.match_gene_list(GeneList(ids), column, means).rows, rows)
    if unmatched := genes.ids.filter(rows < 0).to_pylist():
        diagnostics.warnings.append(
            f"{len(unmatched):,} of the {len(rows):,} genes of {genes.name} are not in the "
            f"background, and were left out: {format_names(unmatched)}."
        )
    return rows
