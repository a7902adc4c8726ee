"""The size check that all table formats share, and its application to data frames."""

from typing import TYPE_CHECKING

import numpy as np

from clusterproof import limits
from clusterproof.inputs.memory import validate_reading_memory

if TYPE_CHECKING:
    import pandas as pd

BYTES_PER_VALUE = 8


def validate_table_size(
    value_count: int, text_bytes: int, name: str, role: limits.FileRole | None = None
) -> None:
    """Raise InputError if a table exceeds the limit of `role`, the text limit or the memory.

    Args:
        value_count: The number of cells.
        text_bytes: The total length of the strings, with each repetition counted.
        name: The file name, for error messages.
        role: The role of the file.
    """
    limits.validate_unpacked_size(max(BYTES_PER_VALUE * value_count, text_bytes), name, role)
    limits.validate_text_size(text_bytes, value_count, name)
    validate_reading_memory(BYTES_PER_VALUE * value_count + text_bytes, name)


def validate_frame_size(frame: pd.DataFrame, name: str) -> None:
    """Raise InputError if the categorical columns of `frame` expand to too much text."""
    text_bytes = 0
    for _, column in frame.select_dtypes("category").items():
        lengths = np.array([len(str(level)) for level in column.cat.categories], np.int64)
        codes = column.cat.codes.to_numpy()
        text_bytes += int(lengths[codes[codes >= 0]].sum())
    limits.validate_text_size(text_bytes, frame.size, name)
