"""Read the option `control_genes`: the spike-ins or housekeeping genes to normalize by."""

import re

import numpy as np
import pyarrow as pa

from clusterproof.errors import InputError, format_names
from clusterproof.genes.gene_rows import GeneRows
from clusterproof.genes.id_columns import GeneList
from clusterproof.inputs.formats.text import decompress_file, read_text
from clusterproof.inputs.sources import File
from clusterproof.inputs.table_loader import record_source
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.numerics.arrays import BoolArray


def match_control_genes(file: object, rows: GeneRows, diagnostics: Diagnostics) -> BoolArray:
    """Return a mask of the genes of `rows` that `file` lists in its first column or only line.

    Raises:
        InputError: No listed gene is in the matrix.
    """
    if not isinstance(file, File):
        raise InputError("control_genes: expected a path or a list of gene IDs")
    record_source(diagnostics, "control_genes", file.name, file.compute_checksum(), {})
    lines = [re.split(r"[\t,;]", line) for line in read_text(decompress_file(file)).splitlines()]
    cells = lines[0] if len(lines) == 1 else [line[0] for line in lines]
    ids = pa.array([name for cell in cells if (name := cell.strip('" '))], pa.string()).unique()
    if not len(ids):
        raise InputError(f"{file.name} (option control_genes) is empty; list one gene per line")
    means = np.nansum(rows.matrix.values, axis=0)
    indices = rows.finder.match_gene_list(GeneList(ids, None), rows.id_column, means).rows
    if (indices < 0).all():
        raise InputError(
            f"no gene of {file.name} (option control_genes) is in {rows.matrix.name}: "
            f"{format_names(ids[:3].to_pylist())}; list one of the matrix's gene IDs per line"
        )
    if unmatched := ids[1:].filter(indices[1:] < 0).to_pylist():  # Line 1 may be a header.
        warning = f"These control genes are not in {rows.matrix.name}: {format_names(unmatched)}."
        diagnostics.warnings.append(warning)
    is_control = np.isin(np.arange(len(means)), indices)
    diagnostics.decisions["control_genes"] = rows.id_column.ids.filter(is_control).to_pylist()
    return is_control
