"""Read a matrix and its sample sheet as an analysis does, without running the analysis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from clusterproof.inputs.bulk.gene_matrix import GeneMatrix, read_matrix
from clusterproof.inputs.bulk.loader import load_matrix_and_sheet
from clusterproof.inputs.bulk.sample_sheet import SampleSheet, join_sheet
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.sources import File
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.jobs.request import FileSource
from input_cases import COUNTS, SHEET

SHEET_TEXT = SHEET.to_csv()


@dataclass
class Reading:
    matrix: GeneMatrix
    sheet: SampleSheet
    decisions: dict

    def to_frame(self, id_index=0):
        """Return genes × samples, with the sheet's sample names."""
        genes = self.matrix.id_columns[id_index].ids.to_pylist()
        return pd.DataFrame(self.matrix.values.T, genes, list(self.sheet.rows))

    def assert_values(self, expected=COUNTS, id_index=0):
        actual = self.to_frame(id_index)
        assert sorted(actual.index) == sorted(expected.index)
        assert sorted(actual.columns) == sorted(expected.columns)
        np.testing.assert_allclose(actual.loc[expected.index, expected.columns], expected)


def read_inputs(matrix, sheet=SHEET_TEXT, by=None, **options):
    """Read `matrix` and `sheet`, each given as text or bytes. `sheet` may be None."""
    contents = {"matrix": matrix, "samples": sheet or ""}
    attachments = {
        name: File(name, data.encode() if isinstance(data, str) else data)
        for name, data in contents.items()
    }
    diagnostics = Diagnostics()
    table, annotations = load_matrix_and_sheet(
        FileSource(file="matrix"),
        FileSource(file="samples") if sheet else None,
        by,
        ReadOptions("matrix", **options),
        None,
        None,
        attachments,
        diagnostics,
    )
    joined = join_sheet(annotations, table, diagnostics)
    is_fitted = np.ones(len(joined.rows), np.bool_)
    genes = read_matrix(table, joined.matrix_indices, is_fitted, diagnostics, keep_missing=True)
    return Reading(genes, joined, diagnostics.decisions)
