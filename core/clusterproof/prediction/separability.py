"""Test whether expression depends on the labels. If not, a prediction would only fit noise."""

import numpy as np
from scipy.linalg import null_space
from scipy.special import stdtr

from clusterproof.numerics.arrays import Float64Array, Int64Array

ROTATION_COUNT, VARIABLE_GENE_COUNT = 500, 2000
# The rotation test runs only up to this many degrees of freedom. In larger designs the test of the
# margins has enough power, and outliers bias the rotation test.
MAX_ROTATION_DIMENSIONS = 30
# The folds' training sets overlap, so the t test of held-out margins is anti-conservative. Alone,
# it must reach STRICT_MARGIN_P for two classes to count as separable. LENIENT_MARGIN_P suffices if
# the rotation test reaches ROTATION_P, or if another pair of classes is separable.
STRICT_MARGIN_P, LENIENT_MARGIN_P, ROTATION_P = 0.002, 0.2, 0.025


class LabelDesign:
    """Two classes or a continuous trait, in the residual space of the blocks and the covariates.

    Args:
        labels: Each sample's value of the trait; for two classes, 0 or 1.
        blocks: Each sample's block index. Without blocks, each sample has its own.
        covariates: Each covariate's design matrix, as samples × terms.
    """

    def __init__(
        self, labels: Float64Array, blocks: Int64Array, covariates: list[Float64Array]
    ) -> None:
        indicators = blocks == np.unique(blocks)[:, None]
        nuisance = np.column_stack([np.ones(len(blocks)), *covariates])
        is_crossed = (indicators & (labels != labels[indicators.argmax(axis=1), None])).any(axis=1)
        if indicators[is_crossed].sum() >= len(blocks) / 2:
            self._basis = null_space(np.vstack([nuisance.T, indicators]), rcond=1e-9)
        else:  # Samples of one block and label are pseudoreplicates, so they are averaged.
            # Complex keys identify the pairs faster than `np.unique` along an axis does.
            indices = np.unique(labels + 1j * blocks, return_inverse=True)[1]
            strata = indices == np.arange(indices.max() + 1)[:, None]
            averaging = strata / strata.sum(axis=1, keepdims=True)
            self._basis = averaging.T @ null_space((averaging @ nuisance).T, rcond=1e-9)
        contrast = labels @ self._basis
        self._contrast_norm = float(np.linalg.norm(contrast))
        self._contrast = contrast / max(self._contrast_norm, 1e-300)

    def is_separable(self, margin_p_value: float, logs: Float64Array, test_count: int) -> bool:
        """Combine the two tests, with a Bonferroni correction for `test_count` pairs of classes."""
        return margin_p_value * test_count <= STRICT_MARGIN_P or (
            margin_p_value <= LENIENT_MARGIN_P
            and self.compute_rotation_p_value(logs) * test_count <= ROTATION_P
        )

    def compute_margin_p_value(self, margins: Float64Array) -> float:
        """Test by a one-sided t test that the held-out `margins` increase with the labels."""
        residuals, degrees_of_freedom = margins @ self._basis, len(self._contrast) - 1
        norm = float(np.linalg.norm(residuals))
        if degrees_of_freedom < 1 or min(self._contrast_norm, norm) < 1e-9:
            return 1
        r = float(np.clip(residuals @ self._contrast / norm, -1 + 1e-12, 1 - 1e-12))
        return float(stdtr(degrees_of_freedom, -r * np.sqrt(degrees_of_freedom / (1 - r * r))))

    def compute_rotation_p_value(self, logs: Float64Array) -> float:
        """Test for differential expression by a rotation test (Langsrud 2005).

        The statistic is the sum of the genes' moderated t⁴, so a few genes can dominate it. With
        three samples per class it has far more power than the test of the margins.

        Args:
            logs: Samples × genes, in log2.

        Returns:
            The p-value; 1 if the design has more than `MAX_ROTATION_DIMENSIONS`.
        """
        if (dimensions := len(self._contrast)) > MAX_ROTATION_DIMENSIONS:
            return 1
        residuals = logs.T @ self._basis
        totals = np.einsum("gm,gm->g", residuals, residuals)
        order = np.argpartition(-totals, min(VARIABLE_GENE_COUNT, len(totals) - 1))
        genes = order[:VARIABLE_GENE_COUNT]
        median_sd = np.sqrt(np.median(totals[totals > 1e-12]) / dimensions)
        draws = np.random.default_rng(0).normal(size=(dimensions, ROTATION_COUNT))
        directions = np.column_stack([self._contrast, draws / np.linalg.norm(draws, axis=0)])
        squared_effects = (residuals[genes] @ directions) ** 2
        sds = np.sqrt((totals[genes, None] - squared_effects).clip(min=0) / (dimensions - 1))
        statistics = ((squared_effects / (sds + median_sd) ** 2) ** 2).sum(axis=0)
        return float((statistics >= statistics[0]).mean())
