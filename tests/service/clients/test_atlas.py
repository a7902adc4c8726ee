import json

from cells import simulate_cells
from clusterproof import compare
from support import read_output_files, run_command


def test_library_cli_and_service_write_identical_files(remote_environment, tmp_path):
    files = [tmp_path / f"study{seed}.h5ad" for seed in range(10)]
    for seed, path in enumerate(files, 1):
        simulate_cells(f"t0 t1 t2 t{3 + seed % 3}", seed).write_h5ad(path)
    compare(*files, labels="cell_type").write(tmp_path / "library", report=False)
    arguments = ["compare", *files, "--labels", "cell_type", "--no-report"]
    for directory, environment in [("local", {}), ("remote", remote_environment)]:
        assert not run_command(*arguments, "--out", tmp_path / directory, **environment).returncode
        assert read_output_files(tmp_path / directory) == read_output_files(tmp_path / "library")
    dry_run = json.loads(run_command(*arguments, "--dry-run", **remote_environment).stdout)
    assert dry_run["decisions"]["datasets"]["study9"]["scale"] == "counts"
