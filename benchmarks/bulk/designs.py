"""Interactions and trends: agreement with DESeq2 and limma, false alarms, and speed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import clusterproof
from clusterproof.inputs.sources import InputResolver
from clusterproof.jobs.diagnostics import Diagnostics
from clusterproof.studies.request import StudyRequest
from clusterproof.studies.stages import create_first_stage
from data.contrasts import load_experiment
from peers.bulk_peers import run_r
from timing import HEADER, NEEDS_DATA, measure_median_seconds, print_ratio

SPLIT_COUNT = 200
# The made-up factor gets a main effect in this fraction of the genes, of up to this log2 change.
PLANTED_FRACTION, MAX_PLANTED_CHANGE = 0.15, 2


@dataclass(frozen=True)
class Case:
    """A test of the last term of `formula`, which is the term that `reduced` lacks."""

    name: str
    formula: str
    reduced: str
    peer: str = "DESeq2"
    continuous: tuple[str, ...] = ()

    def load_inputs(self, data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
        values, sheet = load_experiment(data, self.name)
        # DESeq2 is slow on a large cohort, so it gets every tenth gene.
        values = values[sheet.index][:: 10 if self.peer == "DESeq2" and len(sheet) > 100 else 1]
        if self.peer == "limma":
            values = pd.DataFrame(np.log2(values / values.sum() * 1e6 + 1))
        # R would take the other columns of numbers as quantities.
        factors = [name for name in ("minute", "cell_line") if name in sheet]
        sheet = sheet.assign(**{name: "level" + sheet[name] for name in factors})
        sheet = sheet[[name for name in sheet.columns if name in self.formula]].dropna()
        return values[sheet.index], sheet

    def run_study(self, data: Path) -> pd.DataFrame:
        """Return the table of genes of the last term."""
        result = clusterproof.study(*self.load_inputs(data), "hallmark", **self.options)
        tables = [*result.terms.values(), *result.contrasts.values()]
        genes: pd.DataFrame = tables[0].differential
        return genes

    @property
    def options(self) -> dict[str, Any]:
        scale = {"normalization": "none", "values": "log"} if self.peer == "limma" else {}
        return {"design": self.formula, "continuous": self.continuous, **scale}

    def run_peer(self, data: Path) -> tuple[pd.DataFrame, float]:
        """Return the peer's p and q of each gene, and its seconds."""
        values, sheet = self.load_inputs(data)
        with TemporaryDirectory() as directory:
            values.to_csv(Path(directory, "values.csv"))
            sheet.to_csv(Path(directory, "sheet.csv"))
            seconds = run_r("designs.R", self.peer, self.formula, self.reduced, directory)
            return pd.read_csv(Path(directory, "genes.csv")).set_axis(values.index), seconds


FISSION = Case("fission", "~ strain * minute", "~ strain + minute")
CASES = [
    FISSION,
    Case("mouse_flu", "~ sex * time", "~ sex + time"),
    Case("cardiomyocytes", "~ ns(day, df = 3)", "~ 1"),
    Case("cardiomyocytes", "~ day", "~ 1", continuous=("day",)),
    Case("cardiomyocytes", "~ cell_line + ns(day, df = 3)", "~ cell_line", "limma"),
    Case("cardiomyocytes", "~ cell_line + day", "~ cell_line", "limma", ("day",)),
    Case("cardiomyocytes", "~ cell_line * day", "~ cell_line + day", "limma", ("day",)),
]


def measure_agreement(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print("\n| Data | Formula | Peer | Its genes, Jaccard: q < 0.05 | The same: p < 0.01 |")
    print("|---|---|---|---|---|")
    for case in CASES:
        expected = case.run_peer(data)[0]
        actual = case.run_study(data).reindex(expected.index)
        cells = [case.name, f"`{case.formula}`", case.peer]
        for column, threshold in [("q", 0.05), ("p", 0.01)]:
            is_actual, is_expected = (
                actual[f"{column}_value"] < threshold,
                expected[column] < threshold,
            )
            union_size = (is_actual | is_expected).sum()
            jaccard = (
                f"{(is_actual & is_expected).sum() / union_size:.3f}"
                if union_size
                else "both empty"
            )
            cells.append(f"{is_expected.sum():,}, {jaccard}")
        print(f"| {' | '.join(cells)} |", flush=True)
    return None


def generate_null_splits(data: Path, is_trend: bool) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield values with a sheet of a `real` factor, and a `made_up` factor or quantity.

    Each level of the real factor has six random samples. A made-up factor divides them in two, and
    gets a planted main effect; it has no interaction.
    """
    pools = []
    for name, column, levels in [
        ("lcl_cohort", "population", ["CEU", "YRI"]),
        ("all_leukemia", "lineage", ["B", "T"]),
        ("mouse_flu", "time", ["Day0", "Day4", "Day8"]),
        ("cardiomyocytes", "day", ["2", "6", "10"]),
    ]:
        values, sheet = load_experiment(data, name)
        pools.append((values[values.sum(axis=1) > 0], sheet[column][sheet[column].isin(levels)]))
    random = np.random.default_rng(int(is_trend))
    for index in range(SPLIT_COUNT):
        values, labels = pools[index % len(pools)]
        real = labels.groupby(labels).sample(6, random_state=random)
        made_up = random.uniform(0, 10, len(real)) if is_trend else np.arange(len(real)) % 2
        values = values[real.index]
        if not is_trend:
            changes = random.uniform(-MAX_PLANTED_CHANGE, MAX_PLANTED_CHANGE, len(values))
            changes *= random.random(len(values)) < PLANTED_FRACTION
            # Each change lowers one of the two groups, since reads can only be removed.
            changes = np.minimum(np.outer(changes, 2 * made_up - 1), 0)
            is_counts = values.dtypes.iloc[0].kind == "i"
            planted = random.binomial(values, 2**changes) if is_counts else values + changes
            values = pd.DataFrame(planted, values.index, values.columns)
        yield values, pd.DataFrame({"real": "level" + real, "made_up": made_up})


def measure_false_alarms(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(f"\n| Of {SPLIT_COUNT} splits | With p_overall ≤ 0.05 | With any significant GO set |")
    print("|---|---|---|")
    for formula, is_trend in [("~ real * made_up", False), ("~ real + made_up", True)]:
        outcomes = []
        for values, sheet in generate_null_splits(data, is_trend):
            summary = clusterproof.study(values, sheet, "go", design=formula).summary.tests[0].sets
            outcomes.append([(summary.p_overall or 0) <= 0.05, bool(summary.sets_specific)])
        cells = " | ".join(f"{fraction:.1%}" for fraction in np.mean(outcomes, axis=0))
        print(f"| {'Trend' if is_trend else 'Interaction'}, `{formula}` | {cells} |", flush=True)
    return None


def measure_speed(data: Path | None) -> None:
    if data is None:
        return print(NEEDS_DATA)
    print(HEADER)
    resolver = InputResolver()
    matrix, samples = map(resolver.resolve_table, FISSION.load_inputs(data))
    request = StudyRequest.checked(
        matrix=matrix, samples=samples, gene_sets=[{"builtin": "hallmark"}], **FISSION.options
    )
    stage = create_first_stage(request, resolver.attachments, Diagnostics())
    (fit := partial(stage.run_shard, 0))()
    seconds, peer_seconds = measure_median_seconds(fit, 3), FISSION.run_peer(data)[1]
    return print_ratio("Genes of fission's strain:minute", seconds, "DESeq2", peer_seconds)
