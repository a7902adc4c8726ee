"""Equivalent spellings of the Prefer and Idempotency-Key headers."""

import hashlib
import json
from uuid import uuid4

import pytest

from service.http_helpers import SMALL_REQUEST


def submit_with_key(http, idempotency_key):
    headers = {"Idempotency-Key": idempotency_key}
    return http.post("/v1/jobs", json=SMALL_REQUEST, headers=headers).json()["id"]


def store_verbatim(store, temporary_key, header):
    """Move a record to where release 0.2 stored `header`: under the hash of its verbatim text."""
    digests = (hashlib.sha256(json.dumps(text).encode()) for text in (temporary_key, header))
    store.redis.rename(*(f"clusterproof:idempotency:operator:{d.hexdigest()}" for d in digests))


def test_wait_is_read_from_second_prefer_header(http):
    headers = [("Prefer", "respond-async"), ("Prefer", "wait=60")]
    job = http.post("/v1/jobs", json=SMALL_REQUEST, headers=headers).json()
    assert job["status"] == "succeeded"


@pytest.mark.parametrize(
    "spellings", [("first", '"first"'), ('"second"', "second"), (r'"a\"b\\c"', r'a"b\c')]
)
def test_quoted_and_unquoted_idempotency_keys_are_equivalent(http, spellings):
    assert len({submit_with_key(http, key) for key in spellings}) == 1
    uploads = [
        http.post("/v1/files", files={"file": ("a", b"a")}, headers={"Idempotency-Key": key})
        for key in spellings
    ]
    assert uploads[0].json()["id"] == uploads[1].json()["id"]


@pytest.mark.parametrize("templates", [["{}"], ['"{}"'], ["{}", '"{}"']])
def test_idempotency_keys_stored_verbatim_find_their_jobs(http, store, templates):
    key, job_ids = uuid4().hex, {}
    for template in templates:
        job_ids[template] = submit_with_key(http, temporary_key := uuid4().hex)
        store_verbatim(store, temporary_key, template.format(key))
    for template in ("{}", '"{}"'):
        expected = job_ids.get(template, job_ids[templates[0]])
        assert submit_with_key(http, template.format(key)) == expected
