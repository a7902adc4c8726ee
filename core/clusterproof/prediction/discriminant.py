"""A ridge-regularized linear discriminant for each pair of classes, on its top-ranked genes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.linalg.lapack import dposv

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

GENES_PER_AXIS = 200
# Every gene at this stride estimates a cutoff that about twice `GENES_PER_AXIS` genes exceed.
CUTOFF_STRIDE = 10
# The ridge penalty, in units of the genes' mean variance. A smaller one overfits small cohorts.
RIDGE = 2.0


def list_class_pairs(class_count: int) -> list[tuple[int, int]]:
    """List the pairs of class indices, in the order of the discriminant's axes."""
    return list(combinations(range(class_count), 2))


@dataclass(frozen=True)
class Centroids:
    """The classes' means and their spread. `logs` is one sample's log2 values, or NaN."""

    centroids: Float64Array
    """Classes × genes."""
    within_sds: Float64Array
    """Each gene's pooled within-class standard deviation."""
    median_sd: float
    """The median of `within_sds`. It is added to each, to damp variances that are low by chance."""

    @cached_property
    def scales(self) -> Float64Array:
        """Each gene's moderated standard deviation."""
        return self.within_sds + self.median_sd

    def compute_distance(self, logs: Float64Array) -> float:
        """Compute the standardized distance to the nearest centroid, over all non-missing genes.

        It is scaled to be about 1 for a member of that class.
        """
        is_present, scales = ~np.isnan(logs), self.scales
        genes: slice | BoolArray = is_present
        centroids: slice | int = slice(None)
        if is_present.all():  # One matrix product then finds the nearest centroid.
            deviations, half_norms = self._standardized_deviations
            products = deviations @ ((logs - self.centroids[0]) / scales)
            genes, centroids = slice(None), int((products - half_norms).argmax())
        offsets = (logs[genes] - self.centroids[centroids, genes]) / scales[genes]
        expected = ((self.within_sds[genes] / scales[genes]) ** 2).sum()
        return float(np.sqrt((offsets * offsets).sum(axis=-1).min() / max(expected, 1e-12)))

    @cached_property
    def _standardized_deviations(self) -> tuple[Float64Array, Float64Array]:
        """The centroids less the first one, over `scales`, and half of their squared norms."""
        deviations = self.centroids - self.centroids[0]
        deviations /= self.scales
        return deviations, np.vecdot(deviations, deviations) / 2


@dataclass(frozen=True)
class Discriminant(Centroids):
    """One axis for each pair of classes."""

    genes: Int64Array
    """The gene indices of each axis, as pairs × genes per axis."""
    weights: Float64Array
    """The weights of `genes`, scaled to put the pair's two centroids at −½ and ½."""

    @cached_property
    def _midpoints(self) -> Float64Array:
        """The mean of each pair's two centroids, in the shape of `genes`."""
        classes = np.transpose(list_class_pairs(len(self.centroids)))
        return np.asarray(self.centroids[classes[:, :, None], self.genes].mean(axis=0))

    def compute_margins(self, logs: Float64Array) -> Float64Array:
        """Compute the sample's coordinate on each axis. A missing gene contributes 0."""
        offsets = logs.take(self.genes) - self._midpoints
        offsets[np.isnan(offsets)] = 0
        return np.asarray(np.vecdot(offsets, self.weights))

    def compute_axis_coverage(self, logs: Float64Array) -> Float64Array:
        """Compute the fraction of each axis's standardized weight that is on non-missing genes."""
        magnitudes = np.abs(self.weights) * self.scales[self.genes]
        missing = (magnitudes * np.isnan(logs[self.genes])).sum(axis=1)
        return np.asarray(1 - missing / np.maximum(magnitudes.sum(axis=1), 1e-300))


class DiscriminantFitter:
    """Fits each cross-validation fold by subtracting its held-out samples from precomputed sums.

    Args:
        logs: Samples × genes, in log2.
        labels: Each sample's class index.
    """

    def __init__(self, logs: Float64Array, labels: Int64Array) -> None:
        self._labels = labels
        self._indicators = (labels == np.arange(labels.max() + 1)[:, None]).astype(float)
        self._means = self._indicators @ logs / self._indicators.sum(axis=1, keepdims=True)
        self._residuals = logs - self._means[labels]
        self._squares = np.einsum("sg,sg->g", self._residuals, self._residuals)

    def fit_centroids(self, is_held_out: BoolArray) -> Centroids:
        """Fit the centroids on the samples not in `is_held_out`."""
        held_out, sizes = self._residuals[is_held_out], self._indicators @ ~is_held_out
        shifts = self._indicators[:, is_held_out] @ held_out / -np.maximum(sizes, 1)[:, None]
        squares = self._squares - np.einsum("sg,sg->g", held_out, held_out) - sizes @ shifts**2
        sds = np.sqrt(squares.clip(min=0) / max(sizes.sum() - np.count_nonzero(sizes), 1))
        return Centroids(self._means + shifts, sds, compute_median_sd(sds))

    def fit_fold(self, is_held_out: BoolArray) -> Discriminant:
        """Fit on the samples not in `is_held_out`. An axis of a class without any has weight 0."""
        fit, rows = self.fit_centroids(is_held_out), np.flatnonzero(~is_held_out)
        means, scales, sizes = fit.centroids, fit.scales, self._indicators @ ~is_held_out
        firsts, seconds = np.triu_indices(len(sizes), 1)
        genes = np.zeros((len(firsts), min(GENES_PER_AXIS, len(scales))), np.int64)
        effects, weights = np.zeros(genes.shape), np.zeros(genes.shape)
        pairs = np.flatnonzero((sizes[firsts] > 0) & (sizes[seconds] > 0))
        standardized = means / scales
        for pair in pairs:
            differences = standardized[seconds[pair]] - standardized[firsts[pair]]
            genes[pair], effects[pair] = _shrink_top_effects(differences)

        # The pairs share most genes, so each gene's residuals are gathered and scaled once.
        is_selected = np.bincount(genes[pairs].ravel(), minlength=len(scales)) > 0
        selected, indices = np.flatnonzero(is_selected), np.cumsum(is_selected) - 1
        shifts = means[:, selected] - self._means[:, selected]
        residuals = self._residuals.take(selected, axis=1)[rows]
        residuals -= shifts[self._labels[rows]]
        residuals = np.divide(residuals.T, scales[selected, None], order="C")
        squares = np.vecdot(residuals, residuals)
        for pair in pairs:
            top = indices[genes[pair]]
            ridge = RIDGE * squares[top].sum() / len(top) + 1e-9
            weights[pair] = _solve_fisher_direction(effects[pair], residuals[top].T, ridge)
        weights /= scales[genes]
        lengths = np.vecdot(weights, means[seconds[:, None], genes] - means[firsts[:, None], genes])
        weights /= np.where(lengths > 0, lengths, np.inf)[:, None]
        return Discriminant(means, fit.within_sds, fit.median_sd, genes, weights)


def compute_median_sd(sds: Float64Array) -> float:
    """Return the median of the positive standard deviations in `sds`, or 1 if there is none."""
    middle = len(positive_sds := sds[sds > 1e-6]) // 2
    return float(np.partition(positive_sds, middle)[middle]) if len(positive_sds) else 1.0


def _shrink_top_effects(effects: Float64Array) -> tuple[Int64Array, Float64Array]:
    """Return the indices of the `GENES_PER_AXIS` largest effects and their soft-thresholded values.

    The threshold is the largest excluded effect, so that 10 true effects outweigh 190 null ones.
    """
    magnitudes = np.abs(effects)
    if len(magnitudes) <= GENES_PER_AXIS:
        return np.arange(len(magnitudes)), effects
    subsample, rank = magnitudes[::CUTOFF_STRIDE], 2 * GENES_PER_AXIS // CUTOFF_STRIDE
    cutoff = np.partition(subsample, -rank)[-rank] if len(subsample) > rank else 0
    if len(candidates := np.flatnonzero(magnitudes >= cutoff)) <= GENES_PER_AXIS:
        candidates = np.arange(len(magnitudes))
    order = np.argpartition(magnitudes[candidates], -GENES_PER_AXIS - 1)[-GENES_PER_AXIS - 1 :]
    threshold, top = magnitudes[candidates[order[0]]], np.sort(candidates[order[1:]])
    return top, np.sign(effects[top]) * (magnitudes[top] - threshold)


def _solve_fisher_direction(
    effects: Float64Array, residuals: Float64Array, ridge: float
) -> Float64Array:
    """Solve (RᵀR + ridge × I) w = `effects` up to a factor, for residuals R of samples × genes."""
    sample_count, gene_count = residuals.shape
    if sample_count >= gene_count:
        return _solve_ridge_system(residuals.T @ residuals, ridge, effects)
    # The Woodbury identity reduces the system to samples × samples.
    dual = _solve_ridge_system(residuals @ residuals.T, ridge, residuals @ effects)
    return np.asarray(effects - residuals.T @ dual)


def _solve_ridge_system(gram: Float64Array, ridge: float, vector: Float64Array) -> Float64Array:
    """Solve (`gram` + `ridge` × I) x = `vector`, by Cholesky factorization, overwriting `gram`."""
    gram.flat[:: len(gram) + 1] += ridge
    _, solution, _ = dposv(gram.T, vector, lower=True, overwrite_a=True)
    return np.asarray(solution)
