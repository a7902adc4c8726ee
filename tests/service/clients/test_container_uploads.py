"""A zarr directory, which is uploaded as a zip, and an R object are read by the workers."""

from pathlib import Path

import pandas as pd
import pytest

from cells import simulate_cells
from support import run_command

SEURAT_OBJECT = Path(__file__).parents[2] / "inputs/files/r_objects/seurat5.rds"


@pytest.mark.filterwarnings("ignore:.*zarr", "ignore:Consolidated metadata")
def test_zarr_directory_is_compared_with_a_seurat_object(remote_environment, tmp_path):
    simulate_cells("t0 t1", 1, size=10)[:, :31].copy().write_zarr(tmp_path / "a.zarr")
    labels = ["--labels-a", "cell_type", "--labels-b", "label"]
    command = ["compare", tmp_path / "a.zarr", SEURAT_OBJECT, *labels, "--no-report"]
    run = run_command(*command, "--out", tmp_path / "out", **remote_environment)
    assert run.returncode == 0, run.stderr
    pairs = pd.read_csv(tmp_path / "out/pairs.csv", keep_default_na=False)
    assert (set(pairs.cluster_a), set(pairs.cluster_b)) == ({"t0", "t1"}, {"mDC", "MDC", "NA"})
