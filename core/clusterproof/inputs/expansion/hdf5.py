"""Measure HDF5 datasets, whose compressed or unwritten chunks take little space in the file."""

import math
from collections.abc import Iterable
from typing import Any

from clusterproof import limits
from clusterproof.inputs.memory import validate_reading_memory

# A variable-length string becomes a Python object.
BYTES_PER_STRING = 64


def validate_dataset_sizes(datasets: Iterable[Any], name: str) -> None:
    """Raise InputError if reading all of the h5py `datasets` of the file `name` exceeds a limit."""
    size = string_count = text_bytes = 0
    for dataset in datasets:
        count = dataset.size or 0
        # HDF5 decompresses a whole chunk, which may be larger than a resizable dataset.
        size += max(count, math.prod(dataset.chunks or [0])) * dataset.dtype.itemsize
        if dataset.dtype.kind in "OS":
            limits.validate_count(limits.MAX_TABLE_ROWS, count, "rows", name)
            string_count += count
            length = (
                dataset.dtype.itemsize
                if dataset.dtype.kind == "S"
                else len(dataset.fillvalue or b"")
            )
            text_bytes += count * length
    limits.validate_unpacked_size(size, name)
    limits.validate_text_size(text_bytes, string_count, name)
    validate_reading_memory(size + BYTES_PER_STRING * string_count, name)
