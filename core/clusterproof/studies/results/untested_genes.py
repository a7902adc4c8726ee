"""Explain why a gene has no p-value or q-value in a test."""

import numpy as np
import pyarrow as pa

from clusterproof.differential.gene_tests import GeneTests
from clusterproof.numerics.arrays import BoolArray, Float64Array


def explain_untested_genes(
    tests: GeneTests, log_values: Float64Array | None, groups: dict[str, BoolArray]
) -> tuple[pa.Array, BoolArray]:
    """Find each gene's `untested_reason`.

    Args:
        tests: The results of one hypothesis.
        log_values: The tested values, genes × fitted samples; None if counts were tested.
        groups: If two classes are compared, each one's mask of the fitted samples; otherwise empty.

    Returns:
        The reasons, null for a gene with a q-value, and a mask of the on/off genes: those that are
        missing in one whole class, and observed in at least two and half of the other's samples.
    """
    is_on_off = np.zeros(len(tests.q_value), np.bool_)
    if log_values is None:
        conditions = {
            "no counts": ~tests.is_tested,
            "outlier count": np.isnan(tests.p_value),
            "low mean count": np.isnan(tests.q_value),
        }
    else:
        is_observed, conditions = ~np.isnan(log_values), {}
        counts = {name: is_observed[:, mask].sum(axis=1) for name, mask in groups.items()}
        is_absent = np.min([is_observed.sum(axis=1) - 1, *counts.values()], axis=0) <= 0
        for on, off in zip(reversed(groups), groups, strict=True):
            mask = (counts[off] == 0) & (counts[on] >= max(groups[on].sum() / 2, 2))
            conditions[f"on/off: detected only in {on}"] = mask
            is_on_off |= mask
        is_inestimable = ~tests.is_tested & ~np.isnan(tests.base_mean)
        conditions["too few values"] = ~is_observed.all(axis=1) & (is_absent | is_inestimable)
        conditions["no variance"] = np.isnan(tests.q_value)
    indices = np.argmax(list(conditions.values()), axis=0)
    reasons = pa.array(list(conditions)).take(pa.array(indices, mask=~np.isnan(tests.q_value)))
    return reasons, is_on_off
