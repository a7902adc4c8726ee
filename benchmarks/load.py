"""Measure the service under load, and two workers against one. Run it on an idle machine."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from background import run_process
from clusterproof.calibration.request import CalibrationRequest
from clusterproof.inputs.sources import File
from clusterproof.jobs.output_directory import select_output_files
from clusterproof.jobs.request import JobRequest
from clusterproof.library.local import warm_up_kernels
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from clusterproof_store.logs import configure_logs
from clusterproof_store.names import build_key
from data.datasets import simulate_dataset
from harness.deployment import KEY, PROCESS_NAMES, WORKERS, Deployment, poll_until
from peers.bulk_peers import start_empty_task_worker
from system.fairness import iter_key_results, iter_s3_results
from timing import measure_interleaved, measure_seconds

POLLER_COUNT = 200
UPLOAD_BYTES = 200 * 10**6
TINY_JOB_COUNT = 500
FAIRNESS_SECONDS = 3
TINY_REQUEST = SegregationRequest.build_example()
SLOW_REQUEST = CalibrationRequest(repeats=1000, points=100)

# Runs in a separate process, so that it does not compete with the timer for the GIL.
UPLOAD_SCRIPT = """
import sys, httpx
url, key, path = sys.argv[1:]
headers, files = {"Authorization": f"Bearer {key}"}, {"file": open(path, "rb")}
httpx.post(url, headers=headers, files=files, timeout=300, trust_env=False).raise_for_status()
"""


@contextmanager
def start_deployment(names: list[str]) -> Iterator[Deployment]:
    with (
        TemporaryDirectory() as directory,
        Deployment(Path(directory), blobs=f"{directory}/blobs") as deployment,
    ):
        deployment.start(*names)
        yield deployment


def print_row(label: str, text: str) -> None:
    print(f"| {label} | {text} |", flush=True)


def measure_long_polls(deployment: Deployment) -> None:
    job = deployment.client.submit(SLOW_REQUEST)
    headers = {**deployment.http.headers, "Prefer": "wait=60"}
    limits = httpx.Limits(max_connections=POLLER_COUNT)
    with (
        httpx.Client(headers=headers, limits=limits, timeout=70, trust_env=False) as http,
        ThreadPoolExecutor(POLLER_COUNT) as pool,
    ):
        polls = [
            pool.submit(http.get, f"{deployment.url}/v1/jobs/{job.id}") for _ in range(POLLER_COUNT)
        ]
        time.sleep(5)
        pending_count = sum(not poll.done() for poll in polls)
        deployment.client.cancel(job.id)
        responses = [poll.result() for poll in polls if not poll.exception()]
    errors = POLLER_COUNT - sum(response.json()["status"] == "canceled" for response in responses)
    print_row("Long polls at once", f"{pending_count}, with {errors} errors")


def measure_status_latency(deployment: Deployment) -> None:
    (path := deployment.directory / "upload").write_bytes(os.urandom(UPLOAD_BYTES))
    job = deployment.client.submit(SLOW_REQUEST)
    poll_until(lambda: deployment.count_leases() == len(WORKERS))
    times = []
    with run_process(
        [sys.executable, "-c", UPLOAD_SCRIPT, f"{deployment.url}/v1/files", KEY, str(path)]
    ) as upload:
        while upload.poll() is None:
            times.append(
                measure_seconds(
                    lambda: deployment.http.get(f"/v1/jobs/{job.id}").raise_for_status()
                )
            )
            time.sleep(0.005)
        if upload.returncode:
            raise RuntimeError("the upload failed")
    deployment.client.delete(job.id)
    deployment.client.prune(0, files=True)
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
    label = "Status p99, during a 200 MB upload and a large job"
    print_row(label, f"{p99 * 1e3:.0f} ms, of {len(times)} calls")


def measure_responsiveness(deployment: Deployment) -> None:
    client = deployment.client
    huge, batch = client.submit(SLOW_REQUEST), client.submit_batch([CalibrationRequest()] * 500)
    poll_until(lambda: deployment.count_leases() == len(WORKERS))
    slowest = max(
        measure_seconds(lambda: client.wait(client.submit(TINY_REQUEST, 60))) for _ in range(5)
    )
    print_row("A tiny job behind a huge job and a batch, worst of 5", f"{slowest:.1f} s")
    client.delete(huge.id)
    client.delete_batch(batch.id)
    poll_until(lambda: not deployment.count_leases())

    long_steps = CalibrationRequest(clusters=200, points=25, dimensions=1000)
    job = client.submit(long_steps)
    poll_until(lambda: deployment.count_leases() == len(WORKERS))
    freed = measure_seconds(
        lambda: (client.cancel(job.id), client.wait(client.submit(TINY_REQUEST, 60)))
    )
    print_row("From canceling a job in long steps to the next job's end", f"{freed:.1f} s")


def measure_throughput(deployment: Deployment) -> None:
    def submit_individually() -> None:
        with ThreadPoolExecutor(4) as pool:
            jobs = list(pool.map(deployment.client.submit, repeat(TINY_REQUEST, TINY_JOB_COUNT)))
        deployment.client.wait(jobs[-1])
        poll_until(lambda: deployment.store.redis.get(build_key("unfinished")) == b"0")

    def submit_as_batch() -> None:
        if (
            deployment.client.submit_batch([TINY_REQUEST] * TINY_JOB_COUNT, wait=60).status
            != "succeeded"
        ):
            raise RuntimeError("the batch did not succeed")

    with start_empty_task_worker(deployment.redis_url) as run_empty:
        workloads: list[Callable[[], None]] = [
            partial(run_empty, TINY_JOB_COUNT),
            submit_individually,
            submit_as_batch,
        ]
        medians = measure_interleaved(
            [partial(measure_seconds, workload) for workload in workloads], 3
        )
    baseline, *rates = (TINY_JOB_COUNT / seconds for seconds in medians)
    for mode, rate in zip(["one by one", "as a batch"], rates, strict=True):
        text = f"{rate:.0f} a second, {rate / baseline:.2f}× empty Celery tasks ({baseline:.0f})"
        print_row(f"Tiny jobs, {mode}", text)


def build_segregation_request(samples: int, precision: float, client: Client) -> JobRequest:
    cohort = simulate_dataset(samples // 2, samples // 2)
    return SegregationRequest.checked(
        matrix={"file": client.upload(File("counts.csv", cohort.counts.to_csv().encode()))},
        samples={"file": client.upload(File("sheet.csv", cohort.sheet.to_csv().encode()))},
        reference="a",
        test="b",
        precision=precision,
    )


def time_job(client: Client, request: JobRequest, results: set[bytes]) -> float:
    """Return the seconds that `request` takes, and add its tables to `results`."""
    start = time.perf_counter()
    job = client.wait(client.submit(request, 60))
    seconds = time.perf_counter() - start
    names = select_output_files(job.artifacts, report=False)
    results.add(b"".join(chunk for name in names for chunk in client.artifact(job.id, name)))
    client.delete(job.id)
    return seconds


# Segregation reads and writes large tables, which only one worker can do.
SHORT_JOB = {"segregation, 130 samples": partial(build_segregation_request, 130, 1e-4)}
LONG_JOBS: dict[str, Callable[[Client], JobRequest]] = {
    "segregation, 130 samples, at precision 1e-7": partial(build_segregation_request, 130, 1e-7),
    "segregation, 500 samples": partial(build_segregation_request, 500, 1e-4),
    "calibration": lambda _: CalibrationRequest(repeats=100),
}


def measure_scaling(
    requests: Mapping[str, Callable[[Client], JobRequest]], deployment: Deployment
) -> None:
    with start_deployment(
        [process for process in PROCESS_NAMES if process != WORKERS[1]]
    ) as single_worker:
        clients = [deployment.client, single_worker.client]
        for name, build_request in requests.items():
            results: set[bytes] = set()
            timers = [
                partial(time_job, client, build_request(client), results) for client in clients
            ]
            dual, single = measure_interleaved(timers, 7)
            same = "the same" if len(results) == 1 else "DIFFERENT"
            text = f"{single / dual:.2f}× ({dual:.1f} s and {single:.1f} s), {same} results"
            print_row(f"Two workers against one, {name}", text)


def measure_fairness(deployment: Deployment, seconds: float = FAIRNESS_SECONDS) -> None:
    for label, text in chain(iter_key_results(deployment, seconds), iter_s3_results(seconds)):
        print_row(f"A tiny job while {label}", text)


MEASURES: dict[str, Callable[[Deployment], None]] = {
    "long-polls": measure_long_polls,
    "status": measure_status_latency,
    "responsiveness": measure_responsiveness,
    "tiny-jobs": measure_throughput,
    "two-workers": partial(measure_scaling, SHORT_JOB),
    "scaling": partial(measure_scaling, LONG_JOBS),
    # It runs last, because it caps the workers' memory.
    "fairness": measure_fairness,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MEASURES, action="append")
    selected = parser.parse_args().only or MEASURES
    names = [name for name in MEASURES if name in selected]
    configure_logs("warning")
    warm_up_kernels()
    with start_deployment(PROCESS_NAMES) as deployment:
        print("| What | Measured |\n|---|---|")
        for name in names:
            MEASURES[name](deployment)
