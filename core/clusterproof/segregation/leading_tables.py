"""The tables of the top-ranked sets' genes, with their unquantized values."""

import numpy as np
import pyarrow as pa

from clusterproof.numerics.arrays import BoolArray, Int64Array
from clusterproof.segregation.preparation import PreparedContrast

MAX_LEADING_SETS, GENES_PER_SET, TOP_R_SQUARED_GENES = 300, 25, 200
# Limits the size of the tables: with many samples, they cover fewer sets.
MAX_SETS_TIMES_SAMPLES = 40_000


def build_leading_tables(
    prepared: PreparedContrast, ranking: Int64Array, set_names: pa.ChunkedArray
) -> dict[str, pa.Table]:
    """Build `leading_sets`, each set's genes of highest r², and `leading_genes`, their values.

    `ranking` has the indices of the tested sets, best first, and `set_names` is in that order.
    """
    experiment, r_squared, sets = prepared.experiment, prepared.r_squared, prepared.clustered_sets
    order = experiment.sheet_order
    leading_sets = ranking[: min(MAX_LEADING_SETS, max(MAX_SETS_TIMES_SAMPLES // len(order), 10))]
    top_members = [
        genes[np.argsort(-r_squared[genes], kind="stable")[:GENES_PER_SET]]
        for genes in map(sets.get_members, leading_sets)
    ]
    members = np.concatenate([np.zeros(0, np.int64), *top_members])

    is_selected: BoolArray = r_squared >= np.sort(r_squared)[-TOP_R_SQUARED_GENES:].min(initial=1)
    is_selected[np.flatnonzero(is_selected)[TOP_R_SQUARED_GENES:]] = False
    is_selected[members] = True
    genes = np.flatnonzero(is_selected)[np.argsort(-r_squared[is_selected], kind="stable")]
    gene_ranks = np.empty(len(r_squared), np.int64)
    gene_ranks[genes] = np.arange(len(genes))

    matrix_rows = np.flatnonzero(prepared.is_clustered_gene)[genes]
    names, rows = experiment.gene_names.take(matrix_rows), gene_ranks[members]
    values = experiment.values[matrix_rows].T[order].astype(np.float32)
    header = ["gene", "r_squared", *(experiment.samples.names[index] for index in order)]
    set_index = np.repeat(np.arange(len(top_members)), np.fromiter(map(len, top_members), np.int64))
    columns = {"gene_set": set_names.take(set_index), "gene": names.take(rows), "row": rows + 1}
    gene_table = pa.table([names, r_squared[genes], *values], names=header)
    return {"leading_sets": pa.table(columns), "leading_genes": gene_table}
