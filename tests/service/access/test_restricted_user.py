"""The whole service as the documented restricted user, on Redis and on Valkey, with a failover."""

import os
import re
import shutil
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
import redis
from standardwebhooks import Webhook

from background import run_process
from clusterproof.classification.request import TrainingRequest
from clusterproof.inputs.sources import File
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from clusterproof_cli.server.private_redis import build_redis_environment, open_redis_url
from clusterproof_store.names import build_key
from clusterproof_store.redis_server.acl import ACL_RULES, ALLOWED_COMMANDS, REQUIRED_CALLS
from clusterproof_store.settings import Settings
from clusterproof_store.storage import retention
from clusterproof_store.store import Store
from clusterproof_store.transitions.script import SCRIPT_SOURCE
from harness.deployment import Deployment, find_free_port, poll_until
from service.http_helpers import SMALL_REQUEST, WAIT_HEADERS

ROOT = Path(__file__).parents[3]
EXAMPLE = SegregationRequest.build_example()
# The service continues when these are denied: redis-py's handshake and the durability check.
TOLERATED_DENIALS = {"client|setinfo", "client|maint_notifications", "config|get"}


@pytest.fixture(params=["redis-server", "valkey-server"])
def executable(request):
    search_path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    path = shutil.which(request.param, path=search_path)
    return path or pytest.skip(f"{request.param} is not on PATH; `make test` fetches it")


@contextmanager
def run_server(executable, directory):
    """Yield the administrator's client of a server with the restricted user `lab`."""
    directory.mkdir()
    port = find_free_port()
    options = (
        f"--bind 127.0.0.1 --port {port} --unixsocket redis.sock --logfile redis.log "
        "--appendonly yes --appendfsync always --repl-diskless-sync-delay 0"
    )
    with (
        run_process([executable, "--dir", directory, *options.split()], build_redis_environment()),
        redis.Redis("127.0.0.1", port, decode_responses=True) as admin,
    ):
        poll_until(admin.ping)
        admin.execute_command("ACL", "SETUSER", "lab", "on", ">a;b", *ACL_RULES.split())
        yield admin


def get_port(admin):
    return admin.get_connection_kwargs()["port"]


def test_allowlist_is_documented_and_covers_the_commands_in_the_source():
    assert ACL_RULES in " ".join((ROOT / "docs/operations.md").read_text().split())
    commands = set(re.findall(r"call\('(\w+)'", SCRIPT_SOURCE.lower()))
    for package in ("store", "worker", "api"):
        for path in (ROOT / package).rglob("*.py"):
            commands.update(
                re.findall(r"(?:redis|pipeline)\.([a-z]+)(?:_iter)?\(", path.read_text())
            )
    assert commands - {"close", "execute", "pipeline"} <= set(ALLOWED_COMMANDS)


def test_permission_checks_are_well_formed_and_other_commands_are_denied(executable, tmp_path):
    with run_server(executable, tmp_path / "redis") as admin:
        for call in REQUIRED_CALLS.values():  # DRYRUN rejects a wrong number of arguments.
            assert admin.acl_dryrun("lab", *call) == "OK"
        with redis.Redis("127.0.0.1", get_port(admin), username="lab", password="a;b") as client:
            for command in [
                "FLUSHALL",
                "FLUSHDB",
                "SWAPDB 0 1",
                "KEYS *",
                "CONFIG GET requirepass",
                "SCRIPT FLUSH",
                "FUNCTION FLUSH",
                "CLIENT KILL TYPE pubsub",
                "CLIENT PAUSE 1",
                "GET another-application",
            ]:
                with pytest.raises(redis.exceptions.NoPermissionError):
                    client.execute_command(*command.split())


def test_jobs_webhooks_and_maintenance_run_before_and_after_failover(
    executable, tmp_path, receiver
):
    with ExitStack() as stack:
        old, new = (stack.enter_context(run_server(executable, tmp_path / name)) for name in "ab")
        new.replicaof("127.0.0.1", get_port(old))
        # Replacing this link moves the endpoint, and leaves existing connections open.
        (endpoint := tmp_path / "endpoint").symlink_to("a")
        url = stack.enter_context(open_redis_url(endpoint)).replace("unix://", "unix://lab:a;b@")
        url += "?db=2&health_check_interval=30&protocol=3&client_name=lab&decode_responses=yes"
        service = stack.enter_context(
            Deployment(tmp_path, redis_url=url, webhook_hosts=receiver.host)
        )
        store = service.store = stack.enter_context(closing(Store(Settings(redis_url=url))))
        service.start("api", "worker-1")
        operator = service.client

        with Client(service.url, operator.create_key("lims").key) as client:
            job = client.wait(client.submit(EXAMPLE))
            assert b"p53 targets" in b"".join(client.artifact(job.id, "segregation.csv"))
            batch = client.submit_batch([EXAMPLE] * 2, 60, webhook=receiver.url)
            poll_until(lambda: receiver.deliveries[batch.id])
            (delivery,) = receiver.deliveries[batch.id]
            event = Webhook(client.webhook_secret()).verify(delivery.body, delivery.headers)
            assert event["type"] == "batch.succeeded"
            client.keep_classifier(
                "p53", client.wait(client.submit(TrainingRequest.build_example())).id
            )
            assert len(client.classifiers()) == len(client.classifiers("p53")) == 1
            client.delete_file(client.upload(File("a.csv", b"gene,a\nTP53,1\n")))
            assert len(list(client.jobs())) == 4
        assert "clusterproof_redis_up 1" in service.http.get("/metrics").text
        operator.revoke_key("lims")
        assert operator.delete_owner_data(operator.storage().keys[0].owner).jobs == 4
        retention.delete_orphan_blobs(store)

        def is_purged():
            retention.purge_append_only_file(store)
            return len(set(store.redis.hmget(build_key("store"), "deletions", "purged"))) == 1

        poll_until(is_purged)

        poll_until(lambda: old.info("replication").get("slave0", {}).get("state") == "online")
        old.execute_command("FAILOVER")
        poll_until(lambda: old.info("replication")["master_failover_state"] == "no-failover")
        assert old.info("replication")["role"] == "slave"
        (tmp_path / "moved").symlink_to("b")
        (tmp_path / "moved").replace(endpoint)
        for _ in range(3):
            response = service.http.post("/v1/jobs", json=SMALL_REQUEST, headers=WAIT_HEADERS)
            assert response.json()["status"] == "succeeded"
        poll_until(lambda: new.pubsub_numsub(build_key("ended"))[0][1] == 1, timeout=10)

        denials = {entry["object"] for admin in (old, new) for entry in admin.acl_log(100)}
        assert denials <= TOLERATED_DENIALS
        assert "crashed" not in service.read_log("worker-1")
