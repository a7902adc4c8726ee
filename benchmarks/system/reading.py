"""Reading and validating a large CSV matrix, against pyarrow's parsing alone."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

from clusterproof.inputs.bulk.gene_matrix import read_matrix
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.sources import InputResolver
from clusterproof.inputs.table_loader import load_table
from clusterproof.jobs.diagnostics import Diagnostics
from timing import HEADER, measure_median_seconds, print_ratio

GENES, SAMPLES = 60_000, 1_000


def read_csv_matrix(path: str | Path) -> object:
    resolver, diagnostics = InputResolver(), Diagnostics()
    source = resolver.resolve_table(path)
    table = load_table("matrix", source, ReadOptions("matrix"), resolver.attachments, diagnostics)
    return read_matrix(table, list(range(1, SAMPLES + 1)), np.ones(SAMPLES, np.bool_), diagnostics)


def measure_speed(data: Path | None) -> None:
    random, peaks = np.random.default_rng(0), {}
    counts = random.poisson(random.lognormal(3, 2, GENES), (SAMPLES, GENES))
    print(HEADER)
    for name, values in [("counts", counts), ("log values", np.log2(counts + 1).round(4))]:
        with TemporaryDirectory() as directory:
            path = Path(directory, "matrix.csv")
            columns = {"gene": [f"G{gene}" for gene in range(GENES)]}
            pyarrow.csv.write_csv(
                pa.table(columns | {f"s{n}": v for n, v in enumerate(values)}), path
            )
            seconds, peer_seconds = (
                measure_median_seconds(partial(f, path), 5)
                for f in (read_csv_matrix, pyarrow.csv.read_csv)
            )
            print_ratio(
                f"Reading {GENES:,} × {SAMPLES:,} simulated {name}",
                seconds,
                "pyarrow",
                peer_seconds,
            )
            script = (
                "import timing, system.reading; "
                f"system.reading.read_csv_matrix({str(path)!r}); "
                "print(timing.read_peak_bytes())"
            )
            peak = subprocess.check_output(
                [sys.executable, "-c", script], cwd=Path(__file__).parents[1]
            )
            peaks[name] = f"{int(peak) / (8 * GENES * SAMPLES):.1f}×"
    print(f"\nPeak memory of the whole process, over the matrix as 64-bit floats: {peaks}")
