"""The simulated input files in tests/inputs/files, and the expected outcome of each."""

from pathlib import Path

import pandas as pd

from clusterproof import segregate

FILES_DIRECTORY = Path(__file__).parent / "inputs/files"
BASELINE_FILES = {
    "matrix": "clean/counts.csv",
    "samples": "clean/samples.csv",
    "gene_sets": "clean/sets.gmt",
}
CLASSES = {"reference": "control", "test": "treated"}
COUNTS = pd.read_csv(FILES_DIRECTORY / BASELINE_FILES["matrix"], index_col=0)
SHEET = pd.read_csv(FILES_DIRECTORY / BASELINE_FILES["samples"], index_col=0)
SETS = {
    name: genes
    for name, _, *genes in (
        line.split("\t")
        for line in (FILES_DIRECTORY / BASELINE_FILES["gene_sets"]).read_text().splitlines()
    )
}

EQUIVALENT_FILES = [
    f"equivalent/{path.name}" for path in sorted((FILES_DIRECTORY / "equivalent").iterdir())
]
INVALID_FILES = {
    "invalid/samples_typo.csv": r'Likely pairs: "\S+" and "\S+"',
    "invalid/sets_other_species.gmt": "flybase IDs such as FBgn0000008.*symbol IDs such as NAT1",
    "invalid/text_in_a_cell.csv": r'has ".+" in row "\w+", column "\d[AB]-\w+": not a number',
    "invalid/repeated_sample.csv": "more than one column for sample 1A-ctl",
    "invalid/truncated.csv": r"truncated.csv, line \d+, has",
}
DIAGNOSTIC_FILES = {
    "diagnostics/excel_dates.csv": lambda decisions: len(decisions["ids_that_are_dates"]) > 1,
    "diagnostics/missing_values.csv": lambda decisions: (
        decisions["genes_with_missing_values"] == ["KCNJ8", "KLK2"]
        and decisions["genes_with_too_little_variance"]["first"] == ["KRT7"]
    ),
    "diagnostics/a_zero_in_every_gene.csv": lambda decisions: (
        decisions["normalisation"]["size_factors_from"] == "positive counts"
    ),
}


def substitute_input(name):
    """Return the baseline input paths, with the file `name` replacing the input of its kind."""
    stem = Path(name).name
    is_sheet = stem.startswith("samples") and "in_rows" not in stem
    field = "samples" if is_sheet else "gene_sets" if stem.startswith("sets") else "matrix"
    return {key: FILES_DIRECTORY / path for key, path in (BASELINE_FILES | {field: name}).items()}


def run_segregation(**inputs):
    return segregate(**substitute_input(BASELINE_FILES["matrix"]) | CLASSES | inputs)


def assert_same_scores(result, expected):
    columns = ["genes", "v_score", "p_value", "p_exact", "separation"]
    pd.testing.assert_frame_equal(result.segregation[columns], expected.segregation[columns])
