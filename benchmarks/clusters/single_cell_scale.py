"""The cold command on simulated single-cell files of real size, against anndata and scanpy."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from data.simulated_cells import write_simulated
from timing import HEADER, measure_median_seconds, measure_peak_bytes, print_ratio

LABELS = ["--labels-a", "cell_type", "--labels-b", "cell_type"]
READ_ONLY = "import anndata, sys; [anndata.read_h5ad(path) for path in sys.argv[1:]]"
SCANPY = """import anndata, sys
from peers import cell_peers
for path in sys.argv[1:]: cell_peers.cluster_with_scanpy(anndata.read_h5ad(path))"""


def measure_speed(_: Path | None) -> None:
    print(HEADER)
    with TemporaryDirectory() as name:
        directory = Path(name)
        files = _write_pair(directory, 10_000, 33_000, 4000)
        read_seconds = _time_process([sys.executable, "-c", READ_ONLY, *files])
        outputs = [("tables only", ["--no-report"]), ("with the report", [])]
        for title, options in outputs:
            seconds, peak = time_compare_command(files, [*LABELS, *options])
            work = f"10,000 × 33,000 a side, labels, {title}, in {peak:.2f} GB"
            print_ratio(work, seconds, "Reading both with anndata", read_seconds)
        scanpy = _time_process([sys.executable, "-c", SCANPY, *files])
        for title, options in outputs:
            seconds, peak = time_compare_command(files, options)
            print_ratio(
                f"No labels, {title}, in {peak:.2f} GB", seconds, "scanpy, to Leiden", scanpy
            )

        small_seconds = time_compare_command(
            _write_pair(directory, 50_000, 30_000, 1500), [*LABELS, "--no-report"]
        )[0]
        seconds, peak = time_compare_command(
            _write_pair(directory, 500_000, 30_000, 1500), [*LABELS, "--no-report"]
        )
        work = f"500,000 × 30,000 a side, labels, tables only, in {peak:.2f} GB"
        print_ratio(work, seconds, "50,000 a side", small_seconds)


def _write_pair(directory: Path, cells: int, genes: int, reads: int) -> list[Path]:
    files = [directory / "a.h5ad", directory / "b.h5ad"]
    for seed, path in enumerate(files, 1):
        write_simulated(path, cells, genes, reads, seed)
    return files


def _time_process(command: list[str | Path]) -> float:
    return measure_median_seconds(
        lambda: subprocess.run(command, check=True, cwd=Path(__file__).parents[1]), 3
    )


def time_compare_command(
    files: list[Path], options: list[str], repeats: int = 3
) -> tuple[float, float]:
    """Return the median seconds of runs in new processes, and their peak memory in GB."""
    output_options: list[str | Path] = ["--out", files[0].with_name("out"), "--overwrite"]
    command, peaks = [*CLUSTERPROOF_COMMAND, "compare", *files, *options, *output_options], []
    seconds = measure_median_seconds(lambda: peaks.append(measure_peak_bytes(command)), repeats)
    return seconds, max(peaks) / 1e9
