"""Measure one API key's tiny job, alone and while another key misbehaves or S3 is degraded."""

import gzip
import json
import socket
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from harness.deployment import PROCESS_NAMES, WORKERS, Deployment
from harness.minio import BUCKET, run_minio, run_s3_proxy
from timing import measure_seconds

TINY_REQUEST = SegregationRequest.build_example()
TINY_FIELDS = TINY_REQUEST.model_dump(exclude_unset=True)
TARGET_RATIO = 2
WORKER_MEMORY_BYTES = 3 * 10**9
STALLED_UPLOAD_COUNT = 100
S3_CLIENT_COUNT = 50
SLOW_S3_BYTES_PER_SECOND = 4_000_000 / 8
# The misbehavior starts this long before the measurement.
RAMP_UP_SECONDS = 1

# Takes the key's client and a deadline on the monotonic clock, and counts the outcomes.
type Misbehavior = Callable[[httpx.Client, float], Counter[str]]


def repeat_request(send: Callable[[], httpx.Response], deadline: float) -> Counter[str]:
    """Call `send` until `deadline`, and count the jobs' error types or else the HTTP statuses."""
    outcomes: Counter[str] = Counter()
    while time.monotonic() < deadline:
        try:
            response = send()
        except httpx.TransportError as error:
            outcomes[type(error).__name__] += 1
            continue
        if response.status_code == httpx.codes.ACCEPTED:
            job = response.json()
            outcomes[job["error"]["type"] if job["error"] else job["status"]] += 1
        else:
            outcomes[str(response.status_code)] += 1
    return outcomes


def submit_jobs(fields: dict[str, Any], http: httpx.Client, deadline: float) -> Counter[str]:
    headers = {"Content-Type": "application/json", "Prefer": "wait=30"}
    send = partial(http.post, "/v1/jobs", content=json.dumps(fields), headers=headers)
    return repeat_request(send, deadline)


def stall_uploads(http: httpx.Client, deadline: float) -> Counter[str]:
    head = (
        "POST /v1/files HTTP/1.1\r\nHost: benchmark\r\nContent-Length: 1000000\r\n"
        f"Authorization: {http.headers['authorization']}\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n"
    )
    with ExitStack() as connections:
        for _ in range(STALLED_UPLOAD_COUNT):
            connection = socket.create_connection((http.base_url.host, http.base_url.port))
            connections.enter_context(connection).sendall(head.encode())
        time.sleep(max(deadline - time.monotonic(), 0))
    return Counter(stalled=STALLED_UPLOAD_COUNT)


def upload_concurrently(http: httpx.Client, deadline: float) -> Counter[str]:
    def send_upload() -> httpx.Response:
        response = http.post("/v1/files", files={"file": bytes(2**18)}, timeout=5)
        if response.is_error:
            time.sleep(1)
        return response

    with ThreadPoolExecutor(S3_CLIENT_COUNT) as pool:
        tasks = [pool.submit(repeat_request, send_upload, deadline) for _ in range(S3_CLIENT_COUNT)]
    return sum((task.result() for task in tasks), Counter())


def open_client(url: str, key: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.Client(base_url=url, headers=headers, timeout=35, trust_env=False)


def run_misbehavior(misbehave: Misbehavior, url: str, key: str, deadline: float) -> Counter[str]:
    with open_client(url, key) as http:
        return misbehave(http, deadline)


def build_invalid_table() -> dict[str, object]:
    """Build a 20,000 × 12 table whose cells are lists, as R's jsonlite writes them by default."""
    index, columns = [f"G{row}" for row in range(20_000)], [f"s{column}" for column in range(12)]
    return {"index": index, "columns": columns, "data": [[[12]] * len(columns)] * len(index)}


def build_parquet_bomb() -> bytes:
    """Build a sample sheet whose dictionary-encoded column expands to 3.5 GB."""
    samples, sink = [f"s{row}" for row in range(3500)], pa.BufferOutputStream()
    labels = pa.DictionaryArray.from_arrays(np.zeros(len(samples), np.int32), ["x" * 10**6])
    table = pa.table({"sample": samples, "label": labels})
    options = {"store_schema": False, "write_statistics": False, "dictionary_pagesize_limit": 2**24}
    pq.write_table(table, sink, compression="zstd", **options)
    return bytes(sink.getvalue())


def build_large_job_files() -> tuple[bytes, bytes, bytes]:
    """Build a matrix of 2,000 genes × 400 samples, its sample sheet, and 100,000 gene sets."""
    rng = np.random.default_rng(0)
    genes, samples = [f"G{row}" for row in range(2000)], [f"s{column}" for column in range(400)]
    values = rng.normal(8, 1, (len(genes), len(samples)))
    values[:600, 1::2] += 2
    matrix = pd.DataFrame(values, pd.Index(genes, name="gene"), samples)
    sheet = pd.DataFrame({"class": ["a", "b"] * 200}, pd.Index(samples, name="sample"))
    members = rng.choice(genes, (100_000, 5)).tolist()
    gmt = "".join("\t".join([f"set{n}", "na", *row]) + "\n" for n, row in enumerate(members))
    return matrix.to_parquet(), sheet.to_csv().encode(), gmt.encode()


def build_misbehaviors(http: httpx.Client) -> dict[str, Misbehavior]:
    """Upload the misbehaving key's files, and return its misbehaviors by label."""

    def upload_file(name: str, content: bytes) -> dict[str, str]:
        response = http.post("/v1/files", files={"file": (name, content)}).raise_for_status()
        return {"file": response.json()["id"]}

    # Concatenated gzip members are one valid stream.
    matrix_bomb = gzip.compress(b"gene,s0,s1,s2,s3,s4,s5,s6,s7\n")
    matrix_bomb += gzip.compress((b"G1" + b",12" * 8 + b"\n") * 1_200_000) * 99
    gmt_bomb = gzip.compress((b"set\tna" + b"\tG1\tG2\tG3\tG4" * 500 + b"\n") * 1000) * 90
    matrix, samples, sets = map(
        upload_file, ["m.parquet", "s.csv", "g.gmt"], build_large_job_files(), strict=True
    )
    large_job = {"matrix": matrix, "samples": samples, "gene_sets": [sets]}
    changes: dict[str, dict[str, Any]] = {
        "invalid inline tables": {"matrix": build_invalid_table()},
        "a Parquet bomb as its sheet": {"samples": upload_file("s.parquet", build_parquet_bomb())},
        "a gzip bomb as its matrix": {"matrix": upload_file("m.csv.gz", matrix_bomb)},
        "a gzip bomb as its gene sets": {"gene_sets": [upload_file("g.gmt.gz", gmt_bomb)]},
        "jobs too large for memory": large_job | {"by": "class", "reference": "a", "test": "b"},
    }
    return {f"leaves {STALLED_UPLOAD_COUNT} uploads stalled": stall_uploads} | {
        f"submits {label}": partial(submit_jobs, TINY_FIELDS | change)
        for label, change in changes.items()
    }


@dataclass(frozen=True)
class Experiment:
    """Two API keys of a deployment: the measured one's client, and the misbehaving one."""

    url: str
    client: Client
    misbehaving_key: str
    process: Executor
    """Runs the misbehavior, so that it does not compete with the timer for the GIL."""
    seconds: float

    def time_tiny_jobs(self, seconds: float) -> list[float]:
        """Run tiny jobs one after another for `seconds`, and return their durations."""

        def run_job() -> None:
            if (job := self.client.submit(TINY_REQUEST, 10)).status != "succeeded":
                raise RuntimeError(f"the tiny job is {job.status} after 10 s: {job.stage}")

        durations, deadline = [measure_seconds(run_job)], time.monotonic() + seconds
        while time.monotonic() < deadline:
            durations.append(measure_seconds(run_job))
        return durations

    def measure_slowdown(
        self, misbehave: Misbehavior, inject_fault: Callable[[], object] = lambda: None
    ) -> str:
        """Describe the ratio of the tiny job's median durations, with and without `misbehave`."""
        baseline = statistics.median(self.time_tiny_jobs(self.seconds / 2))
        inject_fault()
        deadline = time.monotonic() + RAMP_UP_SECONDS + self.seconds
        arguments = misbehave, self.url, self.misbehaving_key, deadline
        task = self.process.submit(run_misbehavior, *arguments)
        time.sleep(RAMP_UP_SECONDS)
        durations = self.time_tiny_jobs(self.seconds)
        median = statistics.median(durations)
        outcomes = ", ".join(f"{count} × {name}" for name, count in task.result().most_common())
        return (
            f"{median / baseline:.2f}× ({median * 1e3:.0f} ms against {baseline * 1e3:.0f}; "
            f"worst of {len(durations)}, {max(durations) * 1e3:.0f} ms; target {TARGET_RATIO}×). "
            f"The other key got {outcomes}"
        )


@contextmanager
def open_experiment(deployment: Deployment, seconds: float) -> Iterator[Experiment]:
    keys = [deployment.client.create_key(name).key for name in ("measured", "misbehaving")]
    with Client(deployment.url, keys[0]) as client, ProcessPoolExecutor(1) as process:
        process.submit(build_invalid_table).result()  # Waits for the process's imports.
        yield Experiment(deployment.url, client, keys[1], process, seconds)


def iter_key_results(deployment: Deployment, seconds: float) -> Iterator[tuple[str, str]]:
    """Yield the label and result of each misbehavior. This caps the workers' memory."""
    for name in WORKERS:
        parent = psutil.Process(deployment.processes[name].pid)
        for process in [parent, *deployment.list_pool_processes(name)]:
            process.rlimit(psutil.RLIMIT_DATA, (WORKER_MEMORY_BYTES, WORKER_MEMORY_BYTES))
    with (
        open_experiment(deployment, seconds) as experiment,
        open_client(deployment.url, experiment.misbehaving_key) as http,
    ):
        for label, misbehave in build_misbehaviors(http).items():
            yield f"another key {label}", experiment.measure_slowdown(misbehave)


def iter_s3_results(seconds: float) -> Iterator[tuple[str, str]]:
    """Yield the label and result of each S3 fault, on a deployment of its own."""
    with (
        TemporaryDirectory() as directory,
        run_minio(Path(directory, "minio")) as minio_variables,
        run_s3_proxy(minio_variables) as (proxy, variables),
        Deployment(Path(directory), blobs=f"s3://{BUCKET}") as deployment,
    ):
        deployment.environment |= variables
        deployment.start(*PROCESS_NAMES)
        faults: dict[str, Callable[[], object]] = {
            "at 4 Mbit/s": partial(setattr, proxy, "bytes_per_second", SLOW_S3_BYTES_PER_SECOND),
            "frozen": proxy.freeze,
        }
        with open_experiment(deployment, seconds) as experiment:
            for label, inject_fault in faults.items():
                result = experiment.measure_slowdown(upload_concurrently, inject_fault)
                proxy.bytes_per_second = None
                yield f"another key uploads, with S3 {label}", result
