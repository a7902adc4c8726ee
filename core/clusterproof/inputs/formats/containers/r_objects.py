"""Read the object of an .rds file: a matrix, a data frame, or a container with a sample table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from clusterproof.errors import InputError
from clusterproof.inputs.expansion.tables import validate_frame_size
from clusterproof.inputs.formats.containers import bioconductor
from clusterproof.inputs.formats.containers.container import (
    Container,
    LayerReaders,
)
from clusterproof.inputs.formats.containers.r_parser import parse_rds
from clusterproof.inputs.formats.containers.r_values import SPARSE_CLASSES, RValue
from clusterproof.inputs.formats.containers.seurat import open_seurat_object
from clusterproof.inputs.tabular.conversion import convert_frame

REMEDY = (
    "save one matrix, data frame, SummarizedExperiment, SingleCellExperiment or Seurat object "
    "with saveRDS(x, file)"
)


def read_r_object(data: bytes, name: str) -> pa.Table | Container:
    """Read the decompressed content of the .rds file `name`."""
    with _convert_errors(name):
        value = RValue(parse_rds(data, name))
        if not (container := _open_container(value, name)):
            return _read_table(value, name)

    def guard_readers(readers: LayerReaders) -> LayerReaders:
        return {key: _convert_errors(name)(read) for key, read in readers.items()}

    layers, embeddings = guard_readers(container.layers), guard_readers(container.embeddings)
    return replace(container, layers=layers, embeddings=embeddings)


@contextmanager
def _convert_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # An unexpected structure causes arbitrary exceptions.
        message = f"{name} is corrupt or contains an unsupported object ({error})"
        raise InputError(f"{message}; {REMEDY}") from None


def _open_container(value: RValue, name: str) -> Container | None:
    if {"assays", "meta.data"} <= value.attributes.keys():
        return open_seurat_object(value, name)
    if set(value.classes).isdisjoint(SPARSE_CLASSES):
        return bioconductor.open_bioconductor_object(value, name)
    genes, samples = _read_dimnames(value, name)
    obs = pd.DataFrame(index=samples)
    return bioconductor.build_container(name, {"x": value}, obs, RValue(), genes, "its matrix")


def _read_table(value: RValue, name: str) -> pa.Table:
    if "data.frame" in value.classes or {"listData", "nrows"} <= value.attributes.keys():
        frame = value.read_frame()
        for column_name, _ in value.attributes.get("listData", value).elements:
            if column_name not in frame:
                raise InputError(
                    f'{name} has a list or a matrix in column "{column_name}"; remove the column, '
                    "or convert it to vectors"
                )
        validate_frame_size(frame, name)
        return convert_frame(frame)
    if "dim" not in value.attributes and "dgeMatrix" not in value.classes:
        description = f' of class "{value.classes[0]}"' if value.classes else ""
        raise InputError(
            f"{name} contains an object{description} that is neither a matrix nor a data frame; "
            f"{REMEDY}"
        )
    return convert_frame(pd.DataFrame(value.read_array(), *_read_dimnames(value, name), copy=False))


def _read_dimnames(matrix: RValue, name: str) -> tuple[list[str], list[str]]:
    if not all(dimnames := matrix.read_dimnames()):
        raise InputError(f"the matrix in {name} needs both rownames and colnames")
    return dimnames
