from clusterproof_cli.client import Client
from tutorials import run_tutorial


def test_service_tutorial_runs_a_job_and_creates_a_key(remote_environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in remote_environment.items():
        monkeypatch.setenv(name, value)

    *_, job_list, new_key = run_tutorial("service", **remote_environment)

    assert job_list.split()[1:3] == ["study", "succeeded"]
    assert (tmp_path / "study/treated_vs_control/gene_sets.csv").exists()
    url = remote_environment["CLUSTERPROOF_SERVER"]
    with Client(url) as operator, Client(url, new_key) as colleague:
        assert not list(colleague.jobs())
        operator.revoke_key("colleague")
        operator.delete_classifier("pilot")
