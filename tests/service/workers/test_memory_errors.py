"""A worker reports a lack of memory as the library does."""

import numpy as np
import pytest

from clusterproof import InputError
from clusterproof.library.local import run_job
from clusterproof.segregation import stages
from clusterproof.segregation.request import SegregationRequest
from clusterproof_store.resources.jobs import get_job
from service.stores import OWNER, open_test_store, run_queued_steps, run_redis, submit_job


def test_memory_error_on_a_worker_gives_the_local_error(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "build_output", lambda *_: np.empty(2**58))
    with pytest.raises(InputError, match="exceeded the memory limit") as local_error:
        run_job(SegregationRequest.build_example(), {})
    with run_redis(tmp_path) as url, open_test_store(url) as store:
        job_id = submit_job(store)
        run_queued_steps(store)
        error = get_job(store, job_id, OWNER).error
    assert (error.type, error.detail) == ("bad_input", str(local_error.value))
