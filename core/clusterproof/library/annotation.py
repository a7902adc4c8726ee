"""Add a result's calls, scores and labels to AnnData objects and files."""

import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from clusterproof.errors import InputError, format_names
from clusterproof.inputs.formats.text import decompress_file
from clusterproof.inputs.sources import File
from clusterproof.inputs.tabular.conversion import convert_to_strings
from clusterproof.jobs.csv_writer import ESCAPE_PATTERN
from clusterproof.jobs.output_directory import RESULT_FILE
from clusterproof.jobs.staging import open_staging_directory
from clusterproof.numerics.arrays import Int64Array

LABEL_COLUMNS = ["harmonised_label", "coarse_label", "merged_cluster"]


def add_calls(data: Any, calls: pd.DataFrame, alpha: pd.DataFrame, key: str) -> None:
    """Add `calls` to `data.obs` and `alpha` to `data.obsm`, under names that start with `key`.

    Both frames are indexed by sample name.
    """
    names = convert_to_strings(data.obs.index).to_pylist()
    if not calls.index.isin(names).any():
        raise InputError(
            f"no sample in data.obs_names is in the result, which has {format_names(calls.index)}"
        )
    calls = calls.reindex(names)
    data.obs[f"{key}_call"] = pd.Categorical(calls.call)
    for name, column in calls.filter(regex="^(probability|predicted_value|.*_bound)$").items():
        data.obs[f"{key}_{name}"] = column.to_numpy()
    data.obsm[f"{key}_alpha"] = (
        alpha.reindex(names).set_axis(data.obs_names).rename_axis(columns=None)
    )


def add_labels(
    data: Any,
    assignments: pd.DataFrame,
    dataset: str | None = None,
    dataset_column: str | None = None,
) -> None:
    """Add the columns of `align_labels` to `data`, if it is a data frame, or to `data.obs`."""
    obs = data if isinstance(data, pd.DataFrame) else data.obs
    for name, labels in align_labels(obs, assignments, dataset, dataset_column).items():
        obs[name] = labels.array


def align_labels(
    obs: pd.DataFrame, assignments: pd.DataFrame, dataset: str | None, dataset_column: str | None
) -> pd.DataFrame:
    """Look up the harmonized or merged labels of the items in `obs`.

    Args:
        obs: The items to label, indexed by name.
        assignments: The assignments.csv of a comparison, or of an assessment.
        dataset: The items' dataset. By default it is inferred from their names.
        dataset_column: The column of `obs`, if any, that has each item's dataset.

    Returns:
        The label columns with the index of `obs`; missing for items that were not compared.
    """
    if "dataset" not in assignments:
        assignments = assignments.assign(dataset="dataset")
    items = pd.Series(convert_to_strings(obs.index).to_pylist())
    matching_columns = [
        c for c in obs if dataset_column and str(c).casefold() == dataset_column.casefold()
    ]
    datasets: Any = (
        convert_to_strings(
            obs[dataset_column if dataset_column in matching_columns else matching_columns[0]]
        ).to_pylist()
        if matching_columns
        else _infer_datasets(items, assignments, dataset)
    )
    keys = [pd.DataFrame({"dataset": datasets, "item": items}), assignments[["dataset", "item"]]]
    query_keys, result_keys = (pd.MultiIndex.from_frame(key) for key in keys)
    is_matched = query_keys.isin(result_keys)
    if not is_matched.any():
        raise InputError("no name in the index of obs is in the result's assignments")
    labels, rows = assignments.filter(LABEL_COLUMNS), np.full(len(obs), -1)
    is_queried = result_keys.isin(query_keys)
    if query_keys[is_matched].is_unique and result_keys[is_queried].is_unique:
        rows[is_matched] = np.flatnonzero(is_queried)[
            result_keys[is_queried].get_indexer(query_keys[is_matched])
        ]
    else:
        rows[is_matched] = _match_by_position(keys[0][is_matched], keys[1])
    return labels.reset_index(drop=True).reindex(rows).astype("category").set_axis(obs.index)


def _match_by_position(query_keys: pd.DataFrame, result_keys: pd.DataFrame) -> Int64Array:
    """Return each query item's row in the result, where duplicate names leave only the order."""
    rows = np.empty(len(query_keys), np.int64)
    for dataset, query_rows in query_keys.groupby("dataset").indices.items():
        result_rows = np.flatnonzero(result_keys.dataset == dataset)
        if query_keys.item.iloc[query_rows].tolist() != result_keys.item.iloc[result_rows].tolist():
            raise InputError(
                f'the item names have duplicates, so they must equal those of "{dataset}" in '
                "order. Make the names unique before the analysis"
            )
        rows[query_rows] = result_rows
    return rows


def write_annotated_copy(source: Path, results: Path, target: Path, dataset: str | None) -> None:
    """Copy an .h5ad file and add the labels of a comparison or an assessment to its `obs`.

    The matrix is loaded only if the file has a legacy layout.

    Args:
        source: The .h5ad file, which is not modified.
        results: The output directory of `compare` or `assess`.
        target: The new file, which must not exist.
        dataset: The file's dataset name. By default it is inferred from the item names.
    """
    import anndata
    import h5py

    from clusterproof.inputs.formats.containers.h5ad import read_h5ad
    from clusterproof.inputs.formats.hdf5 import open_hdf5

    if target.exists():
        raise InputError(f"{target} exists already; pass a new path as --out")
    try:
        column = json.loads((results / RESULT_FILE).read_bytes())["parameters"].get(
            "dataset_column"
        )
        assignments = pd.read_csv(
            results / "assignments.csv", dtype=str, keep_default_na=False, na_values=""
        )
    except OSError, ValueError, LookupError:
        raise InputError(
            f"{results} is not an output directory of compare or assess; check --results"
        ) from None
    assignments = assignments.replace(ESCAPE_PATTERN, "", regex=True)
    file = decompress_file(File.at(source))
    with open_hdf5(file) as h5_file:
        # A column in the current encoding cannot be added to an obs in the legacy encoding.
        is_legacy = h5_file["obs"].attrs.get("encoding-version", "0.1.0") == "0.1.0"
        data = read_h5ad(file) if is_legacy else None
        obs = anndata.io.read_elem(h5_file["obs"]) if data is None else data.obs
    labels = align_labels(obs, assignments, dataset, column)
    if existing := [name for name in labels if name in obs]:
        raise InputError(f"{source} already has the obs columns {format_names(map(str, existing))}")
    with open_staging_directory(target.parent) as staging:
        copy = staging / "copy.h5ad"
        if data is None:
            with file.open() as source_file, copy.open("wb") as copy_file:
                shutil.copyfileobj(source_file, copy_file)
        else:
            with (
                warnings.catch_warnings(action="ignore"),
                anndata.settings.override(disallow_forward_slash_in_h5ad=False),
            ):
                data.write_h5ad(copy)
        # Use row numbers as the index, because AnnData warns about duplicate names.
        label_data = anndata.AnnData(obs=labels.reset_index(drop=True).rename(index=str))
        with h5py.File(copy, "r+") as h5_file:
            columns = [anndata.acc.A.obs[name] for name in label_data.obs]
            anndata.io.update(h5_file, label_data, use=columns, validate_toplevel=False)
        copy.replace(target)


def _infer_datasets(items: pd.Series[str], assignments: pd.DataFrame, dataset: str | None) -> Any:
    """Return each item's dataset if names are unique, or else the dataset with over 90% of them."""
    names = assignments.dataset.unique().tolist()
    if dataset is not None:
        if dataset not in names:
            raise InputError(f'unknown dataset "{dataset}"; expected {format_names(names, 50)}')
        return dataset
    candidates = assignments.loc[
        assignments.item.isin(items), ["dataset", "item"]
    ].drop_duplicates()
    if candidates.item.is_unique:
        return items.map(candidates.set_index("item").dataset).fillna("")
    counts = candidates.groupby("dataset", sort=False).size()
    matches = list(map(str, counts.index[counts > 0.9 * candidates.item.nunique()]))
    if len(matches) != 1:
        description = format_names(matches or map(str, counts.index))
        raise InputError(f"the item names match {description}; select one with the option dataset")
    return matches[0]
