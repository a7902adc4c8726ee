"""The power and false discovery rate of the set tests, with simulated shifts in real samples."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bulk.gene_sets import index_by_human_symbol, read_collection, run_limma
from clusterproof.differential import variance_stabilization as vst
from data.contrasts import Contrast, load_experiment
from timing import NEEDS_DATA

TRIALS_PER_POOL, PLANTED_SET_COUNT = 8, 8
POOLS = {
    "tuned on": [
        ("lcl_cohort", "population == 'YRI'"),
        ("lcl_cohort", "population == 'CEU'"),
        ("all_leukemia", "lineage == 'B' and fusion == 'NEG'"),
        ("all_leukemia", "lineage == 'T'"),
    ],
    "held out": [
        ("bladder", "cancer == 'Cancer'"),
        ("leukemia", "type == 'ALL'"),
        ("mouse_flu", "time == 'Day0'"),
        ("cardiomyocytes", "day == '15'"),
    ],
}
# The fraction of all genes that are shifted, the SD of their shifts, and the mean shift in a
# planted set. Shifts are in units of the median gene's SD.
STRENGTHS = {"weak": (0.15, 2.5, 2), "strong": (0.2, 4, 4)}


@dataclass(frozen=True)
class Trial:
    contrast: Contrast
    planted_sets: pd.Index
    false_sets: pd.Index
    """The sets whose mean shift has |z| < 1.64 against random genes."""

    def score_discoveries(self, is_significant: pd.Series[bool]) -> tuple[float, float]:
        """Return the fractions of planted sets that are found, and of false discoveries."""
        discoveries = is_significant.index[is_significant]
        false_count = discoveries.isin(self.false_sets).sum()
        return self.planted_sets.isin(discoveries).mean(), false_count / max(len(discoveries), 1)


def load_log_values(data: Path, name: str, condition: str) -> pd.DataFrame:
    """Return the log2 values of one pool's expressed genes, by human symbol."""
    values, sheet = load_experiment(data, name)
    options = {"values": "linear"} if name == "leukemia" else {}
    values = index_by_human_symbol(Contrast(name, values, sheet.query(condition), [], options))
    if (values % 1).any(axis=None):
        return values[values.median(axis=1) > 0]
    values = values[(values >= 5).mean(axis=1) >= 1 / 3]
    counts = values.to_numpy(float).T
    factors = vst.compute_size_factors(counts, vst.compute_log_geometric_means(counts))
    trend = vst.estimate_dispersion_trend(counts, factors)
    stabilized = vst.stabilize_variance(counts / factors[:, None], trend)
    return pd.DataFrame(stabilized.T, values.index, values.columns)


def simulate_trial(
    pool: pd.DataFrame, members: pd.Series[int], strength: str, random: np.random.Generator
) -> Trial:
    """Draw six samples and shift three. `members` has row indices of `pool`, indexed by set."""
    values, sizes = pool.sample(6, axis=1, random_state=random), members.groupby(level=0).size()
    (fraction, shift_sd, set_shift), unit = STRENGTHS[strength], values.std(axis=1).median()
    shifts = random.normal(0, shift_sd * unit, len(pool)) * (random.random(len(pool)) < fraction)
    planted = sizes[sizes.between(30, 200)].sample(PLANTED_SET_COUNT, random_state=random).index
    for name in planted:
        genes = random.choice(members[members.index == name], sizes[name] // 2, replace=False)
        shifts[genes] += random.choice([-1, 1]) * random.exponential(set_shift * unit, len(genes))
    background = shifts[members.unique()]
    means = pd.Series(shifts[members], members.index).groupby(level=0).mean()
    z = (means - background.mean()) * np.sqrt(sizes) / background.std()
    sheet = pd.DataFrame({"class": list("aaabbb")}, values.columns)
    values += np.outer(shifts, sheet["class"] == "b")
    contrast = Contrast(strength, values, sheet, options={"values": "log"})
    return Trial(contrast, planted, z.index[z.abs() < 1.64])


def measure_power(data: Path | None) -> None:
    """Score all trials. The slower peers get only the first trial of each pool."""
    if data is None:
        return print(NEEDS_DATA)
    print("\n| Planted sets: found, false | All trials | The peers' trials | camera | fry |")
    print("|---" * 5 + "|")
    random, symbols = np.random.default_rng(0), pd.Series(read_collection("go")).explode()
    symbols.index = pd.CategoricalIndex(symbols.index)
    for title, conditions in POOLS.items():
        pools = [load_log_values(data, *condition) for condition in conditions]
        rows = [
            pd.Series(pool.index.get_indexer(pd.Index(symbols)), symbols.index) for pool in pools
        ]
        for strength in STRENGTHS:
            trials = [
                simulate_trial(pool, members[members >= 0], strength, random)
                for _ in range(TRIALS_PER_POOL)
                for pool, members in zip(pools, rows, strict=True)
            ]
            scores = [
                t.score_discoveries(t.contrast.run_segregation("go").segregation.significant)
                for t in trials
            ]
            tables = run_limma([trial.contrast for trial in trials[: len(pools)]], "go")[0]
            peer_scores = [
                [
                    t.score_discoveries(table[peer] <= 0.05)
                    for t, table in zip(trials, tables, strict=False)
                ]
                for peer in ("camera", "fry")
            ]
            means = [np.mean(s, axis=0) for s in (scores, scores[: len(pools)], *peer_scores)]
            cells = [f"{found:.0%}, {false:.1%}" for found, false in means]
            print(f"| {strength}, {title} | {' | '.join(cells)} |", flush=True)
    return None
