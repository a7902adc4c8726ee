"""What the operator sees of another key's jobs and batches."""

from clusterproof.studies.request import StudyRequest
from service.http_helpers import SMALL_REQUEST, WAIT_HEADERS, submit_and_wait

PRIVATE = "patient-17"
FAILING_REQUEST = SMALL_REQUEST | {"test": PRIVATE}


def test_operator_sees_no_request_content_of_another_key(http, client, receiver):
    headers = WAIT_HEADERS | {"Authorization": f"Bearer {client.create_key('redacted-lab').key}"}
    labels = {"metadata": {PRIVATE: PRIVATE}, "webhook": f"http://{receiver.host}/{PRIVATE}"}
    study = StudyRequest.build_example().model_dump(exclude_unset=True)
    body = {"jobs": [FAILING_REQUEST | labels, study], **labels}
    batch = http.post("/v1/batches", json=body, headers=headers).json()
    failed_path, study_path = (f"/v1/jobs/{job_id}" for job_id in batch["jobs"])
    assert PRIVATE in http.get(failed_path, headers=headers).json()["error"]["detail"]
    assert http.get(study_path, headers=headers).json()["artifacts"]

    batch_path = f"/v1/batches/{batch['id']}"
    list_paths = ["/v1/jobs?key=redacted-lab", f"/v1/jobs?all_keys=true&batch={batch['id']}"]
    for path in (failed_path, batch_path, *list_paths):
        assert PRIVATE not in http.get(path).raise_for_status().text
    for path in (failed_path, batch_path):
        assert PRIVATE not in http.post(f"{path}/cancel").raise_for_status().text
    for query in (f"search={PRIVATE}", f"metadata={PRIVATE}={PRIVATE}"):
        assert http.get(f"/v1/jobs?key=redacted-lab&{query}").json()["jobs"] == []
    assert http.get(study_path).json()["artifacts"] == []
    failed = http.get(failed_path).json()
    assert failed["error"]["type"] == "bad_input"
    assert failed["webhook"]["url"] == f"http://{receiver.host}"
    assert http.delete(batch_path).status_code == 204


def test_operator_sees_detail_of_its_own_failed_job(http):
    job = submit_and_wait(http, FAILING_REQUEST)
    assert PRIVATE in http.get(f"/v1/jobs/{job['id']}").json()["error"]["detail"]
