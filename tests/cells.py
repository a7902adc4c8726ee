"""Simulated single-cell datasets, and writers of their common file formats."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from clusterproof import compare
from clusterproof.genes.builtin import HUMAN_IDS, get_builtin_path

GENE_COUNT, MARKER_COUNT = 400, 12
LABEL_OPTIONS = {"labels_a": "cell_type", "labels_b": "cell_type"}


def load_human_genes():
    """Return `GENE_COUNT` gene symbols and their Ensembl IDs, which map one-to-one."""
    ids = pd.read_parquet(get_builtin_path(HUMAN_IDS)).query("kind in ['symbol', 'ensembl']")
    ids = ids.drop_duplicates("id", keep=False).drop_duplicates(["kind", "gene"], keep=False)
    mapping = ids.pivot(index="gene", columns="kind", values="id").dropna()[:GENE_COUNT]
    return mapping.symbol.tolist(), mapping.ensembl.tolist()


def simulate_cells(types, seed, size=40, depth=3000, batch=0.6):
    """Simulate Poisson counts of `size` cells for each of the space-separated `types`.

    A type such as "t3" has the same markers in every dataset. `seed` selects the batch effect, a
    log-normal factor per gene with standard deviation `batch`. `depth` is the median read count.
    """
    type_rng, rng = np.random.default_rng(0), np.random.default_rng(seed)
    rates = np.tile(type_rng.lognormal(0, 1.2, GENE_COUNT), (GENE_COUNT // MARKER_COUNT, 1))
    for index, type_rates in enumerate(rates):
        start = index * MARKER_COUNT
        type_rates[start : start + MARKER_COUNT] += type_rng.lognormal(3, 0.7, MARKER_COUNT)
    rates *= rng.lognormal(0, batch, GENE_COUNT)
    labels = np.repeat(types.split(), size)
    means = rates[[int(label[1:]) for label in labels]]
    means *= depth * rng.lognormal(0, 0.4, (len(labels), 1)) / means.sum(axis=1, keepdims=True)
    barcodes = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in labels]
    return anndata.AnnData(
        sparse.csr_matrix(rng.poisson(means), dtype=np.float32),
        pd.DataFrame({"cell_type": labels}, barcodes),
        pd.DataFrame(index=[f"gene{index}" for index in range(GENE_COUNT)]),
    )


def compare_cells(a, b, **options):
    return compare(a, b, **LABEL_OPTIONS | options)


def replace_values(cells, values):
    return anndata.AnnData(values, cells.obs, cells.var)


def normalize_total(cells, total):
    counts = cells.X.toarray().astype(float)
    return counts / counts.sum(axis=1, keepdims=True) * total


def write_cell_ranger_directory(cells, directory, version=3, types="Gene Expression"):
    directory.mkdir(parents=True)
    features = pd.DataFrame({"id": "ID" + cells.var_names, "name": cells.var_names})
    open_file, suffix = (gzip.open, ".gz") if version == 3 else (open, "")
    with open_file(directory / f"matrix.mtx{suffix}", "wb") as file:
        scipy.io.mmwrite(file, cells.X.T.astype(int))
    tables = {"barcodes": cells.obs_names.to_frame(), "genes": features}
    if version == 3:
        tables["features"] = tables.pop("genes").assign(type=types)
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.tsv{suffix}", sep="\t", header=False, index=False)


def write_cell_ranger_h5(cells, path, version=3):
    names = ["features/id", "features/name"] if version == 3 else ["genes", "gene_names"]
    string_datasets = {
        "barcodes": cells.obs_names,
        names[0]: "ID" + cells.var_names,
        names[1]: cells.var_names,
    }
    with h5py.File(path, "w") as h5_file:
        group = h5_file.create_group("matrix" if version == 3 else "GRCh38")
        group["data"], group["shape"] = cells.X.data.astype(np.int32), cells.shape[::-1]
        group["indices"], group["indptr"] = cells.X.indices.astype(np.int64), cells.X.indptr
        for name, values in string_datasets.items():
            group[name] = np.array(list(values), "S")
