"""The rule distance: correct any batch shift, and match the clusters that lie near."""

import numpy as np

from clusterproof.cells.items import Clusters
from clusterproof.comparison.matching.anchors import describe_correction
from clusterproof.comparison.matching.distance.batch_correction import (
    estimate_residual_distance,
    fit_batch_correction,
)
from clusterproof.comparison.matching.distance.geometry import compute_geometries
from clusterproof.comparison.matching.distance.similarity import (
    DistanceMatcher,
    compute_pair_similarities,
)
from clusterproof.comparison.matching.result import Matching
from clusterproof.comparison.options import ComparisonOptions
from clusterproof.numerics.arrays import Float64Array


def match_by_distance(
    points: list[Float64Array],
    clusters: list[Clusters],
    options: ComparisonOptions,
    is_standardized: bool,
) -> tuple[Matching, list[tuple[Float64Array, float]] | None]:
    """Match the clusters of two datasets by the distances between their centroids.

    Args:
        points: Each dataset's items × components, in a common space.
        clusters: Each dataset's clusters, in the order of `points`.
        options: Under the rule score, only the similarities are computed.
        is_standardized: Whether each dataset was standardized separately.

    Returns:
        The matching, and `EmbeddedPair.corrections` if a batch effect was corrected.
    """
    a, b = compute_geometries(points, [partition.labels for partition in clusters])
    if options.rule == "score":
        return Matching.from_groups("score", compute_pair_similarities(a, b, 0), [], None), None
    summary, transforms, residual = None, None, 0.0
    # Standardization removes the shift, but not the remainder of a batch effect.
    if options.batch_correction and (fit := fit_batch_correction(a, b, is_standardized)):
        shift = fit.origin_b - fit.origin_a
        distances = np.concatenate([a.neighbor_distances, b.neighbor_distances])
        summary = describe_correction(fit.anchors, shift, fit.scale, distances, clusters)
        transforms = [fit.get_transform(0), fit.get_transform(1)]
        a, b = a.apply_transform(*transforms[0]), b.apply_transform(*transforms[1])
        residual = estimate_residual_distance(a, b, fit.anchors)
    groups = DistanceMatcher(a, b, residual).find_groups(options.min_similarity)
    similarities = compute_pair_similarities(a, b, residual)
    return Matching.from_groups("distance", similarities, groups, summary), transforms
