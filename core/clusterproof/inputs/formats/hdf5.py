"""Open an untrusted HDF5 file."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import h5py

from clusterproof.errors import InputError
from clusterproof.inputs.expansion.hdf5 import validate_dataset_sizes
from clusterproof.inputs.sources import File

# A reader opens a file many times, and each validation would visit all of its objects.
_validated_files: WeakValueDictionary[int, File] = WeakValueDictionary()


def open_source(file: File) -> AbstractContextManager[Any]:
    """Provide the file's path if it has one, or else a stream, which HDF5 reads more slowly."""
    return nullcontext(file.content) if isinstance(file.content, Path) else file.open()


@contextmanager
def open_hdf5(file: File) -> Iterator[Any]:
    """Yield the root group of a self-contained file, and convert read errors to InputError."""
    try:
        with open_source(file) as source, h5py.File(source) as root:
            if _validated_files.get(id(file)) is not file:
                _validate_no_links(root, file.name)
                _validated_files[id(file)] = file
            yield root
    except InputError, MemoryError:
        raise
    except Exception as error:  # anndata propagates arbitrary h5py, pandas and SciPy exceptions.
        # h5py reports the HDF5 library's own allocation failures as OSError.
        if "memory allocation failed" in str(error):
            raise MemoryError from error
        message = f"{file.name} is corrupt, or is not an AnnData, loom or Cell Ranger file"
        raise InputError(f"{message}: {error}") from None


@contextmanager
def guard_full_read(element: Any, name: str) -> Iterator[None]:
    """Enforce the size limit on a group or dataset that the `with` block reads into memory."""
    validate_dataset_sizes(_list_datasets(element), name)
    # anndata warns of legacy layouts and duplicate names, both of which are supported here.
    with warnings.catch_warnings(action="ignore"):
        yield


def _validate_no_links(root: Any, name: str) -> None:
    """Reject links and external or virtual datasets, which could expose a server's other files."""
    links: list[Any] = []
    root.visititems_links(lambda _, link: links.append(link))
    has_links = not all(isinstance(link, h5py.HardLink) for link in links)
    if has_links or any(dataset.external or dataset.is_virtual for dataset in _list_datasets(root)):
        raise InputError(f"{name} has links or external datasets; save it as a self-contained file")


def _list_datasets(element: Any) -> list[Any]:
    nodes = [element]
    if isinstance(element, h5py.Group):
        element.visititems(lambda _, node: nodes.append(node))
    return [node for node in nodes if isinstance(node, h5py.Dataset)]
