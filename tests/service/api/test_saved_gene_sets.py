import csv
import hashlib
import json

import pytest

from clusterproof.errors import InputError
from clusterproof.inputs.sources import File
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from clusterproof_cli.errors import ServiceError
from service.http_helpers import SLOW_REQUEST, assert_problem
from support import run_command

EXAMPLE = SegregationRequest.build_example().model_dump(exclude_unset=True)
SETS = EXAMPLE["gene_sets"][0]["sets"]


def build_request(*sources):
    return SegregationRequest.checked(**EXAMPLE | {"gene_sets": sources})


def write_gmt(path, prefix=""):
    lines = ["\t".join([prefix + name, "Text", *genes]) for name, genes in SETS.items()]
    path.write_text("\n".join(lines))
    return path


def read_rows(client, job):
    content = b"".join(client.artifact(client.wait(job).id, "segregation.csv"))
    return list(csv.DictReader(content.decode().splitlines()))


def test_job_uses_and_names_the_pinned_or_else_the_newest_version(client, tmp_path):
    old, new = write_gmt(tmp_path / "old.gmt", "old "), write_gmt(tmp_path / "new.gmt", "new ")
    record = client.save_gene_sets("pinned", old)
    assert (record.version, record.sets, record.file_name) == (1, len(SETS), "old.gmt")
    assert record.genes == len({gene for genes in SETS.values() for gene in genes})
    client.save_gene_sets("pinned", new)
    for source, version, path in [({"version": 1}, 1, old), ({}, 2, new)]:
        job = client.submit(build_request({"name": "pinned", **source}))
        expected = client.submit(build_request({"file": client.upload(File.at(path))}))
        label = {"collection": f"pinned@{version}"}
        assert read_rows(client, job) == [row | label for row in read_rows(client, expected)]
        inputs = json.loads(b"".join(client.artifact(job.id, "result.json")))["inputs"]
        entry = {"field": "gene_sets", "name": f"pinned@{version}", "version": version}
        assert entry | {"sha256": hashlib.sha256(path.read_bytes()).hexdigest()} in inputs


def test_other_keys_can_use_but_not_change_only_the_shared_versions(service, client, tmp_path):
    path = write_gmt(tmp_path / "sets.gmt")
    client.save_gene_sets("facility", path, shared=True)
    client.save_gene_sets("facility", path)
    client.save_gene_sets("draft", path)
    with Client(service.url, client.create_key("laboratory").key) as user:
        assert [(record.name, record.version) for record in user.list_gene_sets()] == [
            ("facility", 1)
        ]
        for source in [{"name": "facility", "version": 2}, {"name": "draft"}]:
            with pytest.raises(InputError, match=f"no collection {source['name']}"):
                user.submit(build_request(source))
        with pytest.raises(InputError, match="the operator shares"):
            user.save_gene_sets("facility", path)
        with pytest.raises(ServiceError, match="requires the operator"):
            user.save_gene_sets("own", path, shared=True)
        with pytest.raises(InputError, match="no collection facility of its own"):
            user.delete_gene_sets("facility")
        user.save_gene_sets("own", path)
        assert "own" not in [record.name for record in client.list_gene_sets()]

        blocking_jobs = [client.submit(SLOW_REQUEST) for _ in range(3)]
        job = user.submit(build_request({"name": "facility"}, {"name": "own"}))
        client.delete_gene_sets("facility")
        for blocking_job in blocking_jobs:
            client.cancel(blocking_job.id)
        assert {row["collection"] for row in read_rows(user, job)} == {"facility@1", "own@1"}
    client.revoke_key("laboratory")
    (owner,) = (key.owner for key in client.storage().keys if key.name == "laboratory")
    assert client.delete_owner_data(owner).gene_sets == 1
    assert "laboratory" not in [key.name for key in client.storage().keys]


def test_invalid_collection_is_refused_and_repeated_request_saves_once(client, http):
    def save(name, content=b"Set\tText\tTP53\tMDM2\n", **options):
        body = {"name": name, "file": client.upload(File("sets.gmt", content))}
        return http.post("/v1/gene-sets", json=body, **options), body

    assert_problem(save("empty", b"Set\tText\n")[0], 422, "sets.gmt")
    assert_problem(save("hallmark")[0], 422, "built-in")
    assert_problem(save("sets.gmt")[0], 422, "suffix")
    assert_problem(http.get("/v1/gene-sets/empty"), 404, "no collection empty")
    headers = {"Idempotency-Key": "save once"}
    first, body = save("once", headers=headers)
    client.delete_file(body["file"])
    assert http.post("/v1/gene-sets", json=body, headers=headers).json() == first.json()
    assert_problem(http.post("/v1/gene-sets", json=body), 422, "no file")


def test_command_saves_a_table_and_selects_it_by_name(
    example_directory, remote_environment, tmp_path
):
    lines = (example_directory / "sets.gmt").read_text().splitlines()[:3]
    rows = [line.split("\t") for line in lines]
    pairs = [f"{gene},{row[0]}" for row in rows for gene in row[2:]]
    (tmp_path / "sets.csv").write_text("\n".join(["left,right", *pairs]))
    layout = ["--set-column", "right", "--member-column", "left"]
    saved = run_command(
        "gene-sets", "save", tmp_path / "sets.csv", "--name", "table", *layout, **remote_environment
    )
    assert saved.stdout == "table@1\n"
    assert "sets.csv" in run_command("gene-sets", "list", "table", **remote_environment).stdout
    inputs = [example_directory / "counts.csv", "--samples", example_directory / "samples.csv"]
    inputs += ["--by", "condition", "--gene-sets", "table@1", "--dry-run"]
    process = run_command("study", *inputs, **remote_environment)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    (collection,) = result["decisions"]["collections"]
    assert (collection["name"], collection["sets"]) == ("table@1", 3)
    run_command("gene-sets", "delete", "table", **remote_environment)
