"""Read AnnData: in-memory objects, and the layout that .h5ad files and zarr stores share."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import anndata
import pandas as pd

from clusterproof.inputs.chunked_matrix import ChunkedMatrix
from clusterproof.inputs.formats.containers.container import Container, Layer, wrap_embedding
from clusterproof.inputs.formats.hdf5 import guard_full_read, open_hdf5, open_source
from clusterproof.inputs.sources import File

# Opens the root group of an HDF5 file or a zarr store.
type RootOpener = Callable[[], AbstractContextManager[Any]]
# Enforces the size limits on an element that is read into memory, given the file name.
type ReadGuard = Callable[[Any, str], AbstractContextManager[None]]


def read_h5ad(file: File) -> Any:
    """Read an entire .h5ad file into an AnnData object, within the size limit."""
    with open_hdf5(file) as root, guard_full_read(root, file.name), open_source(file) as source:
        return anndata.read_h5ad(source)


def open_h5ad(file: File) -> Container:
    """Read the `obs` of an .h5ad file. Only a file from before anndata 0.7 is read entirely."""
    with open_hdf5(file) as root:
        is_legacy_layout = not hasattr(root["obs"], "keys")
    if is_legacy_layout:
        return wrap_anndata(read_h5ad(file), file.name)
    return open_anndata_store(partial(open_hdf5, file), guard_full_read, file.name)


def wrap_anndata(data: Any, name: str) -> Container:
    """Wrap an AnnData object, which may be backed, without copying its matrices."""

    def read_layer(values: Any, var: pd.DataFrame) -> Layer:
        return ChunkedMatrix.from_array(values, name).cache_chunks(), var

    arrays = {key: (values, data.var) for key, values in {**data.layers, "X": data.X}.items()}
    if data.raw is not None:
        arrays.setdefault("raw", (data.raw.X, data.raw.var))
    layers = {
        k: partial(read_layer, *pair) for k, pair in arrays.items() if k and pair[0] is not None
    }
    embeddings = {key: partial(wrap_embedding, data.obsm[key], key, name) for key in data.obsm}
    return Container(name, data.obs, layers, "X", embeddings, has_exact_strings=True)


def open_anndata_store(open_root: RootOpener, guard_read: ReadGuard, name: str) -> Container:
    """Read the `obs` of a stored AnnData. Its other elements are read when they are selected."""

    def read_element(path: str, read: Callable[[Any], Any] = anndata.io.read_elem) -> Any:
        with open_root() as root, guard_read(root[path], name):
            return read(root[path])

    def read_layer(path: str, var_path: str) -> Layer:
        values = ChunkedMatrix.from_store(open_root, lambda r: _wrap_matrix(r[path], name), name)
        return values, read_element(var_path, _read_frame)

    def read_embedding(key: str, path: str) -> Layer:
        return wrap_embedding(read_element(path), key, name)

    with open_root() as root:
        paths = {k: (p, "var") for k, p in _list_members(root, "layers", read_element).items()}
        paths |= {"X": ("X", "var"), "raw": paths.get("raw", ("raw/X", "raw/var"))}
        layers = {key: partial(read_layer, *pair) for key, pair in paths.items() if pair[0] in root}
        # SeuratDisk uses the older encoding, and writes a missing string as "NA".
        is_exact = root["obs"].attrs.get("encoding-version", "0.1.0") != "0.1.0"
        obsm_paths = _list_members(root, "obsm", read_element)
    embeddings = {key: partial(read_embedding, key, path) for key, path in obsm_paths.items()}
    obs = read_element("obs", _read_frame)
    return Container(name, obs, layers, "X", embeddings, has_exact_strings=is_exact)


def _list_members(root: Any, group: str, read_element: Callable[[str], Any]) -> dict[str, str]:
    """Map the keys of `group` to their paths. Since anndata 0.14, members may be numbered."""
    if group in root and root[group].attrs.get("encoding-version") == "0.2.0":
        return {key: f"{group}/item_{n}" for n, key in enumerate(read_element(f"{group}/keys"))}
    return {key: f"{group}/{key}" for key in root.get(group, [])}


def _read_frame(group: Any) -> pd.DataFrame:
    """Read `obs` or `var`. SeuratDisk omits the attributes of data frames and of categoricals."""
    frame = anndata.io.read_elem(group)
    if isinstance(frame, Mapping):
        columns = {key: column for key, column in frame.items() if not isinstance(column, Mapping)}
        frame = pd.DataFrame(columns, columns.pop(group.attrs.get("_index", "_index")))
    for key in group.get("__categories", []):
        if key in frame and frame[key].dtype.kind == "i":
            categories = anndata.io.read_elem(group["__categories"][key])
            frame[key] = pd.Categorical.from_codes(frame[key].clip(lower=-1), categories)
    assert isinstance(frame, pd.DataFrame)
    return frame


def _wrap_matrix(element: Any, name: str) -> ChunkedMatrix:
    if hasattr(element, "dtype"):
        return ChunkedMatrix.from_array(element, name)
    # Slicing the dataset would give SciPy unvalidated indices, and read all of a CSC matrix.
    dataset = anndata.io.sparse_dataset(element)
    wrap = ChunkedMatrix.from_csr if dataset.format == "csr" else ChunkedMatrix.from_csc
    return wrap(element["data"], element["indices"], element["indptr"], dataset.shape, name)
