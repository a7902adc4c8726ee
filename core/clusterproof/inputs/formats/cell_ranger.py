"""Read a Cell Ranger count matrix from a Matrix Market directory or an .h5 file."""

import io
import zipfile
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.io

from clusterproof import limits
from clusterproof.errors import InputError, format_names
from clusterproof.inputs.chunked_matrix import ChunkedMatrix
from clusterproof.inputs.formats.hdf5 import guard_full_read, open_hdf5
from clusterproof.inputs.formats.records import detect_separator
from clusterproof.inputs.formats.text import decompress_file, read_text
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.sources import File

# The HDF5 paths of the feature IDs, symbols and types, since version 3 and in version 2.
FEATURE_PATHS = ["features/id", "features/name", "features/feature_type"]
V2_FEATURE_PATHS = ["genes", "gene_names"]


def find_matrix_group(file: File) -> str | None:
    """Return the HDF5 group that holds the counts, or None if this is not a Cell Ranger file."""
    with open_hdf5(file) as root:
        groups = [key for key in root if f"{key}/barcodes" in root and f"{key}/indptr" in root]
    if len(groups) > 1:
        raise InputError(
            f"{file.name} has a matrix for each of the genomes {format_names(groups)}; pass the "
            "matrix directory of one genome"
        )
    return groups[0] if groups else None


def read_h5(file: File, group: str) -> ItemMatrix:
    """Read the cells × genes matrix in the HDF5 group `group`. The values stay on disk."""

    def read_strings(dataset: Any) -> pa.Array:
        with guard_full_read(dataset, file.name):
            return pa.array(dataset[:].tolist(), pa.binary()).cast(pa.string())

    def wrap_matrix(root: Any) -> ChunkedMatrix:
        # The CSC arrays of genes × cells are the CSR arrays of cells × genes.
        data, indices, indptr = (root[group][key] for key in ("data", "indices", "indptr"))
        shape = root[group]["shape"][:2][::-1]
        _validate_barcode_count(shape[0], file.name)
        return ChunkedMatrix.from_csr(data, indices, indptr, shape, file.name)

    values = ChunkedMatrix.from_store(partial(open_hdf5, file), wrap_matrix, file.name)
    with open_hdf5(file) as root:
        matrix = root[group]
        paths = FEATURE_PATHS if "features" in matrix else V2_FEATURE_PATHS
        features = [read_strings(matrix[path]) for path in paths if path in matrix]
        return _build_item_matrix(file.name, read_strings(matrix["barcodes"]), features, values)


def read_mtx_directory(archive: zipfile.ZipFile, paths: list[str], name: str) -> ItemMatrix:
    """Read a zipped directory, given the `paths` of its matrix, features and barcodes files."""
    matrix, features, barcodes = (File(f"{path} in {name}", archive.read(path)) for path in paths)
    values = ChunkedMatrix.from_array(_read_matrix_market(matrix).T, name)
    return _build_item_matrix(name, _read_columns(barcodes)[0], _read_columns(features), values)


def _validate_barcode_count(count: int, name: str) -> None:
    """Enforce `MAX_ITEMS`, which a raw matrix with all 6.8 million barcodes of a kit exceeds."""
    if count > limits.MAX_ITEMS:
        raise InputError(
            f"{name} has {count:,} barcodes; the limit is {limits.MAX_ITEMS:,}. If it is a raw "
            "matrix, pass the filtered matrix (filtered_feature_bc_matrix); otherwise a subset"
        )


def _build_item_matrix(
    name: str, barcodes: pa.Array, features: list[pa.Array], values: ChunkedMatrix
) -> ItemMatrix:
    matrix = ItemMatrix(name, barcodes, features[:2], values)
    return matrix.select_gene_features(features[2]) if len(features) > 2 else matrix


def _read_columns(file: File) -> list[pa.Array]:
    """Read up to three headerless columns. A spreadsheet may have replaced tabs with commas."""
    lines = [line for line in read_text(file).splitlines() if line.strip()]
    separator = detect_separator(lines, is_ragged=True)
    fields = pc.split_pattern(pa.array(lines, pa.string()), separator)
    width = min(pc.min(pc.list_value_length(fields)).as_py(), 3)
    return [pc.utf8_trim(pc.list_element(fields, column), ' "') for column in range(width)]


def _read_matrix_market(file: File) -> Any:
    data = decompress_file(file).read()
    try:
        gene_count, cell_count, entry_count, *_ = scipy.io.mminfo(io.BytesIO(data))
        limits.validate_count(limits.MAX_GENES, gene_count, "features", file.name)
        _validate_barcode_count(cell_count, file.name)
        limits.validate_unpacked_size(16 * entry_count, file.name)
        matrix = scipy.io.mmread(io.BytesIO(data), spmatrix=False)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"{file.name} is corrupt or not a Matrix Market file: {error}") from None
    return matrix.astype(np.float32, copy=False) if matrix.dtype.kind == "i" else matrix
