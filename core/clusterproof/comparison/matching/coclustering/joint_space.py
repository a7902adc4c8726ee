"""A principal component space shared by the cells of two datasets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterproof.cells.cell_matrix import TARGET_SUM, CellMatrix
from clusterproof.cells.clustering.algorithms import compute_centroids
from clusterproof.cells.items import Clusters
from clusterproof.cells.pca import COMPONENT_COUNT, compute_principal_axes
from clusterproof.cells.profiles import ClusterSums
from clusterproof.cells.sampling import compute_canonical_order, sample_per_cluster
from clusterproof.comparison.matching.result import Matching
from clusterproof.numerics.arrays import Float64Array, Int64Array

# Each is a gene count, and the number of cells per dataset that the axes are fitted on.
PLOT_SPACE_SIZE, DISTANCE_SPACE_SIZE = (200, 300), (2000, 2500)
CELLS_PER_CLUSTER = 10


@dataclass(frozen=True)
class JointSpace:
    """Principal axes of the top-ranked marker genes. Each list has one entry per dataset."""

    genes: list[Int64Array]
    factors: list[float]
    """Scale factors that bring a dataset's mean total over the shared genes to `TARGET_SUM`."""
    origins: list[Float64Array]
    axes: Float64Array
    """Genes × components."""

    @classmethod
    def from_cells(
        cls,
        cells: list[CellMatrix],
        clusters: list[Clusters],
        cluster_sums: list[ClusterSums],
        ranked_genes: list[Int64Array],
        matching: Matching | None,
        seed: int,
    ) -> Self:
        """Fit the axes on a sample of each dataset, stratified by cluster.

        Args:
            cells: The two datasets.
            clusters: Each dataset's clusters.
            cluster_sums: Each dataset's sums over the shared genes.
            ranked_genes: Each dataset's indices of the shared genes, best marker first.
            matching: The result of the marker rule. If it is None, the matches will be computed
                from distances in this space, which then has more genes and cells.
            seed: The seed of the canonical order and of the randomized SVD.
        """
        gene_count, min_sample_size = PLOT_SPACE_SIZE if matching else DISTANCE_SPACE_SIZE
        genes = [ranking[:gene_count] for ranking in ranked_genes]
        totals = [(sums.sizes.sum(), max(sums.value_sums.sum(), 1)) for sums in cluster_sums]
        factors = [float(TARGET_SUM * cell_count / total) for cell_count, total in totals]
        origins, samples = [np.zeros(len(genes[0]))] * 2, []
        for index, (partition, factor) in enumerate(zip(clusters, factors, strict=True)):
            sample_size = max(min_sample_size, CELLS_PER_CLUSTER * len(partition.names))
            rows = sample_per_cluster(partition.labels, sample_size)
            sample = cells[index].compute_log_expression(rows, genes[index], factor).astype(float)
            if matching and matching.batch_correction:
                # Centering on the matched clusters removes the batch shift.
                centroids = compute_centroids(sample, partition.labels[rows])
                means = [centroids[group.members[index]].mean(axis=0) for group in matching.groups]
                origins[index] = np.mean(means, axis=0)
            samples.append(sample - origins[index])
        points = np.concatenate(samples)
        points = points[compute_canonical_order(points, seed)]
        return cls(genes, factors, origins, compute_principal_axes(points, COMPONENT_COUNT, seed))

    def project_cells(self, dataset_index: int, cells: CellMatrix) -> Float64Array:
        """Project all cells of dataset 0 or 1, and return cells × components."""
        genes, factor = self.genes[dataset_index], self.factors[dataset_index]
        points = cells.project_cells(genes, self.axes, factor)
        points -= self.origins[dataset_index] @ self.axes
        return points
