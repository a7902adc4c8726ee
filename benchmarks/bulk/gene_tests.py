"""The gene tests on small pseudobulk matrices, and the error of the shrunken fold changes."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata
import numpy as np
import pandas as pd

import clusterproof
from clusterproof.differential.count_tests import run_count_tests
from clusterproof.differential.gene_tests import GeneTests, Hypothesis
from data.contrasts import build_contrast
from peers.bulk_peers import run_r
from timing import HEADER, NEEDS_DATA, measure_median_seconds, measure_seconds, print_ratio

# The shrinkage is scored on every tenth gene, because the peer is slow.
GENE_STRIDE = 10


def generate_pseudobulks(data: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield each cell type of kang_paired: its name, its counts (samples × genes) and its sheet."""
    cells = anndata.read_h5ad(data / "multi_sample_cells/kang_paired.h5ad")
    keys = [cells.obs[name].astype(str) for name in ("cell_type", "donor", "condition")]
    for name, counts in cells.to_df().groupby(keys).sum().astype(int).groupby("cell_type"):
        sheet = "level" + counts.index.to_frame(index=False)[["donor", "condition"]]
        yield str(name), counts.loc[:, counts.any()].reset_index(drop=True), sheet


def fit_last_column(counts: pd.DataFrame, sheet: pd.DataFrame) -> GeneTests:
    """Fit an additive model of the two-level columns of `sheet`, and test the last one."""
    design = np.column_stack([np.ones(len(sheet)), pd.get_dummies(sheet, drop_first=True)])
    hypothesis = Hypothesis(np.eye(design.shape[1])[-1:])
    return run_count_tests(counts.to_numpy(float), design, [hypothesis], 0, 0.05)[0]


def fit_with_pydeseq2(counts: pd.DataFrame, sheet: pd.DataFrame, should_shrink: bool) -> Any:
    """Return PyDESeq2's table for the model of `fit_last_column`."""
    with warnings.catch_warnings(action="ignore"):
        from pydeseq2.dds import DeseqDataSet
        from pydeseq2.ds import DeseqStats

        formula = "~" + " + ".join(sheet.columns)
        fit = DeseqDataSet(counts=counts, metadata=sheet, design=formula, n_cpus=1, quiet=True)
        fit.deseq2()
        terms = fit.obsm["design_matrix"].columns
        tests = DeseqStats(fit, np.eye(len(terms))[-1], n_cpus=1, quiet=True)
        tests.summary()
        if should_shrink:
            tests.lfc_shrink(terms[-1])
        return tests.results_df


def measure_agreement(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print("\n| kang_paired | DESeq2's genes at q < 0.05 | Jaccard |\n|---|---|---|")
    for name, counts, sheet in generate_pseudobulks(data):
        with TemporaryDirectory() as directory:
            counts.T.to_csv(Path(directory, "values.csv"))
            sheet.to_csv(Path(directory, "sheet.csv"))
            run_r("designs.R", "DESeq2", "~ donor + condition", "~ donor", directory)
            expected = pd.read_csv(Path(directory, "genes.csv")).q < 0.05
        names = [f"sample{index}" for index in sheet.index]
        result = clusterproof.study(
            counts.set_axis(names).T,
            sheet.set_axis(names),
            "hallmark",
            by="condition",
            block="donor",
        )
        (tables,) = result.contrasts.values()
        actual = tables.differential.q_value.reindex(counts.columns).to_numpy() < 0.05
        jaccard = (actual & expected).sum() / (actual | expected).sum()
        print(f"| {name} | {expected.sum()} | {jaccard:.3f} |", flush=True)
    return None


def measure_shrinkage(data: Path | None) -> None:
    """Score the fold changes of three samples per class against those of all other samples."""
    if data is None:
        return print(NEEDS_DATA)
    print("\n| Root mean square error | Unshrunken | Shrunken | PyDESeq2's apeGLM |")
    print("|---|---|---|---|")
    for case in [
        build_contrast(data, "cardiomyocytes", "day", "5", "7", []),
        build_contrast(data, "lcl_cohort", "population", "CEU", "YRI", []),
        build_contrast(data, "mouse_flu", "time", "Day0", "Day8", []),
    ]:
        sheet = case.sheet.rename(columns={"class": "condition"})
        counts = case.values.loc[case.values.mean(axis=1) >= 5, sheet.index][::GENE_STRIDE].T
        subset = sheet.groupby("condition").head(3)
        expected = fit_last_column(counts.drop(subset.index), sheet.drop(subset.index))
        actual = fit_last_column(counts.loc[subset.index], subset)
        peer = fit_with_pydeseq2(counts.loc[subset.index], subset, True).log2FoldChange
        estimates = np.array([actual.log2_fold_change, actual.shrunken_log2_fold_change, peer])
        errors = np.sqrt(np.nanmean((estimates - expected.log2_fold_change) ** 2, axis=1))
        print(f"| {case.name} | {' | '.join(f'{error:.3f}' for error in errors)} |", flush=True)
    return None


def measure_speed(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(HEADER)
    inputs = [(counts, sheet) for _, counts, sheet in generate_pseudobulks(data)]
    seconds = measure_median_seconds(lambda: [fit_last_column(*each) for each in inputs], 3)
    fit_with_pydeseq2(inputs[0][0].iloc[:, :50], inputs[0][1], False)  # Imports are not timed.
    peer_seconds = measure_seconds(lambda: [fit_with_pydeseq2(*each, False) for each in inputs])
    return print_ratio("Genes of five cell types, 4 samples", seconds, "PyDESeq2", peer_seconds)
