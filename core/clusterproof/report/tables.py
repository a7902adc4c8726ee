"""Convert a job's Arrow tables to the arrays and labels that figures use."""

import re

import numpy as np
import pyarrow as pa

from clusterproof.numerics.arrays import Float64Array
from clusterproof.set_tests.summary import select_display_name

# The words of Hallmark names that are not gene symbols or abbreviations.
HALLMARK_WORD = re.compile(r"\b([A-Z]{5,}|VIA|ACID|BILE|LATE|HEME|BETA|UP)\b")


def extract_matrix(table: pa.Table, first_column: int = 1) -> Float64Array:
    """Return the columns from index `first_column` on as rows × columns, with NaN for null."""
    columns = [column.to_numpy() for column in table.columns[first_column:]]
    return np.array(columns, float).reshape(len(columns), table.num_rows).T


def standardize_rows(values: Float64Array) -> Float64Array:
    """Compute the z-scores of each row of a 2-D array (ddof=0). A constant row becomes zeros."""
    standard_deviations = values.std(axis=1, keepdims=True) + 1e-30
    z_scores: Float64Array = (values - values.mean(axis=1, keepdims=True)) / standard_deviations
    return z_scores


def extract_strings(table: pa.Table, column: int | str = 0) -> list[str]:
    """Return a string column, given by index or name, with "" for null."""
    return [text or "" for text in table.column(column).to_pylist()]


def format_set_titles(sets: pa.Table) -> list[str]:
    """Return each gene set's name, after its description if the name is an opaque GO ID."""
    names, descriptions = extract_strings(sets), extract_strings(sets, "description")
    return [
        f"{description} {name}" if name.startswith("GO:") and description else name
        for name, description in zip(names, descriptions, strict=True)
    ]


def format_set_title(name: str, description: str) -> str:
    """Return a gene set's readable name: a GO term's description, or a Hallmark name in words."""
    if name.startswith("HALLMARK_"):
        words = name.removeprefix("HALLMARK_").replace("_", " ")
        return f"Hallmark {HALLMARK_WORD.sub(lambda word: word[0].lower(), words)}"
    return select_display_name(name, description)


def format_set_names(text: str) -> str:
    """Replace each Hallmark name in `text` by its readable title."""
    return re.sub(r"HALLMARK_\w+", lambda name: format_set_title(name[0], ""), text)
