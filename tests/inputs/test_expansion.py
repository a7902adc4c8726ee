"""Small files that expand in memory are rejected before they do."""

import bz2
import gzip
import io
import lzma
import tracemalloc
import zipfile
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import clusterproof
from clusterproof import InputError, limits
from clusterproof.inputs import memory
from clusterproof.inputs.expansion import parquet, streams
from clusterproof.inputs.formats.archives import open_zip
from clusterproof.inputs.formats.parquet import read_parquet
from clusterproof.inputs.formats.text import decompress_file, read_utf8_bytes
from clusterproof.inputs.sources import File
from support import CONTRAST, simulate_experiment

MIB = 2**20
ROLE_LIMITS = ["MAX_SHEET_BYTES", "MAX_GENE_SET_BYTES", "MAX_ID_MAP_BYTES", "MAX_CLASSIFIER_BYTES"]


@pytest.fixture(autouse=True)
def lower_limits(monkeypatch):
    """Lower the limits to 1 MiB, so that a file which exceeds them is quick to build."""
    for name in [*ROLE_LIMITS, "FREE_TEXT_BYTES"]:
        monkeypatch.setattr(limits, name, MIB)
    monkeypatch.setattr(streams, "MAX_UNCHECKED_BYTES", MIB)
    monkeypatch.setattr(parquet, "BATCH_BYTES", MIB)


@contextmanager
def assert_python_peak_below(max_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < max_bytes
    finally:
        tracemalloc.stop()


def run_with_file(tmp_path, field, name, content):
    experiment = simulate_experiment()
    (tmp_path / name).write_bytes(content)
    inputs = {
        "matrix": experiment.matrix,
        "samples": experiment.sheet,
        "gene_sets": experiment.sets,
    }
    return clusterproof.segregate(**inputs | {field: tmp_path / name}, **CONTRAST)


def serialize_parquet(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def build_repeated_column(value, row_count):
    return pa.DictionaryArray.from_arrays(np.zeros(row_count, np.int32), pa.array([value]))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, bytes])
@pytest.mark.parametrize(
    ("field", "scope"),
    [("samples", "a sample sheet"), ("gene_sets", "a gene set file"), ("id_map", "id_map")],
)
def test_each_role_has_its_own_limit(tmp_path, compress, field, scope):
    # 600 kB of text, but 2.4 MB at 8 bytes per value.
    content = compress(b"a\tb\tc\n" * 100_000)
    with pytest.raises(InputError, match=f"input.txt unpacks to .* the limit for {scope}"):
        run_with_file(tmp_path, field, "input.txt", content)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (b"A", "bytes of text, which is the limit for 0 values"),
        (b"\0", "bytes of text"),
        (b"gene,1.2345678,2.3456789\n", "over 100,000 rows"),
        (b"0,", "unpacks to over 134,217,728 bytes"),
    ],
)
def test_matrix_gzip_is_rejected_in_constant_memory(monkeypatch, pattern, message):
    monkeypatch.setattr(limits, "MAX_ITEMS", 100_000)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 128 * MIB)
    file = File("counts.csv.gz", gzip.compress(pattern * (MIB // len(pattern))) * 100)
    with assert_python_peak_below(8 * MIB), pytest.raises(InputError, match=message):
        decompress_file(file)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_zip_member_is_rejected_before_it_is_read(method):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.writestr("s1.txt", b"A" * 3 * MIB)
    with (
        pytest.raises(InputError, match=r"s1\.txt in counts\.zip unpacks to over 1,048,576"),
        open_zip(File("counts.zip", buffer.getvalue())) as archive,
    ):
        archive.read("s1.txt")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_stream_larger_than_the_buffer_is_read_completely(compress):
    text = "".join(f"gène{number},{number}\n" for number in range(20_000)).encode() * 8
    assert len(text) > 2 * MIB
    assert read_utf8_bytes(File("counts.csv", compress(b"\xef\xbb\xbf" + text))) == text


@pytest.mark.parametrize(
    ("role", "head"),
    [
        ("sheet", b"!Series_title\tx\n"),
        ("sheet", b"#1.3\n"),
        ("id_map", b"^DATABASE = GeoMiame\n"),
        ("gene_sets", b'"gs_name","gene_symbol"\r\n'),
    ],
)
def test_formats_that_hold_more_than_their_role_keep_the_general_limit(role, head):
    text = head + b"a,b,c\n" * 300_000
    assert read_utf8_bytes(File("input", gzip.compress(text), role=role)) == text


def test_stream_that_exceeds_the_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(memory, "BASE_BYTES", MIB)
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 20 * MIB)
    rds_strings = b"X\n\0\0\0\3" + b"\0\4\0\x09\0\0\0\1a" * 100_000
    for content in (b"0,1\n" * MIB + b"0," * MIB, rds_strings):
        with pytest.raises(InputError, match=r"input needs at least .* GB of memory"):
            decompress_file(File("input", gzip.compress(content)))


@pytest.mark.parametrize(
    ("data_type", "options"),
    [
        (None, {}),
        (None, {"store_schema": False}),
        (pa.large_string(), {}),
        (pa.binary(2**12), {}),
        (pa.string(), {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
)
def test_parquet_strings_are_measured_before_they_are_decoded(monkeypatch, data_type, options):
    column = build_repeated_column(b"x" * 2**12, 1000)
    column = column.dictionary_decode().cast(data_type) if data_type else column
    file = File("labels.parquet", serialize_parquet({"label": column}, **options))
    with monkeypatch.context() as patch:
        patch.delattr(pq.ParquetFile, "read")
        with pytest.raises(InputError, match=r"labels\.parquet unpacks to over 1,112,576 bytes"):
            read_parquet(file)
    monkeypatch.setattr(limits, "FREE_TEXT_BYTES", 1000 * 2**12)
    assert read_parquet(file)["label"].to_pylist() == ["x" * 2**12] * 1000


def test_parquet_sheet_has_the_limit_of_a_sheet(tmp_path):
    content = serialize_parquet({"sample": build_repeated_column("x" * 60, 50_000)})
    with pytest.raises(InputError, match="the limit for a sample sheet"):
        run_with_file(tmp_path, "samples", "samples.parquet", content)


def test_parquet_run_lengths_and_lists_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_ROWS", 1000)
    with pytest.raises(InputError, match="1,001 rows; the limit is 1,000"):
        read_parquet(File("labels", serialize_parquet({"label": pa.nulls(1001, pa.int8())})))
    with pytest.raises(InputError, match='column "label" is nested'):
        read_parquet(File("labels", serialize_parquet({"label": [[0] * 10_000]})))


def test_memory_error_in_parquet_is_not_reported_as_damage(tmp_path, monkeypatch):
    def raise_memory_error(self):
        raise pa.ArrowMemoryError("malloc of size 64 failed")

    monkeypatch.setattr(pq.ParquetFile, "read", raise_memory_error)
    with pytest.raises(InputError, match=r"^the job exceeded the memory limit"):
        run_with_file(tmp_path, "samples", "samples.parquet", serialize_parquet({"sample": ["a"]}))
