import shutil
import signal
import stat

import psutil

from background import run_background_service
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from support import build_environment, run_command, run_command_in_subprocess, wait_until


def test_serve_persists_jobs_restarts_children_and_leaves_no_orphans(tmp_path, large_job):
    data_dir = tmp_path / ("a name that exceeds the length limit of a socket path " * 2)
    home = {"XDG_STATE_HOME": tmp_path / "state"}
    with run_background_service(data_dir, 1, build_environment(**home)) as service:
        key = (data_dir / "api-key").read_text()
        assert stat.S_IMODE((data_dir / "api-key").stat().st_mode) == 0o600
        with Client(service.url, key) as client:
            finished = client.wait(client.submit(SegregationRequest.build_example()))
            unfinished = large_job.submit(client)
            wait_until(lambda: client.job(unfinished.id).stage == "clustering")
            assert (
                finished.id in run_command("jobs", "list", "--server", service.url, **home).stdout
            )

        second = run_command_in_subprocess("serve", "--port", "0", "--data-dir", data_dir, **home)
        assert second.returncode == 1
        assert "in use" in second.stderr

        children = psutil.Process(service.process.pid).children(recursive=True)
        ports = [
            connection
            for child in children
            for connection in child.net_connections("tcp")
            if connection.status == "LISTEN"
        ]
        assert [
            f"http://{connection.laddr.ip}:{connection.laddr.port}" for connection in ports
        ] == [service.url]
        service.process.send_signal(signal.SIGINT)
        assert service.process.wait(60) == 0
        wait_until(lambda: not any(map(is_alive, children)), timeout=5)

    restored = shutil.copytree(data_dir, tmp_path / "restored")
    with (
        run_background_service(restored, 1, build_environment(**home)) as service,
        Client(service.url, key) as client,
    ):
        assert client.job(finished.id) == finished
        assert b"p53 targets" in b"".join(client.artifact(finished.id, "segregation.csv"))
        large_job.assert_expected_tables(client, unfinished, tmp_path / "out")

        serve = psutil.Process(service.process.pid)
        killed = serve.children()
        assert len(killed) == 3
        for child in killed:
            child.kill()
        assert client.wait(client.submit(SegregationRequest.build_example())).status == "succeeded"

        children = serve.children(recursive=True)
        serve.kill()
        wait_until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_api_does_not_start_without_a_key(tmp_path):
    run = run_command_in_subprocess("api", CLUSTERPROOF_REDIS_URL=f"unix://{tmp_path}/absent.sock")
    assert run.returncode == 2
    assert "CLUSTERPROOF_API_KEY" in run.stderr
