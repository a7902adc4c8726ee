"""The discriminant agrees with its definition, computed without shortcuts."""

from itertools import combinations

import numpy as np
import pytest

from clusterproof.prediction.discriminant import GENES_PER_AXIS, RIDGE, DiscriminantFitter


@pytest.mark.parametrize("boosted_stride", [10, 7])  # At 10, the subsample's cutoff is too high.
def test_fold_equals_a_direct_fit_of_each_pair(boosted_stride):
    random, labels = np.random.default_rng(0), np.arange(24) % 4
    effects = random.normal(size=(4, 3000))
    effects[:, ::boosted_stride] *= 20
    logs, is_held_out = random.normal(size=(24, 3000)) + effects[labels], np.arange(24) < 3
    model = DiscriminantFitter(logs, labels).fit_fold(is_held_out)

    values, labels = logs[~is_held_out], labels[~is_held_out]
    means = np.array([values[labels == label].mean(axis=0) for label in range(4)])
    sds = (values - means[labels]).std(axis=0, ddof=4)
    scales = sds + np.sort(sds)[len(sds) // 2]
    for pair, (a, b) in enumerate(combinations(range(4), 2)):
        effect = (means[b] - means[a]) / scales
        order = np.argsort(-np.abs(effect))
        genes = np.sort(order[:GENES_PER_AXIS])
        shrunk = effect[genes] - np.sign(effect[genes]) * abs(effect[order[GENES_PER_AXIS]])
        residuals = ((values - means[labels]) / scales)[:, genes]
        gram = residuals.T @ residuals
        gram += RIDGE * np.diag(gram).mean() * np.eye(len(genes))
        axis = np.linalg.solve(gram, shrunk) / scales[genes]
        np.testing.assert_array_equal(model.genes[pair], genes)
        expected = axis / (axis @ (means[b] - means[a])[genes])
        np.testing.assert_allclose(model.weights[pair], expected, rtol=1e-6, atol=1e-12)
    for sample in logs[is_held_out]:
        squared = (((sample - means) / scales) ** 2).sum(axis=1).min() / ((sds / scales) ** 2).sum()
        assert model.compute_distance(sample) == pytest.approx(np.sqrt(squared))
