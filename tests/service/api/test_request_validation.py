"""The number of validation errors, and so their cost, must not grow with a request's size."""

import pytest
from pydantic import ValidationError

from clusterproof.kinds import REQUESTS
from clusterproof_api.routes.classifiers import NewClassifier
from clusterproof_api.routes.keys import KeyRequest
from clusterproof_api.routes.pruning import PruneRequest
from clusterproof_api.submissions import BatchRequest
from service.http_helpers import SMALL_REQUEST, assert_problem

NAMES = [f"name{index}" for index in range(40)]
INVALID_ITEMS = [[12]] * len(NAMES)
INVALID_TABLE = {"index": NAMES, "columns": NAMES, "data": [INVALID_ITEMS] * len(NAMES)}
INVALID_VALUES = [
    INVALID_ITEMS,
    INVALID_TABLE,
    [INVALID_TABLE] * len(NAMES),
    {"index": INVALID_ITEMS, "columns": INVALID_ITEMS, "data": []},
    [{"sets": dict.fromkeys(NAMES, INVALID_ITEMS)}],
    dict.fromkeys(NAMES, INVALID_ITEMS),
    {"file": "id"} | dict.fromkeys(NAMES),
]
MODELS = [*REQUESTS.values(), BatchRequest, NewClassifier, KeyRequest, PruneRequest]


def count_errors(model, fields):
    try:
        model.model_validate(fields)
    except ValidationError as error:
        return error.error_count()
    return 0


@pytest.mark.parametrize("model", MODELS)
def test_error_count_is_bounded_for_every_field(model):
    for name in model.model_fields:
        for value in INVALID_VALUES:
            assert count_errors(model, {name: value}) < 20, name


@pytest.mark.parametrize("model", MODELS)
def test_error_count_is_bounded_for_unknown_fields(model):
    assert 0 < count_errors(model, dict.fromkeys(map(str, range(1000)))) < 20


def test_batch_validation_stops_at_first_invalid_job():
    job = SMALL_REQUEST | {"matrix": INVALID_TABLE}
    assert count_errors(BatchRequest, {"jobs": [job] * 50}) == count_errors(
        BatchRequest, {"jobs": [job]}
    )


def test_response_names_first_invalid_item(http):
    response = http.post("/v1/jobs", json=SMALL_REQUEST | {"matrix": INVALID_TABLE})
    assert_problem(response, 422, r"^matrix\.data\.data\.0\.0\.float: Must be a valid")
    response = http.post("/web/folders/wanted?name=counts", json=INVALID_ITEMS)
    assert_problem(response, 422, "^0: Must be a valid string$")
