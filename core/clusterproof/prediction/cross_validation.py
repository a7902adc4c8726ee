"""Train a predictor, and calibrate its probabilities and distances by cross-validation."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.special import expit

from clusterproof.errors import format_names
from clusterproof.expression.covariates import iter_covariate_terms
from clusterproof.expression.samples import Samples
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array
from clusterproof.prediction.discriminant import DiscriminantFitter, list_class_pairs
from clusterproof.prediction.outcomes import NEITHER, NO_CLASS
from clusterproof.prediction.predictor import Call, Predictor, remove_offset
from clusterproof.prediction.separability import LENIENT_MARGIN_P, LabelDesign

MAX_FOLDS = 20


@dataclass(frozen=True)
class CrossValidation[Model]:
    """A trained predictor, and its held-out results for each training sample."""

    predictor: Model
    calls: list[Call]
    """Each is from a model that was fitted without the sample and without its block."""
    folds: Int64Array
    """Each sample's fold index; -1 for an outlier that was excluded from training."""

    @property
    def is_inlier(self) -> BoolArray:
        return np.array([call.call != NEITHER for call in self.calls])

    def merge_refit(self, refit: CrossValidation[Model]) -> CrossValidation[Model]:
        """Extend `refit`, a training on the inliers alone, with the calls of the outliers."""
        calls, folds = self.calls.copy(), np.full(len(self.calls), -1)
        rows = np.flatnonzero(self.is_inlier)
        for row, call, fold in zip(rows, refit.calls, refit.folds, strict=True):
            calls[row], folds[row] = call, fold
        return CrossValidation(refit.predictor, calls, folds)


def train_predictor(
    logs: Float64Array,
    samples: Samples,
    is_training: BoolArray,
    classes: list[str],
    block: str | None,
) -> CrossValidation[Predictor]:
    """Train and cross-validate a predictor. If it finds outliers, train again without them.

    Args:
        logs: Training samples × genes, in log2. Each sample's offset is removed in place.
        samples: All samples, with their classes, blocks and covariates.
        is_training: The mask of the training samples among `samples`.
        classes: The class names. Each has at least two training samples.
        block: The name of the block column. If it is set, each block is held out as a unit.
    """
    initial = _run_cross_validation(logs, samples, is_training, classes, block)
    if (is_inlier := initial.is_inlier).all():
        return initial
    # If a sample of another tissue stayed in the training set, that tissue would get its class.
    is_retained = is_training.copy()
    is_retained[is_training] = is_inlier
    if min(list(compress(samples.classes, is_retained)).count(name) for name in classes) < 2:
        slopes = np.zeros_like(initial.predictor.slopes)
        return replace(initial, predictor=replace(initial.predictor, slopes=slopes))
    final = _run_cross_validation(logs[is_inlier], samples, is_retained, classes, block)
    return initial.merge_refit(final)


def assign_units(samples: Samples, mask: BoolArray, block: str | None) -> Int64Array:
    """Index the units that are held out whole: the blocks if there are two, or else the samples."""
    blocks = np.unique(np.array(samples.blocks)[mask], return_inverse=True)[1] if block else None
    return np.arange(mask.sum()) if blocks is None or not blocks.any() else blocks


def remove_offsets(logs: Float64Array) -> Float64Array:
    """Remove each sample's offset from `logs` (samples × genes), and return the genes' means."""
    gene_means: Float64Array = logs.mean(axis=0)
    for sample in logs:
        sample[:] = remove_offset(sample, gene_means)
    return gene_means


def compute_median_distances(distances: Float64Array, labels: Int64Array) -> Float64Array:
    """Return each class's median distance, floored at the overall median and at 1."""
    medians = [np.median(distances[labels == label]) for label in range(labels.max() + 1)]
    return np.asarray(np.maximum(medians, max(np.median(distances), 1)))


def _run_cross_validation(
    logs: Float64Array, samples: Samples, mask: BoolArray, classes: list[str], block: str | None
) -> CrossValidation[Predictor]:
    labels = np.array([classes.index(name) for name in np.array(samples.classes)[mask]])
    units, gene_means = assign_units(samples, mask, block), remove_offsets(logs)
    fitter, folds = DiscriminantFitter(logs, labels), _assign_folds(units, labels)
    margins = np.empty((len(labels), len(list_class_pairs(len(classes)))))
    distances = np.empty(len(labels))
    for fold in range(folds.max() + 1):
        discriminant = fitter.fit_fold(folds == fold)
        for row in np.flatnonzero(folds == fold):
            margins[row] = discriminant.compute_margins(logs[row])
            distances[row] = discriminant.compute_distance(logs[row])

    covariates = [terms for _, terms in iter_covariate_terms(samples, mask, None)]
    slopes = _fit_slopes(logs, margins, labels, units, covariates)
    medians = compute_median_distances(distances, labels)
    predictor = Predictor(classes, gene_means, fitter.fit_fold(folds < 0), slopes, medians)
    calls = list(map(predictor.predict_from_margins, margins, distances.tolist(), strict=True))
    return CrossValidation(predictor, calls, folds)


def build_call_warnings(
    names: list[str], labels: list[str], calls: list[Call], is_continuous: bool = False
) -> list[str]:
    """Build the warnings about outlying and possibly mislabeled samples.

    Args:
        names: The names of the labeled samples.
        labels: Their classes.
        calls: Their held-out calls.
        is_continuous: Whether `labels` are the values of a continuous trait.
    """
    samples = sorted(zip(names, labels, calls, strict=True), key=lambda sample: sample[0])
    warnings = {
        f"These samples lie far from {'all others' if is_continuous else 'every class'}": [
            name for name, _, call in samples if call.call == NEITHER
        ],
        "When held out, these samples are called against their own label": [
            f"{name} ({label}, called {call.call})"
            for name, label, call in samples
            if call.call not in (label, *NO_CLASS) and not is_continuous
        ],
        "When held out, these samples are predicted far from their own value": [
            f"{name} ({label}, predicted {call.predicted_value:.3g})"
            for name, label, call in samples
            if call.predicted_value is not None
            and call.upper_bound is not None
            and abs(call.predicted_value - float(label))
            > 2 * (call.upper_bound - call.predicted_value)
        ],
    }
    return [f"{text}: {format_names(items, 20, 200)}." for text, items in warnings.items() if items]


def _assign_folds(units: Int64Array, labels: Int64Array) -> Int64Array:
    """Return each sample's fold. Units are assigned round-robin by class, to stratify the folds."""
    first_rows = np.unique(units, return_index=True)[1]
    unit_labels = labels[first_rows]
    ranks = np.argsort(np.lexsort([first_rows, unit_labels]))
    # With only two samples of each class, such a fold would leave none to estimate a variance.
    if (unit_labels[units] == labels).all() and np.bincount(labels).max() > 2:
        # Each fold has a unit of every class. A class that lost one alone would have the noisier
        # mean, which biases the held-out margins against it.
        ranks -= np.searchsorted(np.sort(unit_labels), unit_labels)
    return np.asarray(ranks[units] % MAX_FOLDS)


def _fit_slopes(
    logs: Float64Array,
    margins: Float64Array,
    labels: Int64Array,
    units: Int64Array,
    covariates: list[Float64Array],
) -> Float64Array:
    """Fit `Predictor.slopes` on the held-out `margins`, which are samples × pairs of classes."""
    pairs = list_class_pairs(int(labels.max()) + 1)
    slopes, has_separable_pair = np.zeros(len(pairs)), False
    for pair, (first, second) in enumerate(pairs):
        rows = np.flatnonzero((labels == first) | (labels == second))
        is_second = labels[rows] == second
        design = LabelDesign(
            is_second.astype(float), units[rows], [terms[rows] for terms in covariates]
        )
        if (p_value := design.compute_margin_p_value(margins[rows, pair])) <= LENIENT_MARGIN_P:
            smoothing = 1 / (len(labels) + 2) / labels.max()
            slopes[pair] = _fit_logistic_slope(margins[rows, pair], is_second, smoothing)
            has_separable_pair = has_separable_pair or design.is_separable(
                p_value, logs[rows], len(pairs)
            )
    return slopes * has_separable_pair


def _fit_logistic_slope(margins: Float64Array, is_second: BoolArray, smoothing: float) -> float:
    """Fit a class-balanced logistic regression without an intercept, by Newton's method.

    Without label `smoothing` (Platt 1999), six separable samples would give a probability of 1.
    """
    targets = np.where(is_second, 1 - smoothing, smoothing)
    weighted_margins = margins / np.where(is_second, is_second.sum(), (~is_second).sum())
    weighted_squares, slope = weighted_margins * margins, 0.0
    for _ in range(50):
        fitted = expit(slope * margins)
        curvature = weighted_squares.dot(fitted * (1 - fitted)) + 1e-12
        slope += (step := weighted_margins.dot(targets - fitted) / curvature)
        if abs(step) < 1e-9:
            break
    return max(float(slope), 0)
