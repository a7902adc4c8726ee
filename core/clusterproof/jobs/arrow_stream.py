"""Serialize tables in Arrow's IPC streaming format."""

import pyarrow as pa


def serialize_table(table: pa.Table) -> memoryview:
    """Return `table` as an IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def deserialize_table(data: bytes) -> pa.Table:
    """Return the table in the IPC stream `data`."""
    return pa.ipc.open_stream(data).read_all()
