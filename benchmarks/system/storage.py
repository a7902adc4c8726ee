"""Redis memory per result, API memory per upload, and the latency that large jobs cause."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import clusterproof
from background import Service, run_background_service, run_process
from clusterproof.calibration.request import CalibrationRequest
from clusterproof.inputs.sources import File
from clusterproof.studies.request import StudyRequest
from clusterproof_cli.client import Client
from clusterproof_cli.server.private_redis import build_redis_command, open_redis_url
from clusterproof_store.logs import configure_logs
from clusterproof_store.names import OPERATOR
from clusterproof_store.resources.artifacts import add_output, build_artifacts_key
from clusterproof_store.scheduling.leases import Lease
from clusterproof_store.scheduling.submission import JobSubmitter, Submission
from clusterproof_store.settings import Settings
from clusterproof_store.startup import open_store
from clusterproof_store.store import Store
from data.datasets import load_datasets, simulate_dataset
from timing import measure_median_seconds, read_peak_bytes

STUDY_COUNT, UPLOAD_BYTES = 200, 5 * 10**9


def measure_redis_memory(data: Path | None) -> None:
    """Store one study's output repeatedly, as a worker does."""
    dataset = load_datasets(data)[0]
    output = clusterproof.study(dataset.counts, dataset.sheet)._output
    request = StudyRequest.build_example()
    configure_logs("error")
    with (
        TemporaryDirectory() as name,
        open_redis_url(directory := Path(name)) as url,
        run_process(build_redis_command(directory)),
        closing(Store(Settings(redis_url=url, blobs=f"{name}/blobs"))) as store,
    ):
        open_store(store)
        empty_bytes = store.redis.info("memory")["used_memory"]
        for _ in range(STUDY_COUNT):
            job = JobSubmitter(store, OPERATOR).submit_job(Submission(request)).id
            lease = Lease.claim(store, job, "0", "token")
            assert lease is not None
            with lease.create_writer(build_artifacts_key(job)) as values:
                add_output(values, output)
            lease.finish_job(output.result["artifacts"])
        study_bytes = (store.redis.info("memory")["used_memory"] - empty_bytes) / STUDY_COUNT
    print(f"\nA study of {values.size / 1e6:.0f} MB takes {study_bytes / 1e3:.0f} kB of Redis")


def measure_upload(_: Path | None) -> None:
    with _start_service() as (service, client, directory):
        (path := directory / "large").touch()
        os.truncate(path, UPLOAD_BYTES)
        seconds = measure_median_seconds(lambda: client.upload(File.at(path)), 1)
        (api,) = (p for p in psutil.Process(service.process.pid).children() if "api" in p.cmdline())
        print(
            f"\nA 5 GB upload takes {seconds:.0f} s, "
            f"and the API {read_peak_bytes(api.pid) / 1e6:.0f} MB"
        )


def measure_fairness(_: Path | None) -> None:
    dataset = simulate_dataset(15, 15)
    sheet = dataset.sheet.assign(**{"class": np.repeat([f"c{n}" for n in range(15)], 2)})
    print("\n| Beside | Another key's tiny job takes at most |\n|---|---|")
    with _start_service() as (service, client, _directory), ThreadPoolExecutor(1) as pool:
        other_client = Client(service.url, client.create_key("other").key)

        def time_tiny_job() -> float:
            time.sleep(0.5)
            return measure_median_seconds(
                lambda: other_client.submit(CalibrationRequest.build_example(), 60), 1
            )

        huge = client.submit(CalibrationRequest(clusters=200, points=25, dimensions=1000))
        print(f"| A calibration of 200 × 1,000 | {max(time_tiny_job() for _ in range(8)):.1f} s |")
        client.delete(huge.id)
        matrix, samples = (
            {"file": client.upload(File("table", table.to_csv().encode()))}
            for table in (dataset.counts, sheet)
        )
        job = client.wait(client.submit(StudyRequest.checked(matrix=matrix, samples=samples)))
        client.render(job.id)
        rendering, waits = pool.submit(lambda: next(client.artifact(job.id, "report.html"))), []
        while not rendering.done():
            waits.append(time_tiny_job())
        rendering.result()
        print(f"| Rendering a study of 105 contrasts | {max(waits):.1f} s |")


@contextmanager
def _start_service() -> Iterator[tuple[Service, Client, Path]]:
    with (
        TemporaryDirectory() as name,
        run_background_service(
            Path(name), 2, {**os.environ, "CLUSTERPROOF_API_KEY": "key"}
        ) as service,
        Client(service.url, "key", patience=3600) as client,
    ):
        yield service, client, Path(name)
