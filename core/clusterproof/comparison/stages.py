"""The comparison pipeline: summarize each dataset, match each pair, and harmonize the labels.

Exactly two datasets continue with `pair_stages`. If they are also unnamed, `joint_stages` replaces
the first stage.
"""

import math
import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from clusterproof import limits
from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.loading.dataset import Dataset, are_gene_matrices
from clusterproof.cells.loading.gene_detection import MIN_GENES
from clusterproof.cells.summary import DatasetSummary, DenseTable, summarize_cells, summarize_table
from clusterproof.comparison.harmonization.labels import harmonize_named
from clusterproof.comparison.joint_stages import create_joint_stage
from clusterproof.comparison.loading import DatasetLoader, validate_embeddings
from clusterproof.comparison.matching.overlap import apply_overlap
from clusterproof.comparison.matching.pairs import (
    MarkerMatch,
    PairCache,
    join_features,
    mask_common_features,
    match_pair,
    match_tables,
)
from clusterproof.comparison.matching.result import PairMatch
from clusterproof.comparison.options import AppliedRule, ComparisonOptions
from clusterproof.comparison.pair_stages import CoClusteringStage, ProjectionStage
from clusterproof.comparison.request import ComparisonRequest
from clusterproof.comparison.tables import ATLAS_FIGURES, TableBuilder
from clusterproof.errors import InputError, format_names
from clusterproof.genes.id_map import IdMap
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.names import deduplicate_names, find_indices, natural_sort_key
from clusterproof.inputs.sources import Attachments, File
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.stage import Stage, compute_shard_count

FILE_SUFFIX_PATTERN = re.compile(
    r"(?<=.)(\.(h5ad|h5|loom|zarr(\.zip)?|csv|tsv|txt|xlsx?|parquet|rds|zip))?(\.(gz|bz2|xz))?$",
    re.I,
)
SUMMARIZED_PROGRESS = 0.6
# Markers are cached up to this total of clusters × genes, at 24 bytes each.
MAX_CACHED_CLUSTER_VALUES = 2**24


def create_first_stage(
    request: ComparisonRequest, attachments: Attachments, diagnostics: Diagnostics
) -> Stage[Any]:
    """Create the stage that summarizes the datasets. A dry run also reads and validates them."""
    id_map = IdMap.load(request.id_map, attachments, diagnostics)
    if not request.has_named_datasets:
        return create_joint_stage(DatasetLoader(request, attachments, diagnostics), id_map)
    if request.dataset_column:
        stage = _create_subset_stage(DatasetLoader(request, dict(attachments), diagnostics), id_map)
    else:
        stage_type = SummarizeFilePairStage if len(request.tables) == 2 else SummarizeFilesStage
        stage = stage_type(request, id_map, diagnostics, attachments)
    if request.dry_run:
        _, merged = stage.merge_results([stage.run_shard(i) for i in range(stage.shard_count)])
        diagnostics.sources[:], diagnostics.warnings[:] = merged.sources, merged.warnings
        diagnostics.decisions.update(merged.decisions)
    return stage


@dataclass(frozen=True)
class SummaryResult:
    summary: DatasetSummary
    diagnostics: Diagnostics
    non_expression_reason: str | None
    values: CellMatrix | DenseTable | None
    """All items, for co-clustering. None with over two datasets, which bounds the memory."""


@dataclass(frozen=True)
class SummarizeStage(Stage[SummaryResult]):
    """Each shard loads and summarizes one dataset, without reference to the others."""

    name = "summarising"
    progress_range = 0.02, SUMMARIZED_PROGRESS
    request: ComparisonRequest
    id_map: IdMap | None
    diagnostics: Diagnostics

    @abstractmethod
    def load_matrix(self, index: int, diagnostics: Diagnostics) -> tuple[str, ItemMatrix]:
        """Return the name and the matrix of dataset `index`."""

    def run_shard(self, shard: int) -> SummaryResult:
        request, diagnostics, transform = self.request, Diagnostics(), self.request.transform
        name, matrix = self.load_matrix(shard, diagnostics)
        has_genes = are_gene_matrices([matrix])
        organism = request.get_organism(shard)
        dataset = Dataset.from_matrix(matrix, "it", has_genes, request.seed, diagnostics, organism)
        matrix, statistics = dataset.matrix, dataset.statistics
        if not len(matrix.features):
            raise InputError(f"{matrix.name} has no numeric column")
        reason = dataset.explain_non_expression(transform)
        is_expression = request.should_use_markers(reason)
        options = request.build_clustering_options(None, is_expression)
        values: CellMatrix | DenseTable
        if is_expression:
            values = CellMatrix.from_matrix("it", matrix, statistics, transform, diagnostics)
            diagnostics.decisions["scale"] = values.scale
            summary = summarize_cells(name, dataset, values, options, "")
        else:
            diagnostics.decisions["not_expression_since"] = reason
            summary, values = summarize_table(name, dataset, transform, options, diagnostics)
        diagnostics.decisions["clustered"] = matrix.labels is None
        diagnostics.decisions["items"] = len(summary.items)
        diagnostics.decisions["clusters"] = len(summary.clusters.names)
        is_pair = self.shard_count == 2
        return SummaryResult(summary, diagnostics, reason, values if is_pair else None)

    def merge_results(
        self, results: Sequence[SummaryResult]
    ) -> tuple[list[DatasetSummary], Diagnostics]:
        """Validate the summaries together, make their names unique, and merge the diagnostics."""
        reasons = [r.non_expression_reason for r in results if r.summary.subsample_table]
        if 0 < len(reasons) < len(results):
            raise InputError(
                f"cannot mix expression with other data: {reasons[0]}. Select its counts or log "
                "expression with the option layer, or set the option rule to distance"
            )
        input_names = [result.summary.name for result in results]
        named_results = dict(zip(deduplicate_names(input_names), results, strict=True))
        summaries = [replace(result.summary, name=name) for name, result in named_results.items()]
        count = sum(len(summary.clusters.names) for summary in summaries)
        size, max_size = _count_cluster_values(summaries), limits.MAX_TOTAL_CLUSTERS_TIMES_GENES
        limits.validate_count(limits.MAX_TOTAL_CLUSTERS, count, "clusters", "the job")
        limits.validate_count(max_size, size, "clusters × genes", "the job")

        parts = [self.diagnostics, *(result.diagnostics for result in results)]
        sources = [source for part in parts for source in part.sources]
        warnings = [warning for part in parts for warning in part.warnings]
        if list(named_results) != input_names:
            warnings.append("Datasets of one name were numbered. The option names gives others.")
        decisions = {name: result.diagnostics.decisions for name, result in named_results.items()}
        return summaries, replace(
            self.diagnostics, sources=sources, decisions={"datasets": decisions}, warnings=warnings
        )

    def finish(self, shard_results: Sequence[SummaryResult]) -> Stage[Any]:
        summaries, diagnostics = self.merge_results(shard_results)
        options, id_map = ComparisonOptions.from_request(self.request), self.id_map
        if len(summaries) > 2:
            return MatchStage(options, id_map, diagnostics, summaries)
        shared = join_features(summaries, options, id_map)
        common_features = mask_common_features(summaries, shared)
        if cells := [r.values for r in shard_results if isinstance(r.values, CellMatrix)]:
            if len(shared) < MIN_GENES:
                raise _build_no_shared_genes_error(summaries)
            match = MarkerMatch.from_summaries(summaries, shared, options)
            match = replace(
                match, matching=replace(match.matching, common_features=common_features)
            )
            return ProjectionStage.from_match(options, diagnostics, summaries, cells, match)
        # The joint space is fitted in input order and on all items, but it changes no match.
        matching, feature_count = match_pair(summaries, shared, options)
        matching = replace(matching, common_features=common_features)
        tables = [r.values for r in shard_results if isinstance(r.values, DenseTable)]
        pair = match_tables(summaries, tables, shared, options)
        pair = replace(pair, matching=matching, feature_count=feature_count)
        return CoClusteringStage(options, diagnostics, summaries, pair)


@dataclass(frozen=True)
class SummarizeFilesStage(SummarizeStage):
    attachments: Attachments

    @property
    def shard_count(self) -> int:
        return len(self.request.tables)

    def load_matrix(self, index: int, diagnostics: Diagnostics) -> tuple[str, ItemMatrix]:
        names = self.request.names
        matrix = DatasetLoader(self.request, self.attachments, diagnostics).load_dataset(index)
        if matrix.is_embedding:
            validate_embeddings([matrix], diagnostics)
        return names[index] if names else FILE_SUFFIX_PATTERN.sub("", matrix.name, 1), matrix


class SummarizeFilePairStage(SummarizeFilesStage):
    """The shard results hold open inputs, so they cannot be sent to another worker."""

    reads_input = True


@dataclass(frozen=True)
class SummarizeOpenFileStage(SummarizeStage):
    """The datasets are subsets of the rows of `matrix`."""

    reads_input = True
    names: list[str]
    matrix: ItemMatrix

    @property
    def shard_count(self) -> int:
        return len(self.names)

    def load_matrix(self, index: int, diagnostics: Diagnostics) -> tuple[str, ItemMatrix]:
        return self.names[index], _select_dataset(self.matrix, self.names[index])


@dataclass(frozen=True)
class SummarizeSharedFileStage(SummarizeStage):
    """The datasets are subsets of one file. Each shard reopens it, so any worker can run it."""

    names: list[str]
    attachments: Attachments

    @property
    def shard_count(self) -> int:
        return len(self.names)

    def load_matrix(self, index: int, diagnostics: Diagnostics) -> tuple[str, ItemMatrix]:
        matrix = DatasetLoader(self.request, self.attachments, Diagnostics()).load_dataset(0)
        return self.names[index], _select_dataset(matrix, self.names[index])


@dataclass(frozen=True)
class MatchStage(Stage[list[PairMatch]]):
    """Each shard matches a contiguous range of the pairs of three or more datasets."""

    name = "matching"
    progress_range = SUMMARIZED_PROGRESS, 0.95
    options: ComparisonOptions
    id_map: IdMap | None
    diagnostics: Diagnostics
    summaries: list[DatasetSummary]

    @cached_property
    def shard_count(self) -> int:
        pair_count = math.comb(len(self.summaries), 2)
        mean_size = _count_cluster_values(self.summaries) / len(self.summaries)
        return min(compute_shard_count(pair_count * (0.01 + 1e-7 * mean_size)), pair_count)

    @cached_property
    def _pair_cache(self) -> PairCache | None:
        is_small = _count_cluster_values(self.summaries) <= MAX_CACHED_CLUSTER_VALUES
        return PairCache() if is_small else None

    def run_shard(self, shard: int) -> list[PairMatch]:
        pairs = list(combinations(range(len(self.summaries)), 2))
        start, stop = (len(pairs) * index // self.shard_count for index in (shard, shard + 1))
        matches = []
        for indices in pairs[start:stop]:
            pair = [self.summaries[index] for index in indices]
            shared = join_features(pair, self.options, self.id_map, self._pair_cache)
            matching, count = match_pair(pair, shared, self.options, self._pair_cache)
            matching = replace(matching, common_features=mask_common_features(pair, shared))
            matches.append(PairMatch(indices, count, apply_overlap(matching, pair, self.options)))
        return matches

    def finish(self, shard_results: Sequence[list[PairMatch]]) -> JobOutput:
        options, diagnostics, summaries = self.options, self.diagnostics, self.summaries
        matches = [match for result in shard_results for match in result]
        disjoint_pairs = sorted(
            " and ".join(sorted(summaries[index].name for index in match.dataset_indices))
            for match in matches
            if np.isnan(match.matching.similarity).all()
        )
        if len(disjoint_pairs) == len(matches):
            raise _build_no_shared_genes_error(summaries)
        if disjoint_pairs:
            warning = (
                f"These share too few genes to be compared: {format_names(disjoint_pairs)}. If "
                "their organisms or types of ID are not built in, give an id_map."
            )
            diagnostics = replace(diagnostics, warnings=[*diagnostics.warnings, warning])
        harmonization = harmonize_named(summaries, matches, options.min_similarity)
        builder = TableBuilder(summaries, harmonization)
        rule: AppliedRule = "distance" if summaries[0].subsample_table else "markers"
        summary = builder.build_summary(rule, min(match.feature_count for match in matches))
        tables, figures = builder.build_tables(), ATLAS_FIGURES
        return JobOutput.from_results("comparison", options, diagnostics, summary, tables, figures)


def _create_subset_stage(loader: DatasetLoader, id_map: IdMap | None) -> SummarizeStage:
    request, attachments, diagnostics = loader.request, loader.attachments, loader.diagnostics
    matrix = loader.load_dataset(0)
    column = f'column "{request.dataset_column}" of {matrix.name}'
    if matrix.datasets is None:
        raise InputError(f"{column} does not exist: a Cell Ranger matrix has no text columns")
    values = matrix.datasets.unique().to_pylist()
    names = sorted(set(values) - {""}, key=natural_sort_key)
    if len(names) < len(values):
        diagnostics.warnings.append(f"The items with nothing in {column} were left out.")
    if len(names) < 2:
        raise InputError(f"two datasets are required, but {column} has only {format_names(names)}")
    limits.validate_count(limits.MAX_DATASETS, len(names), "datasets", column)
    # Reopening any other file would parse, download or hash all of it for each dataset.
    can_reopen = matrix.values.iter_selected_chunks is not None and all(
        isinstance(file, File) and isinstance(file.content, Path) and file.sha256
        for file in attachments.values()
    )
    if can_reopen and len(names) > 2:
        return SummarizeSharedFileStage(request, id_map, diagnostics, names, attachments)
    return SummarizeOpenFileStage(request, id_map, diagnostics, names, matrix)


def _select_dataset(matrix: ItemMatrix, name: str) -> ItemMatrix:
    """Select the rows of one dataset. If all their labels are missing, it is unlabelled."""
    subset = matrix.select_items(find_indices(matrix.datasets, pa.array([name])) >= 0)
    labels = subset.labels
    if labels is not None and labels.unique().to_pylist() == [""]:
        labels = None
    return replace(subset, name=f'"{name}" of {matrix.name}', labels=labels)


def _count_cluster_values(summaries: list[DatasetSummary]) -> int:
    return sum(len(summary.clusters.names) * len(summary.feature_totals) for summary in summaries)


def _build_no_shared_genes_error(summaries: list[DatasetSummary]) -> InputError:
    examples = (f"{s.name} has {format_names(s.id_columns[0][:3].to_pylist())}" for s in summaries)
    return InputError(
        f"no two datasets share {MIN_GENES} genes: {format_names(examples, 3, 200)}. For an "
        "organism or an ID type that is not built in, give an id_map"
    )
