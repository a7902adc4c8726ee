import hashlib

import pandas as pd
import pytest

from clusterproof.classification.request import ClassificationRequest, TrainingRequest
from clusterproof.errors import InputError
from clusterproof_cli.client import Client
from service.http_helpers import SLOW_REQUEST, assert_problem
from support import read_output_files, run_command


def build_classification(**classifier):
    return ClassificationRequest.checked(
        matrix=ClassificationRequest.build_example().matrix, classifier=classifier
    )


def get_stored_bytes(client, name):
    return sum(key.stored_bytes for key in client.storage().keys if key.name == name)


def test_classifier_versions_are_persistent_private_and_monotonic(service, client, http):
    with Client(service.url, client.create_key("clinic").key) as owner:
        training = owner.wait(owner.submit(TrainingRequest.build_example(), 60))
        content = b"".join(owner.artifact(training.id, "classifier.zip"))
        first = owner.keep_classifier("p53", training.id, idempotency_key="once")
        assert (first.version, first.sha256) == (1, hashlib.sha256(content).hexdigest())
        assert owner.keep_classifier("p53", training.id, idempotency_key="once") == first
        assert owner.keep_classifier("p53", training.id).version == 2
        owner.delete_classifier("p53", 2)
        assert owner.keep_classifier("p53", training.id).version == 3
        assert owner.prune(0, files=True).jobs == 1
        assert owner.keep_classifier("p53", training.id, idempotency_key="once") == first
        assert list(owner.files()) == []
        assert [record.version for record in owner.classifiers("p53")] == [3, 1]
        assert [(record.name, record.version) for record in owner.classifiers()] == [("p53", 3)]

        job = owner.wait(owner.submit(build_classification(name="p53"), 60))
        assert owner.request(job.id).classifier.version == 3
        summary = b"".join(owner.artifact(job.id, "result.json")).decode()
        assert first.sha256 in summary
        assert '"version": 3' in summary
        assert b'"patient_1","treated"' in b"".join(owner.artifact(job.id, "calls.csv"))
        with pytest.raises(InputError, match="no classifier p53@2"):
            owner.submit(build_classification(name="p53", version=2))
        with pytest.raises(InputError, match="expected a succeeded training"):
            owner.keep_classifier("p53", job.id)

        with pytest.raises(InputError, match="no classifier p53"):
            client.submit(build_classification(name="p53"))
        for method, path in [("GET", ""), ("GET", "/classifier.zip"), ("DELETE", "")]:
            assert_problem(http.request(method, f"/v1/classifiers/p53{path}"), 404, "no classifier")
        assert_problem(
            http.post("/v1/classifiers", json={"name": "x", "job": job.id}), 422, "no job"
        )

        owner.delete(job.id)
        owner.delete_classifier("p53")
        assert (owner.classifiers(), get_stored_bytes(client, "clinic")) == ([], 0)


def test_deleting_classifier_does_not_affect_submitted_job(client, http):
    training = client.wait(client.submit(TrainingRequest.build_example(), 60))
    record = client.keep_classifier("brief", training.id)
    content = http.get("/v1/classifiers/brief/classifier.zip").content
    assert hashlib.sha256(content).hexdigest() == record.sha256
    blocking_jobs = [client.submit(SLOW_REQUEST) for _ in range(3)]
    job = client.submit(build_classification(name="brief"), idempotency_key="brief")
    client.delete_classifier("brief")
    for blocking_job in blocking_jobs:
        client.cancel(blocking_job.id)
    assert client.wait(job).status == "succeeded"
    assert client.submit(build_classification(name="brief"), idempotency_key="brief").id == job.id


def test_train_and_classify_outputs_match_locally_and_remotely(
    example_directory, remote_environment, tmp_path
):
    inputs = [example_directory / "counts.csv", "--samples", example_directory / "samples.csv"]
    inputs += ["--by", "condition", "--gene-sets", example_directory / "sets.gmt"]
    run_command("train", *inputs, "--out", tmp_path / "local")
    training = run_command("train", *inputs, "--out", tmp_path / "remote", **remote_environment)
    job_id = training.stderr.split()[1]
    assert read_output_files(tmp_path / "local") == read_output_files(tmp_path / "remote")
    saved = run_command("classifiers", "keep", "demo", "--job", job_id, **remote_environment)
    assert saved.stdout == "demo@1\n"
    assert "control, treated" in run_command("classifiers", "list", **remote_environment).stdout
    classify = ["classify", inputs[0], "--classifier"]
    run_command(
        *classify, tmp_path / "local/classifier.zip", "--no-report", "--out", tmp_path / "a"
    )
    run_command(*classify, "demo@1", "--out", tmp_path / "b", **remote_environment)
    assert (tmp_path / "a/calls.csv").read_bytes() == (tmp_path / "b/calls.csv").read_bytes()
    assert "demo version 1" in (tmp_path / "b/report.html").read_text()


def test_saved_classifier_predicts_continuous_trait(service, client, example_directory):
    counts = pd.read_csv(example_directory / "counts.csv", index_col=0).iloc[:, :16]
    # The first eight samples are the controls.
    sheet = pd.DataFrame({"dose": [0, 1] * 4 + [9, 10] * 4}, counts.columns)
    with Client(service.url, client.create_key("dosing").key) as owner:
        trained = owner.train(counts, sheet, "hallmark", by="dose", continuous=["dose"])
        record = owner.keep_classifier("dose", trained.job)
        assert (record.trait, record.classes) == (trained.summary.trait, {})
        assert owner.classifiers() == [record]
        calls = owner.classify(counts, "dose").calls
        owner.delete_classifier("dose")
    assert sheet.dose.between(calls.lower_bound, calls.upper_bound).all()
