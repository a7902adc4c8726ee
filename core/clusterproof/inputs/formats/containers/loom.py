"""Read a .loom file: HDF5 with dense genes × cells matrices, and one dataset per attribute."""

import html
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from clusterproof.errors import InputError, format_names
from clusterproof.inputs.chunked_matrix import ChunkedMatrix
from clusterproof.inputs.formats.containers import container
from clusterproof.inputs.formats.containers.container import Container, Layer
from clusterproof.inputs.formats.hdf5 import guard_full_read, open_hdf5
from clusterproof.inputs.sources import File
from clusterproof.inputs.tabular.column_names import GENE_COLUMN

# The format only recommends CellID, Gene and Accession. The others are written by anndata,
# LoomExperiment and the Human Cell Atlas. Each list is in order of precedence.
CELL_NAME_ATTRIBUTES = ["CellID", "obs_names", "colnames", "cell_names", "cell_id", "Barcode"]
GENE_NAME_ATTRIBUTES = ["Gene", "var_names", "rownames", "gene_names", "Accession"]


@dataclass(frozen=True)
class _TransposedDataset:
    """A cells × genes view of a genes × cells dataset, which is sliced by cells."""

    dataset: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dataset.shape[::-1])

    @property
    def dtype(self) -> Any:
        return self.dataset.dtype

    def __getitem__(self, cells: slice) -> Any:
        return np.ascontiguousarray(self.dataset[:, cells].T)


def is_loom(file: File) -> bool:
    """Return whether the HDF5 file `file` has the layout of a loom file."""
    with open_hdf5(file) as root:
        return all(key in root for key in ("matrix", "row_attrs", "col_attrs"))


def open_loom(file: File) -> Container:
    """Read the cell attributes. Those with two dimensions are embeddings."""

    def read_layer(path: str) -> Layer:
        def wrap_matrix(root: Any) -> ChunkedMatrix:
            return ChunkedMatrix.from_array(_TransposedDataset(root[path]), file.name)

        values = ChunkedMatrix.from_store(partial(open_hdf5, file), wrap_matrix, file.name)
        with open_hdf5(file) as root:
            return values, _index_genes(_read_attributes(root["row_attrs"], file.name), file.name)

    def read_embedding(key: str) -> Layer:
        with open_hdf5(file) as root, guard_full_read(root["col_attrs"][key], file.name):
            return container.wrap_embedding(root["col_attrs"][key][:], key, file.name)

    with open_hdf5(file) as root:
        paths = {"matrix": "matrix"} | {key: f"layers/{key}" for key in root.get("layers", [])}
        keys = [key for key, node in root["col_attrs"].items() if getattr(node, "ndim", 0) == 2]
        obs = _read_attributes(root["col_attrs"], file.name)
    if name_column := next(filter(obs.__contains__, CELL_NAME_ATTRIBUTES), None):
        obs = obs.set_index(name_column).rename_axis(None)
    else:
        obs = obs.set_axis(pd.RangeIndex(1, len(obs) + 1))
    layers = {key: partial(read_layer, path) for key, path in paths.items()}
    embeddings = {key: partial(read_embedding, key) for key in keys}
    return Container(file.name, obs, layers, "matrix", embeddings, obs_name="col_attrs")


def _read_attributes(group: Any, name: str) -> pd.DataFrame:
    """Read the one-dimensional attributes. Before version 3, strings are ASCII with XML escapes."""
    columns = {}
    with guard_full_read(group, name):
        for key, node in group.items():
            if getattr(node, "ndim", 0) != 1:
                continue
            if node.dtype.kind in "biuf":
                columns[key] = node[:]
            elif node.dtype.kind in "OS":
                strings = node.asstr("utf-8", "replace")[:]
                columns[key] = [html.unescape(s) if "&#" in s else s for s in strings]
    return pd.DataFrame(columns)


def _index_genes(var: pd.DataFrame, name: str) -> pd.DataFrame:
    candidates = [*GENE_NAME_ATTRIBUTES, *filter(GENE_COLUMN.fullmatch, var.columns)]
    if not (name_column := next(filter(var.__contains__, candidates), None)):
        raise InputError(
            f'{name} has no gene names; add the row attribute "Gene". It has the row attributes '
            f"{format_names(var.columns, 20)}"
        )
    return var.set_index(name_column).rename_axis(None).rename(columns={"Accession": "gene_id"})
