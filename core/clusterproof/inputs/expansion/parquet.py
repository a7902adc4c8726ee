"""Measure a Parquet file, whose metadata omits what dictionaries and shared prefixes expand to."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.expansion.tables import validate_table_size

BATCH_VALUES, BATCH_BYTES = 2**22, 2**28


def validate_parquet_size(data: bytes, name: str, role: limits.FileRole | None = None) -> None:
    """Raise InputError if the Parquet file `data` is nested, or too large when decoded."""
    parquet = pq.ParquetFile(pa.BufferReader(data))
    metadata = parquet.metadata
    if nested := [field.name for field in parquet.schema_arrow if pa.types.is_nested(field.type)]:
        raise InputError(f'{name} is not a flat Parquet table: column "{nested[0]}" is nested')
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    row_count = sum(group.num_rows for group in groups)
    value_count = row_count * metadata.num_columns
    limits.validate_unpacked_size(sum(group.total_byte_size for group in groups), name, role)
    validate_table_size(value_count, 0, name, role)
    limits.validate_count(limits.MAX_TABLE_ROWS, row_count, "rows", name)

    text_bytes = 0
    for size in _iter_text_sizes(data, metadata, groups):
        validate_table_size(value_count, text_bytes := text_bytes + size, name, role)


def _iter_text_sizes(
    data: bytes, metadata: pq.FileMetaData, groups: list[pq.RowGroupMetaData]
) -> Iterator[int]:
    """Yield byte counts that sum to the length of all strings, decoding few of them at a time."""
    columns = [metadata.schema.column(index) for index in range(metadata.num_columns)]
    indices = [i for i, column in enumerate(columns) if column.physical_type == "BYTE_ARRAY"]
    width = sum(c.length for c in columns if c.physical_type == "FIXED_LEN_BYTE_ARRAY")
    yield width * sum(group.num_rows for group in groups)
    # Arrow reads a delta-encoded column only as plain strings.
    plain = pq.ParquetFile(pa.BufferReader(data), metadata=metadata).reader
    encoded = pq.ParquetFile(pa.BufferReader(data), metadata=metadata, read_dictionary=indices)
    for group_index, group in enumerate(groups):
        for index in indices:
            chunk = group.column(index)
            # No string is longer than its column chunk.
            max_length = max(chunk.total_uncompressed_size, 1)
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                reader, batch_rows = plain, max(BATCH_BYTES // max_length, 1)
            elif any("DICTIONARY" in encoding for encoding in chunk.encodings):
                reader, batch_rows = encoded.reader, BATCH_VALUES
            else:
                yield max_length
                continue
            for batch in reader.iter_batches(batch_rows, [group_index], [index], use_threads=False):
                yield _sum_lengths(batch[0])


def _sum_lengths(strings: pa.Array) -> int:
    if pa.types.is_dictionary(strings.type):
        lengths = pc.binary_length(strings.dictionary).take(strings.indices)
        return int(pc.sum(lengths).as_py() or 0)
    return int(strings.nbytes)
