import hashlib
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from service.http_helpers import SMALL_REQUEST, WAIT_HEADERS, assert_problem, submit_and_wait
from support import CONTRAST, wait_until

ROUTE_NAMES = """
    save_gene_sets list_saved_gene_sets get_gene_sets delete_gene_sets download_file
    submit_job list_jobs get_job get_request cancel_job delete_job get_artifact render_job
    submit_batch get_batch cancel_batch delete_batch upload_file list_files get_file delete_file
    keep_classifier list_classifiers get_classifier download_classifier delete_classifier
    create_key rotate_key list_keys revoke_key delete_owner_data webhook_secret prune
    service_info storage builtin_gene_sets healthz metrics readyz
"""


def upload_file(http, path, name=None):
    return http.post("/v1/files", files={"file": (name or path.name, path.read_bytes())})


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/batches"])
def test_openapi_examples_succeed(http, path):
    operation = http.get("/openapi.json").json()["paths"][path]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    assert examples
    for example in examples.values():
        response = http.post(path, json=example["value"], headers=WAIT_HEADERS)
        assert response.status_code == 202
        assert http.get(response.headers["location"]).json()["status"] == "succeeded"
        if example["value"].get("kind") == "training":  # The next example uses this classifier.
            http.post("/v1/classifiers", json={"name": "example", "job": response.json()["id"]})


def test_docs_page_loads_no_external_resources(http):
    urls = re.findall(r'(?:src|href)="([^"]+)"', http.get("/docs").text)
    assert urls
    for url in urls:
        assert url.startswith("/")
        assert http.get(url).status_code == 200


@pytest.mark.parametrize(
    "authorization", ["", "Bearer wrong", "Basic key-of-the-tests", b"Bearer \xff"]
)
def test_all_v1_routes_require_api_key(http, authorization):
    for path, operations in http.get("/openapi.json").json()["paths"].items():
        for method in operations:
            response = http.request(method, path, headers={"Authorization": authorization})
            assert response.status_code == (401 if path.startswith("/v1") else 200), path


def test_route_names_are_stable(http):
    """They are Prometheus labels and operation IDs, so renaming a function must not change them."""
    paths = http.get("/openapi.json").json()["paths"].values()
    summaries = [operation["summary"] for path in paths for operation in path.values()]
    assert {summary.lower().replace(" ", "_") for summary in summaries} == set(ROUTE_NAMES.split())


def test_service_lists_kinds_workers_and_gene_sets(http):
    info = http.get("/v1/service-info").json()
    assert "segregation" in info["kinds"]
    assert info["workers"] == 1
    sizes = {
        collection["name"]: collection["sets"] for collection in http.get("/v1/gene-sets").json()
    }
    assert sizes == {"go": 11_262, "hallmark": 50, "reactome": 1615}


def test_table_is_identical_as_csv_json_and_parquet(http):
    job = submit_and_wait(http, SMALL_REQUEST | {"metadata": {"lims_id": "R-1042"}})
    assert (job["progress"], job["metadata"]) == (1, {"lims_id": "R-1042"})
    url = f"/v1/jobs/{job['id']}/artifacts/sample_calls"
    as_csv = pd.read_csv(io.BytesIO(http.get(f"{url}.csv").content), index_col=0)
    assert as_csv.call["patient_1"] == "treated"

    as_parquet = pd.read_parquet(io.BytesIO(http.get(f"{url}.parquet").content))
    pd.testing.assert_frame_equal(as_parquet.set_index("sample"), as_csv, check_dtype=False)
    pages = [http.get(f"{url}.json?limit=5&offset={offset}").json() for offset in (0, 5)]
    assert [(page["total"], page["next_offset"]) for page in pages] == [(9, 5), (9, None)]
    as_json = pd.concat(
        pd.DataFrame(page["data"], page["index"], page["columns"]) for page in pages
    )
    pd.testing.assert_frame_equal(as_json.rename_axis("sample"), as_csv, check_dtype=False)
    assert_problem(http.get(f"{url}.xls"), 404, "it has result.json, segregation.csv")


def test_upload_is_reusable_until_deleted(http, example_directory):
    matrix = upload_file(
        http, example_directory / "counts.csv", name="C:\\Users\\me\\counts.csv"
    ).json()
    content = (example_directory / "counts.csv").read_bytes()
    assert matrix["sha256"] == hashlib.sha256(content).hexdigest()
    sheet = upload_file(http, example_directory / "samples.csv").json()
    body = {
        "kind": "segregation",
        "matrix": {"file": matrix["id"]},
        "samples": {"file": sheet["id"]},
    }
    hallmark = {"gene_sets": [{"builtin": "hallmark"}]}
    assert submit_and_wait(http, body | CONTRAST | hallmark)["status"] == "succeeded"

    failed = submit_and_wait(http, body | CONTRAST | {"gene_sets": [{"sets": {"s": ["X", "Y"]}}]})
    assert (failed["status"], failed["error"]["type"]) == ("failed", "bad_input")
    assert "no gene of gene_sets is in counts.csv" in failed["error"]["detail"]
    assert_problem(http.get(f"/v1/jobs/{failed['id']}/artifacts/result.json"), 409, "failed")

    assert http.delete(f"/v1/files/{matrix['id']}").status_code == 204
    assert_problem(http.delete(f"/v1/files/{matrix['id']}"), 404, "no file")
    assert_problem(http.post("/v1/jobs", json=body | CONTRAST), 422, f"no file '{matrix['id']}'")


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        ({"kind": "other"}, "does not match any of the expected tags"),
        ({"precision": 1e-9}, "^precision: Must be at least"),
        ({"precison": 0.01}, "^precison: There is no such option"),
        ({"matrix": "counts.csv"}, "^matrix: Must be an object with the key file or data"),
        ({"matrix": {"file": "../../etc/passwd"}}, "no file '../../etc/passwd'"),
        ({"matrix": {"index": ["a"], "columns": ["x"], "data": [[]]}}, "0 values for 1 columns"),
        ({"gene_sets": [{"builtin": "kegg"}]}, "Must be 'go'"),
        ({"by": "\ud800"}, "^by: "),
        ({"metadata": {"\ud800": "\ud800"}}, "^metadata"),
        ({"gene_sets": [{"sets": {"s": ["\ud800"]}}]}, "unicode"),
    ],
)
def test_invalid_request_returns_422_with_detail(http, change, detail):
    headers = {"Content-Type": "application/json"}
    response = http.post("/v1/jobs", content=json.dumps(SMALL_REQUEST | change), headers=headers)
    assert_problem(response, 422, detail)


def test_malformed_or_oversized_body_is_rejected(http):
    headers = {"Content-Type": "application/json"}
    assert_problem(http.post("/v1/jobs", content="{", headers=headers), 422, "JSON")
    assert_problem(http.post("/v1/jobs", data={"kind": "segregation"}), 415, "application/json")
    assert_problem(http.post("/v1/files"), 422, "file: Field required")
    too_large = b" " * (17 * 2**20)
    assert_problem(http.post("/v1/jobs", content=too_large, headers=headers), 413, "POST /v1/files")
    assert_problem(http.post("/v1/jobs", content=iter([too_large]), headers=headers), 413, "")


def test_job_list_is_paginated_newest_first(http):
    created = [
        submit_and_wait(http, SMALL_REQUEST | {"test": test})["id"] for test in ["treated", "x"] * 3
    ]
    listed_ids, query = [], {"limit": 2, "status": "failed"}
    while query.get("cursor", "") is not None:
        page = http.get("/v1/jobs", params=query).json()
        assert len(page["jobs"]) <= 2
        listed_ids += [job["id"] for job in page["jobs"]]
        query["cursor"] = page["next_cursor"]
    assert listed_ids[:3] == created[::-2]
    assert len(set(listed_ids)) == len(listed_ids)
    assert [job["id"] for job in http.get("/v1/jobs?limit=6").json()["jobs"]] == created[::-1]


def test_deleting_job_removes_its_redis_keys(http, store):
    job = submit_and_wait(http)
    assert http.delete(f"/v1/jobs/{job['id']}").status_code == 204
    assert_problem(http.get(f"/v1/jobs/{job['id']}"), 404, "no job")
    assert store.redis.keys(f"*{job['id']}*") == []


def test_sharded_job_reports_progress_and_matches_local_result(client, large_job, tmp_path):
    # At this precision, each permutation phase lasts long enough for a poll to observe it.
    job, snapshots = large_job.submit(client, precision=1e-6), []
    wait_until(lambda: snapshots.append(client.job(job.id)) or snapshots[-1].has_ended)
    progress = [job.progress for job in snapshots]
    assert progress == sorted(progress)
    assert len(set(progress)) > 4
    assert {"clustering", "permuting"} <= {job.stage for job in snapshots}
    large_job.assert_expected_tables(client, job, tmp_path, precision=1e-6)


def test_cancel_ends_all_long_polls_and_releases_workers(http, client, store, large_job):
    job = large_job.submit(client, precision=1e-7)
    assert client.job(job.id, wait=1).status == "running"
    with ThreadPoolExecutor(20) as pool:
        polls = [pool.submit(client.job, job.id, wait=60) for _ in range(20)]
        assert client.cancel(job.id).status == "canceled"
        assert {poll.result().status for poll in polls} == {"canceled"}
    assert submit_and_wait(http)["status"] == "succeeded"
    assert client.job(job.id).status == "canceled"
    assert store.redis.keys(f"*{job.id}:*") == []


def test_small_job_finishes_while_large_job_runs(http, client, large_job):
    job = large_job.submit(client, precision=1e-7)
    wait_until(lambda: client.job(job.id).stage == "permuting")
    assert submit_and_wait(http)["status"] == "succeeded"
    assert client.job(job.id).status == "running"
    client.delete(job.id)


def test_uploads_are_listed_and_stored_request_can_be_resubmitted(http, client, example_directory):
    created = [
        upload_file(http, example_directory / name, "é " + name).json()
        for name in ("a.csv", "b.csv")
    ]
    page = http.get("/v1/files?limit=1").json()
    assert page["files"] == [created[1]]
    assert http.get(f"/v1/files?cursor={page['next_cursor']}").json()["files"][0] == created[0]
    assert http.get(f"/v1/files/{created[0]['id']}").json()["name"] == "é a.csv"

    sources = {name: {"file": file["id"]} for name, file in zip("ab", created, strict=True)}
    first = submit_and_wait(http, {"kind": "comparison", "k_a": 2, "time_limit": 99, **sources})
    resubmitted = submit_and_wait(
        http, http.get(f"/v1/jobs/{first['id']}/request").json() | {"k_b": 3}
    )
    summary = http.get(f"/v1/jobs/{resubmitted['id']}/artifacts/result.json").json()["summary"]
    assert (summary["clusters_a"], summary["clusters_b"], resubmitted["time_limit"]) == (2, 3, 99)


def test_upload_accepts_extra_fields_and_rejects_truncated_body(http):
    form = {"data": {"note": "first"}, "files": {"file": ("f", b"content")}}
    assert http.post("/v1/files", **form).json()["size"] == 7
    request = http.build_request("POST", "/v1/files", **form)
    headers = {"Content-Type": request.headers["content-type"]}
    for body, status in [(request.read()[:-45], 400), (b"not multipart at all", 422)]:
        assert_problem(http.post("/v1/files", content=body, headers=headers), status, "file")
