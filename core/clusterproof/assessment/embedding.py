"""Embed the items for the valley test, with an additional axis for each rare cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from clusterproof.assessment.loading import LabeledDataset
from clusterproof.cells.cell_matrix import CellMatrix
from clusterproof.cells.embedding import embed_cells, embed_table, select_variable_genes
from clusterproof.cells.items import Clusters
from clusterproof.cells.options import Transform
from clusterproof.cells.pca import COMPONENT_COUNT
from clusterproof.cells.transforms import transform_table
from clusterproof.numerics.arrays import BoolArray, Float32Array, Float64Array, Int64Array

# A cluster with at most this fraction of the items can be too rare for any principal component.
MAX_RARE_FRACTION, MIN_RARE_SIZE, MAX_RARE_AXES = 0.02, 5, 10
# An axis is fitted on at most this many members, and this many of the nearest other items.
MAX_AXIS_ITEMS = 500


@dataclass(frozen=True)
class Embedding:
    points: Float64Array
    """Items × components, computed without the labels."""
    feature_count: int
    """The number of features that `points` was reduced from."""
    read_features: Callable[[Int64Array], Float32Array | Float64Array]
    """Maps distinct item indices to those items × features."""
    project_items: Callable[[Float64Array], Float64Array]
    """Maps features × axes to all items × axes."""

    @classmethod
    def from_dataset(cls, data: LabeledDataset, transform: Transform | None, seed: int) -> Self:
        values, name = data.values, data.dataset.matrix.name
        if isinstance(values, CellMatrix):
            genes = select_variable_genes(values)
            read = partial(values.compute_log_expression, genes=genes)
            points = embed_cells(values, seed, genes)
            return cls(points, len(genes), read, partial(values.project_cells, genes))
        if values.shape[1] <= COMPONENT_COUNT:
            values = _dither_values(values, seed)
        table = transform_table(values, transform, name)
        return cls(embed_table(table), table.shape[1], table.__getitem__, table.dot)

    def append_rare_axes(self, clusters: Clusters) -> Float64Array:
        """Return `points` with a further column for each of the smallest rare clusters.

        The column's axis separates the cluster from the nearest other items. Each member is scored
        on the axis that the remaining members give.
        """
        sizes, points = clusters.sizes, self.points
        is_rare = (sizes >= MIN_RARE_SIZE) & (sizes <= MAX_RARE_FRACTION * len(points))
        if self.feature_count == points.shape[1] or not is_rare.any():
            return points
        rare = sorted(np.flatnonzero(is_rare), key=sizes.__getitem__)[:MAX_RARE_AXES]
        samples = [_sample_axis_items(points, clusters.labels == cluster) for cluster in rare]
        rows = np.unique(np.concatenate([items for sample in samples for items in sample]))
        features, axes, member_scores = self.read_features(rows), [], []
        for sample in samples:
            members, others = (features[np.searchsorted(rows, items)] for items in sample)
            origin = others.mean(axis=0, dtype=float)
            offsets, count = members - origin, len(members)
            variances = (members.var(axis=0, dtype=float) + others.var(axis=0, dtype=float)) / 2
            axes.append(axis := _fit_sparse_axes(offsets.mean(axis=0), variances, count))
            held_out_means = (offsets.sum(axis=0) - offsets) / (count - 1)
            held_out_axes = _fit_sparse_axes(held_out_means, variances, count - 1)
            member_scores.append((offsets * held_out_axes).sum(axis=1) + origin @ axis)
        scores = self.project_items(np.transpose(axes))
        for column, (member_rows, _) in enumerate(samples):
            scores[member_rows, column] = member_scores[column]
        return np.hstack([points, scores])


def _sample_axis_items(points: Float64Array, is_member: BoolArray) -> tuple[Int64Array, Int64Array]:
    """Return the indices of a cluster's first members, and of the other items nearest to them."""
    members = np.flatnonzero(is_member)[:MAX_AXIS_ITEMS]
    others = np.flatnonzero(~is_member)
    distances = cdist(points, points[members].mean(axis=0)[None])[others, 0]
    return members, others[np.argsort(distances, kind="stable")[:MAX_AXIS_ITEMS]]


def _fit_sparse_axes(
    differences: Float64Array, variances: Float64Array, member_count: int
) -> Float64Array:
    """Compute a unit diagonal discriminant for each row of mean `differences` over the features.

    The means of a few members are mostly noise. So a feature's weight is shrunk by t² / (t² + λ),
    where λ = 2 ln(features) is about the largest t² of pure noise.
    """
    weights = differences / np.maximum(variances, 1e-6 * variances.mean() or 1)
    squared_t = member_count * differences * weights
    weights *= squared_t / (squared_t + 2 * np.log(len(variances)))
    norms = np.linalg.norm(weights, axis=-1, keepdims=True)
    return np.asarray(weights / np.where(norms > 0, norms, 1))


def _dither_values(values: Float64Array, seed: int) -> Float64Array:
    """Add uniform noise as wide as each feature's rounding step, keeping the feature's sign.

    Rounded values lie on a lattice, whose gaps would all be valleys. The step is at most 1.
    """
    steps = [np.diff(np.unique(column)).min(initial=np.inf) for column in values.T]
    widths = np.where(np.isfinite(steps), np.minimum(steps, 1), 0)
    dithered = values + widths * np.random.default_rng(seed).uniform(-0.5, 0.5, values.shape)
    return np.abs(dithered, out=dithered, where=values.min(axis=0) >= 0)
