"""Decompose a prediction into the contributions of single genes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.prediction.discriminant import list_class_pairs
from clusterproof.prediction.predictor import Predictor
from clusterproof.prediction.regressor import Regressor

# More supporting genes are listed where that many do not outweigh the opposing ones.
MIN_SUPPORTING_GENES, MAX_SUPPORTING_GENES, MAX_OPPOSING_GENES = 10, 40, 3


def get_axes(predictor: Predictor | Regressor) -> tuple[Int64Array, Float64Array]:
    """Return the gene indices and the weights of `predictor`, as pairs of classes × genes."""
    model = predictor.function if isinstance(predictor, Regressor) else predictor.discriminant
    return np.atleast_2d(model.genes), np.atleast_2d(model.weights)


@dataclass(frozen=True)
class DecidingGenes:
    """The genes that contribute most to one sample's coordinate between two classes.

    Those that support the sign of the coordinate come first, and then those that oppose it.
    """

    genes: Int64Array
    logs: Float64Array
    """The sample's log2 value of each of `genes`."""
    shares: Float64Array
    """Each contribution over the sum of all absolute ones; positive toward the second class."""

    @classmethod
    def from_sample(
        cls, predictor: Predictor | Regressor, logs: Float64Array, pair: tuple[int, int]
    ) -> Self:
        """Decompose the coordinate of `logs` (NaN if missing) between the class indices `pair`."""
        axis = list_class_pairs(len(predictor.classes)).index(pair)
        genes, weights = (array[axis] for array in get_axes(predictor))
        first, second = predictor.class_centroids.centroids[np.ix_(pair, genes)]
        contributions = np.nan_to_num((logs[genes] - (first + second) / 2) * weights)
        # A weight against the gene's own change only cancels noise that it shares with other genes.
        # Such a gene contributes to the class that its value is farther from, so it is not listed.
        support = contributions * np.sign(contributions.sum()) * (weights * (second - first) > 0)
        order = np.argsort(-support, kind="stable")
        supporting = order[support[order] > 0][:MAX_SUPPORTING_GENES]
        opposing = order[support[order] < 0][::-1][: min(MAX_OPPOSING_GENES, len(supporting) // 2)]
        count = np.searchsorted(support[supporting].cumsum(), -support[opposing].sum()) + 1
        top = np.append(supporting[: max(int(count), MIN_SUPPORTING_GENES)], opposing)
        return cls(genes[top], logs[genes[top]], contributions[top] / np.abs(contributions).sum())
