"""The benchmarks' bulk datasets: public data if its directory is given, or else simulated."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from clusterproof.genes.builtin import get_builtin_path


@dataclass(frozen=True)
class Dataset:
    name: str
    counts: pd.DataFrame
    classes: pd.Series[str]
    """Each sample's class. The reference is "a" and the test is "b"."""

    @property
    def sheet(self) -> pd.DataFrame:
        return self.classes.to_frame("class").rename_axis("sample")

    @property
    def log_values(self) -> pd.DataFrame:
        logs = np.log2(self.counts / self.counts.sum() * 1e6 + 1).round(6)
        return pd.DataFrame(logs).rename_axis("gene")


def read_go_sets() -> dict[str, list[str]]:
    table = pq.read_table(get_builtin_path("go-human"))
    return dict(zip(table["gene_set"].to_pylist(), table["genes"].to_pylist(), strict=True))


def load_datasets(directory: Path | None) -> tuple[Dataset, Dataset, Dataset]:
    """Return datasets of 8, 12 and 129 tested samples. The first uses go-human's gene symbols."""
    if directory is None:
        return simulate_dataset(4, 4), simulate_dataset(4, 8), simulate_dataset(73, 56)
    flu = load_public_dataset(directory / "mouse_flu", "time", "Day0", "Day8")
    flu_classes = flu.classes[flu.classes.isin(["a", "b"])].groupby(flu.classes).head(4)
    flu_counts = flu.counts[flu_classes.index].rename(index=str.upper)
    bodymap = pd.read_csv(directory / "bodymap/IlluminaBodymap.csv.gz", sep=";")
    sheet = pd.read_csv(directory / "bodymap/IlluminaBodymapMeta.csv.gz", sep=";").set_index(
        "Sample"
    )
    return (
        Dataset("mouse_flu, 4 v 4", flu_counts[~flu_counts.index.duplicated()], flu_classes),
        Dataset("bodymap, 4 v 8", bodymap, sheet["Condition"].str.lower()),
        load_public_dataset(directory / "lcl_cohort", "gender", "female", "male"),
    )


def load_public_dataset(directory: Path, by: str, reference: str, test: str) -> Dataset:
    counts = pd.read_csv(directory / "counts.csv.gz", index_col=0)
    classes = pd.read_csv(directory / "samples.csv", index_col=0)[by]
    name = f"{directory.name}, {(classes == reference).sum()} v {(classes == test).sum()}"
    return Dataset(name, counts, classes.replace({reference: "a", test: "b"}))


def simulate_dataset(
    reference_count: int, test_count: int, min_gene_count: int = 0, effect: float = 0.3
) -> Dataset:
    """`effect` is the standard deviation of the genes' log fold changes."""
    random = np.random.default_rng(reference_count + test_count)
    genes = sorted({gene for members in read_go_sets().values() for gene in members})
    genes += [f"G{number}" for number in range(len(genes), min_gene_count)]
    classes = pd.Series(["a"] * reference_count + ["b"] * test_count).rename(
        lambda number: f"s{number}"
    )
    effects = np.outer(random.normal(0, effect, len(genes)), classes == "b")
    means = np.exp(random.normal(4, 2, (len(genes), 1)) + effects)
    counts = random.negative_binomial(10, 10 / (10 + means))
    frame = pd.DataFrame(counts, index=genes, columns=classes.index)
    return Dataset(f"simulated, {reference_count} v {test_count}", frame, classes)
