"""Read AnnData from a zipped zarr store. A directory has been zipped by `File.at`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import zarr
from zarr.storage import ZipStore

from clusterproof.errors import InputError
from clusterproof.inputs.expansion.hdf5 import validate_dataset_sizes
from clusterproof.inputs.formats.containers.container import Container
from clusterproof.inputs.formats.containers.h5ad import open_anndata_store
from clusterproof.inputs.sources import File


def open_zarr(file: File, root_path: str) -> Container:
    """Read the `obs` of the store under `root_path` in the zip archive `file`."""
    open_root = partial(_open_root, file, root_path)
    with open_root() as root:
        # A matrix is not read entirely, but each of its chunks is.
        for array in _list_arrays(root):
            validate_dataset_sizes([_describe_array(array, 0)], file.name)
    return open_anndata_store(open_root, _guard_full_read, file.name)


@contextmanager
def _open_root(file: File, root_path: str) -> Iterator[Any]:
    """Yield the root group. Keys are only looked up in the archive, so none can be a link."""
    try:
        with file.open() as stream, ZipStore(stream, mode="r") as store:
            yield zarr.open_group(store, mode="r", path=root_path, use_consolidated=False)
    except InputError, MemoryError:
        raise
    except Exception as error:  # zarr and anndata propagate arbitrary codec and NumPy exceptions.
        raise InputError(f"{file.name} is corrupt or not an AnnData zarr store: {error}") from None


@contextmanager
def _guard_full_read(element: Any, name: str) -> Iterator[None]:
    validate_dataset_sizes([_describe_array(a, a.size) for a in _list_arrays(element)], name)
    # anndata warns of legacy layouts and duplicate names, both of which are supported here.
    with warnings.catch_warnings(action="ignore"):
        yield


def _list_arrays(element: Any) -> list[Any]:
    if isinstance(element, zarr.Array):
        return [element]
    # zarr warns of each file that is not a node, such as .DS_Store.
    with warnings.catch_warnings(action="ignore"):
        return [node for _, node in element.members(None) if isinstance(node, zarr.Array)]


def _describe_array(array: Any, value_count: int) -> Any:
    """Give a zarr array the attributes of an h5py dataset that `validate_dataset_sizes` reads."""
    string_types = {"T": "O", "U": f"S{array.dtype.itemsize}"}
    dtype = np.dtype(string_types.get(array.dtype.kind, array.dtype))
    fill_value = str(array.fill_value)
    return SimpleNamespace(size=value_count, chunks=array.chunks, dtype=dtype, fillvalue=fill_value)
