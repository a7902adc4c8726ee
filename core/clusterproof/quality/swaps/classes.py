"""Search for a wrong class label, or for two exchanged ones.

In a small design a swap ruins any classifier that is trained on the labels. So the labelings that
differ from the sheet in one or two samples are scored, and the best is then cross-validated.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from clusterproof.inputs.tabular.missing_values import find_placeholders
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.numerics.medians import MAD_SCALE
from clusterproof.quality.cohort import Design
from clusterproof.quality.swaps.two_class_model import TwoClassModel

# With fewer samples in two classes, different swaps give the same partition.
MIN_SAMPLE_COUNT = 6
MAX_CLASS_PAIRS, CANDIDATES_PER_CLASS = 3, 4
# A labeling's gain is n log(its score / the sheet's score), since one of n labels changes a score
# by a factor of about 1 + c / n. Each changed label costs LABEL_PENALTY.
MIN_GAIN, LABEL_PENALTY = 3.5, 1
# The corrected classes must differ in this fraction of the genes, and this many genes.
MIN_GENE_FRACTION, MIN_GENE_COUNT = 0.01, 10
# They must be this many standard deviations apart when held out, times 1 − 2 / n for n samples.
MIN_SEPARATION = 2.5
# Among more samples than this, some resemble another class by chance. Each changed label must then
# multiply the score by MIN_SCORE_RATIO, or be extreme for its class at a family-wise MAX_P_VALUE.
MAX_SMALL_DESIGN_SIZE, MIN_SCORE_RATIO, MAX_P_VALUE = 12, 1.75, 0.02
# Any further sample is reported at this displacement, and this many robust standard deviations.
MIN_DISPLACEMENT, MIN_DISPLACEMENT_Z = 0.75, 5


@dataclass(frozen=True)
class ClassSwap:
    """A proposed correction of the labels of two classes, with its evidence."""

    classes: tuple[str, str]
    corrections: dict[int, str]
    """The proposed class, by index of the fitted sample."""
    gain: float
    genes_as_labeled: int
    genes_without: int
    genes_relabeled: int
    """The differential genes with the sheet's labels, without the samples, and as corrected."""


def compute_min_gene_count(gene_count: int) -> float:
    """Return how many of `gene_count` genes must support a correction."""
    return max(MIN_GENE_FRACTION * gene_count, MIN_GENE_COUNT)


def find_class_swaps(values: Float64Array, gram: Float64Array, design: Design) -> list[ClassSwap]:
    """Search the pairs of classes between which a sample is most likely to be mislabeled.

    Args:
        values: Centered log expression, fitted samples × genes.
        gram: `values @ values.T`.
        design: The samples' annotations.
    """
    if design.classes is None or design.classes.numbers is not None:
        return []
    labels, swaps = np.array(design.classes.labels), []
    placeholders = find_placeholders(design.classes.labels)
    pairs = [pair for pair in _rank_class_pairs(gram, labels) if placeholders.isdisjoint(pair)]
    for pair in pairs[:MAX_CLASS_PAIRS]:
        rows = np.flatnonzero(np.isin(labels, pair))
        if swap := _search_pair(values, design, rows, labels[rows] == pair[1], pair):
            swaps.append(swap)
            labels[list(swap.corrections)] = list(swap.corrections.values())
    return swaps


def _rank_class_pairs(gram: Float64Array, labels: NDArray[np.str_]) -> list[tuple[str, str]]:
    """Sort the pairs of classes by how much nearer a sample of one is to the other's centroid."""
    names, index, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    is_own = index[:, None] == np.arange(len(names))
    products = gram @ (weights := is_own / sizes)
    squares = gram.diagonal()[:, None] - 2 * products + (weights * products).sum(axis=0)
    # The factor removes the sample from its own centroid.
    own = squares[is_own] * (sizes / (sizes - 1).clip(min=1))[index] ** 2
    ratios = np.zeros((len(names), len(names)))
    np.maximum.at(ratios, index, own[:, None] / squares.clip(min=1e-12))
    is_testable = np.triu(sizes + sizes[:, None] >= MIN_SAMPLE_COUNT, 1)
    first, second = np.nonzero(is_testable & (np.minimum.outer(sizes, sizes) > 1))
    order = np.argsort(-np.maximum(ratios, ratios.T)[first, second], kind="stable")
    return list(zip(names[first[order]].tolist(), names[second[order]].tolist(), strict=True))


def _search_pair(
    values: Float64Array, design: Design, rows: Int64Array, labels: BoolArray, pair: tuple[str, str]
) -> ClassSwap | None:
    """Search the samples `rows`, of which those with a true `labels` have the class `pair[1]`."""
    values, terms = values[rows], design.covariate_terms[rows]
    models = [TwoClassModel.from_values(values, terms)]
    if design.blocks and _has_mixed_blocks(np.array(design.blocks.labels)[rows], labels):
        # Both models are scored, because blocks alone cannot show which sample of a pair is wrong.
        terms = np.hstack([terms, design.blocks.terms[rows]])
        models.append(TwoClassModel.from_values(values, terms))
    if (model := models[-1]).residual_df < 2:
        return None

    changes = _list_candidates(model.compute_displacements(labels), labels)
    log_scores = np.log(sum(each.score_labelings(labels ^ changes) for each in models))
    effective_count = 4 * labels.sum() * (~labels).sum() / len(labels)
    gains = effective_count * (log_scores - log_scores[0])
    best = (gains - LABEL_PENALTY * changes.sum(axis=1)).argmax()
    if gains[best] < MIN_GAIN:
        return None

    displacements = model.compute_displacements(labels ^ changes[best])
    ratio = np.exp((log_scores[best] - log_scores[0]) / changes[best].sum())
    if not _is_confirmed(displacements, changes[best], ratio, len(design.names)):
        return None
    observed = displacements[~np.isnan(displacements)]
    deviation = MAD_SCALE * np.median(abs(observed - (median := np.median(observed))))
    threshold = max(MIN_DISPLACEMENT, median + MIN_DISPLACEMENT_Z * deviation)
    is_changed = changes[best] | (displacements >= threshold)
    gene_count = model.count_differential_genes(labels ^ is_changed)
    if gene_count < compute_min_gene_count(values.shape[1]):
        return None
    reduced = TwoClassModel.from_values(values[~is_changed], terms[~is_changed])
    return ClassSwap(
        pair,
        {int(rows[i]): pair[not labels[i]] for i in np.flatnonzero(is_changed)},
        float(gains[best]),
        model.count_differential_genes(labels),
        reduced.count_differential_genes(labels[~is_changed]),
        gene_count,
    )


def _is_confirmed(
    displacements: Float64Array, is_changed: BoolArray, score_ratio: float, sample_count: int
) -> bool:
    """Judge a correction by the held-out samples.

    Args:
        displacements: Those of the two classes' samples, under the corrected labels.
        is_changed: Mask of the samples whose labels are corrected.
        score_ratio: The factor by which each corrected label raises the score.
        sample_count: The number of fitted samples in all classes.
    """
    if len(observed := displacements[~np.isnan(displacements)]) < 2:
        return False
    mean, deviation = observed.mean(), observed.std(ddof=1) + 1e-12
    if (1 - 2 * mean) / deviation < MIN_SEPARATION * (1 - 2 / len(displacements)):
        return False
    if sample_count <= MAX_SMALL_DESIGN_SIZE or score_ratio >= MIN_SCORE_RATIO:
        return True
    # The samples of the sheet's class have a mean displacement of 1 − mean on this axis.
    z_score = (1 - mean - displacements[is_changed].mean()) / deviation
    return bool(sample_count * ndtr(-z_score) <= MAX_P_VALUE)


def _has_mixed_blocks(blocks: NDArray[np.str_], labels: BoolArray) -> bool:
    """Return whether a quarter of the samples share a block with the other class."""
    return bool((np.isin(blocks, blocks[labels]) & np.isin(blocks, blocks[~labels])).mean() > 0.25)


def _list_candidates(displacements: Float64Array, labels: BoolArray) -> BoolArray:
    """Return masks of the labels to change, candidates × samples. The first changes none."""
    order = np.argsort(-displacements, kind="stable")
    groups = [order[labels[order] == label] for label in (False, True)]
    # A class keeps at least two samples.
    singles = [(row,) for rows in groups if len(rows) > 2 for row in rows[:CANDIDATES_PER_CLASS]]
    moves = [(), *singles, *product(*(rows[:CANDIDATES_PER_CLASS] for rows in groups))]
    changes = np.zeros((len(moves), len(labels)), np.bool_)
    for mask, move in zip(changes, moves, strict=True):
        mask[list(move)] = True
    return changes
