"""Simulated inputs of the R references. To write them: python simulated_values.py DIRECTORY."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SWITCHED_GENES = [f"G{index}" for index in range(20)]


def build_sheet(samples_per_class):
    classes = np.repeat(["control", "treated"], samples_per_class)
    names = pd.Index([f"s{index}" for index in range(len(classes))], name="sample")
    batches = np.resize(["x", "y"], len(classes))
    return pd.DataFrame({"condition": classes, "batch": batches}, names)


def simulate_intensities(gene_count=300, missing_fraction=0.0, seed=0):
    """Simulate log2 intensities of 5 + 5 samples, in which the first 20 genes rise by 3."""
    random, sheet = np.random.default_rng(seed), build_sheet(5)
    deviations = 0.3 * np.sqrt(8 / random.chisquare(8, (gene_count, 1)))
    values = random.normal(22, 2, (gene_count, 1)) + deviations * random.normal(
        size=(gene_count, 10)
    )
    values[:20, 5:] += 3
    values[random.random(values.shape) < missing_fraction] = np.nan
    genes = pd.Index([f"G{index}" for index in range(gene_count)], name="gene")
    return pd.DataFrame(values.round(4), genes, sheet.index), sheet


def write_salmon_files(directory, gene_count=400, seed=0):
    """Write quant/SAMPLE/quant.sf, tx2gene.csv and samples.csv for 4 + 4 samples.

    Each gene has isoforms of 1 and 4 kb. `SWITCHED_GENES` keep their abundance and switch to the
    longer one, and the next 40 genes change in abundance.
    """
    random, sheet = np.random.default_rng(seed), build_sheet(4)
    abundances, usage = (
        2 ** random.normal(7.5, 1.5, gene_count),
        random.uniform(0.1, 0.9, gene_count),
    )
    changes = np.ones(gene_count)
    changes[20:60] = 2 ** random.normal(0, 1.5, 40)
    names = [f"T{index}{isoform}" for isoform in "ab" for index in range(gene_count)]
    for sample, condition in sheet.condition.items():
        is_treated = condition == "treated"
        usage[:20] = 0.9 if is_treated else 0.1
        molecules = abundances * changes**is_treated * random.gamma(30, 1 / 30, gene_count)
        lengths = np.repeat([1000, 4000], gene_count) - random.integers(150, 250)
        means = np.concatenate([molecules * (1 - usage), molecules * usage]) * lengths / 2000
        reads = random.poisson(means * random.uniform(0.7, 1.4))
        table = pd.DataFrame({"Name": names, "Length": np.repeat([1000, 4000], gene_count)})
        table["EffectiveLength"], table["TPM"] = (
            lengths,
            1e6 * reads / lengths / sum(reads / lengths),
        )
        (directory / "quant" / sample).mkdir(parents=True)
        path = directory / "quant" / sample / "quant.sf"
        table.assign(NumReads=reads).to_csv(path, sep="\t", index=False)
    genes = [f"G{index}" for index in range(gene_count)] * 2
    pd.DataFrame({"transcript": names, "gene": genes}).to_csv(
        directory / "tx2gene.csv", index=False
    )
    sheet.to_csv(directory / "samples.csv")


if __name__ == "__main__":
    write_salmon_files(output_directory := Path(sys.argv[1]))
    simulate_intensities(missing_fraction=0.3)[0].to_csv(output_directory / "intensities.csv")
