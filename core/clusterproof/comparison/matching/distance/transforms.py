"""Select the transforms that put two tables on one scale."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from clusterproof.cells.loading.gene_detection import MIN_GENES
from clusterproof.cells.options import Transform
from clusterproof.cells.sampling import sample_evenly
from clusterproof.cells.summary import DenseTable
from clusterproof.comparison.options import ComparisonOptions
from clusterproof.errors import InputError
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import Float64Array
from clusterproof.quality.sample_metrics import MAX_LOG_VALUE

MIN_UNIT_RATIO = 3


def select_transforms(
    tables: list[DenseTable], options: ComparisonOptions, diagnostics: Diagnostics
) -> list[list[Transform]]:
    """Select the sequence of transforms for each table. The rows must be in canonical order.

    Raises:
        InputError: If the units differ, no transform is set, and the values are not counts.
    """
    requested = [options.get_transform(index) for index in (0, 1)]
    transforms: list[list[Transform]] = [[transform or "none"] for transform in requested]
    if tables[0].has_genes and options.rule != "score" and None in requested:
        for index, table in enumerate(tables):
            if requested[index] is None and table.is_linear:
                transforms[index] = ["log_proportions"]
        # Standardization is not invertible, so if one table has it, the other needs it too.
        is_scaled = [requested[i] == "standardize" or _is_centered(tables[i]) for i in (0, 1)]
        if is_scaled[0] != is_scaled[1]:
            transforms = [[*sequence, "standardize"] for sequence in transforms]
    if transforms == [["none"], ["none"]] and (ratio := _estimate_unit_ratio(tables)):
        larger, smaller = tables[:: 1 if ratio > 1 else -1]
        message = (
            f"{larger.name} and {smaller.name} seem to be in different units: the first one's "
            f"values are about {max(ratio, 1 / ratio):.3g} times as large"
        )
        if any(requested):
            diagnostics.warnings.append(f"{message}.")
        elif all(_is_count_like(table.values) for table in tables):
            transforms = [["log_proportions"], ["log_proportions"]]
            diagnostics.warnings.append(f"{message}. The transform log_proportions was applied.")
        else:
            raise InputError(
                f"{message}. Convert one table, or set the option transform to standardize or "
                "proportions, or to none if the units are equal"
            )
    last_a, last_b = (sequence[-1] for sequence in transforms)
    diagnostics.decisions["transform"] = last_a if last_a == last_b else None
    diagnostics.decisions["transforms"] = dict(zip("ab", transforms, strict=True))
    return transforms


def _is_centered(table: DenseTable) -> bool:
    return bool((table.values[sample_evenly(len(table.values), 100)] < 0).mean() > 1 / 3)


def _is_count_like(values: Float64Array) -> bool:
    return bool(values.shape[1] >= MIN_GENES and values.min() >= 0 and values.max() > MAX_LOG_VALUE)


def _estimate_unit_ratio(tables: list[DenseTable]) -> float | None:
    """Estimate the ratio of A's values to B's, or return None if their units seem equal.

    Different clusters change the row norms, and tighter clusters change the nearest-neighbor
    distances. Only a change of units changes both.
    """
    row_count = min(100, *(len(table.values) for table in tables))
    norms, spacings = [], []
    for table in tables:
        sample = table.values[sample_evenly(len(table.values), row_count)]
        norms.append(np.median(np.linalg.norm(sample, axis=1)))
        distances = squareform(pdist(sample))
        spacings.append(np.median(distances.min(axis=1, where=distances > 0, initial=np.inf)))
    if not all(0 < size < np.inf for size in [*norms, *spacings]):
        return None
    ratios = np.array([norms[0] / norms[1], spacings[0] / spacings[1]])
    is_different = (ratios > MIN_UNIT_RATIO).all() or (ratios < 1 / MIN_UNIT_RATIO).all()
    return float(ratios[0]) if is_different else None
