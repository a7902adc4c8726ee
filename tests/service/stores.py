"""Helpers for tests that use a store on a real Redis, and run its steps without a worker."""

import json
import os
import shutil
import subprocess
from contextlib import closing, contextmanager, suppress
from uuid import uuid4

import pytest
import redis

from background import run_process
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.server.private_redis import build_redis_command, open_redis_url
from clusterproof_store.blobs.ownership import MARKER_BLOB
from clusterproof_store.names import OPERATOR, build_key
from clusterproof_store.resources import files
from clusterproof_store.scheduling.submission import JobSubmitter, Submission
from clusterproof_store.settings import Settings
from clusterproof_store.startup import open_store
from clusterproof_store.store import Store
from clusterproof_worker.execution import run_step
from support import CONTRAST, wait_until

OWNER = "lab"


@contextmanager
def run_redis(directory, memory=None):
    def is_responding():
        with suppress(redis.ConnectionError), redis.from_url(url) as client:
            return client.ping()

    with open_redis_url(directory) as url, run_process(build_redis_command(directory, memory)):
        wait_until(is_responding)
        yield url


@contextmanager
def open_test_store(url, **settings):
    with closing(Store(Settings(redis_url=url, **settings))) as store:
        open_store(store)
        yield store


def submit_job(store, request=None, owner=OWNER):
    submission = Submission(request or SegregationRequest.build_example())
    return JobSubmitter(store, owner).submit_job(submission).id


def upload_file(store, data, owner=OWNER, name="name", idempotency_key=None):
    return files.save_file(store, files.Upload(name, [data], len(data)), owner, idempotency_key)


def build_file_request(store, example_directory, owner=OPERATOR, **options):
    """Upload the example and return its request. With all GO sets, the results take about 8 MB."""
    matrix, samples = (
        {"file": upload_file(store, (example_directory / name).read_bytes(), owner, name).id}
        for name in ("counts.csv", "samples.csv")
    )
    return SegregationRequest(matrix=matrix, samples=samples, **CONTRAST | options)


def run_queued_steps(store, max_steps=10_000):
    """Run the steps in Celery's queues as one worker would; return each step's job ID and name."""
    jobs_queue, shards_queue = build_key("queue", "jobs"), build_key("queue", "shards")
    executed_steps = []
    while len(executed_steps) < max_steps:
        message = store.redis.rpop(jobs_queue) or store.redis.rpop(shards_queue)
        if message is None:
            break
        job_id, step = json.loads(message)["headers"]["argsrepr"].strip("()'").split("', '")
        run_step(store, job_id, step, uuid4().hex)
        executed_steps.append((job_id, step))
    return executed_steps


def list_blob_names(store):
    return {name for name, _ in store.blobs.list_blobs(store.id) if not name.endswith(MARKER_BLOB)}


@contextmanager
def mount_small_disk(directory, megabytes):
    """Yield a directory on a new tmpfs, and the PID of the process whose namespace mounts it."""
    mount = f'mount -t tmpfs -o size={megabytes}m none "$0" && echo mounted && exec sleep 600'
    directory.mkdir()
    if shutil.which("unshare") is None:
        pytest.skip("a small file system needs Linux's unshare")
    command = ["unshare", "-rm", "sh", "-c", mount, directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            if not process.stdout.readline():
                pytest.skip("this user may not mount a file system")
            yield directory.joinpath(f"/proc/{process.pid}/root{directory}"), process.pid
        finally:
            process.kill()


def fill_disk(directory, leaving=0):
    with (directory / "filler").open("ab", buffering=0) as filler, suppress(OSError):
        while (free_bytes := shutil.disk_usage(directory).free - leaving) > 0:
            filler.write(bytes(min(free_bytes, 2**24)))
        os.fsync(filler.fileno())
