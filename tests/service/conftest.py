from contextlib import closing

import httpx
import pytest

from background import run_background_service
from clusterproof import segregate
from clusterproof.inputs.sources import File
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from clusterproof_cli.server.private_redis import open_redis_url
from clusterproof_store.settings import Settings
from clusterproof_store.store import Store
from harness.minio import BUCKET, find_minio_executable, run_minio
from harness.receiver import WebhookReceiver
from service.http_helpers import KEY
from service.stores import run_redis
from support import CONTRAST, build_environment, read_table_files, simulate_experiment


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture
def redis_url(tmp_path):
    """The URL of an empty Redis that no service uses."""
    with run_redis(tmp_path / "redis") as url:
        yield url


@pytest.fixture(scope="session")
def receiver():
    with WebhookReceiver() as webhook_receiver:
        yield webhook_receiver


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if find_minio_executable() is None:
        pytest.skip("minio is not on PATH; `make test` fetches it")
    with run_minio(tmp_path_factory.mktemp("minio")) as variables:
        yield variables


@pytest.fixture(params=["directory", "s3", "redis"])
def blob_location(request, tmp_path, monkeypatch):
    if request.param == "s3":
        for name, value in request.getfixturevalue("minio").items():
            monkeypatch.setenv(name, value)
    return {"directory": str(tmp_path / "blobs"), "s3": f"s3://{BUCKET}/a/prefix"}.get(
        request.param
    )


@pytest.fixture(scope="session")
def service(data_dir, receiver, compiled_kernels):
    settings = {"CLUSTERPROOF_API_KEY": KEY, "CLUSTERPROOF_WEBHOOK_HOSTS": receiver.host}
    # The service must start despite an invalid locale and a WEB_CONCURRENCY setting.
    settings |= {"LC_ALL": "xx_XX.UTF-8", "WEB_CONCURRENCY": "2"}
    with run_background_service(data_dir, 2, build_environment(**settings)) as running_service:
        yield running_service


@pytest.fixture
def api_key():
    """The key of `http` and `client`. A module that overrides `service` may override it too."""
    return KEY


@pytest.fixture
def remote_environment(service):
    """Environment variables that make the CLI use the service."""
    return {"CLUSTERPROOF_SERVER": service.url, "CLUSTERPROOF_API_KEY": KEY}


@pytest.fixture
def http(service, api_key):
    headers = {"Authorization": f"Bearer {api_key}"}
    with httpx.Client(base_url=service.url, headers=headers, timeout=70, trust_env=False) as client:
        yield client


@pytest.fixture
def client(service, api_key):
    with Client(service.url, api_key) as api_client:
        yield api_client


@pytest.fixture
def store(service, data_dir):
    with (
        open_redis_url(data_dir / "redis") as url,
        closing(Store(Settings(redis_url=url, blobs=str(data_dir / "blobs")))) as service_store,
    ):
        yield service_store


class LargeJob:
    """A segregation of a few seconds, with a sharded clustering stage."""

    precision = 1e-4

    def __init__(self, directory):
        experiment = simulate_experiment(100, 100, untested=3, sets=5000, size=4)
        matrix, experiment.matrix = experiment.matrix, experiment.matrix.head(1)
        experiment.write_files(directory)
        # Writing the matrix as CSV would take longer than the job.
        matrix.to_parquet(directory / "counts.parquet")
        self.files = [directory / name for name in ("counts.parquet", "samples.csv", "sets.gmt")]
        self.directory = directory

    def submit(self, client, precision=precision):
        matrix, samples, sets = ({"file": client.upload(File.at(path))} for path in self.files)
        request = SegregationRequest(
            matrix=matrix, samples=samples, gene_sets=[sets], precision=precision, **CONTRAST
        )
        return client.submit(request)

    def assert_expected_tables(self, client, job, directory, precision=precision):
        client.download(client.wait(job), directory, report=False)
        if not (expected := self.directory / f"expected-{precision}").exists():
            segregate(*self.files, precision=precision, **CONTRAST).write(expected, report=False)
        assert read_table_files(directory) == read_table_files(expected)


@pytest.fixture(scope="session")
def large_job(tmp_path_factory, compiled_kernels):
    return LargeJob(tmp_path_factory.mktemp("large"))
