"""The Redis URL, the durability check, a failover's stale connections and failed worker starts."""

import resource
import ssl
import subprocess
from contextlib import closing

import pytest
import redis
from structlog.testing import capture_logs

from clusterproof.errors import InputError
from clusterproof_cli.server.serve import CLUSTERPROOF_COMMAND
from clusterproof_store.errors import StartupError
from clusterproof_store.names import build_key
from clusterproof_store.queue import create_celery
from clusterproof_store.redis_server.acl import ACL_RULES
from clusterproof_store.redis_server.connection import ReadOnlyReplicaError
from clusterproof_store.redis_server.requirements import validate_server
from clusterproof_store.settings import Settings
from harness.deployment import find_free_port
from service.stores import open_test_store, run_queued_steps, submit_job
from support import build_environment, run_command_in_subprocess

RELEASE_2_ACL_RULES = (
    "~clusterproof:* &clusterproof:* +@read +@write +@scripting +@pubsub +@transaction "
    "+@connection +info +time +bgrewriteaof"
)


@pytest.fixture
def admin(redis_url):
    with redis.from_url(redis_url) as client:
        yield client


def create_user(admin, redis_url, rules=ACL_RULES):
    admin.execute_command("ACL", "SETUSER", "lab", "on", ">secret", *rules.split())
    return f"{redis_url}?username=lab&password=secret"


@pytest.mark.parametrize(
    ("name", "value", "is_restricted"),
    [
        ("appendonly", "no", False),
        ("appendonly", "no", True),
        ("maxmemory-policy", "allkeys-lru", False),
        ("maxmemory-policy", "allkeys-lru", True),
        ("appendfsync", "everysec", False),
        ("no-appendfsync-on-rewrite", "yes", False),
    ],
)
def test_nondurable_redis_is_rejected_unless_overridden(
    redis_url, admin, name, value, is_restricted
):
    admin.config_set(name, value)
    redis_url = create_user(admin, redis_url) if is_restricted else redis_url
    with (
        pytest.raises(StartupError, match=f"{name} is {value} and must be"),
        open_test_store(redis_url),
    ):
        pass
    assert admin.keys() == []
    with open_test_store(redis_url, check_redis_durability=False) as store:
        assert submit_job(store)


@pytest.mark.parametrize("command", ["api --port 0", "worker"])
def test_command_exits_on_redis_with_default_settings(redis_url, admin, command):
    admin.config_set("appendonly", "no", "appendfsync", "everysec")
    process = run_command_in_subprocess(
        *command.split(), CLUSTERPROOF_REDIS_URL=redis_url, CLUSTERPROOF_API_KEY="key"
    )
    assert process.returncode == 1
    assert "appendonly is no and must be yes; appendfsync is everysec" in process.stderr
    assert "CLUSTERPROOF_CHECK_REDIS_DURABILITY=false" in process.stderr


@pytest.mark.parametrize("rules", [ACL_RULES, RELEASE_2_ACL_RULES], ids=["current", "release_2"])
def test_hidden_fsync_is_logged_and_hidden_persistence_is_rejected(
    redis_url, admin, rules, monkeypatch
):
    with redis.from_url(create_user(admin, redis_url, rules)) as client:
        with capture_logs() as logs:
            validate_server(client, check_durability=True)
        assert [entry["event"] for entry in logs] == ["redis_fsync_unverified"]
        monkeypatch.setattr(client, "info", lambda: admin.info("server", "memory"))
        with pytest.raises(StartupError, match=r"does not report appendonly.*DURABILITY=false"):
            validate_server(client, check_durability=True)


def test_replica_error_replaces_idle_connections_and_fails_startup(redis_url, admin):
    with open_test_store(redis_url) as store:
        pool = store.redis.connection_pool
        idle = pool.get_connection()
        idle.send_command("CLIENT", "ID")
        first_id = idle.read_response()
        admin.replicaof("127.0.0.1", find_free_port())
        with pytest.raises(ReadOnlyReplicaError):
            submit_job(store)
        pool.release(idle)
        assert pool.get_connection() is idle
        idle.send_command("CLIENT", "ID")
        assert idle.read_response() > first_id
    with pytest.raises(StartupError, match="is a replica"), open_test_store(redis_url):
        pass


@pytest.mark.parametrize(
    "option", ["health_check_interval=30", "protocol=2", "protocol=3", "socket_timeout=2.5"]
)
def test_url_option_applies_to_the_store_and_the_broker(redis_url, admin, option):
    admin.config_set("requirepass", "a;b")
    with open_test_store(f"{redis_url}?password=a;b&{option}") as store:
        job_id = submit_job(store)
        assert store.redis.llen(build_key("queue", "jobs")) == 1
        assert run_queued_steps(store) == [(job_id, "0")]


def test_broker_verifies_tls_certificates(monkeypatch):
    """The connection is only constructed; it is not opened."""
    monkeypatch.setattr(redis.Redis, "ping", lambda _: True)
    url = "rediss://lab:a;b%2F@redis.invalid:1/4?ssl_ca_certs=ca.pem"
    with closing(create_celery(url)) as celery, celery.connection_for_write() as broker:
        connection = broker.default_channel.pool.make_connection()
    assert (connection.host, connection.port, connection.db) == ("redis.invalid", 1, 4)
    assert (connection.username, connection.password) == ("lab", "a;b/")
    assert (connection.cert_reqs, connection.ca_certs) == (ssl.CERT_REQUIRED, "ca.pem")
    assert connection.check_hostname


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("@host?colour=red", "colour"),
        ("@host?protocol=9", "protocol"),
        ("@host?db=x", "'db'"),
        ("/x@host", "percent-encode"),
    ],
)
def test_invalid_url_is_rejected_without_quoting_its_password(suffix, expected):
    with pytest.raises(InputError, match=f"CLUSTERPROOF_REDIS_URL: .*{expected}") as error:
        Settings.from_environment(redis_url=f"redis://:hunter2{suffix}")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [("raise MemoryError('warm-up')", "MemoryError: warm-up"), ("os.abort()", "by signal 6")],
)
def test_serve_exits_if_a_worker_process_cannot_load_the_kernels(tmp_path, statement, expected):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "if '--billiard-fork' in sys.orig_argv or '--multiprocessing-fork' in sys.orig_argv:\n"
        "    from clusterproof.library import local\n"
        f"    def fail(): {statement}\n"
        "    local.iter_warm_up_requests = fail\n"
    )

    def set_limits():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (8 * 10**9, 8 * 10**9))

    process = subprocess.run(
        [*CLUSTERPROOF_COMMAND, "serve", "--port", "0", "--workers", "1", "--data-dir", tmp_path],
        env=build_environment(CLUSTERPROOF_API_KEY="key", PYTHONPATH=tmp_path),
        preexec_fn=set_limits,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == 1
    assert expected in process.stderr
    assert "while loading the kernels" in process.stderr
    assert "limited to 8,000,000,000 bytes" in process.stderr
