import pytest

from support import run_command, simulate_experiment


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        (["study", "counts.csv", "--by", "a", "--no-report", "--by", "b"], "--by"),
        (["segregate", "counts.csv", "--samples=a", "--samples", "b"], "--samples"),
        (["jobs", "list", "--server", "a", "--server=b"], "--server"),
    ],
)
def test_conflicting_values_are_rejected(arguments, flag):
    result = run_command(*arguments)
    assert result.returncode == 2
    assert f'{flag} accepts one value, but got "a" and "b"' in result.stderr


def test_equal_values_and_list_options_are_accepted(tmp_path):
    arguments = simulate_experiment().write_files(tmp_path)
    repeats = ["--by", "condition", "--categorical", "a", "--categorical", "b"]
    assert run_command(*arguments, *repeats, "--dry-run").returncode == 0
