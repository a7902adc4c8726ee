"""The set tests on real experiments, against limma's camera and fry and GSEApy's prerank."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import gmean

from clusterproof.genes.builtin import get_builtin_path
from clusterproof.genes.identifiers import map_to_symbols
from clusterproof.genes.organisms import detect_organism, find_human_orthologs
from clusterproof.inputs.tabular.conversion import convert_to_strings
from data.contrasts import (
    Contrast,
    build_contrast,
    build_held_out_contrasts,
    build_tuning_contrasts,
    generate_null_contrasts,
)
from data.datasets import Dataset
from peers.bulk_peers import run_r
from timing import HEADER, NEEDS_DATA, measure_median_seconds, print_ratio

SPLIT_COUNT, PEER_SPLIT_COUNT = 200, 20
DESIGNS = [((2, 2), False), ((3, 3), False), ((3, 3), True), ((5, 5), False), ((3, 12), False)]


def read_collection(collection: str) -> dict[str, list[str]]:
    table = pd.read_parquet(get_builtin_path(collection))
    return dict(zip(table.gene_set, map(list, table.genes), strict=True))


def index_by_human_symbol(contrast: Contrast) -> pd.DataFrame:
    """Return the values by human symbol, as clusterproof maps them. The peers map no IDs."""
    values, ids = contrast.values[contrast.sheet.index], convert_to_strings(contrast.values.index)
    rows, human = find_human_orthologs(
        ids, detect_organism(ids) or "human", values.mean(axis=1).to_numpy()
    )
    values = values.iloc[rows].set_axis(map_to_symbols(human).to_pylist())
    values = values[values.index.notna() & ~values.index.duplicated()]
    is_linear = contrast.options.get("values") == "linear"
    return pd.DataFrame(np.log2(values.clip(lower=0) + 1)) if is_linear else values


def run_limma(contrasts: Sequence[Contrast], collection: str) -> tuple[list[pd.DataFrame], float]:
    """Return each contrast's results, and the seconds that camera and fry took on the last."""
    with TemporaryDirectory() as name:
        members = pd.Series(read_collection(collection)).explode().rename_axis("set").rename("gene")
        members.to_csv(Path(name, "sets"))
        stems = [Path(name, f"{number:04}") for number in range(len(contrasts))]
        for stem, contrast in zip(stems, contrasts, strict=True):
            index_by_human_symbol(contrast).to_csv(f"{stem}.values")
            contrast.sheet.to_csv(f"{stem}.sheet")
        seconds = run_r("limma.R", Path(name))
        return [pd.read_csv(f"{stem}.found", index_col=0) for stem in stems], seconds


def has_prerank_discovery(contrast: Contrast) -> bool:
    """Return whether preranked GSEA on t statistics reports any set at an FDR of 0.05."""
    import gseapy
    from scipy.stats import ttest_ind, ttest_rel

    values = index_by_human_symbol(contrast)
    if values.min(axis=None) == 0:
        values = values[values.mean(axis=1) >= 5]
        values = pd.DataFrame(np.log2(values / values.sum() * 1e6 + 1))
    a, b = (values.loc[:, contrast.sheet["class"] == name] for name in "ab")
    with warnings.catch_warnings(action="ignore"):
        t = (ttest_rel if "block" in contrast.sheet else ttest_ind)(b, a, axis=1).statistic
        ranked = pd.Series(t, values.index)[np.isfinite(t)]
        results = gseapy.prerank(ranked, read_collection("hallmark"), outdir=None, threads=2).res2d
    return bool((results["FDR q-val"] <= 0.05).any())


def rank_known_terms(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(
        "\n| Best known GO term | Rank: clusterproof | camera | Significant: clusterproof ", end=""
    )
    print("| camera | fry | Significant sets: clusterproof | camera | fry |\n" + "|---" * 9 + "|")
    for title, contrasts in [
        ("tuned on", build_tuning_contrasts(data)),
        ("held out", build_held_out_contrasts(data)),
    ]:
        ranks = []
        for contrast, peer_table in zip(contrasts, run_limma(contrasts, "go")[0], strict=True):
            result = contrast.run_segregation("go")
            orders = result.segregation.index, peer_table.p_camera.sort_values().index
            ranks.append([int(np.argmax(order.isin(contrast.known_terms))) + 1 for order in orders])
            significance_columns = [
                result.segregation.significant,
                peer_table.camera <= 0.05,
                peer_table.fry <= 0.05,
            ]
            is_found = [v[v.index.isin(contrast.known_terms)].any() for v in significance_columns]
            cells = [contrast.name, *ranks[-1], *is_found, *(v.sum() for v in significance_columns)]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
        print(f"| Geometric mean, {title} | {' | '.join(f'{r:.0f}' for r in gmean(ranks))} |")
    return None


def measure_false_alarms(data: Path | None) -> None:
    """Measure discoveries under random labels. The slower peers get only the first splits."""
    if data is None:
        return print(NEEDS_DATA)
    print("\n| Fraction of splits with any set at q ≤ 0.05 | GO: significant, differs ", end="")
    print("| Hallmark: significant, differs | camera | fry | prerank |\n" + "|---" * 6 + "|")
    for sizes, is_paired in DESIGNS:
        splits = list(generate_null_contrasts(data, sizes, is_paired, SPLIT_COUNT))
        tables = (split.run_segregation(["go", "hallmark"]).segregation for split in splits)
        minima = [t.groupby("collection")[["q_specific", "q_differs"]].min() for t in tables]
        rates = (np.array(minima) <= 0.05).mean(axis=0)
        cells = [", ".join(f"{rate:.1%}" for rate in row) for row in rates]
        peer_splits = splits[:PEER_SPLIT_COUNT]
        limma_hits = [
            t[["camera", "fry"]].min() <= 0.05 for t in run_limma(peer_splits, "hallmark")[0]
        ]
        peers = [
            *np.mean(limma_hits, axis=0),
            np.mean(list(map(has_prerank_discovery, peer_splits))),
        ]
        title = f"{sizes[0]} v {sizes[1]}{', in pairs' * is_paired}"
        print(
            f"| {' | '.join([title, *cells, *(f'{fraction:.0%}' for fraction in peers)])} |",
            flush=True,
        )
    return None


def measure_random_sets(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(
        "\n| 2,000 random sets of 5 to 500 genes | With p_specific < 0.05 | Significant |"
        "\n|---|---|---|"
    )
    random = np.random.default_rng(0)
    for contrast in [*build_tuning_contrasts(data), *build_held_out_contrasts(data)]:
        genes = contrast.values.index[
            contrast.values[contrast.sheet.index].mean(axis=1) > 5
        ].to_numpy(str)
        sizes = np.geomspace(5, 500, 2000).astype(int)
        sets = {str(n): random.choice(genes, size, False).tolist() for n, size in enumerate(sizes)}
        table = contrast.run_segregation(sets).segregation
        fraction = (table.p_specific < 0.05).mean()
        print(f"| {contrast.name} | {fraction:.1%} | {table.significant.sum()} |")
    return None


def measure_speed(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(HEADER)
    cohort = build_contrast(data, "lcl_cohort", "gender", "female", "male", [])
    logs = Dataset(cohort.name, cohort.values, cohort.sheet["class"]).log_values
    for scale, contrast in [
        ("counts", build_tuning_contrasts(data)[1]),
        ("counts", cohort),
        ("log values", replace(cohort, values=logs)),
    ]:
        contrast.run_segregation("go")
        seconds = measure_median_seconds(partial(contrast.run_segregation, "go", threads=1), 3)
        title = f"All GO sets, {len(contrast.sheet)} samples, from {scale}"
        print_ratio(title, seconds, "camera and fry", run_limma([contrast], "go")[1])
    return None
