"""The simulated data of the tutorials and the examples."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from clusterproof.genes.builtin import get_builtin_path
from clusterproof.jobs.csv_writer import iter_csv_chunks
from clusterproof.jobs.output_directory import Artifact
from clusterproof.numerics.arrays import Float64Array, Int64Array
from clusterproof.numerics.p_values import round_significant

GENE_COUNT, GENES_PER_SET = 4000, 20
# Each sample's response, from 0 (control) to 1 (treated).
RESPONSES = {
    **{f"control_{number}": 0.0 for number in range(1, 9)},
    **{f"treated_{number}": 1.0 for number in range(1, 9)},
    "unknown_1": 0.0,
    "unknown_2": 0.5,
    "unknown_3": 1.0,
}
# Each set's log2 fold change. The sets are consecutive ranges of the genes.
SET_CHANGES = {
    **{f"induced_{n}": change for n, change in enumerate([2.0, 1.5, 1.2, 1.0, 0.8], 1)},
    **{f"repressed_{n}": change for n, change in enumerate([-2.0, -1.5, -1.0], 1)},
    **{f"unchanged_{n}": 0.0 for n in range(1, GENE_COUNT // GENES_PER_SET - 7)},
}
GENE_CHANGES = np.repeat(list(SET_CHANGES.values()), GENES_PER_SET)
# The degrees of freedom with which genes.csv shrinks each variance toward the median.
PRIOR_DF = 4

CELL_TYPES, MARKERS_PER_TYPE = ["T cell", "B cell", "Monocyte", "NK cell"], 60
# The type of each cluster of cells.h5ad. The first two are an arbitrary split of one population.
CLUSTER_TYPES = ["T cell", "T cell", "B cell", "Monocyte"]
DONOR_COUNT, CELLS_PER_DONOR, CELLS_PER_REFERENCE_TYPE = 8, 200, 150

FAMILIES = ["LINE", "SINE", "LTR", "DNA_transposon", "satellite", "no_repeat"]
# For each transcript group: the mean percentage of each family, and its size in B and in T cells.
TRANSCRIPTS = {
    "LINE-rich": ([60, 6, 5, 2, 2, 25], 160, 120),
    "SINE-rich": ([5, 58, 5, 3, 2, 27], 200, 240),
    "repeat-poor": ([3, 5, 2, 2, 2, 86], 300, 280),
    "LTR-rich": ([5, 6, 62, 2, 2, 23], 90, 0),
    "satellite-rich": ([4, 4, 3, 2, 60, 27], 0, 60),
}


def generate_example_files() -> Iterator[Artifact]:
    """Yield the name and content of each example file. The content is deterministic."""
    yield from _simulate_expression()
    yield from _simulate_retrotransposons()


def generate_cell_example_files() -> Iterator[Artifact]:
    """Yield two single-cell datasets and their gene sets. Only monocytes respond to treatment."""
    random = np.random.default_rng(1)
    genes = _select_genes(random)
    baselines = random.lognormal(-1, 1, GENE_COUNT)
    profiles = {name: baselines.copy() for name in CELL_TYPES}
    for index, profile in enumerate(profiles.values(), 1):
        start = GENE_COUNT - index * MARKERS_PER_TYPE
        profile[start : start + MARKERS_PER_TYPE] += random.lognormal(1.5, 0.5, MARKERS_PER_TYPE)

    donors = np.repeat(np.arange(DONOR_COUNT), CELLS_PER_DONOR)
    clusters = random.integers(len(CLUSTER_TYPES), size=len(donors))
    types, is_treated = np.array(CLUSTER_TYPES)[clusters], donors >= DONOR_COUNT // 2
    rates = np.array([profiles[name] for name in types])
    rates *= random.lognormal(0, 0.1, (DONOR_COUNT, GENE_COUNT))[donors]
    rates[is_treated & (types == "Monocyte")] *= 2**GENE_CHANGES
    annotations = {
        "donor": np.strings.add("donor_", (donors + 1).astype(str)),
        "condition": np.where(is_treated, "treated", "control"),
        "cluster": np.strings.add("c", (clusters + 1).astype(str)),
    }
    yield "cells.h5ad", [_simulate_h5ad(rates, annotations, genes, random)]

    types = np.repeat(CELL_TYPES, CELLS_PER_REFERENCE_TYPE)
    rates = np.array([profiles[name] for name in types]) * random.lognormal(0, 0.5, GENE_COUNT)
    yield "reference.h5ad", [_simulate_h5ad(rates, {"cell_type": types}, genes, random)]
    yield _format_sets(genes)


def _simulate_retrotransposons() -> Iterator[Artifact]:
    """Simulate the fraction of each transcript that each repeat family covers, per cell type."""
    random = np.random.default_rng(2)
    for dataset_index, (name, cell_type) in enumerate([("a.csv", "B"), ("b.csv", "T")]):
        groups = [
            random.dirichlet(concentrations, counts[dataset_index])
            for concentrations, *counts in TRANSCRIPTS.values()
        ]
        fractions = random.permutation(np.concatenate(groups)).round(4)
        transcripts = [f"{cell_type}_{number:04}" for number in range(1, len(fractions) + 1)]
        yield (
            name,
            iter_csv_chunks(pa.table([transcripts, *fractions.T], names=["transcript", *FAMILIES])),
        )


def _simulate_expression() -> Iterator[Artifact]:
    """Simulate the negative binomial counts of a bulk experiment."""
    random = np.random.default_rng(1)
    genes = _select_genes(random)
    baselines = random.lognormal(5, 1.3, GENE_COUNT)
    counts = {}
    for sample, response in RESPONSES.items():
        means = baselines * 2 ** (GENE_CHANGES * response) * random.uniform(0.7, 1.4)
        size = 1 / (0.05 + 2 / means)
        counts[sample] = random.negative_binomial(size, size / (size + means))

    yield "counts.csv", iter_csv_chunks(pa.table({"gene": genes, **counts}))
    yield "genes.csv", iter_csv_chunks(_test_genes(genes, counts))
    conditions, numbers = zip(*(sample.split("_") for sample in RESPONSES), strict=True)
    batches = [f"batch_{int(number) % 2 + 1}" for number in numbers]
    sheet = {"sample": list(RESPONSES), "condition": conditions, "batch": batches}
    yield "samples.csv", iter_csv_chunks(pa.table(sheet))
    is_pilot = [c != "unknown" and int(n) <= 3 for c, n in zip(conditions, numbers, strict=True)]
    yield "pilot.csv", iter_csv_chunks(pa.table(sheet).filter(is_pilot))
    yield _format_sets(genes)


def _select_genes(random: np.random.Generator) -> NDArray[np.str_]:
    """Select `GENE_COUNT` real gene symbols, so that the built-in sets match them."""
    symbols = pq.read_table(get_builtin_path("go-human"))["genes"].combine_chunks().values.unique()
    return random.choice(sorted(symbols.to_pylist()), GENE_COUNT, replace=False)


def _format_sets(genes: NDArray[np.str_]) -> Artifact:
    lines = [
        "\t".join([name, f"simulated, log2 fold change {change:g}", *members]) + "\n"
        for (name, change), members in zip(
            SET_CHANGES.items(), genes.reshape(-1, GENES_PER_SET), strict=True
        )
    ]
    return "sets.gmt", ["".join(lines).encode()]


def _simulate_h5ad(
    rates: Float64Array,
    annotations: dict[str, NDArray[np.str_]],
    genes: NDArray[np.str_],
    random: np.random.Generator,
) -> bytes:
    """Draw Poisson counts from `rates` (cells × genes) at varying depth, as an .h5ad file."""
    import anndata
    import h5py
    import pandas as pd
    from scipy.sparse import csr_matrix

    counts = random.poisson(rates * random.lognormal(0, 0.3, (len(rates), 1)))
    barcodes = ["".join(bases) + "-1" for bases in random.choice(list("ACGT"), (len(rates), 16))]
    obs, var = pd.DataFrame(annotations, barcodes, dtype="category"), pd.DataFrame(index=genes)
    data, buffer = anndata.AnnData(csr_matrix(counts, dtype=np.float32), obs, var), io.BytesIO()
    with h5py.File(buffer, "w") as file:
        anndata.io.write_elem(file, "/", data)
    return buffer.getvalue()


def _test_genes(genes: NDArray[np.str_], counts: dict[str, Int64Array]) -> pa.Table:
    """Run a moderated t test on the log counts per million, and name the columns as limma does."""
    from scipy.special import stdtr

    logs = {name: np.log2(1e6 * (v + 0.5) / v.sum()) for name, v in counts.items()}
    control, treated = (
        np.array([v for name, v in logs.items() if name.startswith(prefix)])
        for prefix in ("control", "treated")
    )
    change, size = treated.mean(axis=0) - control.mean(axis=0), len(control)
    variances, df = (control.var(axis=0, ddof=1) + treated.var(axis=0, ddof=1)) / 2, 2 * size - 2
    variances = (df * variances + PRIOR_DF * np.median(variances)) / (df + PRIOR_DF)
    p = round_significant(2 * stdtr(df + PRIOR_DF, -np.abs(change) / np.sqrt(2 * variances / size)))
    return pa.table({"gene": genes, "logFC": change.round(3), "P.Value": p})
