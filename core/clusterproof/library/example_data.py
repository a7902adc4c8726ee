"""The simulated example, as data frames."""

import io
from dataclasses import dataclass

import pandas as pd

from clusterproof.example import generate_example_files


@dataclass(frozen=True, repr=False, eq=False)
class ExampleData:
    """The simulated bulk example. Each attribute is the file of the same name."""

    counts: pd.DataFrame
    samples: pd.DataFrame
    sets: dict[str, list[str]]
    a: pd.DataFrame
    b: pd.DataFrame
    genes: pd.DataFrame


def example_data() -> ExampleData:
    """Return the simulated data of `clusterproof example`, with an attribute for each file.

    Example:
        >>> clusterproof.example_data().counts.shape
        (4000, 19)
    """
    files = {name: b"".join(chunks) for name, chunks in generate_example_files()}
    counts, samples, a, b, genes = (
        pd.read_csv(io.BytesIO(files[f"{name}.csv"]), index_col=0)
        for name in ("counts", "samples", "a", "b", "genes")
    )
    lines = (line.split("\t") for line in files["sets.gmt"].decode().splitlines())
    return ExampleData(counts, samples, {name: ids for name, _, *ids in lines}, a, b, genes)
