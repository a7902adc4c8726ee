"""The table `sample_calls`: each sample's predicted class, and the gene sets' votes on it.

The votes explain a call, and have no effect on it.
"""

from itertools import compress

import numpy as np
import pyarrow as pa

from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import BoolArray, Float32Array, Float64Array
from clusterproof.numerics.imputation import MAX_MISSING_FRACTION, impute_row_means
from clusterproof.numerics.medians import compute_row_medians
from clusterproof.prediction.cross_validation import build_call_warnings, train_predictor
from clusterproof.prediction.outcomes import INDETERMINATE
from clusterproof.prediction.predictor import Call, build_call_columns, build_failed_call
from clusterproof.segregation.preparation import PreparedContrast
from clusterproof.segregation.projection import Projection, project_samples

# A smaller beta is rounding error: the sample is on the axis.
BETA_TOLERANCE = 1e-6
CHUNK_SIZE = 2**17


def build_calls_table(
    prepared: PreparedContrast, sets: Memberships, projection: Projection, is_voter: BoolArray
) -> tuple[pa.Table, list[str]]:
    """Build the table, in which no row depends on another untested sample.

    Args:
        prepared: The contrast.
        sets: The tested sets, as row indices of the experiment's values.
        projection: Their projection. It is used only if every sample is tested.
        is_voter: For each set, whether it votes.

    Returns:
        The table, in the experiment's sample order, and warnings about the tested samples.
    """
    design, samples, options = prepared.design, prepared.experiment.samples, prepared.options
    is_tested, calls = design.is_tested, _predict_classes(prepared)
    if is_tested.all():
        votes = Projection(*(scores[is_voter] for scores in projection.to_dict().values()))
    else:
        values, voters = prepared.experiment.values, sets.select_sets(is_voter)
        is_member = voters.compute_member_mask(len(values))
        voters = voters.select_genes(is_member)
        votes = project_samples(values[is_member], voters, design, scale_by_tested=True)
    mean_beta = votes.beta[:, is_tested].mean(axis=1, keepdims=True, dtype=float)
    mean_beta[mean_beta <= BETA_TOLERANCE] = np.nan
    # Standardizing all sets at once would take 32 bytes per set and sample.
    chunks = np.array_split(votes.beta, votes.beta.size // CHUNK_SIZE + 1)
    is_moderate, is_severe = np.hstack(
        [
            standardize_beta(chunk, is_tested)
            > [[[options.beta_moderate]], [[options.beta_severe]]]
            for chunk in chunks
        ]
    )
    call_columns = build_call_columns(calls)
    columns = {
        "sample": pa.array(samples.names, pa.string()),
        "class": pa.array(samples.classes, pa.string()),
        "call": call_columns["call"],
        "in_sample": is_tested,
        "sets": np.full(len(is_tested), len(votes.alpha)),
        "share_reference": _compute_fraction(votes.alpha < options.vote_alpha),
        "share_test": _compute_fraction(votes.alpha > 1 - options.vote_alpha),
        "median_alpha": _compute_median(votes.alpha),
        "off_axis": _compute_median(np.divide(votes.beta, mean_beta, dtype=np.float32)),
        "share_near_reference": _compute_fraction(votes.gamma_reference < options.gamma_near),
        "share_close_reference": _compute_fraction(votes.gamma_reference < options.gamma_close),
        "share_near_test": _compute_fraction(votes.gamma_test < options.gamma_near),
        "share_close_test": _compute_fraction(votes.gamma_test < options.gamma_close),
        "share_off_axis_moderate": _compute_fraction(is_moderate),
        "share_off_axis_severe": _compute_fraction(is_severe),
    } | {name: call_columns[name] for name in ("best_class", "probability", "reason", "distance")}
    names, classes = (list(compress(each, is_tested)) for each in (samples.names, samples.classes))
    return pa.table(columns), build_call_warnings(names, classes, list(compress(calls, is_tested)))


def standardize_beta(beta: Float32Array | Float64Array, is_tested: BoolArray) -> Float64Array:
    """Compute the z-score of each beta within its set. Input and result are sets × samples.

    The mean and variance are those of the tested samples. For an untested sample they include that
    sample but no other untested one, so one outlier cannot mask another.
    """
    tested_beta, tested_count = beta[:, is_tested].astype(float), int(is_tested.sum())
    deviations = beta - tested_beta.mean(axis=1, keepdims=True)
    square_sums = tested_beta.var(axis=1, keepdims=True) * tested_count
    shrinkage = np.where(is_tested, 1, tested_count / (tested_count + 1))
    variances = (square_sums + ~is_tested * shrinkage * deviations**2) / (tested_count - is_tested)
    return np.asarray(deviations * shrinkage / np.maximum(np.sqrt(variances), BETA_TOLERANCE))


def _predict_classes(prepared: PreparedContrast) -> list[Call]:
    """Call the tested samples by cross-validation, and the others by the trained predictor."""
    experiment, design, options = prepared.experiment, prepared.design, prepared.options
    no_call = Call(INDETERMINATE, reason="a class has too few samples to learn from")
    failures = experiment.failure_reasons
    calls = [build_failed_call(reason) if reason else no_call for reason in failures]
    is_valid = np.array([not reason for reason in failures])
    is_training = design.is_tested & is_valid
    if min((is_training & design.is_reference).sum(), (is_training & design.is_test).sum()) < 2:
        return calls
    values = np.ascontiguousarray(experiment.values.T)
    values.T.flat[experiment.imputed_indices] = np.nan
    training_values = values[is_training]
    is_expressed = np.fmax.reduce(training_values) >= experiment.expression_threshold
    is_expressed &= np.isnan(training_values).mean(axis=0) <= MAX_MISSING_FRACTION
    if not is_expressed.any():
        return calls
    features = impute_row_means(training_values.compress(is_expressed, axis=1).T).T
    del training_values
    classes = [options.reference, options.test]
    trained = train_predictor(features, experiment.samples, is_training, classes, options.block)
    for sample, call in zip(np.flatnonzero(is_training), trained.calls, strict=True):
        calls[sample] = call
    for sample in np.flatnonzero(is_valid & ~is_training):
        calls[sample] = trained.predictor.predict_sample(values[sample][is_expressed])
    return calls


def _compute_fraction(votes: BoolArray) -> Float64Array:
    """Compute the fraction of True in each column, or 0 if there are no rows."""
    return np.asarray(votes.sum(axis=0) / max(len(votes), 1))


def _compute_median(scores: Float32Array) -> pa.Array:
    """Compute each sample's median over the sets whose scores are not NaN."""
    if len(scores := scores[~np.isnan(scores[:, 0])]) == 0:
        return pa.nulls(scores.shape[1], pa.float32())
    return pa.array(compute_row_medians(scores.T))
