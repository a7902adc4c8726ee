"""The private routes of the web pages, without a browser."""

import io
import zipfile

import pytest

from clusterproof.kinds import REQUESTS
from service.http_helpers import assert_problem


@pytest.mark.parametrize("kind", sorted(REQUESTS.keys() - {"calibration", "classification"}))
def test_example_values_pass_dry_run(http, kind):
    values = http.post(f"/web/examples/{kind}").json()
    assert http.post(f"/web/examples/{kind}").json() == values
    dry_run = http.post("/v1/jobs?dry_run=true", json={"kind": kind, **values}).json()
    assert all(source["name"].startswith("simulated_") for source in dry_run["inputs"])


def test_directory_is_stored_as_a_zip_of_its_count_files(http):
    paths = ["s1/quant.sf", "s1/reads.bam", "s2/quant.sf"]
    assert http.post("/web/folders/wanted?name=run", json=paths).json() == paths[::2]
    assert_problem(http.post("/web/folders/wanted?name=run", json=paths[1:2]), 422, "no count")
    parts = [("file", (path, path.encode())) for path in paths[::2]]
    file = http.post("/web/folders?name=run", files=parts).json()
    archive = zipfile.ZipFile(io.BytesIO(http.get(f"/v1/files/{file['id']}/content").content))
    assert file["name"] == "run.zip"
    assert {name: archive.read(name) for name in archive.namelist()} == dict(p for _, p in parts)
