"""The assessment pipeline: embed the items once, assess each labeling, and describe the best."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from clusterproof import limits
from clusterproof.assessment import markers, resolutions, tables
from clusterproof.assessment.embedding import Embedding
from clusterproof.assessment.loading import LabeledDataset, load_dataset
from clusterproof.assessment.merging import Assessment, assess_labeling
from clusterproof.assessment.request import AssessmentOptions, AssessmentRequest
from clusterproof.assessment.summary import AssessmentSummary, MergedClusterEntry
from clusterproof.cells.clustering.algorithms import relabel_by_size
from clusterproof.cells.clustering.graph import detect_communities, sweep_resolutions
from clusterproof.cells.items import Clusters
from clusterproof.cells.markers.table import build_marker_table
from clusterproof.cells.sampling import sample_evenly
from clusterproof.cells.separation.merging import MAX_P_VALUE, MIN_TEST_SIZE, merge_clusters
from clusterproof.genes.id_columns import GeneFinder
from clusterproof.genes.id_map import IdMap
from clusterproof.genes.sets.collections import load_collections
from clusterproof.genes.sets.joining import JoinedGenes, build_gene_list, join_id_column
from clusterproof.inputs.bulk.gene_matrix import IdColumn
from clusterproof.inputs.sources import Attachments
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.stage import SingleShardStage
from clusterproof.numerics.arrays import Float64Array, Int64Array

FIGURES = ["embedding", "merge_tree", "pair_histograms", "marker_dots"]
# A cluster's own valleys are searched for among its Leiden subclusters, on a sample of this size.
MAX_SUBCLUSTERED_ITEMS, SUBCLUSTER_RESOLUTION = 2000, 1.0


def create_first_stage(
    request: AssessmentRequest, attachments: Attachments, diagnostics: Diagnostics
) -> AssessStage:
    """Read and validate the input, and create the only stage."""
    data = load_dataset(request, attachments, diagnostics)
    genes = None
    if data.dataset.has_genes:
        genes = _join_gene_sets(request, data, attachments, diagnostics)
    return AssessStage(AssessmentOptions.from_request(request), diagnostics, data, genes)


@dataclass(frozen=True)
class AssessStage(SingleShardStage):
    name = "assessing"
    reads_input = True
    options: AssessmentOptions
    diagnostics: Diagnostics
    data: LabeledDataset
    genes: JoinedGenes | None

    def compute_output(self) -> JobOutput:
        data, options = self.data, self.options
        embedding = Embedding.from_dataset(data, options.transform, options.seed)
        points = embedding.points
        assessments = [
            assess_labeling(
                name, clusters, data, embedding.append_rare_axes(clusters), options.merge_shifts
            )
            for name, clusters in (data.labelings or self._cluster_items(points)).items()
        ]
        best = resolutions.select_best_resolution(assessments)
        labelings = {"cluster": best.clusters, "merged_cluster": best.merged}
        file_order = np.argsort(data.rows)
        marker_table = build_marker_table(
            data.values, best.merged, data.dataset.feature_names, best.merged_sums
        )
        top_markers = markers.list_top_markers(marker_table, best.merged)
        subcluster_counts = _count_subclusters(points, best.clusters, options.seed)
        results = {
            "cluster_pairs": tables.build_pair_table(best),
            "clusters": tables.build_cluster_table(best, subcluster_counts),
            "assignments": tables.build_assignment_table(data, labelings, file_order),
            "markers": marker_table,
            "gene_sets": markers.build_set_table(data, best, self.genes),
            "resolutions": resolutions.build_resolution_table(assessments, best),
            "merges": tables.build_merge_table(best),
            "histograms": tables.build_histogram_table(best),
            "embedding": tables.build_embedding_table(data, labelings, points),
            "marker_expression": markers.build_expression_table(data, best.merged, top_markers),
        }
        figures = FIGURES
        if len(assessments) > 1:
            results |= _build_resolution_tables(data, assessments, file_order)
            figures = [*FIGURES, "nesting"]
        summary = _build_summary(best, len(assessments), top_markers, subcluster_counts)
        return JobOutput.from_results(
            "assessment", options, self.diagnostics, summary, results, figures
        )

    def _cluster_items(self, points: Float64Array) -> dict[str, Clusters]:
        values, labelings = sorted(set(self.options.resolutions)), {}
        partitions = sweep_resolutions(points, values, self.options.seed)
        for resolution, labels in zip(values, partitions, strict=True):
            name, count = f"leiden_{resolution:g}", int(labels.max()) + 1
            limits.validate_count(limits.MAX_CLUSTERS, count, "Leiden clusters", name)
            labelings[name] = Clusters.from_indices("", relabel_by_size(labels))
        return labelings


def _join_gene_sets(
    request: AssessmentRequest,
    data: LabeledDataset,
    attachments: Attachments,
    diagnostics: Diagnostics,
) -> JoinedGenes:
    """Match the gene sets to the ID column that has the most of their genes."""
    collections = load_collections(request.gene_sets, request, attachments, diagnostics)
    id_map = IdMap.load(request.id_map, attachments, diagnostics)
    finder = GeneFinder(list(map(build_gene_list, collections)), id_map, request.organism)
    matrix, totals = data.dataset.matrix, data.dataset.statistics.feature_sums
    columns = [IdColumn("gene", ids) for ids in matrix.id_columns]
    if len(columns) > 1:
        columns.sort(key=lambda column: -np.count_nonzero(finder.find_rows(column) >= 0))
    genes = join_id_column(matrix.name, columns[0], totals, finder, collections, diagnostics)
    diagnostics.warnings.extend(collection.warning for collection in genes.unmatched)
    return genes


def _count_subclusters(points: Float64Array, clusters: Clusters, seed: int) -> Int64Array:
    """Count the parts of each cluster that valleys separate, with a Bonferroni correction."""
    counts = np.ones(len(clusters.names), np.int64)
    for cluster in np.flatnonzero(clusters.sizes >= 2 * MIN_TEST_SIZE):
        members = np.flatnonzero(clusters.labels == cluster)
        sample = points[members[sample_evenly(len(members), MAX_SUBCLUSTERED_ITEMS)]]
        labels = detect_communities(sample, SUBCLUSTER_RESOLUTION, seed)
        counts[cluster] = merge_clusters(sample, labels, MAX_P_VALUE / len(counts)).max() + 1
    return counts


def _build_resolution_tables(
    data: LabeledDataset, assessments: list[Assessment], file_order: Int64Array
) -> dict[str, pa.Table]:
    labelings: dict[str, Clusters] = {}
    pair_tables = []
    for assessment in assessments:
        name, table = assessment.name, tables.build_pair_table(assessment)
        labelings |= {f"cluster:{name}": assessment.clusters, f"merged:{name}": assessment.merged}
        pair_tables.append(table.add_column(0, "resolution", pa.repeat(name, len(table))))
    return {
        "nesting": resolutions.build_nesting_table(assessments),
        "resolution_pairs": pa.concat_tables(pair_tables),
        "resolution_assignments": tables.build_assignment_table(data, labelings, file_order),
    }


def _build_summary(
    best: Assessment,
    resolution_count: int,
    top_markers: list[list[str]],
    subcluster_counts: Int64Array,
) -> AssessmentSummary:
    names, merged = np.array(best.clusters.names, object), best.merged
    entries = [
        MergedClusterEntry(
            name=name, items=size, clusters=list(names[best.merged_indices == index]), markers=genes
        )
        for index, (name, size, genes) in enumerate(
            zip(merged.names, merged.sizes.tolist(), top_markers, strict=True)
        )
    ]
    explained_pairs: dict[str, list[str]] = {}
    for pair_result in best.pair_results:
        if pair_result.explanation:
            pair_name = " | ".join(names[list(pair_result.pair)])
            explained_pairs.setdefault(pair_result.explanation, []).append(pair_name)
    return AssessmentSummary(
        items=int(merged.sizes.sum()),
        resolution=best.name,
        resolution_count=resolution_count,
        clusters=len(names),
        merged_clusters=entries,
        explained_pairs=explained_pairs,
        too_small=list(names[best.small_clusters]),
        with_valley=list(names[subcluster_counts > 1]),
    )
