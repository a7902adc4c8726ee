"""Create this directory's fixtures. Run it with release 0.2 (commit 8ab56c7) and PYTHONPATH=tests.

It fills a service with simulated jobs and kills it while jobs of every kind are unfinished.
data.tar.xz is the data directory, and expected.json holds the responses that clients had received.
"""

import hashlib
import io
import json
import os
import signal
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import redis
from clusterproof_cli.background import background_service
from clusterproof_cli.private_redis import redis_command
from clusterproof_cli.processes import running

from clusterproof.example import example_files
from clusterproof.kinds import REQUESTS
from service.redis_dump import dump_append_only_file

FIXTURE_DIRECTORY = Path(__file__).parent
WAIT = {"Prefer": "wait=60"}
EXAMPLES = {name: kind.example().model_dump(exclude_unset=True) for name, kind in REQUESTS.items()}


def build_bulk_request(sample_count, set_count):
    """Simulate a matrix of log values, a sheet of three classes, and disjoint gene sets."""
    samples = [f"s{index}" for index in range(sample_count)]
    rows = "".join(
        f"G{gene},"
        + ",".join(
            f"{8 + hash((gene, i)) % 97 / 50 + i % 3 * (gene % 7) / 4:.2f}"
            for i in range(sample_count)
        )
        + "\n"
        for gene in range(set_count * 3)
    )
    sheet = "".join(f"{name},{'abc'[index % 3]}\n" for index, name in enumerate(samples))
    sets = {f"set{index}": [f"G{3 * index + i}" for i in range(3)] for index in range(set_count)}
    return f"gene,{','.join(samples)}\n{rows}", f"sample,class\n{sheet}", sets


def populate_service(service, data_directory):
    def post(path, body, **headers):
        return http.post(f"/v1/{path}", json=body, headers=headers).raise_for_status().json()

    def post_idempotently(path, body, **headers):
        key = f"key {len(expected['idempotent_requests'])}"
        record = post(path, body, **{"Idempotency-Key": key}, **headers)
        expected["idempotent_requests"].append(
            {"path": path, "body": body, "key": key, "id": record["id"]}
        )
        return record

    def upload_file(name, data):
        expected["files"].append(http.post("/v1/files", files={"file": (name, data)}).json())
        return {"file": expected["files"][-1]["id"]}

    def hash_artifacts(job, suffixes):
        urls = {name: f"/v1/jobs/{job['id']}/artifacts/{name}" for name in job["artifacts"]}
        return {
            name: hashlib.sha256(http.get(url).raise_for_status().content).hexdigest()
            for name, url in urls.items()
            if name.endswith(suffixes)
        }

    expected = {"files": [], "idempotent_requests": [], "digests": {}}
    operator = {"Authorization": "Bearer operator"}
    http = httpx.Client(base_url=service.url, headers=operator, timeout=120, trust_env=False)
    expected["key"] = post("keys", {"name": "lims"})["key"]
    http.headers["Authorization"] = f"Bearer {expected['key']}"
    expected["webhook_secret"] = http.get("/v1/webhook-secret").json()["secret"]

    example = {name: b"".join(chunks) for name, chunks in example_files()}
    a, b = (
        upload_file(name, b"\n".join(example[name].split(b"\n")[:150]))
        for name in ("a.csv", "b.csv")
    )
    comparisons = [
        {"kind": "comparison", "datasets": [a, b], "names": ["B", "T"]},
        {"kind": "comparison", "datasets": [a, b, a], "names": ["B", "T", "copy"]},
    ]
    requests = [body for name, body in EXAMPLES.items() if name != "classification"]
    finished = [post_idempotently("jobs", body, **WAIT) for body in [*requests, *comparisons]]
    training = next(job for job in finished if job["kind"] == "training")
    expected["classifier"] = post("classifiers", {"name": "saved", "job": training["id"]})
    classification = {
        "kind": "classification",
        "matrix": EXAMPLES["training"]["matrix"],
        "classifier": {"name": "saved"},
    }
    finished.append(post_idempotently("jobs", classification, **WAIT))
    for job in finished:
        suffixes = (".csv", ".json", "classifier.zip", *[".html"] * (job["kind"] == "calibration"))
        expected["digests"][job["id"]] = hash_artifacts(job, suffixes)

    matrix, sheet, sets = build_bulk_request(sample_count=150, set_count=30)
    bulk = {
        "matrix": upload_file("matrix.csv", matrix),
        "samples": upload_file("samples.csv", sheet),
        "gene_sets": [{"sets": sets}],
    }
    sharded = [
        {"kind": "comparison", "datasets": [a, b] * 10, "names": list(map(str, range(20)))},
        {"kind": "calibration", "repeats": 25},
        bulk | {"kind": "segregation", "reference": "a", "test": "b", "precision": 1e-7},
        bulk | {"kind": "study"},
    ]
    job_ids = [post_idempotently("jobs", body)["id"] for body in sharded]
    database = redis.Redis(unix_socket_path=f"{data_directory}/redis/redis.sock")
    deadline = time.monotonic() + 25
    while not all(database.exists(f"clusterproof:job:{job}:round:fields") for job in job_ids):
        assert time.monotonic() < deadline, "the jobs never all had a stored stage"
        time.sleep(0.05)
    processes = psutil.Process(service.process.pid).children(recursive=True)
    for process in processes:
        if any(word == "worker" or "spawn_main" in word for word in process.cmdline()):
            process.suspend()
    post_idempotently("batches", {"jobs": [*requests, *comparisons, classification]})
    expected["jobs"] = http.get("/v1/jobs").json()["jobs"]
    service.process.send_signal(signal.SIGKILL)
    psutil.wait_procs(processes, 5)
    return expected


def write_archive(data_directory):
    def clear_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with running(redis_command(data_directory / "redis")):
        time.sleep(2)
        commands = dump_append_only_file(data_directory / "redis")
    with tarfile.open(FIXTURE_DIRECTORY / "data.tar.xz", "w:xz") as archive:
        member = tarfile.TarInfo("redis/appendonly.aof")
        member.size = len(commands)
        archive.addfile(member, io.BytesIO(commands))
        archive.add(data_directory / "blobs", "blobs", filter=clear_owner)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        environment = os.environ | {"CLUSTERPROOF_API_KEY": "operator"}
        with background_service(Path(name), 1, environment) as service:
            responses = populate_service(service, name)
        write_archive(Path(name))
        (FIXTURE_DIRECTORY / "expected.json").write_text(json.dumps(responses))
