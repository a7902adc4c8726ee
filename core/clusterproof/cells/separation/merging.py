"""Merge neighboring clusters agglomeratively, testing each pair anew as the clusters grow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from clusterproof.cells.sampling import find_nearest
from clusterproof.cells.separation.axis import PairScores
from clusterproof.cells.separation.valley import compute_valley_p_value
from clusterproof.numerics.arrays import Float64Array, Int64Array

MAX_P_VALUE = 0.05
NEIGHBOR_COUNT = 3
MIN_TEST_SIZE = 3
# A large pair is thinned until its smaller cluster has under twice this size. All items are
# thinned at one rate, since unequal rates would put a step in the density.
THINNED_SIZE = 2000

type Pair = tuple[int, int]
"""Two node indices, in ascending order."""


@dataclass(frozen=True)
class PairTest:
    scores: PairScores
    separation: float
    p_value: float


class ClusterGraph:
    """Clusters as nodes, with edges between neighbors. Merging a pair contracts its edge.

    The k input clusters are the leaves, with the indices 0 to k − 1. As in a SciPy linkage, merge
    number i creates node k + i.

    Attributes:
        leaves: For each node, the indices of its input clusters.
        sizes: For each node, its item count.
        edges: The pairs of neighbors among the nodes that have not been merged. They connect all.
        leaf_pairs: For each past or present edge, the edges between leaves that it stands for.
        merges: The merged pairs, in order.
    """

    def __init__(
        self, points: Float64Array, labels: Int64Array, max_p_value: float = MAX_P_VALUE
    ) -> None:
        """Connect each cluster to its nearest ones, and along the minimum spanning tree.

        Args:
            points: Items × features, in canonical order.
            labels: Each item's cluster index, or -1 for noise. No index may be unused.
            max_p_value: The largest p-value of a valley.
        """
        self._max_p_value = max_p_value
        self._points, self._labels = points - points.mean(axis=0), labels
        sizes = np.bincount(labels + 1)[1:]
        sums = [np.bincount(labels + 1, column)[1:] for column in self._points.T]
        centroids = np.transpose(sums) / sizes[:, None]
        self._centroids = list(centroids)
        # For each item x and its centroid c: |x − c|² − |x|². Noise takes its nearest centroid.
        home = labels.copy()
        home[labels < 0] = find_nearest(self._points[labels < 0], centroids)[0]
        products = np.einsum("if,if->i", self._points, centroids[home])
        self._home_distances = (centroids**2).sum(axis=1)[home] - 2 * products
        self._tests: dict[Pair, PairTest | None] = {}
        self.leaves = [[leaf] for leaf in range(len(sizes))]
        self.sizes: list[int] = sizes.tolist()
        self.edges = _find_neighbor_pairs(centroids)
        self.leaf_pairs = {pair: [pair] for pair in sorted(self.edges)}
        self.merges: list[Pair] = []
        self._node_by_leaf = np.arange(len(sizes))

    def test_pair(self, pair: Pair) -> PairTest | None:
        """Test a pair for a valley, or return None if a node has under `MIN_TEST_SIZE` items."""
        if pair not in self._tests:
            self._tests[pair] = self._run_test(pair)
        return self._tests[pair]

    def has_valley(self, pair: Pair) -> bool:
        return (test := self.test_pair(pair)) is not None and test.p_value <= self._max_p_value

    def is_separated(self, pair: Pair, has_evidence: Callable[[Pair], bool] | None = None) -> bool:
        """Test whether an edge has a valley, or all of the edges between leaves that it replaced.

        A union of clusters need not be convex, so one axis can miss the valleys around it.

        Args:
            pair: A past or present edge.
            has_evidence: Accepts a pair of leaves that has no valley, on other grounds.
        """
        # A single item is evidence neither for nor against a separation.
        leaf_pairs = [p for p in self.leaf_pairs[pair] if min(self.sizes[leaf] for leaf in p) > 1]
        results = (self.has_valley(p) or bool(has_evidence and has_evidence(p)) for p in leaf_pairs)
        return self.has_valley(pair) or (bool(leaf_pairs) and all(results))

    def merge_pairs(self, should_merge: Callable[[Pair], bool]) -> None:
        """Merge the edge of lowest Ward cost that `should_merge` accepts, until there is none.

        `should_merge` is called at most once for each pair.
        """
        costs = {pair: self._compute_ward_cost(pair) for pair in sorted(self.edges)}
        while costs:
            del costs[pair := min(costs, key=costs.__getitem__)]
            if should_merge(pair):
                new_edges = self._contract_edge(pair)
                costs = {edge: cost for edge, cost in costs.items() if edge in self.edges}
                costs |= {edge: self._compute_ward_cost(edge) for edge in new_edges}

    def get_roots(self) -> list[int]:
        """Return the nodes that have not been merged, ordered by their first leaf."""
        return list(dict.fromkeys(self._node_by_leaf.tolist()))

    def compute_root_indices(self) -> Int64Array:
        """Return the index in `get_roots()` of each input cluster's root."""
        index_by_root = {root: index for index, root in enumerate(self.get_roots())}
        return np.array([index_by_root[root] for root in self._node_by_leaf.tolist()])

    def _run_test(self, pair: Pair) -> PairTest | None:
        min_size = min(self.sizes[node] for node in pair)
        if min_size < MIN_TEST_SIZE:
            return None
        rows = slice(None, None, max(min_size // THINNED_SIZE, 1))
        points, labels = self._points[rows], self._labels[rows]
        sides = np.zeros(len(self._node_by_leaf) + 1, np.int8)  # The last entry is for noise.
        sides[self.leaves[pair[0]]], sides[self.leaves[pair[1]]] = 1, 2
        is_a, is_b = sides[labels] == np.array([[1], [2]])
        # Omitting the items of other clusters that lie between the two would create a valley.
        distances = _compute_segment_distances(points, *(self._centroids[node] for node in pair))
        is_between = (distances < self._home_distances[rows]) & ~is_a & ~is_b
        scores = PairScores.from_points(points[is_a], points[is_b], points[is_between])
        return PairTest(scores, scores.compute_separation(), compute_valley_p_value(scores))

    def _compute_ward_cost(self, pair: Pair) -> float:
        a, b = pair
        difference = self._centroids[a] - self._centroids[b]
        return float(difference @ difference) / (1 / self.sizes[a] + 1 / self.sizes[b])

    def _contract_edge(self, pair: Pair) -> list[Pair]:
        """Replace the nodes of `pair` by their union, and return its edges."""
        (a, b), node = pair, len(self.leaves)
        weights = [self.sizes[a], self.sizes[b]]
        self._centroids.append(np.average([self._centroids[a], self._centroids[b]], 0, weights))
        self.sizes.append(sum(weights))
        self.leaves.append(self.leaves[a] + self.leaves[b])
        self._node_by_leaf[self.leaves[node]] = node
        self.merges.append(pair)
        removed = {edge for edge in self.edges if a in edge or b in edge}
        neighbors = {end for edge in removed for end in edge} - {a, b}
        new_edges = [(neighbor, node) for neighbor in sorted(neighbors)]
        for edge in new_edges:
            parts = ((min(edge[0], end), max(edge[0], end)) for end in pair)
            self.leaf_pairs[edge] = [p for part in parts for p in self.leaf_pairs.get(part, [])]
        self.edges = self.edges - removed | set(new_edges)
        return new_edges


def merge_clusters(
    points: Float64Array, labels: Int64Array, max_p_value: float = MAX_P_VALUE
) -> Int64Array:
    """Merge neighboring clusters until every remaining pair is separated by a valley.

    A cluster of under `MIN_TEST_SIZE` items cannot be tested, and joins a neighbor.

    Args:
        points: Items × features, in canonical order.
        labels: Each item's cluster index, or -1 for noise. No index may be unused.
        max_p_value: The largest p-value of a valley.

    Returns:
        Each item's merged cluster index, in the order of the lowest input index; -1 for noise.
    """
    graph = ClusterGraph(points, labels, max_p_value)
    graph.merge_pairs(lambda pair: not graph.is_separated(pair))
    return np.append(graph.compute_root_indices(), -1)[labels]


def _compute_segment_distances(
    points: Float64Array, start: Float64Array, end: Float64Array
) -> Float64Array:
    """Compute |x − s|² − |x|² for each point x, where s is its nearest point on the segment."""
    direction = end - start
    squared_length = direction @ direction
    products = (points @ np.transpose([start, direction])).T
    offsets = products[1] - start @ direction
    positions = np.clip(offsets / (squared_length or 1), 0, 1)
    to_start = start @ start - 2 * products[0]
    return np.asarray(to_start + positions * (positions * squared_length - 2 * offsets))


def _find_neighbor_pairs(centroids: Float64Array) -> set[Pair]:
    """Return the minimum spanning tree, and the nearest pairs that have no centroid between them.

    A centroid is between two others if it is inside the sphere that they span (a Gabriel graph).
    """
    distances = cdist(centroids, centroids, "sqeuclidean")
    # SciPy reads a weight near 0 as a missing edge. The tree depends only on the weights' order.
    rows, columns = minimum_spanning_tree(1 + distances / (distances.max() or 1)).nonzero()
    pairs = list(zip(rows.tolist(), columns.tolist(), strict=True))
    for a, nearest in enumerate(np.argsort(distances, kind="stable")[:, : NEIGHBOR_COUNT + 1]):
        pairs += [
            (a, b)
            for b in nearest.tolist()
            if a != b and (distances[a] + distances[b]).min() >= distances[a, b]
        ]
    return {(min(pair), max(pair)) for pair in pairs}
