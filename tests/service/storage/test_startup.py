"""Startup on a Redis with another database, a restricted ACL or data from another release."""

import re
import shlex
import subprocess

import pytest

from clusterproof_cli.client import Client
from clusterproof_cli.errors import ServiceError
from clusterproof_cli.server import private_redis
from clusterproof_store.errors import StartupError, StorageError
from clusterproof_store.names import build_key
from clusterproof_store.redis_server.acl import ACL_RULES
from clusterproof_store.resources import jobs
from service.stores import (
    OWNER,
    open_test_store,
    run_queued_steps,
    run_redis,
    submit_job,
    upload_file,
)
from support import run_command_in_subprocess


def create_redis_user(redis_url, acl_rules):
    """Create a Redis user with `acl_rules`, and return the URL that connects as that user."""
    with open_test_store(redis_url) as store:
        store.redis.execute_command("ACL", "SETUSER", "lab", "on", ">secret", *acl_rules.split())
    return redis_url.replace("unix://", "unix://lab:secret@")


def test_job_runs_with_documented_acl_on_nondefault_database(redis_url):
    with (
        open_test_store(f"{create_redis_user(redis_url, ACL_RULES)}?db=2") as store,
        open_test_store(redis_url) as database_0,
    ):
        upload_file(store, b"data")
        job_id = submit_job(store)
        assert run_queued_steps(store) == [(job_id, "0")]
        assert jobs.get_job(store, job_id, OWNER).status == "succeeded"
        assert database_0.redis.keys() == [build_key("store").encode()]


@pytest.mark.parametrize(
    ("revoking_rule", "expected_message"),
    [("resetchannels", "PUBLISH, SUBSCRIBE"), ("-info", "'info'"), ("-zpopmin", "ZPOPMIN")],
)
def test_startup_error_names_the_denied_commands(redis_url, revoking_rule, expected_message):
    with (
        pytest.raises(StartupError, match=expected_message),
        open_test_store(create_redis_user(redis_url, f"{ACL_RULES} {revoking_rule}")),
    ):
        pass


@pytest.mark.parametrize("command", ["api --port 0", "worker"])
def test_newer_format_is_rejected_without_writing(redis_url, command):
    with open_test_store(redis_url) as store:
        store.redis.hset(build_key("store"), "format", 99)
        with pytest.raises(StorageError, match="format 99"):
            submit_job(store)
        process = run_command_in_subprocess(
            *command.split(), CLUSTERPROOF_REDIS_URL=redis_url, CLUSTERPROOF_API_KEY="key"
        )
        assert process.returncode == 1
        assert "at format 99" in process.stderr.splitlines()[-1]
        assert store.redis.keys() == [build_key("store").encode()]


def test_serve_rejects_redis_6(tmp_path, monkeypatch):
    (tmp_path / "redis-server").write_text("#!/bin/sh\necho Redis server v=6.2.14 sha=0\n")
    (tmp_path / "redis-server").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(private_redis.sys, "executable", str(tmp_path / "python"))
    with pytest.raises(ServiceError, match=r"version 6\.2\.14, which is too old"):
        private_redis.find_redis_executable()


def test_serve_prints_working_repair_command_for_corrupt_append_only_file(tmp_path):
    with run_redis(tmp_path / "redis") as url, open_test_store(url) as store:
        job_id = submit_job(store)
    with next(tmp_path.rglob("*.incr.aof")).open("ab") as file:
        file.write(bytes(4096))
    process = run_command_in_subprocess(
        "serve", "--port", "0", "--data-dir", tmp_path, CLUSTERPROOF_API_KEY="key"
    )
    assert process.returncode == 1
    repair_command = re.search(r"discards later writes: (.*)", process.stderr)[1]
    subprocess.run(shlex.split(repair_command), input=b"y\n", check=True, capture_output=True)
    with run_redis(tmp_path / "redis") as url, open_test_store(url) as store:
        assert jobs.get_job(store, job_id, OWNER).status == "queued"


def test_client_accepts_socks5_proxy_and_rejects_unsupported_scheme(monkeypatch):
    """The client is only constructed; it sends no request."""
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    with Client("https://service.invalid", "key"):
        monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:9")
    with pytest.raises(ServiceError, match="ALL_PROXY"):
        Client("https://service.invalid", "key")
