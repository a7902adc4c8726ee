"""Invalid arguments and files give an error that names the input and the remedy."""

import io

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest

import clusterproof
from clusterproof import InputError
from multi_sample_cells import SETS, simulate_donor_cells
from support import CONTRAST, simulate_counts

EXPERIMENT = simulate_counts()
MATRIX, SHEET = EXPERIMENT.matrix, EXPERIMENT.sheet
INPUTS = {"matrix": MATRIX, "samples": SHEET, "gene_sets": EXPERIMENT.sets}


def build_empty_workbook():
    openpyxl.Workbook().save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"threads": 0}, "threads: must be at least 1, not 0"),
        ({"matrix": MATRIX.to_numpy()}, "matrix must be a data frame, .* not ndarray"),
        ({"matrix": __file__, "samples": ["a", "b"]}, "samples: for a file, pass a series"),
        ({"control_genes": []}, "control_genes is empty"),
        ({"covariates": ["condition"]}, '"condition" is confounded with the class'),
        ({"second_factor": "a", "time": "b"}, "second_factor: cannot be combined"),
        (
            {"samples": SHEET.assign(tissue=""), "stratify_by": "tissue"},
            'no value in column "tissue"',
        ),
        (
            {"samples": SHEET.assign(tissue=list("aaaabbbb")), "stratify_by": "tissue"},
            'no level can be analyzed. In the largest, "a"',
        ),
        (
            {"labels": SHEET.condition, "stratify_by": "tissue"},
            "labels: matrix was read as bulk samples",
        ),
    ],
)
def test_invalid_study_argument_is_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        clusterproof.study(**INPUTS | CONTRAST | changes)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"%%MatrixMarket matrix coordinate integer general\n", {}, "is a Matrix Market file"),
        (build_empty_workbook(), {}, "counts is empty"),
        (MATRIX.to_csv().encode(), {"samples": None}, "counts has no sample annotations"),
    ],
    ids=["Matrix Market", "empty workbook", "no sample sheet"],
)
def test_unusable_matrix_file_is_rejected(tmp_path, content, options, message):
    (path := tmp_path / "counts").write_bytes(content)
    with pytest.raises(InputError, match=message):
        clusterproof.segregate(**INPUTS | CONTRAST | {"matrix": path} | options)


def test_cells_that_are_declared_as_logarithms_are_not_summed():
    options = {"by": "condition", "stratify_by": "cell_type", "replicate_of": "library"}
    with pytest.raises(InputError, match='single cells are summed as "counts", not as "log"'):
        clusterproof.study(simulate_donor_cells(), None, SETS, values="log", **options)


def test_calls_are_not_added_to_other_samples():
    data = anndata.AnnData(np.zeros((2, 1)), pd.DataFrame(index=["x", "y"]))
    with pytest.raises(InputError, match=r"no sample in data\.obs_names is in the result"):
        EXPERIMENT.run_segregation().annotate(data)
    assert data.obs.columns.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [({"clusters": 8}, "must exceed 2 × unshared=4"), ({"points": 400}, "points is 6,400")],
)
def test_invalid_calibration_design_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        clusterproof.calibrate(**options)
