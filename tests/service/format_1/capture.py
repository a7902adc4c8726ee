"""Create this directory's fixtures. Run it with release 0.1 (commit 040c394) and PYTHONPATH=tests.

It fills a service with simulated jobs, kills it while some are unfinished, and dumps Redis as an
append-only file. expected.json holds the responses that clients had received.
"""

import hashlib
import json
import lzma
import os
import signal
import socket
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
from clusterproof_cli.background import background_service
from clusterproof_cli.batch_run import _fingerprints
from clusterproof_cli.manifest import read_manifest
from clusterproof_cli.private_redis import redis_command
from clusterproof_cli.processes import running

from clusterproof.kinds import KINDS
from service.redis_dump import dump_append_only_file

FIXTURE_DIRECTORY = Path(__file__).parent
WAIT = {"Prefer": "wait=60"}
EXAMPLES = {name: kind.example().model_dump(exclude_unset=True) for name, kind in KINDS.items()}
MANIFEST = "name,kind,a,b,labels_a,threshold\nx,compare,a.csv,b.csv,LINE,1e-5\n"


def populate_service(service, receiver):
    def post(path, body, **headers):
        return http.post(f"/v1/{path}", json=body, headers=headers).raise_for_status().json()

    def upload_file(name, data):
        expected["files"].append(
            record := http.post("/v1/files", files={"file": (name, data)}).json()
        )
        return {"file": record["id"]}

    def post_idempotently(path, body, **headers):
        key = f"key {len(expected['repeats'])}"
        record = post(path, body, **{"Idempotency-Key": key}, **headers)
        expected["repeats"].append({"path": path, "body": body, "key": key, "id": record["id"]})
        return record

    def hash_artifact(job, name):
        response = http.get(f"/v1/jobs/{job['id']}/artifacts/{name}").raise_for_status()
        return hashlib.sha256(response.content).hexdigest()

    expected = {"files": [], "repeats": [], "digests": {}, "receiver": receiver}
    operator = {"Authorization": "Bearer operator"}
    http = httpx.Client(base_url=service.url, headers=operator, timeout=120, trust_env=False)
    expected["key"], revoked_key = (
        post("keys", {"name": name})["key"] for name in ("lims", "gone")
    )
    revoked_headers = WAIT | {"Authorization": f"Bearer {revoked_key}"}
    expected["job_of_revoked_key"] = post("jobs", EXAMPLES["segregation"], **revoked_headers)["id"]
    http.delete("/v1/keys/gone")
    http.headers["Authorization"] = f"Bearer {expected['key']}"
    expected["webhook_secret"] = http.get("/v1/webhook-secret").json()["secret"]

    rows = "".join(f"i{n},{n % 3},{n % 3 * 9 + n % 2},{n % 5}\n" for n in range(20_000))
    long_table = upload_file("long.csv", f"item,group,x,y\n{rows}".encode())
    upload_file("two chunks exactly", b"ab" * 2**20)
    labels = {"labels_a": "group", "labels_b": "group"}
    large_request = {
        "kind": "comparison",
        "a": long_table,
        "b": long_table,
        **labels,
        "metadata": {"plate": "7"},
    }
    finished = [
        post_idempotently("jobs", body, **WAIT) for body in [*EXAMPLES.values(), large_request]
    ]
    finished.append(
        rendered := post_idempotently("jobs", EXAMPLES["calibration"] | {"seed": 1}, **WAIT)
    )
    for job in finished:
        names = [n for n in job["artifacts"] if n.endswith((".csv", ".json")) or job is rendered]
        expected["digests"][job["id"]] = {name: hash_artifact(job, name) for name in names}
    del expected["digests"][rendered["id"]]["results.zip"]
    post("jobs", EXAMPLES["segregation"] | {"test": "absent"}, **WAIT)
    post_idempotently("batches", {"jobs": [EXAMPLES["study"]], "sweep": {"seed": [1, 2]}}, **WAIT)
    webhook = {"webhook": f"http://{receiver}/hook"}
    expected["webhook_due"] = post("jobs", EXAMPLES["comparison"] | webhook, **WAIT)["id"]

    sharded = post_idempotently("jobs", {"kind": "calibration", "repeats": 25})
    while http.get(f"/v1/jobs/{sharded['id']}").json()["progress"] == 0:
        time.sleep(0.01)
    processes = psutil.Process(service.process.pid).children(recursive=True)
    for process in processes:
        if any(argument == "worker" or "spawn_main" in argument for argument in process.cmdline()):
            process.suspend()
    deleted_table = upload_file(
        "deleted.csv", f"item,group,x,y\n{rows[: rows.index('i30,')]}".encode()
    )
    post("jobs", {"kind": "comparison", "a": deleted_table, "b": deleted_table, **labels})
    http.delete(f"/v1/files/{expected['files'].pop()['id']}")
    post_idempotently(
        "batches", {"jobs": list(EXAMPLES.values()), "metadata": {"run": "2"}} | webhook
    )
    post(f"jobs/{post('jobs', EXAMPLES['study'])['id']}/cancel", None)
    http.post(f"/v1/jobs/{finished[0]['id']}/render")
    expected["jobs"] = http.get("/v1/jobs").json()["jobs"]
    batches = dict.fromkeys(job["batch"] for job in expected["jobs"] if job["batch"])
    expected["batches"] = [http.get(f"/v1/batches/{batch}").json() for batch in batches]
    service.process.send_signal(signal.SIGKILL)
    psutil.wait_procs(processes, 5)
    return expected


if __name__ == "__main__":
    with TemporaryDirectory() as name, socket.socket() as closed_socket:
        directory = Path(name)
        closed_socket.bind(("127.0.0.1", 0))
        receiver = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        settings = {"CLUSTERPROOF_API_KEY": "operator", "CLUSTERPROOF_WEBHOOK_HOSTS": receiver}
        with background_service(directory, 1, os.environ | settings) as service:
            expected = populate_service(service, receiver)
        for table in ("a.csv", "b.csv"):
            (directory / table).write_text(table)
        (directory / "manifest.csv").write_text(MANIFEST)
        expected["manifest"] = MANIFEST
        expected["ledger"] = _fingerprints(read_manifest(directory / "manifest.csv"))
        with running(redis_command(directory / "redis")):
            time.sleep(2)
            commands = dump_append_only_file(directory / "redis")
        (FIXTURE_DIRECTORY / "appendonly.aof.xz").write_bytes(lzma.compress(commands))
        (FIXTURE_DIRECTORY / "expected.json").write_text(json.dumps(expected))
