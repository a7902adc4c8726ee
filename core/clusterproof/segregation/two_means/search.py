"""A locally optimal 2-means split of many samples, by Hartigan's method with multiple starts."""

from typing import NamedTuple

import numpy as np

from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array, UInt64Array
from clusterproof.numerics.compiled import compile_helper, compile_kernel, compile_sum_helper
from clusterproof.segregation.two_means.objective import TIE_FACTOR, compute_weights

MIN_STARTS, MAX_STARTS = 8, 64
# The budget for a set's starts × genes × samples, with the sample count capped. A large set needs
# few starts: its split is either well separated or one of many near-optimal ones.
WORK_BUDGET, SAMPLE_COUNT_CAP = 1_500_000, 1000
# The search stops once this many starts have converged to the best split.
CONVERGED_STARTS = 16
# With more samples per gene than this, the Gram matrix does not make a start faster.
MAX_SAMPLES_PER_GENE = 8
# The Gram matrix costs about one start per this many samples. It is computed only after the starts
# have cost as much, since a well-separated split converges before that.
SAMPLES_PER_START = 60
# A pass tries only the samples whose move would lose less than this fraction of the squared
# distance between the centroids.
BOUNDARY_FRACTION = 0.2
# One matrix product computes the initial cluster sums of this many starts.
BATCH_SIZE = 16
# The size of the hash table of visited splits, which is a power of two.
TABLE_SIZE = 1024


class SampleSpace(NamedTuple):
    """A linear representation of the samples: the row of a sum is the sum of the rows."""

    rows: Float64Array
    """Samples × genes or, if `is_gram`, the samples' Gram matrix."""
    columns: Float64Array
    """A contiguous transpose of `rows`, for loops over the samples."""
    is_gram: bool
    norms: Float64Array
    """Each sample's squared Euclidean norm."""


class Workspace(NamedTuple):
    """The constants and buffers that all sets share."""

    weights: Float64Array
    """The result of `compute_weights`."""
    draws: Float64Array
    """Starts × 2 uniform random numbers."""
    keys: Int64Array
    """A random integer for each sample. A split's hash is the difference of its clusters' sums."""
    visited: Int64Array
    """A direct-mapped table of the splits that passes began with: the hash, and the start."""
    objectives: Float64Array
    """The final objective of each start."""
    labels: Float64Array
    """`BATCH_SIZE` × samples; 1 in cluster 1, and otherwise 0."""
    products: Float64Array
    candidates: UInt64Array
    norms: Float64Array
    farthest: Int64Array


def search_splits(z: Float64Array, offsets: Int64Array, genes: Int64Array) -> BoolArray:
    """Return the best split that each set's starts find, as sets × samples."""
    # The seed is fixed, so that the split depends only on the values and not on the job's seed.
    random, sample_count = np.random.default_rng(0), z.shape[1]
    workspace = Workspace(
        weights=compute_weights(sample_count),
        draws=random.random((MAX_STARTS, 2)),
        keys=np.asarray(random.integers(2**63, size=sample_count)),
        visited=np.empty((TABLE_SIZE, 2), np.int64),
        objectives=np.empty(MAX_STARTS),
        labels=np.zeros((BATCH_SIZE, sample_count)),
        products=np.empty(sample_count),
        candidates=np.empty(sample_count, np.uint64),
        norms=np.empty(sample_count),
        farthest=np.empty(MAX_STARTS // 4, np.int64),
    )
    splits = np.zeros((len(offsets) - 1, sample_count), np.bool_)
    _search_sets(z, offsets, genes, workspace, splits)
    return splits


@compile_kernel
def _search_sets(
    z: Float64Array, offsets: Int64Array, genes: Int64Array, workspace: Workspace, splits: BoolArray
) -> None:
    sample_count, labels = z.shape[1], workspace.labels
    norms, farthest = workspace.norms, workspace.farthest
    for row in range(len(splits)):
        members = genes[offsets[row] : offsets[row + 1]]
        rows = np.empty((sample_count, len(members)))
        space = SampleSpace(rows, np.empty((len(members), sample_count)), False, norms)
        _fill_space(z, members, space)
        is_wide = sample_count <= MAX_SAMPLES_PER_GENE * len(members)
        start_budget = WORK_BUDGET // (min(sample_count, SAMPLE_COUNT_CAP) * len(members))
        start_count = min(max(start_budget, MIN_STARTS), MAX_STARTS)
        _find_farthest(norms, farthest)
        for slot in range(TABLE_SIZE):
            workspace.visited[slot, 0] = -1
        best_objective, converged_count, first = 0.0, 0, 0
        while first < start_count and converged_count < CONVERGED_STARTS:
            stop = min(first + BATCH_SIZE, start_count)
            if is_wide and not space.is_gram and stop > sample_count // SAMPLES_PER_START:
                gram = np.dot(space.rows, space.columns)
                space = SampleSpace(gram, gram, is_wide, norms)
            for start in range(first, stop):
                _initialize_labels(space, workspace, start, farthest[start // 4])
            sums = np.dot(labels[: stop - first], space.rows)
            for start in range(first, stop):
                objective = _run_hartigan(space, workspace, start, sums[start - first])
                workspace.objectives[start] = objective
                if objective > best_objective * TIE_FACTOR:
                    best_objective, converged_count = objective, 0
                    for sample in range(sample_count):
                        splits[row, sample] = labels[start - first, sample]
                converged_count += objective * TIE_FACTOR >= best_objective
                if converged_count == CONVERGED_STARTS:
                    break
            first = stop


@compile_helper
def _fill_space(z: Float64Array, genes: Int64Array, space: SampleSpace) -> None:
    """Copy the rows `genes` of `z` to `space`, and compute the norms."""
    rows, columns, _, norms = space
    for sample in range(len(norms)):
        norms[sample] = 0
    for column in range(len(genes)):
        gene = genes[column]
        for sample in range(len(norms)):
            columns[column, sample] = z[gene, sample]
            norms[sample] += z[gene, sample] ** 2
    for sample in range(len(norms)):
        for column in range(len(genes)):
            rows[sample, column] = columns[column, sample]


@compile_helper
def _find_farthest(norms: Float64Array, farthest: Int64Array) -> None:
    """Fill `farthest` with the samples of largest norm, in descending order, by insertion sort."""
    for sample in range(len(norms)):
        rank = min(sample, len(farthest))
        while rank > 0 and norms[sample] > norms[farthest[rank - 1]]:
            if rank < len(farthest):
                farthest[rank] = farthest[rank - 1]
            rank -= 1
        if rank < len(farthest):
            farthest[rank] = sample


@compile_sum_helper
def _compute_products(space: SampleSpace, vector: Float64Array, products: Float64Array) -> None:
    """Write each sample's inner product with `vector`, a linear combination of `space.rows`."""
    if space.is_gram:
        for sample in range(len(products)):
            products[sample] = vector[sample]
        return
    columns, unrolled_count = space.columns, len(vector) // 4 * 4
    for sample in range(len(products)):
        products[sample] = 0
    for start in range(0, unrolled_count, 4):
        a, b, c, d = vector[start], vector[start + 1], vector[start + 2], vector[start + 3]
        for sample in range(len(products)):
            products[sample] += (
                a * columns[start, sample]
                + b * columns[start + 1, sample]
                + c * columns[start + 2, sample]
                + d * columns[start + 3, sample]
            )
    for column in range(unrolled_count, len(vector)):
        factor = vector[column]
        for sample in range(len(products)):
            products[sample] += factor * columns[column, sample]


@compile_sum_helper
def _initialize_labels(space: SampleSpace, workspace: Workspace, start: int, pivot: int) -> None:
    """Write the initial split of `start` to its row of `workspace.labels`.

    An even start bisects two samples that are drawn as in k-means++, and finds balanced splits.
    An odd start splits along the distant sample `pivot`, and finds outliers.
    """
    norms, products, labels = space.norms, workspace.products, workspace.labels[start % BATCH_SIZE]
    if start % 2:
        threshold = norms[pivot] / 2 if start % 4 == 1 else 0.0
        _compute_products(space, space.rows[pivot], products)
        for sample in range(len(norms)):
            labels[sample] = products[sample] > threshold
        return
    first, second, total = int(workspace.draws[start, 0] * len(norms)), 0, 0.0
    _compute_products(space, space.rows[first], products)
    for sample in range(len(norms)):
        total += norms[sample]
    remaining = workspace.draws[start, 1] * (total + len(norms) * norms[first])
    for second in range(len(norms)):
        remaining -= norms[first] + norms[second] - 2 * products[second]
        if remaining < 0:
            break
    _compute_products(space, space.rows[second], labels)
    threshold = (norms[second] - norms[first]) / 2
    for sample in range(len(norms)):
        labels[sample] = labels[sample] - products[sample] > threshold


@compile_sum_helper
def _run_hartigan(
    space: SampleSpace, workspace: Workspace, start: int, cluster_sum: Float64Array
) -> float:
    """Move single samples between the clusters until no move improves the objective; return it.

    The labels of `start`, and `cluster_sum`, the sum of cluster 1's rows, are updated in place. At
    a split that an earlier start has visited, the search stops and returns that start's result.
    """
    rows, _, is_gram, norms = space
    weights, _, keys, visited, objectives, batch_labels, scratch, candidates, _, _ = workspace
    labels, (sample_count, width) = batch_labels[start % BATCH_SIZE], rows.shape
    size, signed_hash, q = 0, 0, 0.0
    for sample in range(sample_count):
        size += labels[sample] > 0
        signed_hash += keys[sample] if labels[sample] > 0 else -keys[sample]
    factors = labels if is_gram else cluster_sum
    for column in range(width):
        q += cluster_sum[column] * factors[column]
    objective: float = max(q * weights[size], 0.0)
    previous_objective = -1.0
    while objective > previous_objective:
        split_hash = abs(signed_hash)  # Swapping the clusters gives the same split.
        slot = split_hash >> 8 & TABLE_SIZE - 1
        if visited[slot, 0] == split_hash:
            return float(objectives[visited[slot, 1]])
        visited[slot, 0], visited[slot, 1] = split_hash, start

        previous_objective, improving_count = objective, 0
        _compute_products(space, cluster_sum, scratch)
        w_remove, w_add = weights[max(size - 1, 0)], weights[min(size + 1, sample_count)]
        for sample in range(sample_count):  # Compute the objective after each sample's move.
            new_q = q + (2 - 4 * labels[sample]) * scratch[sample] + norms[sample]
            scratch[sample] = new_q * (w_remove if labels[sample] > 0 else w_add)
            improving_count += scratch[sample] > objective * TIE_FACTOR
        if improving_count == 0:
            break
        cutoff, candidate_count = objective * (1 - BOUNDARY_FRACTION * weights[size]), np.uint64(0)
        for sample in range(sample_count):
            candidates[candidate_count] = sample
            candidate_count += np.uint64(scratch[sample] > cutoff)
        for index in range(candidate_count):
            candidate = candidates[index]
            product = cluster_sum[candidate] if is_gram else 0.0
            for column in range(0 if is_gram else width):
                product += cluster_sum[column] * rows[candidate, column]
            sign = 1 - 2 * (labels[candidate] > 0)
            new_q = q + 2 * sign * product + norms[candidate]
            if new_q * weights[size + sign] > objective * TIE_FACTOR:
                labels[candidate] += sign
                q, size, signed_hash = new_q, size + sign, signed_hash + 2 * sign * keys[candidate]
                objective = q * weights[size]
                for column in range(width):
                    cluster_sum[column] += sign * rows[candidate, column]
    return objective
