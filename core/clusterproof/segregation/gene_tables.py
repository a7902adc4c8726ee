"""The tables of set members and gene values, from which a report can plot any set or gene.

Both tables pack each row's numbers into one string, since one cell per number is slow to write.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clusterproof.genes.sets.joining import GeneSets
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.numerics.arrays import Float64Array, Int64Array

GENE_VALUES, SET_GENES = "gene_values", "set_genes"
MAX_LEVEL, CHUNK_SIZE = 255, 2**17


@dataclass(frozen=True)
class QuantizedValues:
    """Gene values quantized to one byte, from 0 at a gene's minimum to 255 at its maximum."""

    minimum: Float64Array
    maximum: Float64Array
    levels: NDArray[np.uint8]
    """Genes × samples."""

    @classmethod
    def from_values(cls, values: Float64Array) -> Self:
        """Quantize `values`, which is genes × samples."""
        minimum, maximum = np.empty((2, len(values)))
        levels, chunk_rows = np.empty(values.shape, np.uint8), CHUNK_SIZE // values.shape[1] + 1
        for start in range(0, len(values), chunk_rows):
            rows = slice(start, start + chunk_rows)
            chunk = values[rows].T.copy()  # NumPy reductions are slow along a short last axis.
            minimum[rows], maximum[rows] = chunk.min(axis=0), chunk.max(axis=0)
            chunk -= minimum[rows]
            chunk *= MAX_LEVEL / np.maximum(maximum[rows] - minimum[rows], 1e-300)
            levels[rows] = np.rint(chunk, out=chunk).T
        return cls(minimum, maximum, levels)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Parse the table `gene_values`."""
        levels = np.frombuffer(bytes.fromhex("".join(table["levels"].to_pylist())), np.uint8)
        minimum, maximum = (table[name].to_numpy().astype(float) for name in ("lowest", "highest"))
        return cls(minimum, maximum, levels.reshape(len(table), -1))

    def to_table(self, ids: pa.Array, names: pa.Array, sample_order: Int64Array) -> pa.Table:
        """Build the table `gene_values`, with two hexadecimal digits per sample."""
        width, chunks = 2 * len(sample_order), []
        chunk_rows = 2**30 // width  # An Arrow string array is limited to 2 GiB.
        for start in range(0, len(names), chunk_rows):
            levels = self.levels[start : start + chunk_rows].take(sample_order, axis=1)
            offsets = np.arange(len(levels) + 1) * width
            chunks.append(_build_strings(levels.data.hex().encode(), offsets))
        minimum, maximum = self.minimum.astype(np.float32), self.maximum.astype(np.float32)
        columns = {"gene": ids, "name": names, "lowest": minimum, "highest": maximum}
        return pa.table(columns | {"levels": pa.chunked_array(chunks, pa.string())})


def build_set_genes_table(sets: GeneSets, members: Memberships, gene_count: int) -> pa.Table:
    """Build the table `set_genes`, whose column `rows` has 1-based indices, as in "0007 0123 "."""
    digit_count, rows = len(str(gene_count)), np.arange(1, gene_count + 1, dtype=np.int32)
    digits = np.full((gene_count, digit_count + 1), ord(" "), np.uint8)
    for index in range(digit_count):
        digits[:, index] = rows // 10 ** (digit_count - 1 - index) % 10 + ord("0")
    texts = _build_strings(digits.take(members.genes, axis=0), members.offsets * (digit_count + 1))
    return pa.table({**sets.build_label_columns(np.ones(len(members), np.bool_)), "rows": texts})


def parse_set_genes_table(set_genes: pa.Table) -> Memberships:
    """Parse the table `set_genes` into 0-based gene indices."""
    tokens = pc.ascii_split_whitespace(set_genes["rows"].combine_chunks())
    # The trailing space of each string yields an empty token.
    rows = tokens.flatten().filter(pc.not_equal(tokens.flatten(), "")).cast(pa.int64())
    return Memberships.from_sizes(tokens.value_lengths().to_numpy() - 1, rows.to_numpy() - 1)


def _build_strings(characters: bytes | NDArray[np.uint8], offsets: Int64Array) -> pa.Array:
    buffers = pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(characters)
    return pa.StringArray.from_buffers(len(offsets) - 1, *buffers)
