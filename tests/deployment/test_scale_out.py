"""The deployment of docs/operations.md on five hosts, behind TLS: `make test-scale-out`."""

import os
import signal
import ssl
import subprocess
from contextlib import ExitStack, closing
from dataclasses import dataclass

import httpx
import pytest
from playwright.sync_api import expect

from background import run_process
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from clusterproof_cli.server.private_redis import find_redis_executable
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from clusterproof_store.names import build_key
from clusterproof_store.scheduling.heartbeats import list_ready_workers
from clusterproof_store.settings import Settings
from clusterproof_store.store import Store
from deployment.network import Host, create_hosts
from harness.deployment import poll_until
from harness.minio import find_minio_executable
from pages.page_driver import TIMEOUT_SECONDS, PageDriver, write_markup_experiment
from support import (
    build_environment,
    extract_doc_examples,
    read_output_files,
    run_command,
    simulate_experiment,
)

KEY, PASSWORD, BUCKET = "key-of-the-cluster", "password-of-the-cluster", "blobs"
WORKERS = ["worker-1", "worker-2"]
NGINX_CONFIG = """
daemon off; user root; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; {fragment} }}
"""


@dataclass(frozen=True)
class Cluster:
    hosts: dict[str, Host]
    workers: dict[str, subprocess.Popen]
    store: Store
    http: httpx.Client
    url: str
    client_environment: dict[str, str]

    def send_signal_to_workers(self, signal_number):
        for process in self.workers.values():
            os.killpg(process.pid, signal_number)

    def count_ready_workers(self):
        return len(list_ready_workers(self.store))

    def stop_workers_if_all_busy(self):
        """Suspend the workers only if each holds a lease, and return whether they do."""
        if self.store.redis.zcard(build_key("leases")) < len(WORKERS):
            return False
        self.send_signal_to_workers(signal.SIGSTOP)
        if not (are_busy := self.store.redis.zcard(build_key("leases")) == len(WORKERS)):
            self.send_signal_to_workers(signal.SIGCONT)
        return are_busy


def build_minio_command(host, directory):
    (directory / "minio" / BUCKET).mkdir(parents=True)
    options = ["--quiet", "--address", f"{host.address}:9000", directory / "minio"]
    return host.build_command(find_minio_executable(), "server", *options)


def build_redis_command(host, directory):
    options = (
        f"--bind {host.address} --requirepass {PASSWORD} --appendonly yes --appendfsync always"
    )
    return host.build_command(find_redis_executable(), *options.split(), "--dir", directory)


def build_nginx_command(host, directory):
    """Write a certificate and the documented fragment, whose /etc/ssl is mounted for nginx only."""
    (directory / "ssl/private").mkdir(parents=True)
    certificate = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=clusterproof -out clusterproof.pem "
        f"-keyout private/clusterproof.key -addext subjectAltName=IP:{host.address}"
    )
    subprocess.run(certificate.split(), cwd=directory / "ssl", check=True, capture_output=True)
    fragment = extract_doc_examples("operations.md", "nginx")
    (directory / "nginx.conf").write_text(NGINX_CONFIG.format(fragment=fragment))
    script = 'mount --bind "$0/ssl" /etc/ssl && exec nginx -p "$0" -c nginx.conf'
    return host.build_command("sh", "-c", script, directory)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with create_hosts(["redis", "minio", "api", *WORKERS]) as hosts, ExitStack() as stack:

        def start_process(command, **variables):
            environment = build_environment(NO_PROXY="*", **variables)
            return stack.enter_context(run_process(command, environment))

        settings = {
            "CLUSTERPROOF_REDIS_URL": f"redis://:{PASSWORD}@{hosts['redis'].address}:6379/0",
            "CLUSTERPROOF_BLOBS": f"s3://{BUCKET}/clusterproof",
            "AWS_ENDPOINT": f"http://{hosts['minio'].address}:9000",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "minio-user",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
        }
        start_process(build_redis_command(hosts["redis"], directory))
        start_process(
            build_minio_command(hosts["minio"], directory),
            HOME=directory,
            MINIO_ROOT_USER="minio-user",
            MINIO_ROOT_PASSWORD=PASSWORD,
            MINIO_BROWSER="off",
            MINIO_UPDATE="off",
        )
        start_process(build_nginx_command(hosts["api"], directory))
        url, certificate = f"https://{hosts['api'].address}", directory / "ssl/clusterproof.pem"
        tls = ssl.create_default_context(cafile=certificate)
        http = stack.enter_context(httpx.Client(base_url=url, verify=tls, trust_env=False))
        poll_until(lambda: http.get(f"{settings['AWS_ENDPOINT']}/minio/health/cluster").is_success)

        api_command = hosts["api"].build_command(*CLUSTERPROOF_COMMAND, "api")
        start_process(api_command, **settings, CLUSTERPROOF_API_KEY=KEY)
        worker_command = [*CLUSTERPROOF_COMMAND, "worker", "--workers", "1"]
        workers = {
            name: start_process(hosts[name].build_command(*worker_command), **settings)
            for name in WORKERS
        }
        store = Store(Settings(redis_url=settings["CLUSTERPROOF_REDIS_URL"]))
        stack.enter_context(closing(store))
        client_environment = {
            "CLUSTERPROOF_SERVER": url,
            "CLUSTERPROOF_API_KEY": KEY,
            "SSL_CERT_FILE": str(certificate),
            "NO_PROXY": "*",
        }
        poll_until(lambda: http.get("/readyz").is_success, timeout=600)
        yield Cluster(hosts, workers, store, http, url, client_environment)


@pytest.fixture(autouse=True)
def _wait_for_all_workers(cluster):
    poll_until(lambda: cluster.count_ready_workers() == len(WORKERS), timeout=600)


def test_job_writes_the_same_bytes_after_a_worker_is_partitioned(cluster, tmp_path):
    experiment = simulate_experiment(100, 100, untested=3, sets=5000, size=4)
    matrix, experiment.matrix = experiment.matrix, experiment.matrix.head(1)
    arguments = [*experiment.write_files(tmp_path), "--precision", "1e-6"]
    arguments[1] = tmp_path / "counts.parquet"
    matrix.to_parquet(arguments[1])
    assert run_command(*arguments, "--out", tmp_path / "local").returncode == 0

    command = [*CLUSTERPROOF_COMMAND, *arguments, "--out", tmp_path / "remote"]
    with run_process(command, build_environment(**cluster.client_environment)) as client:
        poll_until(cluster.stop_workers_if_all_busy)
        with cluster.hosts["worker-1"].drop_packets():
            cluster.send_signal_to_workers(signal.SIGCONT)
            assert client.wait(600) == 0
            poll_until(lambda: cluster.count_ready_workers() == 1)
    assert int(cluster.store.redis.hget(build_key("events"), "step_resent")) >= 1
    assert read_output_files(tmp_path / "remote") == read_output_files(tmp_path / "local")


def test_worker_takes_jobs_again_after_redis_has_dropped_its_connections(cluster, monkeypatch):
    """In a long partition, Redis closes the worker's connections without the worker's knowledge."""
    worker, redis = cluster.hosts["worker-1"], cluster.store.redis
    # Otherwise the kernel would retransmit each FIN until the partition has ended.
    sysctl = "echo 1 > /proc/sys/net/ipv4/tcp_orphan_retries"
    subprocess.run(cluster.hosts["redis"].build_command("sh", "-c", sysctl), check=True)
    with worker.drop_packets():
        for connection in redis.client_list():
            if connection["addr"].startswith(f"{worker.address}:"):
                redis.client_kill_filter(_id=connection["id"])
        poll_until(lambda: cluster.count_ready_workers() == 1)

    for name, value in cluster.client_environment.items():
        monkeypatch.setenv(name, value)
    with cluster.hosts["worker-2"].drop_packets(), Client(cluster.url) as client:
        job = client.submit(SegregationRequest.build_example())
        poll_until(lambda: client.job(job.id, wait=10).status == "succeeded", timeout=180)


def test_proxy_hides_metrics_and_redirects_to_its_own_address(cluster):
    assert cluster.http.get("/metrics").status_code == 403
    response = cluster.http.get("/v1/jobs/", headers={"Authorization": f"Bearer {KEY}"})
    assert response.headers["location"] == f"{cluster.url}/v1/jobs"


def test_browser_signs_in_and_runs_a_job_through_the_proxy(cluster, chromium, tmp_path):
    with chromium.new_context(base_url=cluster.url, ignore_https_errors=True) as context:
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        ui = PageDriver(context.new_page())
        ui.page.goto("/")
        ui.sign_in(KEY)
        ui.open_form("qc")
        (cookie,) = context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")

        experiment = write_markup_experiment(tmp_path)
        ui.upload_file("matrix", experiment.matrix)
        ui.wait_until_ready()
        ui.run_to_report()
        ui.click_button("Sign out")
        expect(ui.page.get_by_label("Key")).to_be_visible()
        assert context.cookies() == []
