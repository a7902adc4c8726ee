"""A study's agreement with DESeq2, limma and goseq, and its speed against them and rgsepd."""

import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import clusterproof
from clusterproof.genes.identifiers import map_to_symbols
from clusterproof.inputs.sources import InputResolver
from clusterproof.inputs.tabular.conversion import convert_to_strings
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.library.results.studies import ContrastTables
from clusterproof.studies.request import StudyRequest
from clusterproof.studies.stages import create_first_stage
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from data.contrasts import (
    Contrast,
    build_contrast,
    build_held_out_contrasts,
    build_tuning_contrasts,
)
from data.datasets import Dataset, load_datasets, read_go_sets, simulate_dataset
from peers.bulk_peers import R_DIRECTORY, run_r
from timing import HEADER, NEEDS_DATA, measure_median_seconds, measure_peak_bytes, print_ratio

CONTRAST: dict[str, Any] = {"reference": "a", "test": "b"}


def run_gene_test_in_r(
    script: str, values: pd.DataFrame, sheet: pd.DataFrame
) -> tuple[pd.DataFrame, float]:
    with TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("values.csv", "sheet.csv", "out.csv")]
        values[sheet.index].to_csv(paths[0])
        sheet.to_csv(paths[1])
        seconds = run_r(script, *paths)
        return pd.read_csv(paths[2], index_col=0, keep_default_na=False, na_values="NA"), seconds


def measure_agreement(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    pasilla = pd.read_csv(data / "pasilla/pasilla_gene_counts.tsv", sep="\t", index_col=0)
    treated = {s: "a" if s.startswith("un") else "b" for s in pasilla.columns}
    airway, _, _, flu, _, early, _ = build_tuning_contrasts(data)
    count_cases = [airway, airway.with_first_samples(2), early, flu]
    count_cases.append(Contrast("pasilla", pasilla, pd.DataFrame({"class": treated})))
    count_cases.append(build_contrast(data, "lcl_cohort", "gender", "female", "male", []))
    log_cases = [
        build_contrast(data, "all_leukemia", "lineage", "B", "T", []),
        build_held_out_contrasts(data)[0],
    ]
    print("\n| Genes at q < 0.05 | Peer | Its genes | Jaccard | Changes within 0.02 |")
    print("|---|---|---|---|---|")
    for peer, cases in [("deseq2.R", count_cases), ("moderated_t.R", log_cases)]:
        for case in cases:
            expected, _ = run_gene_test_in_r(peer, case.values, case.sheet)
            block: dict[str, Any] = {"block": "block"} if "block" in case.sheet else {}
            values, options = case.values[case.sheet.index], CONTRAST | block
            result = clusterproof.study(values, case.sheet, "hallmark", by="class", **options)
            actual = result.contrasts["b_vs_a"].differential.loc[expected.index]
            is_significant, is_expected = actual.q_value < 0.05, expected.q < 0.05
            close_fraction = ((actual.log2_fold_change - expected.change).abs() < 0.02).mean()
            jaccard = (is_significant & is_expected).sum() / (is_significant | is_expected).sum()
            cells = f"{is_expected.sum():,} | {jaccard:.3f}"
            print(f"| {case.name} | {peer} | {cells} | {close_fraction:.2%} |", flush=True)
    return compare_with_goseq(load_datasets(data)[1])


def compare_with_goseq(dataset: Dataset) -> None:
    symbols = map_to_symbols(convert_to_strings(dataset.counts.index)).to_numpy(
        zero_copy_only=False
    )
    counts = dataset.counts.groupby(symbols).sum()
    members = pd.Series(read_go_sets()).explode().rename_axis("set").rename("gene").reset_index()
    random = np.random.default_rng(0)
    lengths = (counts.mean(axis=1) + 1) ** 0.15 * random.lognormal(7, 0.6, len(counts))
    print("\n| goseq, by | Direction | Rank correlation | In its best 200 | Its least p |")
    print("|---|---|---|---|---|")
    for bias, matrix in [
        ("mean count", counts),
        ("simulated length", counts.assign(Length=lengths)),
    ]:
        tables = clusterproof.study(matrix, dataset.sheet, threads=1, lfc=0, **CONTRAST).contrasts[
            "b_vs_a"
        ]
        assert isinstance(tables, ContrastTables)
        genes = tables.differential.dropna(subset="log2_fold_change")
        for direction, has_direction in [
            ("all", genes.differential),
            ("up", genes.log2_fold_change > 0),
        ]:
            hits = pd.DataFrame({"hit": (genes.differential & has_direction).astype(int)})
            hits["bias"] = genes.base_mean if matrix is counts else lengths
            with TemporaryDirectory() as directory:
                paths = [Path(directory, name) for name in ("genes.csv", "sets.csv", "out.csv")]
                hits.to_csv(paths[0])
                members[members.gene.isin(genes.index)][["gene", "set"]].to_csv(
                    paths[1], index=False
                )
                subprocess.run(["Rscript", R_DIRECTORY / "goseq.R", *paths], check=True)
                expected = pd.read_csv(paths[2], index_col=0).iloc[:, 0]
            actual = tables.enrichment[tables.enrichment.direction == direction].p_value
            p_values = (
                pd.DataFrame({"actual": actual, "expected": expected})
                .dropna()
                .sort_values("expected")
            )
            cells = " | ".join(f"{spearmanr(p).statistic:.4f}" for p in (p_values, p_values[:200]))
            print(
                f"| {bias} | {direction} | {cells} | {float(p_values.expected.iloc[0]):.0e} |",
                flush=True,
            )


def measure_speed(data: Path | None) -> None:
    print(HEADER)
    for dataset in (simulate_dataset(4, 4, 30_000), simulate_dataset(73, 56, 30_000)):
        resolver = InputResolver()
        inputs = {
            "matrix": resolver.resolve_table(dataset.counts),
            "samples": resolver.resolve_table(dataset.sheet),
        }
        fit = create_first_stage(
            StudyRequest.checked(**inputs, **CONTRAST), resolver.attachments, Diagnostics()
        )
        fit.run_shard(0)
        seconds = measure_median_seconds(partial(fit.run_shard, 0), 3)
        peer_seconds = run_gene_test_in_r("deseq2.R", dataset.counts, dataset.sheet)[1]
        print_ratio(f"Differential expression, {dataset.name}", seconds, "DESeq2", peer_seconds)
    if data is None:
        return
    flu: list[str | Path] = [
        data / "mouse_flu/counts.csv.gz",
        "--samples",
        data / "mouse_flu/samples.csv",
        "--by",
        "time",
    ]
    pair_seconds, _ = time_study_command(*flu, "--reference", "Day0", "--test", "Day8")
    print_ratio(
        "Cold command, mouse_flu, all three pairs",
        time_study_command(*flu)[0],
        "one pair",
        pair_seconds,
    )
    matrix, sheet = (data / f"bodymap/IlluminaBodymap{name}.csv.gz" for name in ("", "Meta"))
    seconds, peak = time_study_command(
        matrix, "--samples", sheet, "--reference", "A", "--test", "B"
    )
    print_ratio(
        "Cold command, bodymap, the whole study", seconds, "rgsepd", run_r("rgsepd_study.R")
    )
    print(f"\nPeak memory of the bodymap study: {peak / 1e6:.0f} MB")


def time_study_command(*arguments: str | Path) -> tuple[float, int]:
    """Return the median seconds of three runs in new processes, and their peak bytes."""
    peaks = []

    def run_study() -> None:
        with TemporaryDirectory() as out:
            command = [*CLUSTERPROOF_COMMAND, "study", *arguments, "--out", out]
            peaks.append(measure_peak_bytes(command))

    return measure_median_seconds(run_study, 3), max(peaks)
