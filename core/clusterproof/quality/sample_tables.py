"""The tables of the fitted samples' annotations and distances, which the report plots."""

import numpy as np
import pyarrow as pa

from clusterproof.inputs.names import deduplicate_names
from clusterproof.numerics.arrays import Float64Array
from clusterproof.quality.cohort import Design

MAX_DISTANCE_SAMPLES = 300


def build_annotations_table(design: Design) -> pa.Table:
    """Build `sample_annotations`: the columns of the sample sheet that the checks consider."""
    columns = [
        pa.array([label or None for label in column.labels], pa.string())
        if column.numbers is None
        else pa.array(column.numbers, from_pandas=True)
        for column in design.columns
    ]
    header = deduplicate_names(["sample", *(column.name for column in design.columns)])
    return pa.table([design.names, *columns], names=header)


def build_distances_table(names: list[str], values: Float64Array) -> pa.Table:
    """Build `sample_distances`: the root mean square difference of each two samples.

    Args:
        names: The fitted samples. Above `MAX_DISTANCE_SAMPLES`, evenly spaced ones are used.
        values: Their log2 values, samples × genes.
    """
    rows = np.linspace(0, len(names) - 1, min(len(names), MAX_DISTANCE_SAMPLES)).round().astype(int)
    gram = (selected := values[rows]) @ selected.T
    squares = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    distances = np.sqrt(squares.clip(min=0) / max(values.shape[1], 1)).round(4)
    names = [names[row] for row in rows]
    return pa.table([names, *distances], names=deduplicate_names(["sample", *names]))
