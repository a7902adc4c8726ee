"""Write simulated single-cell counts of any size to an .h5ad file."""

from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

TYPE_COUNT, MARKER_COUNT, CELLS_PER_CHUNK, READS_PER_POOL = 20, 40, 5000, 2**19


def write_simulated(path: Path, cells: int, genes: int, reads: int, seed: int) -> None:
    """Write cells of 20 types. Seeds share the types and differ in batch effect."""
    shared, random = np.random.default_rng(0), np.random.default_rng(seed)
    rates = np.tile(shared.lognormal(0, 2, genes), (TYPE_COUNT, 1))
    for type_rates in rates:
        markers = shared.choice(genes, MARKER_COUNT, replace=False)
        type_rates[markers] += shared.lognormal(5, 1, MARKER_COUNT)
    rates *= random.lognormal(0, 0.5, genes)
    types = random.integers(TYPE_COUNT, size=cells)
    obs = pd.DataFrame({"cell_type": [f"type{t}" for t in types]}, [f"c{n}" for n in range(cells)])
    names = pd.Index([f"G{n}" for n in range(genes)])
    write_counts(path, obs, pd.DataFrame(rates, columns=names), types, reads, random)


def write_counts(
    path: Path,
    obs: pd.DataFrame,
    rates: pd.DataFrame,
    groups: NDArray[np.int64],
    reads: int,
    random: np.random.Generator,
) -> None:
    """Draw `reads` reads for each cell from its group's row of `rates`, which is groups × genes.

    The reads come from a sorted pool for each group, which is faster than a multinomial per cell.
    """
    genes = np.arange(rates.shape[1], dtype=np.int32)
    pools = np.concatenate(
        [genes.repeat(random.multinomial(READS_PER_POOL, r / r.sum())) for r in rates.to_numpy()]
    )
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=rates.columns)).write_h5ad(path)
    with h5py.File(path, "a") as file:
        for start in range(0, len(groups), CELLS_PER_CHUNK):
            offsets = READS_PER_POOL * groups[start : start + CELLS_PER_CHUNK, None]
            draws = np.sort(random.integers(READS_PER_POOL, size=(len(offsets), reads), dtype="i4"))
            indptr = np.arange(len(offsets) + 1, dtype=np.int32) * reads
            arrays = np.ones(draws.size, np.float32), pools[draws + offsets].ravel(), indptr
            counts = sparse.csr_matrix(arrays, (len(offsets), len(genes)))
            counts.sum_duplicates()
            if start:
                anndata.io.sparse_dataset(file["X"]).append(counts)
            else:
                anndata.io.write_elem(file, "X", counts, dataset_kwargs={"indptr_dtype": "int64"})
