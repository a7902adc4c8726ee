"""Requests and response assertions shared by the service tests."""

import re

from clusterproof.calibration.request import CalibrationRequest
from clusterproof.segregation.request import SegregationRequest

KEY = "key-of-the-tests"
WAIT_HEADERS = {"Prefer": "wait=60"}
SMALL_REQUEST = SegregationRequest.build_example().model_dump(exclude_unset=True)
# Runs for minutes, in shards of a few seconds each.
SLOW_REQUEST = CalibrationRequest(clusters=200, points=25, dimensions=1000, repeats=100)


def submit_and_wait(http, body=SMALL_REQUEST):
    return http.post("/v1/jobs", json=body, headers=WAIT_HEADERS).json()


def assert_problem(response, status, detail_pattern):
    assert response.status_code == status
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert re.search(detail_pattern, response.json()["detail"]), response.json()["detail"]
