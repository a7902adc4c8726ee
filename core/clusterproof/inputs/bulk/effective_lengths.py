"""Compute each gene's effective length per sample, as tximport does (Soneson et al. 2015)."""

import numpy as np

from clusterproof.numerics.arrays import Float64Array, Int64Array


def average_transcript_lengths(
    counts: Float64Array, lengths: Float64Array, first_rows: Int64Array
) -> Float64Array:
    """Average the effective lengths of each gene's transcripts, weighted by their abundance.

    Abundance is proportional to count / length, so the mean is Σ count / Σ (count / length). Where
    a gene is not expressed, it has the geometric mean of its other samples' lengths or, if it is
    expressed in none, the plain mean of its transcripts' lengths.

    Args:
        counts: Estimated counts, of shape (samples, transcripts).
        lengths: Positive effective lengths, of the same shape.
        first_rows: For each transcript, the index of the first transcript of its gene.

    Returns:
        An array of the same shape, in which each transcript has its gene's length.
    """

    def sum_by_gene(values: Float64Array) -> Float64Array:
        return np.bincount(first_rows, np.nan_to_num(values))[first_rows]

    means = np.zeros(lengths.shape)
    for output, count, length in zip(means, counts, lengths, strict=True):
        abundance = sum_by_gene(count / length)
        np.divide(sum_by_gene(count), abundance, out=output, where=abundance > 0)
    plain_means = sum_by_gene(lengths.mean(axis=0)) / np.bincount(first_rows)[first_rows]
    return impute_lengths(means, plain_means)


def impute_lengths(lengths: Float64Array, defaults: Float64Array | float) -> Float64Array:
    """Replace each length that is not positive with its gene's geometric mean, in place.

    Args:
        lengths: Shape (samples, genes). RSEM writes 0 for a gene shorter than the fragments.
        defaults: The length of a gene that has no positive length in any sample.
    """
    is_valid = lengths > 0
    valid_counts = is_valid.sum(axis=0)
    log_sums = np.log(lengths, out=np.zeros(lengths.shape), where=is_valid).sum(axis=0)
    means = np.where(valid_counts, np.exp(log_sums / valid_counts.clip(min=1)), defaults)
    np.copyto(lengths, means, where=~is_valid)
    return lengths
