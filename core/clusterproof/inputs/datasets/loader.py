"""Load a dataset to compare. Single-cell formats stay sparse; other formats become a Table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from clusterproof.errors import InputError
from clusterproof.inputs.chunked_matrix import SparseRows
from clusterproof.inputs.count_files import find_cell_ranger_files
from clusterproof.inputs.formats.archives import ZIP_MAGIC, open_zip
from clusterproof.inputs.formats.read_options import Metadata, ReadOptions
from clusterproof.inputs.formats.text import decompress_file
from clusterproof.inputs.item_matrix import ItemMatrix
from clusterproof.inputs.sources import HDF5_MAGIC, Attachments, File, TableSource, compute_sha256
from clusterproof.inputs.table_loader import is_instance, load_table, open_table_file, record_source
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.arrow_stream import serialize_table
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.request import FileSource

if TYPE_CHECKING:
    from clusterproof.inputs.formats.containers.container import Container


def load_items(
    field: str,
    source: TableSource,
    options: ReadOptions,
    attachments: Attachments,
    diagnostics: Diagnostics,
) -> ItemMatrix | Table:
    """Load a dataset, and record its checksum and format in `diagnostics`.

    The parameters are those of `load_table`.

    Returns:
        An ItemMatrix for a container or a Cell Ranger matrix. Otherwise a Table, whose
        orientation the caller must still resolve.
    """
    content = attachments[source.file] if isinstance(source, FileSource) else source
    if isinstance(content, File):
        dataset, metadata = _read_file(content, options)
        with content.start_checksum() as checksum:
            if isinstance(dataset, ItemMatrix):
                dataset = replace(dataset, values=dataset.values.cache_chunks())
        record_source(diagnostics, field, content.name, checksum.result(), metadata)
        return dataset
    if is_instance(content, "anndata", "AnnData"):
        from clusterproof.inputs.formats.containers.h5ad import wrap_anndata

        matrix = wrap_anndata(content, field).read_items(options)
        sha256 = compute_matrix_checksum(matrix)
        record_source(diagnostics, field, field, sha256, {"format": "h5ad", "layer": matrix.layer})
        return matrix
    return load_table(field, source, options, attachments, diagnostics)


def compute_matrix_checksum(matrix: ItemMatrix) -> str:
    """Return the hexadecimal checksum of an in-memory dataset."""
    # Hash each buffer with XXH3 first: SHA-256 of the raw values takes 20% of the job's time.
    return compute_sha256(map(xxh3_128_digest, _iter_buffers(matrix)))


def open_items_file(
    file: File, options: ReadOptions
) -> tuple[ItemMatrix | Container | pa.Table, Metadata]:
    """Apply `open_table_file`, except that a Cell Ranger matrix is accepted."""
    content, metadata = _open_file(file, options)
    if options.layer and isinstance(content, ItemMatrix):
        raise InputError(
            f'{file.name} has no layer "{options.layer}": Cell Ranger matrices have no layers, so '
            "omit the option layer"
        )
    return content, metadata


def _read_file(file: File, options: ReadOptions) -> tuple[ItemMatrix | Table, Metadata]:
    content, metadata = open_items_file(file, options)
    if isinstance(content, ItemMatrix):
        return content, metadata
    if isinstance(content, pa.Table):
        return Table.from_arrow(file.name, metadata["format"], content), metadata
    matrix = content.read_items(options)
    return matrix, {**metadata, "layer": matrix.layer or ""}


def _open_file(
    file: File, options: ReadOptions
) -> tuple[ItemMatrix | Container | pa.Table, Metadata]:
    if (file := decompress_file(file)).starts_with(ZIP_MAGIC):
        with open_zip(file) as archive:
            paths = find_cell_ranger_files(archive.namelist(), file.name)
            if len(paths) == 1:
                file = File(file.name, archive.read(paths[0]))
            elif paths:
                from clusterproof.inputs.formats.cell_ranger import read_mtx_directory

                metadata = {"format": "cell ranger", "matrix": paths[0]}
                return read_mtx_directory(archive, paths, file.name), metadata
    if file.starts_with(HDF5_MAGIC):
        from clusterproof.inputs.formats.cell_ranger import find_matrix_group, read_h5

        if group := find_matrix_group(file):
            return read_h5(file, group), {"format": "cell ranger", "matrix": group}
    return open_table_file(file, options)


def _iter_buffers(matrix: ItemMatrix) -> Iterator[memoryview]:
    """Yield the bytes of the names, labels and values of `matrix`, for hashing."""
    annotations = (column.labels for column in matrix.annotations.values())
    for strings in (matrix.items, *matrix.id_columns, matrix.labels, matrix.datasets, *annotations):
        if strings is not None:
            yield serialize_table(pa.table([strings], names=[""]))
    for chunk in matrix.values.iter_chunks():
        for array in chunk if isinstance(chunk, SparseRows) else [chunk]:
            yield np.ascontiguousarray(array).data
