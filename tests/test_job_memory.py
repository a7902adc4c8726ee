"""A job that cannot fit in memory is rejected before it starts, and no other job is."""

import numpy as np
import pytest

import clusterproof
from clusterproof import InputError
from clusterproof.inputs import memory
from clusterproof.jobs import output_directory
from support import CONTRAST, run_command, run_command_with_memory_cap, simulate_experiment


def simulate_many_sets(set_count, sample_count):
    experiment = simulate_experiment(controls=sample_count // 2, treated=sample_count // 2)
    genes = list(experiment.matrix.index)
    experiment.sets = {f"set{index}": genes[index % 50 :][:5] for index in range(set_count)}
    return experiment


@pytest.mark.parametrize(
    ("arguments", "measured_bytes"),
    [
        # The arguments of validate_job_memory, and the peak resident size of that job on Linux.
        pytest.param((800_000, 100_000, 20_000, 400), 684e6, id="segregate-scores"),
        pytest.param((16_000, 500_000, 100_000, 8), 441e6, id="segregate-sets"),
        pytest.param((16_000, 5_000_000, 10_000, 8), 488e6, id="segregate-members"),
        pytest.param((12_000_000, 500, 100, 400), 982e6, id="segregate-values"),
        pytest.param((800_000, 100_000, 20_000, 400), 837e6, id="study-scores"),
        pytest.param((800_000, 25_000, 5_000, 400, 6), 787e6, id="study-contrasts"),
        pytest.param((16_000, 250_000, 50_000, 8, 6), 708e6, id="study-sets"),
        pytest.param((16_000, 250_000, 50_000, 0, 6), 511e6, id="study-brief"),
        pytest.param((12_000_000, 500, 100, 0, 0), 843e6, id="train-values"),
        pytest.param((16_000, 5_000_000, 10_000, 0, 0), 524e6, id="train-members"),
        pytest.param((16_000, 500_000, 100_000, 0, 0), 357e6, id="train-sets"),
    ],
)
def test_estimate_is_just_below_the_measured_peak(monkeypatch, arguments, measured_bytes):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: measured_bytes)
    memory.validate_job_memory(*arguments)
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 0.7 * measured_bytes)
    with pytest.raises(InputError, match="the job needs at least"):
        memory.validate_job_memory(*arguments)


@pytest.mark.parametrize("command", ["segregate", "study"])
def test_dry_run_reports_the_required_memory(tmp_path, monkeypatch, command):
    _, *arguments = simulate_many_sets(20_000, 400).write_files(tmp_path)
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 600e6)
    process = run_command(command, *arguments, "--dry-run")
    assert process.returncode == 2
    assert "needs at least 0.67 GB of memory for 24,000 values and 20,000 gene sets" in " ".join(
        process.stderr.split()
    )


def test_training_is_rejected_only_for_what_it_allocates(monkeypatch):
    experiment = simulate_many_sets(20_000, 400)
    inputs = experiment.matrix, experiment.sheet, experiment.sets
    # Training has no score per set and sample, so it fits where segregation does not.
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 600e6)
    assert clusterproof.train(*inputs, by=CONTRAST["by"]).summary.genes == 60
    monkeypatch.setattr(memory, "BYTES_PER_MEMBER", 4000)
    with pytest.raises(InputError, match=r"needs at least 0\.74 GB"):
        clusterproof.train(*inputs, by=CONTRAST["by"])


def test_job_over_the_data_rlimit_is_rejected_at_once(tmp_path):
    arguments = simulate_many_sets(100_000, 400).write_files(tmp_path)
    process = run_command_with_memory_cap(*arguments, "--dry-run")
    assert process.returncode == 2
    assert "100,000 gene sets; the limit is 2.15 GB" in " ".join(process.stderr.split())


def test_memory_error_while_writing_is_reported_clearly(tmp_path, monkeypatch):
    result = simulate_experiment().run_segregation()
    monkeypatch.setattr(output_directory, "write_artifacts", lambda *_: np.empty(2**58))
    with pytest.raises(InputError, match="the job exceeded the memory limit"):
        result.write(tmp_path, report=False)
