import bz2
import gzip
import io
import os
import time
import tracemalloc
import zipfile

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from clusterproof import InputError, compare, limits, segregate
from clusterproof.inputs.expansion import streams
from clusterproof.inputs.formats import text
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.sources import File
from clusterproof.inputs.table_loader import load_table
from clusterproof.inputs.tabular.numeric_columns import read_numbers
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.request import FileSource
from support import (
    CONTRAST,
    assert_same_tables,
    run_command_with_memory_cap,
    sample_distant_centers,
    simulate_blobs,
    simulate_counts,
    simulate_experiment,
)

NAMES = st.sampled_from(["NA", "NAN", "007", "7157", "1e5", "TRUE"]) | st.from_regex(
    r"[A-Za-zβ][A-Za-z0-9β ,;.'_-]{0,6}[A-Za-z0-9]", fullmatch=True
)


def write_h5ad(frame, path, convert=np.asarray):
    obs, var = pd.DataFrame(index=frame.columns), pd.DataFrame(index=frame.index)
    anndata.AnnData(convert(frame.to_numpy().T), obs, var).write_h5ad(path)


def write_gct(frame, path):
    table = frame.copy()
    table.insert(0, "Description", "na")
    path.write_text(
        f"#1.2\n{len(frame)}\t{frame.shape[1]}\n" + table.to_csv(sep="\t", index_label="NAME")
    )


def write_zip(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        for sample, values in frame.items():
            archive.writestr(
                f"{sample}/abundance.tsv",
                values.to_csv(sep="\t", header=["est_counts"], index_label="id"),
            )


WRITERS = {
    "m.xlsx": lambda frame, path: frame.to_excel(path),
    "m.parquet": lambda frame, path: frame.to_parquet(path),
    "dense.h5ad": write_h5ad,
    "sparse.h5ad": lambda frame, path: write_h5ad(frame, path, sparse.csr_matrix),
    "m.gct": write_gct,
    "m.zip": write_zip,
    "commas.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-16"),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=20)
@given(
    genes=st.lists(NAMES, min_size=2, max_size=5, unique=True),
    samples=st.lists(NAMES, min_size=2, max_size=4, unique=True),
    seed=st.integers(0, 999),
)
def test_table_round_trips_through_each_format(tmp_path_factory, name, genes, samples, seed):
    values = np.random.default_rng(seed).integers(0, 10**6, (len(genes), len(samples))) / 100
    frame, path = pd.DataFrame(values, genes, samples), tmp_path_factory.mktemp("format") / name
    WRITERS[name](frame, path)
    table = load_table(
        "m", FileSource(file="m"), ReadOptions("matrix"), {"m": File.at(path)}, Diagnostics()
    )
    assert table.read_strings(0).to_pylist() == genes
    indices = [table.header.index(sample) for sample in samples]
    np.testing.assert_array_equal(read_numbers(table, indices, table.read_strings(0)).T, values)


def test_anndata_provides_matrix_from_layer_and_sample_sheet_from_obs(tmp_path):
    experiment = simulate_counts()
    counts = experiment.matrix.to_numpy().T
    genes = pd.DataFrame({"gene_symbols": experiment.matrix.index}).rename("probe{}".format)
    data = anndata.AnnData(
        np.zeros(counts.shape),
        experiment.sheet,
        genes,
        layers={"counts": sparse.csc_matrix(counts)},
    )
    data.write_h5ad(tmp_path / "m.h5ad")
    for matrix in (data, tmp_path / "m.h5ad"):
        result = segregate(matrix, gene_sets=experiment.sets, layer="counts", **CONTRAST)
        assert_same_tables(result, experiment.run_segregation())
    with pytest.raises(InputError, match=r'no layer "raw" .option layer.; it has counts, X'):
        segregate(data, layer="raw", **CONTRAST)


def test_compare_accepts_anndata_and_transposed_tables():
    (a, labels_a), (b, labels_b) = (
        simulate_blobs(sample_distant_centers(3), 20, s, p) for s, p in enumerate("ab")
    )
    expected = compare(a, b, labels_a=labels_a, labels_b=labels_b).pairs
    data = anndata.AnnData(a, obs=pd.DataFrame({"type": labels_a, "depth": 1.0}))
    result = compare(data, b.T, labels_a="type", labels_b=labels_b)
    assert result.details["decisions"]["features_in_rows"] == {"a": False, "b": True}
    pd.testing.assert_frame_equal(result.pairs, expected)


@pytest.mark.parametrize("name", ["m.xlsx", "m.parquet", "dense.h5ad", "m.zip"])
def test_truncated_file_error_names_the_file(tmp_path, name):
    experiment = simulate_experiment()
    WRITERS[name](experiment.matrix, tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-300])
    experiment.matrix = tmp_path / name
    with pytest.raises(InputError, match=f"{name} is (a )?corrupt"):
        experiment.run_segregation()


def test_h5ad_with_external_dataset_is_rejected(tmp_path):
    experiment = simulate_experiment()
    write_h5ad(experiment.matrix, tmp_path / "m.h5ad")
    (tmp_path / "other").write_bytes(bytes(8 * 8 * 60))
    with h5py.File(tmp_path / "m.h5ad", "a") as root:
        del root["X"]
        root.create_dataset("X", (8, 60), float, external=str(tmp_path / "other"))
    experiment.matrix = tmp_path / "m.h5ad"
    with pytest.raises(InputError, match="links or external datasets"):
        experiment.run_segregation()


def test_zip_member_names_are_not_used_as_file_system_paths(tmp_path, monkeypatch):
    experiment, working_directory = simulate_counts(), tmp_path / "inner"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    with zipfile.ZipFile("m.zip", "w") as archive:
        for sample, counts in experiment.matrix.items():
            archive.writestr(f"../{sample}.txt", counts.to_csv(sep="\t", header=False))
    experiment.matrix = "m.zip"
    assert experiment.run_segregation().summary.sets_tested == 10
    assert [path.name for path in tmp_path.rglob("*")] == ["inner", "m.zip"]


def test_oversized_gzip_is_rejected_without_buffering_it(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2**26)
    monkeypatch.setattr(streams, "MAX_UNCHECKED_BYTES", 2**20)
    file = File("counts.csv.gz", gzip.compress(bytes(2**20)) * 65)
    tracemalloc.start()
    with pytest.raises(InputError, match="unpacks to over 67,108,864 bytes"):
        text.decompress_file(file)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**23


def write_oversized_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("s.txt", "")
        archive.filelist[0].file_size = 5 * 2**30


def write_workbook_with_distant_cell(path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(path)


def write_oversized_parquet(path):
    nulls = pa.chunked_array([pa.nulls(2**22, pa.int32())] * 10)
    pq.write_table(
        pa.table({f"s{column}": nulls for column in range(14)}), path, use_dictionary=False
    )


def write_oversized_h5ad(path):
    shape = 5000, 110_000
    anndata.AnnData(shape=shape).write_h5ad(path)
    with h5py.File(path, "a") as root:
        root.create_dataset("X", shape, float, chunks=True)


def build_csv_writer(row_count, column_count=8):
    header = ",".join(["gene", *(f"s{number}" for number in range(column_count))])
    return lambda path: path.write_text(
        header + "\n" + ("g" + ",1" * column_count + "\n") * row_count
    )


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (write_oversized_zip, "unpacks to over 4,294,967,296 bytes"),
        (write_workbook_with_distant_cell, "unpacks to over"),
        (write_oversized_parquet, "unpacks to over"),
        (write_oversized_h5ad, "unpacks to over"),
        (lambda path: os.truncate(path, 2**32 + 1), "into memory is 4,294,967,296"),
        (lambda path: os.truncate(path, 20 * 2**30 + 1), "the limit is 21,474,836,480"),
        (build_csv_writer(250_001), "250,001 genes; the limit is 250,000"),
        (build_csv_writer(2_000_001), "2,000,001 rows; the limit is 2,000,000"),
    ],
)
def test_oversized_input_is_rejected_under_a_memory_cap(tmp_path, write, message):
    arguments = simulate_experiment().write_files(tmp_path)
    write(tmp_path / "counts.csv")
    process = run_command_with_memory_cap(*arguments, "--no-report", "--out", tmp_path / "out")
    assert process.returncode == 2, process.stderr
    assert message in process.stderr


def test_error_does_not_wait_for_the_checksum_of_the_whole_file():
    class SlowStream(io.BytesIO):
        """A stream that would take a minute to read."""

        def read(self, size):
            time.sleep(0.01)
            return super().read(1)

        def close(self):
            positions.append(self.tell())

    positions, file = [], File("counts.csv", lambda: SlowStream(bytes(6000)))
    with pytest.raises(InputError), file.start_checksum():
        raise InputError("the file is rejected")
    assert positions[0] < 6000


@pytest.mark.parametrize("level", [1, 5, 9])
def test_bzip2_is_decompressed_at_any_block_size(level):
    table = b"gene,a\nTP53,1\n"
    assert text.decompress_file(File("counts.csv.bz2", bz2.compress(table, level))).read() == table
