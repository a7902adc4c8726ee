"""Enrichment from DESeq2's and limma's tables, against GSEApy's prerank and blitzGSEA."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import gmean

import clusterproof
from bulk.gene_sets import read_collection
from clusterproof.differential.count_tests import run_count_tests
from clusterproof.differential.gene_tests import Hypothesis
from clusterproof.genes.identifiers import map_to_symbols
from clusterproof.genes.organisms import detect_organism, find_human_orthologs
from clusterproof.inputs.tabular.conversion import convert_to_strings
from data.contrasts import (
    Contrast,
    build_held_out_contrasts,
    build_tuning_contrasts,
    generate_null_contrasts,
    load_experiment,
)
from peers.bulk_peers import run_r
from timing import HEADER, NEEDS_DATA, measure_median_seconds, measure_seconds, print_ratio

# GSEApy's default of 1,000 would take minutes, so its time with this many is a lower bound.
PERMUTATION_COUNT = 10
# The gate's thresholds were chosen on the first splits, so these are skipped.
TUNING_SPLIT_COUNT = 200
SPLIT_COUNT, CULTURE_SPLIT_COUNT = 80, 60


def build_tables(contrasts: Sequence[Contrast], tool: str) -> list[pd.DataFrame]:
    """Run `tool` on each contrast of counts, and limma on any other."""
    with TemporaryDirectory() as name:
        stems = [Path(name, f"{number:04}") for number in range(len(contrasts))]
        for stem, contrast in zip(stems, contrasts, strict=True):
            values = contrast.values[contrast.sheet.index]
            values = pd.DataFrame(np.log2(values.clip(lower=0) + 1)) if contrast.options else values
            values = values[values.index.notna() & ~values.index.duplicated()]
            values[values.any(axis=1)].to_csv(f"{stem}.values")
            contrast.sheet.to_csv(f"{stem}.sheet")
        run_r("gene_tables.R", Path(name), Path(tool))
        return [pd.read_csv(f"{stem}.table", index_col=0) for stem in stems]


def build_wald_table(contrast: Contrast) -> pd.DataFrame:
    """Return a table with DESeq2's columns from our count test, which agrees and is far faster."""
    counts = contrast.values[contrast.values.any(axis=1)]
    design = np.column_stack([np.ones(len(contrast.sheet)), contrast.sheet["class"] == "b"])
    (genes,) = run_count_tests(
        counts.to_numpy(float).T, design, [Hypothesis(np.eye(2)[1:])], 0, 0.1
    )
    columns = {"baseMean": genes.base_mean, "log2FoldChange": genes.log2_fold_change}
    return pd.DataFrame(columns | {"pvalue": genes.p_value, "padj": genes.q_value}, counts.index)


def generate_culture_splits(data: Path) -> Iterator[Contrast]:
    """Assign random labels, 3 v 3, to cardiomyocyte cultures of one day, for each day in turn."""
    values, sheet = load_experiment(data, "cardiomyocytes")
    days = [samples for samples in sheet.groupby("day").groups.values() if len(samples) >= 6]
    random = np.random.default_rng(0)
    for samples in islice(cycle(days), CULTURE_SPLIT_COUNT):
        selected = random.choice(samples, 6, replace=False)
        yield Contrast("", values[selected], pd.DataFrame({"class": list("aaabbb")}, selected))


def build_signature(table: pd.DataFrame) -> pd.Series[float]:
    """Return the Wald or t statistic by human symbol, because the peers map no IDs."""
    statistic = table["stat" if "stat" in table else "t"].dropna()
    ids, means = convert_to_strings(statistic.index), table.filter(regex="baseMean|AveExpr")
    organism = detect_organism(ids) or "human"
    rows, human = find_human_orthologs(ids, organism, means.loc[statistic.index].to_numpy()[:, 0])
    signature = statistic.iloc[rows].set_axis(map_to_symbols(human).to_pylist())
    return signature[signature.index.notna() & ~signature.index.duplicated()]


def rank_by_prerank(table: pd.DataFrame) -> pd.Index[str]:
    """Return the GO sets of GSEApy's default sizes, in its order: by absolute normalized score.

    This calls the kernel of prerank's method "multilevel", with 1,000 permutations. The default
    method has the same score, and takes minutes per table.
    """
    from gseapy.gse import fgsea_rs

    signature = build_signature(table).sort_values(ascending=False)
    genes = set(signature.index)
    sets = {name: [g for g in ids if g in genes] for name, ids in read_collection("go").items()}
    sets = {name: ids for name, ids in sets.items() if len(ids) >= 15}
    arguments = signature.index.tolist(), signature.tolist(), sets, 1.0, 15, 500
    # A p-value floor of 1 skips the refinement of small p-values, which the order does not use.
    summaries = fgsea_rs(*arguments, 101, 1000, 1.0, 1, 123).summaries
    return pd.Series({s.term: abs(s.nes) for s in summaries}).sort_values(ascending=False).index


def rank_known_terms(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(
        "\n| Rank of the best known GO term | clusterproof | Among GSEApy's sets | GSEApy ", end=""
    )
    print("| Significant sets |\n|---|---|---|---|---|")
    for title, contrasts in [
        ("tuned on", build_tuning_contrasts(data)),
        ("held out", build_held_out_contrasts(data)),
    ]:
        ranks = []
        for contrast, table in zip(contrasts, build_tables(contrasts, "DESeq2"), strict=True):
            sets = clusterproof.enrich_genes(table, "go").gene_sets
            peer_order = rank_by_prerank(table)
            orders = sets.index, sets.index[sets.index.isin(peer_order)], peer_order
            ranks.append(
                [int(np.argmax([*o.isin(contrast.known_terms), True])) + 1 for o in orders]
            )
            cells = [contrast.name, *ranks[-1], sets.significant.sum()]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
        print(f"| Geometric mean, {title} | {' | '.join(f'{r:.1f}' for r in gmean(ranks))} | |")
    return None


def measure_false_alarms(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(
        "\n| Made-up labels, 3 v 3 | Tables | With a significant set | With a set at q ≤ 0.05 ",
        end="",
    )
    print("| With ten differential genes |\n|---|---|---|---|---|")
    all_splits = generate_null_contrasts(data, (3, 3), False, TUNING_SPLIT_COUNT + SPLIT_COUNT)
    splits = list(all_splits)[TUNING_SPLIT_COUNT:]
    count_splits = (split for split in splits if split.name != "all_leukemia")
    groups: dict[str, Iterable[pd.DataFrame]] = {
        "Wald": map(build_wald_table, count_splits),
        "Wald, cardiomyocytes": map(build_wald_table, generate_culture_splits(data)),
        "limma": build_tables(splits, "voom"),
    }
    for title, tables in groups.items():
        outcomes = []
        for table in tables:
            result = clusterproof.enrich_genes(table)
            sets, genes = result.gene_sets, result.summary.contrasts[0].differential_genes or 0
            outcomes.append([sets.significant.any(), sets.q_value.min() <= 0.05, genes >= 10])
        cells = [title, len(outcomes), *np.array(outcomes).sum(axis=0)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return None


def measure_speed(data: Path | None) -> None:
    """Time each tool on one table. Only clusterproof maps the IDs."""
    if data is None:
        return print(NEEDS_DATA)
    import blitzgsea
    import gseapy

    (table,) = build_tables(build_tuning_contrasts(data)[:1], "voom")
    run = partial(clusterproof.enrich_genes, table, "go")
    run()
    seconds, title = measure_median_seconds(run, 5), f"All GO sets, {len(table):,} genes"
    signature, sets = build_signature(table), read_collection("go")
    frame = signature.reset_index().set_axis([0, 1], axis=1)
    print(HEADER)
    for peer, run_peer in {
        # Version 1.3.54 fails with one process.
        "blitzGSEA, two processes": partial(blitzgsea.gsea, frame, sets, processes=2),
        f"GSEApy's prerank, only {PERMUTATION_COUNT} permutations": partial(
            gseapy.prerank, signature, sets, permutation_num=PERMUTATION_COUNT, threads=1
        ),
    }.items():
        print_ratio(title, seconds, peer, measure_seconds(run_peer))
    return None
