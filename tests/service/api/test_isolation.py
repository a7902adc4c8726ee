"""Stalled clients and unresponsive blob storage must not delay other API keys.

The API runs in this process, so that its timeouts can be shortened and its blob I/O blocked.
"""

import asyncio
import socket
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial, partialmethod

import httpx
import pytest
import uvicorn

from clusterproof_api import isolation, transfers
from clusterproof_api.app import ApiSettings, create_app
from clusterproof_api.isolation import MAX_TRANSFERS_PER_KEY, KeyResources
from clusterproof_store.auth.api_keys import create_key, find_owner
from clusterproof_store.blobs.directory import DirectoryBlobs
from clusterproof_store.names import build_key
from clusterproof_store.resources.artifacts import build_artifacts_key
from clusterproof_store.storage.values import ValueWriter
from service.http_helpers import SMALL_REQUEST, assert_problem
from service.stores import open_test_store, run_redis, submit_job
from support import wait_until

UPLOAD_HEAD = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
UPLOAD_BODY = UPLOAD_HEAD + b"content\r\n--b--\r\n"
MULTIPART, JSON = "multipart/form-data; boundary=b", "application/json"
ARTIFACT_BYTES = 24 * 2**20


class Api:
    def __init__(self, store, port, exit_stack):
        self.store, self._port, self._exit_stack = store, port, exit_stack

    def create_client(self, key_name):
        headers = {"Authorization": f"Bearer {create_key(self.store, key_name).key}"}
        url = f"http://127.0.0.1:{self._port}"
        client = httpx.Client(base_url=url, headers=headers, timeout=20, trust_env=False)
        return self._exit_stack.enter_context(client)

    def start_request(self, client, method, path, content_type=JSON, body=b"", missing_bytes=0):
        """Send a request except for `missing_bytes`, and return its socket without reading."""
        connection = socket.create_connection(("127.0.0.1", self._port), timeout=20)
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n"
            f"Authorization: {client.headers['authorization']}\r\n"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body) + missing_bytes}\r\n\r\n"
        )
        connection.sendall(head.encode() + body)
        return self._exit_stack.enter_context(connection)

    def create_artifact(self, client):
        """Store a succeeded job whose artifact exceeds the socket buffers, and return its path."""
        owner = find_owner(self.store, client.headers["authorization"].removeprefix("Bearer "))
        job_id = submit_job(self.store, owner=owner)
        with ValueWriter(self.store, build_artifacts_key(job_id)) as writer:
            writer.add("classifier.zip", bytes(ARTIFACT_BYTES))
        self.store.redis.hset(build_artifacts_key(job_id), mapping=writer.pending["fields"])
        fields = {"status": "succeeded", "artifacts": '["classifier.zip"]'}
        self.store.redis.hset(build_key("job", job_id), mapping=fields)
        return f"/v1/jobs/{job_id}/artifacts/classifier.zip"


@pytest.fixture
def api(tmp_path):
    blobs = str(tmp_path / "blobs")
    (tmp_path / "redis").mkdir()
    with ExitStack() as stack:
        url = stack.enter_context(run_redis(tmp_path / "redis"))
        store = stack.enter_context(open_test_store(url, blobs=blobs))
        app = create_app(ApiSettings(redis_url=url, blobs=blobs, api_key="operator"), print)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=500))
        test_api = Api(store, listener.getsockname()[1], stack)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        client = test_api.create_client("probe")
        wait_until(lambda: client.get("/v1/jobs").is_success)
        yield test_api


def read_response(connection, delay=0):
    """Read until the server closes the connection, with `delay` seconds between the chunks."""
    chunks = []
    with suppress(ConnectionResetError):
        for chunk in iter(partial(connection.recv, 2**18), b""):
            chunks.append(chunk)
            time.sleep(delay)
    return b"".join(chunks)


def upload_file(client):
    return client.post("/v1/files", content=UPLOAD_BODY, headers={"Content-Type": MULTIPART})


def test_stalled_transfers_do_not_block_another_key(api):
    stalling, other = api.create_client("stalling"), api.create_client("other")
    stalled_path, other_path = api.create_artifact(stalling), api.create_artifact(other)
    for _ in range(110):
        api.start_request(stalling, "POST", "/v1/files", MULTIPART, UPLOAD_HEAD, 100)
        api.start_request(stalling, "POST", "/v1/jobs", JSON, b"{", 100)
        api.start_request(stalling, "GET", stalled_path)
    assert stalling.get("/v1/jobs").status_code == 200
    assert upload_file(other).status_code == 201
    assert other.post("/v1/jobs", json=SMALL_REQUEST).status_code == 202
    assert len(other.get(other_path).content) == ARTIFACT_BYTES


def test_transfer_above_limit_gets_429_until_slot_is_released(api, monkeypatch):
    client = api.create_client("busy")
    connections = [
        api.start_request(client, "POST", "/v1/files", MULTIPART, UPLOAD_HEAD, 100)
        for _ in range(MAX_TRANSFERS_PER_KEY)
    ]
    time.sleep(1)
    monkeypatch.setattr(transfers, "IDLE_TIMEOUT_SECONDS", 0.2)
    assert_problem(upload_file(client), 429, "limit of 16 concurrent")
    assert client.post("/v1/jobs", json=SMALL_REQUEST).status_code == 202
    connections[0].close()
    wait_until(lambda: upload_file(client).status_code == 201)


def test_long_polls_hold_no_slot(api, monkeypatch):
    monkeypatch.setattr(transfers, "IDLE_TIMEOUT_SECONDS", 5)
    client = api.create_client("polling")
    for _ in range(MAX_TRANSFERS_PER_KEY + 1):
        with suppress(httpx.ReadTimeout):
            client.post("/v1/jobs", json=SMALL_REQUEST, headers={"Prefer": "wait=30"}, timeout=0.05)
    assert client.post("/v1/jobs", json=SMALL_REQUEST).status_code == 202


def test_stalled_transfers_time_out_and_slow_transfers_finish(api, monkeypatch):
    monkeypatch.setattr(transfers, "IDLE_TIMEOUT_SECONDS", 1)
    client = api.create_client("slow")
    path = api.create_artifact(client)
    stalled_bodies = [
        api.start_request(client, "POST", "/v1/files", MULTIPART, UPLOAD_HEAD, 100),
        api.start_request(client, "POST", "/web/folders?name=a", MULTIPART, UPLOAD_HEAD, 100),
        api.start_request(client, "POST", "/v1/jobs", JSON, b"{", 100),
    ]
    unread_download = api.start_request(client, "GET", path)
    slow_upload = api.start_request(client, "POST", "/v1/files", MULTIPART, b"", len(UPLOAD_BODY))
    for byte in UPLOAD_BODY:
        slow_upload.sendall(bytes([byte]))
        time.sleep(0.02)
    assert read_response(slow_upload).startswith(b"HTTP/1.1 201")
    slow_download = read_response(api.start_request(client, "GET", path), delay=0.02)
    assert len(slow_download.partition(b"\r\n\r\n")[2]) == ARTIFACT_BYTES

    for connection in stalled_bodies:
        assert read_response(connection).startswith(b"HTTP/1.1 408")
    assert len(read_response(unread_download)) < ARTIFACT_BYTES


def test_blocked_blob_io_does_not_block_other_routes(api, monkeypatch):
    clients = [api.create_client(f"lab{index}") for index in range(3)]
    other, paths = api.create_client("other"), list(map(api.create_artifact, clients))
    file_ids = [[upload_file(client).json()["id"] for _ in range(15)] for client in clients]
    unblocked, blocked_calls = threading.Event(), []

    def wait_and_call(method, *arguments, **options):
        blocked_calls.append(method)
        unblocked.wait(60)
        return method(*arguments, **options)

    for name in ("create", "read", "delete"):
        method = getattr(DirectoryBlobs, name)
        monkeypatch.setattr(DirectoryBlobs, name, partialmethod(partial(wait_and_call, method)))
    try:
        for client, path, ids in zip(clients, paths, file_ids, strict=True):
            for file_id in ids:
                api.start_request(client, "GET", path)
                api.start_request(client, "POST", "/v1/files", MULTIPART, UPLOAD_BODY)
                api.start_request(client, "DELETE", f"/v1/files/{file_id}")
                api.start_request(client, "GET", "/readyz")
                api.start_request(client, "GET", "/metrics")
        # The default thread pool has 40 threads.
        wait_until(lambda: len(blocked_calls) >= 90)
        for client in (other, clients[0]):
            assert client.get("/v1/jobs").status_code == 200
            assert client.post("/v1/jobs", json=SMALL_REQUEST).status_code == 202
    finally:
        unblocked.set()


def test_json_is_throttled_after_burst(monkeypatch):
    delays, resources = [], KeyResources()

    async def record_delay(seconds):
        delays.append(seconds)

    async def send_bodies():
        for size_mib in (15, 9, 4):
            await resources.throttle_json(size_mib * 2**20)
        await KeyResources().throttle_json(15 * 2**20)

    monkeypatch.setattr(isolation.asyncio, "sleep", record_delay)
    asyncio.run(send_bodies())
    # 16 MiB are free; the excess of 8 and 12 MiB needs 2 and 3 s at 4 MiB/s.
    assert delays == pytest.approx([2, 3], abs=0.2)
