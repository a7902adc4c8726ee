"""Build the tables of a classifier's leading genes and leading gene sets."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterproof.classification.classifier import Classifier
from clusterproof.classification.deciding_genes import get_axes
from clusterproof.numerics.arrays import Float64Array
from clusterproof.prediction.discriminant import list_class_pairs
from clusterproof.prediction.predictor import remove_offset

GENES_PER_PAIR, MAX_GENES_WITH_VALUES = 20, 60


def build_gene_tables(
    classifier: Classifier, sample_names: list[str], logs: Float64Array
) -> dict[str, pa.Table]:
    """Tabulate, for each pair of classes, the genes that contribute most to their separation.

    Args:
        classifier: The trained classifier.
        sample_names: The training samples.
        logs: Their log2 values, as samples × the classifier's genes.

    Returns:
        `leading_genes`, and `leading_values` with each sample's values of the first of them.
    """
    predictor = classifier.predictor
    classes, centroids = pa.array(predictor.classes), predictor.class_centroids.centroids
    genes, weights = get_axes(predictor)
    first, second = np.transpose(list_class_pairs(len(classes)))[:, :, None]
    changes = centroids[second, genes] - centroids[first, genes]
    # Some contributions are negative, so shares of their signed sum could exceed 1.
    contributions = changes * weights
    shares = contributions / np.abs(contributions).sum(axis=1, keepdims=True).clip(min=1e-300)
    top = np.argsort(-shares, axis=1, kind="stable")[:, :GENES_PER_PAIR]

    def select_top(column: NDArray[Any]) -> NDArray[Any]:
        return np.take_along_axis(np.broadcast_to(column, changes.shape), top, 1).ravel()

    gene_columns = {
        **classifier.build_gene_columns(select_top(genes)),
        "reference": classes.take(select_top(first)),
        "test": classes.take(select_top(second)),
        "log2_change": select_top(changes).round(4),
        "share": select_top(shares).round(4),
        "higher_in": classes.take(
            np.where(select_top(changes) > 0, select_top(second), select_top(first))
        ),
    }
    genes_by_rank = np.take_along_axis(genes, top, 1).T.ravel()
    leaders = np.array(list(dict.fromkeys(genes_by_rank))[:MAX_GENES_WITH_VALUES])
    values = [remove_offset(sample, predictor.gene_means)[leaders] for sample in logs]
    value_columns = {
        "gene": classifier.genes.take(leaders.repeat(len(logs))),
        "sample": sample_names * len(leaders),
        "log2_value": np.transpose(values).ravel().round(4),
    }
    return {"leading_genes": pa.table(gene_columns), "leading_values": pa.table(value_columns)}


def build_sets_table(classifier: Classifier) -> pa.Table:
    """List the leading sets, each with its genes' mean log2 change in its class versus the rest."""
    sets, classes = classifier.sets, classifier.predictor.classes
    centroids = classifier.predictor.class_centroids.centroids
    # With two classes the change is reported for the second, like a test class's fold change.
    labels = np.maximum(sets.class_indices, len(classes) == 2)
    # This equals each centroid minus the mean of the remaining centroids.
    changes = (centroids - centroids.mean(axis=0)) * len(classes) / (len(classes) - 1)
    members = sets.memberships.split_by_set()
    means = [changes[label, genes].mean() for label, genes in zip(labels, members, strict=True)]
    columns = {
        "gene_set": pa.array(sets.names, pa.string()),
        "description": pa.array(sets.descriptions, pa.string()),
        "class": pa.array(classes).take(labels),
        "genes": sets.memberships.sizes,
        "mean_change": np.round(means, 4),
    }
    return pa.table(columns)
