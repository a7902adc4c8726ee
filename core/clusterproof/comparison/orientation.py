"""Infer the orientations of two tables together, from the features that they share."""

from itertools import product
from typing import get_args

from clusterproof.cells.loading.orientation import RawDataset, list_orientations
from clusterproof.cells.options import Orientation
from clusterproof.comparison.features import count_shared_features
from clusterproof.genes.id_map import IdMap
from clusterproof.inputs.candidates import select_best_candidate


def infer_pair_orientation(
    datasets: list[RawDataset], orientations: list[Orientation | None], id_map: IdMap | None
) -> tuple[bool, ...]:
    """Infer whether to transpose A and B: by labels or barcodes, or else by shared features."""
    candidates = list(product(*map(list_orientations, datasets, orientations, strict=True)))
    counts: dict[tuple[bool, ...], float] = {}
    for (is_a_transposed, ids_a), (is_b_transposed, ids_b) in candidates:
        count = count_shared_features(ids_a, ids_b, id_map) if len(candidates) > 1 else 0
        counts[is_a_transposed, is_b_transposed] = count
        # Rows named like genes can be the items, if most columns of the two tables agree.
        if len(counts) == 1 and count >= max(min(len(ids_a[0]), len(ids_b[0])) / 2, 1):
            break
    if not any(counts.values()):  # The join reports this later, with example IDs.
        return next(iter(counts))
    subject = f"the orientation of {datasets[0][0].name} and {datasets[1][0].name}"
    return select_best_candidate(counts, subject, "orientation_a or orientation_b", _format_choice)


def _format_choice(transposed_flags: tuple[bool, ...]) -> str:
    return " with ".join(get_args(Orientation)[flag] for flag in transposed_flags)
