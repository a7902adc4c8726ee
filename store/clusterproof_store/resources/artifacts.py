"""A job's artifacts. Each table is stored as an Arrow IPC file, and other files unchanged."""

from collections.abc import Iterator
from operator import attrgetter

import pyarrow as pa

from clusterproof.jobs.csv_writer import compute_rows_per_chunk, iter_csv_chunks
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.output_directory import RESULT_FILE, Artifact, select_output_files
from clusterproof_store.names import build_key
from clusterproof_store.storage.values import StoredValue, ValueReader, ValueWriter, get_value
from clusterproof_store.store import Store

# Below these sizes, result.json and a table are stored in Redis instead of in a blob.
MAX_INLINE_RESULT_BYTES, MAX_INLINE_TABLE_BYTES = 2**20, 2**15


def build_artifacts_key(job_id: str) -> str:
    return build_key("job", job_id, "artifacts")


def add_output(writer: ValueWriter, output: JobOutput) -> None:
    """Add result.json, the files and the tables of `output` to `writer`."""
    add_result(writer, output.serialize_result())
    for name, data in output.files.items():
        writer.add(name, data)
    for name, table in output.tables.items():
        add_table(writer, f"{name}.csv", table)


def add_result(writer: ValueWriter, content: bytes) -> None:
    """Add `content` as result.json."""
    writer.add(RESULT_FILE, content, MAX_INLINE_RESULT_BYTES)


def add_table(writer: ValueWriter, name: str, table: pa.Table) -> None:
    """Add `table` in record batches of equal length, which allows random access to its rows."""
    sink, batch_rows = pa.BufferOutputStream(), compute_rows_per_chunk(table)
    schema = table.schema.with_metadata({"rows": str(table.num_rows), "step": str(batch_rows)})
    with pa.ipc.new_file(sink, schema) as file:
        file.write_table(table.combine_chunks(), batch_rows)
    writer.add(name, memoryview(sink.getvalue()).cast("B"), MAX_INLINE_TABLE_BYTES)


def get_artifact(store: Store, job_id: str, name: str) -> StoredValue:
    """Return a stored artifact, or raise NotFoundError. The job's owner is not checked."""
    return get_value(store, build_artifacts_key(job_id), name)


class StoredTable:
    """A table stored by `add_table`. Only the record batches of the requested rows are read."""

    def __init__(self, store: Store, job_id: str, name: str) -> None:
        value = get_artifact(store, job_id, name)
        source = value.read() if value.size < MAX_INLINE_TABLE_BYTES else ValueReader(value)
        self._file = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False))
        schema = self._file.schema
        self.num_rows, self._batch_rows = (int(schema.metadata[key]) for key in (b"rows", b"step"))
        self.num_columns, self._schema = len(schema), schema.remove_metadata()

    def slice(self, offset: int, length: int) -> pa.Table:
        """Return up to `length` rows, starting at row `offset`."""
        start_batch, row_offset = divmod(offset, self._batch_rows)
        stop_batch = -(-min(offset + length, self.num_rows) // self._batch_rows)
        batches = [self._file.get_batch(index) for index in range(start_batch, stop_batch)]
        return pa.Table.from_batches(batches, self._schema).slice(row_offset, length)

    def read_all(self) -> pa.Table:
        """Return the whole table, with contiguous columns."""
        return self.slice(0, self.num_rows).combine_chunks()


def iter_archive_members(store: Store, job_id: str, artifacts: list[str]) -> Iterator[Artifact]:
    """Yield the name and content chunks of each of `artifacts` that belongs in results.zip.

    A truncated blob raises CorruptBlobError before the first member.
    """
    names = select_output_files(artifacts, report=True)
    values = sorted((get_artifact(store, job_id, name) for name in names), key=attrgetter("offset"))
    for last_value in {value.blob: value for value in values}.values():
        last_value.validate_length()
    for name in names:
        if name.endswith(".csv"):
            yield name, iter_csv_chunks(StoredTable(store, job_id, name))
        else:
            yield name, get_artifact(store, job_id, name).iter_chunks()
