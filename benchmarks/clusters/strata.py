"""A stratified study's agreement with DESeq2, its false alarms, its power and its speed."""

import subprocess
import sys
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import clusterproof
from bulk.study import run_gene_test_in_r
from clusterproof.library.results.strata import StratifiedStudyResult
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from data.datasets import read_go_sets
from data.simulated_cells import write_counts
from timing import HEADER, NEEDS_DATA, measure_peak_bytes, measure_seconds, print_ratio

SAMPLE_COUNT, TYPE_COUNT = 20, 10
SIMULATED_SPLIT_COUNT = 120
MEMORY_CELL_COUNT, GENE_COUNT = 1_000_000, 20_000
THINNED_GENE_COUNT, THINNED_FRACTION = 50, 0.25
# PyDESeq2 takes minutes for all types, which are alike, so the script fits the one of median size.
# It prints the seconds of that fit.
PEER = """import anndata, decoupler, sys, time
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats
cells = anndata.read_h5ad(sys.argv[1])
sums = decoupler.pp.pseudobulk(cells, "sample", "cell_type")
names, start = cells.obs.cell_type.value_counts().index, time.perf_counter()
stratum = sums[sums.obs.cell_type == names[len(names) // 2]].copy()
decoupler.pp.filter_by_expr(stratum, group="condition")
fit = DeseqDataSet(adata=stratum, design="~condition", quiet=True)
fit.deseq2()
DeseqStats(fit, ["condition", "treated", "control"], quiet=True).summary()
print(time.perf_counter() - start)"""


def run_study(cells: anndata.AnnData, **options: Any) -> StratifiedStudyResult:
    defaults: dict[str, Any] = {"by": "condition", "threads": 1}
    return clusterproof.study(cells, stratify_by="cell_type", **defaults | options)


def read_cells(data: Path, name: str) -> anndata.AnnData:
    return anndata.read_h5ad(data / f"multi_sample_cells/{name}.h5ad")


def measure_agreement(data: Path | None) -> None:
    """Compare each type of kang_paired with DESeq2, on sums that pandas computes."""
    if data is None:
        return print(NEEDS_DATA)
    cells = read_cells(data, "kang_paired")
    print("\n| Type | Design | DESeq2's genes | Jaccard | First set | Significant sets |")
    print("|---|---|---|---|---|---|")
    for block in (None, "donor"):
        for name, study in run_study(cells, block=block).studies.items():
            selected = cells[cells.obs.cell_type == name]
            obs = cast(pd.DataFrame, selected.obs).astype(str)
            sums = selected.to_df().groupby(obs["sample"]).sum().T.astype(int)
            sheet = obs.groupby("sample")[["condition", "donor"]].first()
            sheet["class"] = sheet.condition.map({"ctrl": "a", "stim": "b"})
            sheet = sheet.assign(block="d" + sheet.donor) if block else sheet
            expected, _ = run_gene_test_in_r("deseq2.R", sums, sheet)
            tables = study.contrasts["stim_vs_ctrl"]
            is_found, is_expected = tables.differential.q_value < 0.05, expected.q < 0.05
            is_found = is_found.loc[expected.index]
            jaccard = (is_found & is_expected).sum() / (is_found | is_expected).sum()
            sets = tables.gene_sets
            first = sets.description.iloc[0] if sets.index[0].startswith("GO:") else sets.index[0]
            print(
                f"| {name} | {'paired' if block else 'unpaired'} | {is_expected.sum()} | "
                f"{jaccard:.3f} | {first} | {sets.significant.sum()} |",
                flush=True,
            )
    return _measure_effect_sizes(cells)


def _measure_effect_sizes(cells: anndata.AnnData) -> None:
    """Show that a fifth of the cells give fewer differential genes, and the same effect size."""
    is_kept = np.random.default_rng(0).random(len(cells)) < 0.2
    results = [
        run_study(subset, block="donor", gene_sets="hallmark", min_cells=1).strata
        for subset in (cells, cells[is_kept].copy())
    ]
    columns = ["cells", "differential_genes", "effect_size"]
    print(f"\n{pd.concat([result[columns] for result in results], axis=1).round(2).to_string()}")


def measure_false_alarms(data: Path | None) -> None:
    """Test every split of kang_controls' donors into 2 and 3, or 2 and 2."""
    if data is None:
        return print(NEEDS_DATA)
    cells = read_cells(data, "kang_controls")
    donors = sorted(cells.obs.donor.unique())
    splits = [
        (first, second)
        for first in combinations(donors, 2)
        for size in (2, 3)
        for second in combinations(sorted(set(donors) - set(first)), size)
        if size == 3 or first < second
    ]
    outcomes = []
    for first, second in splits:
        result = run_study(_label_donors(cells, first, second), replicate_of="donor")
        assert result.proportions is not None
        alarms = {
            "a significant set": result.strata.significant_sets > 0,
            "a changed proportion": result.proportions.significant,
            "a differential gene": result.strata.differential_genes > 0,
            "ten differential genes": result.strata.differential_genes >= 10,
        }
        outcomes.append(pd.DataFrame(alarms))
    counts = pd.concat(outcomes).groupby(level=0).sum()
    changed_count = sum(outcome["a changed proportion"].any() for outcome in outcomes)
    print(f"\nOf {len(splits)} splits, those with\n{counts.to_string()}")
    return print(f"Splits with any changed proportion: {changed_count}")


def measure_simulated_donors(data: Path | None) -> None:
    """Split simulated donors that have the gene covariance of kang_controls' CD4 T cells.

    The 25 splits of five real donors are too few, and too dependent, to estimate a rate of 5%.
    """
    if data is None:
        return print(NEEDS_DATA)
    cells, random = read_cells(data, "kang_controls"), np.random.default_rng(0)
    cells = cells[cells.obs.cell_type == "CD4 T cells"]
    sums = cells.to_df().groupby(cells.obs.donor.astype(str)).sum().T
    depths = sums.sum().to_numpy()
    logs = np.log((sums.to_numpy() + 0.5) / depths)
    means = logs.mean(axis=1, keepdims=True)
    alarms: dict[int, list[bool]] = {4: [], 5: []}
    for index in range(SIMULATED_SPLIT_COUNT):
        count = 4 + index % 2
        weights = random.normal(size=(len(depths), count)) / np.sqrt(len(depths) - 1)
        rates = np.exp(means + (logs - means) @ weights) * random.permutation(depths)[:count]
        sheet = pd.DataFrame({"condition": list("aabbb")}, list(sums.columns))[:count]
        counts = pd.DataFrame(random.poisson(rates), sums.index, sheet.index)
        study = clusterproof.study(counts, sheet, by="condition", min_mean=0)
        alarms[count].append(bool(study.contrasts["b_vs_a"].gene_sets.significant.any()))
    print("\n| Simulated donors | Splits | With a significant set |\n|---|---|---|")
    for count, outcomes in alarms.items():
        print(f"| 2 against {count - 2} | {len(outcomes)} | {sum(outcomes)} |")
    return None


def run_unlabeled_study(data: Path | None) -> None:
    """Cluster glioblastoma, study each merged cluster, and write the report."""
    if data is None:
        return print(NEEDS_DATA)
    path = data / "multi_sample_cells/glioblastoma.h5ad"
    clusters = clusterproof.assess_clusters(path)
    result = clusterproof.study(
        path, labels=clusters, stratify_by="merged_cluster", by="condition", block="donor"
    )
    with TemporaryDirectory() as directory:
        result.write(directory)
        size = Path(directory, "report.html").stat().st_size
    columns = ["samples", "cells", "effect_size", "differential_genes", "leading_theme"]
    print(f"\n{clusters}\n{result}\n{result.strata[columns].to_string()}")
    return print(f"The report has {size / 1e6:.1f} MB.")


def measure_power(data: Path | None) -> None:
    """Thin genes, or the cells themselves, in one type of three of kang_controls' donors."""
    if data is None:
        return print(NEEDS_DATA)
    cells, random = read_cells(data, "kang_controls"), np.random.default_rng(0)
    print(
        "\n| Thinned in | Genes found | Marked as only there | Found elsewhere | Its q, if cells |"
    )
    print("|---|---|---|---|---|")
    for name in sorted(cells.obs.cell_type.unique()):
        donors = random.permutation(cells.obs.donor.unique()).tolist()
        labeled = _label_donors(cells, donors[:2], donors[2:])
        is_type = np.asarray(labeled.obs.cell_type == name)
        is_thinned = is_type & np.asarray(labeled.obs.condition == "b")
        counts = labeled.to_df().to_numpy().astype(int)
        genes = random.choice(
            np.argsort(-counts[is_type].sum(axis=0))[:500], THINNED_GENE_COUNT, False
        )
        block = np.ix_(is_thinned, genes)
        counts[block] = random.binomial(counts[block], THINNED_FRACTION)
        thinned = anndata.AnnData(sparse.csr_matrix(counts), labeled.obs, labeled.var)
        result = run_study(thinned, replicate_of="donor", gene_sets="hallmark")
        found = result.gene_responses[result.gene_responses.index.isin(cells.var_names[genes])]
        is_here = found.significant_in.str.contains(str(result.strata.folder[name]), regex=False)
        is_kept = ~is_thinned | (random.random(len(labeled)) < THINNED_FRACTION)
        depleted = run_study(labeled[is_kept].copy(), replicate_of="donor", gene_sets="hallmark")
        assert depleted.proportions is not None
        print(
            f"| {name} | {is_here.sum()} of {THINNED_GENE_COUNT} | "
            f"{(is_here & (found.pattern == 'one')).sum()} | {(found.strata > is_here).sum()} | "
            f"{depleted.proportions.q_value[name]:.2g} |",
            flush=True,
        )
    return None


def _label_donors(cells: anndata.AnnData, first: Any, second: Any) -> anndata.AnnData:
    labeled = cells[cells.obs.donor.isin([*first, *second])].copy()
    labeled.obs["condition"] = np.where(labeled.obs.donor.isin(first), "a", "b")
    return labeled


def write_simulated(path: Path, cell_count: int, gene_count: int, reads: int) -> None:
    """Write simulated cells of 20 samples and 10 types. Half of the types respond in 200 genes."""
    random = np.random.default_rng(0)
    symbols = sorted({gene for genes in read_go_sets().values() for gene in genes})[:gene_count]
    symbols += [f"G{index}" for index in range(gene_count - len(symbols))]
    rates = random.lognormal(0, 2, gene_count) * random.lognormal(
        0, 0.5, (TYPE_COUNT, 1, gene_count)
    )
    rates = rates * random.lognormal(0, 0.25, (TYPE_COUNT, SAMPLE_COUNT, gene_count))
    rates[::2, SAMPLE_COUNT // 2 :, random.choice(gene_count, 200, replace=False)] *= 3
    types = random.choice(TYPE_COUNT, cell_count, p=random.dirichlet(np.full(TYPE_COUNT, 5)))
    samples = np.arange(cell_count) * SAMPLE_COUNT // cell_count
    columns = {
        "cell_type": pd.Categorical.from_codes(
            types, pd.Index(range(TYPE_COUNT)).map("type{}".format)
        ),
        "sample": pd.Categorical.from_codes(
            samples, pd.Index(range(SAMPLE_COUNT)).map("s{}".format)
        ),
        "condition": np.where(samples < SAMPLE_COUNT // 2, "control", "treated"),
    }
    obs = pd.DataFrame(columns, [f"cell{index}" for index in range(cell_count)])
    table = pd.DataFrame(rates.reshape(-1, gene_count), columns=pd.Index(symbols))
    write_counts(path, obs, table, types * SAMPLE_COUNT + samples, reads, random)


def time_study_command(path: Path, *options: str) -> tuple[float, float]:
    """Return the seconds and the peak memory in GB of one run in a new process."""
    command: list[str | Path] = [*CLUSTERPROOF_COMMAND, "study", path, *options]
    command += ["--by", "condition", "--replicate-of", "sample", "--stratify-by", "cell_type"]
    command += ["--out", path.with_name("out"), "--overwrite"]
    peaks: list[int] = []
    return measure_seconds(lambda: peaks.append(measure_peak_bytes(command))), peaks[0] / 1e9


def measure_speed(_: Path | None, cell_count: int = 200_000) -> None:
    print(HEADER)
    with TemporaryDirectory() as directory:
        write_simulated(path := Path(directory, "cells.h5ad"), cell_count, GENE_COUNT, 1500)
        command: list[str | Path] = [sys.executable, "-W", "ignore", "-c", PEER, path]
        outputs: list[bytes] = []
        peer_seconds = measure_seconds(lambda: outputs.append(subprocess.check_output(command)))
        peer_seconds += (TYPE_COUNT - 1) * float(outputs[0].split()[-1])
        seconds, peak = time_study_command(path, "--no-report")
    work = f"{cell_count:,} cells, 20 samples, 10 types, tables only, in {peak:.2f} GB"
    print_ratio(work, seconds, "decoupler, and 10 × one type's PyDESeq2", peer_seconds)


def measure_memory(_: Path | None) -> None:
    with TemporaryDirectory() as directory:
        write_simulated(path := Path(directory, "cells.h5ad"), MEMORY_CELL_COUNT, GENE_COUNT, 1000)
        seconds, peak = time_study_command(path)
        print(
            f"\n{MEMORY_CELL_COUNT:,} cells in {path.stat().st_size / 1e9:.1f} GB, with report: "
            f"{seconds:.0f} s, with a peak memory of {peak:.2f} GB"
        )
