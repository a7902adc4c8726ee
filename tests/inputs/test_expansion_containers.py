"""HDF5 and .rds files that expand in memory are rejected."""

import struct

import anndata
import h5py
import pandas as pd
import pytest
import rdata

from clusterproof import InputError, limits
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.sources import File
from clusterproof.inputs.table_loader import read_table_file


def read_sheet(path):
    return read_table_file(File.at(path), ReadOptions("annotations"))[0]


@pytest.mark.parametrize("suffix", ["h5ad", "rds"])
def test_long_category_counts_once_per_row(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"cells.{suffix}"
    names = pd.Index([f"cell{number}" for number in range(1000)], object)
    frame = pd.DataFrame({"label": pd.Categorical(["x" * 2000] * 1000)}, names)
    if suffix == "rds":
        rdata.write_rds(path, frame)
    else:
        anndata.AnnData(obs=frame).write_h5ad(path)
    assert read_sheet(path).num_rows == 1000
    monkeypatch.setattr(limits, "FREE_TEXT_BYTES", 2**20)
    with pytest.raises(InputError, match=f"cells.{suffix} unpacks to over 1,112,576 bytes of text"):
        read_sheet(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (10**8,), "dtype": h5py.string_dtype()}, "100,000,000 rows"),
        ({"shape": (10**6,), "dtype": "S1000"}, "bytes of text"),
        ({"shape": (10**6,), "dtype": h5py.string_dtype(), "fillvalue": "x" * 1000}, "of text"),
    ],
)
def test_unwritten_hdf5_strings_are_rejected(tmp_path, options, message):
    with h5py.File(tmp_path / "cells.h5ad", "w") as root:
        root.create_dataset("obs/label", chunks=(10,), compression="gzip", **options)
    with pytest.raises(InputError, match=message):
        read_sheet(tmp_path / "cells.h5ad")


def test_compact_r_sequence_is_rejected(tmp_path):
    def pack(*integers):
        return struct.pack(f">{len(integers)}i", *integers)

    def pack_symbol(name):
        return pack(1, 0x40009, len(name)) + name

    # saveRDS(1:21000000) writes an ALTREP's class, its state (n, start, step), no attributes.
    header = b"X\n" + pack(3, 0x40400, 0x30500, 5) + b"UTF-8"
    info = pack(2) + pack_symbol(b"compact_intseq") + pack(2) + pack_symbol(b"base")
    state = pack(14, 3) + struct.pack(">3d", 21e6, 1, 1)
    path = tmp_path / "samples.rds"
    path.write_bytes(header + pack(238) + info + pack(2, 13, 1, 13, 254) + state + pack(254))
    with pytest.raises(InputError, match=r"^samples\.rds has 21,000,000 values in sequences"):
        read_sheet(path)
