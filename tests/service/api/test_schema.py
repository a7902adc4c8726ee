"""Fuzz the API from its OpenAPI document: no response may be a 500 or violate the schema."""

import os
import subprocess
import sys
from pathlib import Path

from background import run_background_service
from clusterproof.segregation.request import SegregationRequest
from clusterproof_cli.client import Client
from support import build_environment

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def build_config(service):
    """Build a Schemathesis configuration with existing IDs, since generated ones only give 404."""
    with Client(service.url, "key") as client:
        batch = client.submit_batch([SegregationRequest.build_example()], wait=60)
    return f"""
        [[operations]]
        include-method = "GET"
        parameters = {{ job_id = "{batch.jobs[0]}", batch_id = "{batch.id}", name = "alpha.json" }}
    """


def test_responses_conform_to_openapi_schema(tmp_path, compiled_kernels):
    # Use a separate service: generated requests can start long jobs, prune records and revoke keys.
    environment = build_environment(
        CLUSTERPROOF_API_KEY="key", CLUSTERPROOF_TIME_LIMIT=1, no_proxy="*"
    )
    with run_background_service(tmp_path / "data", 1, environment) as service:
        (tmp_path / "schemathesis.toml").write_text(build_config(service))
        examples = os.environ.get("SCHEMATHESIS_EXAMPLES")
        generation_options = (
            f"-n {examples}" if examples else "-n 5 --seed 0 --phases examples,fuzzing"
        )
        options = f"--checks {','.join(CHECKS)} --suppress-health-check all {generation_options}"
        executable = Path(sys.executable).with_name("schemathesis")
        command = [executable, "run", f"{service.url}/openapi.json"]
        # Run the GET operations first, before other operations delete the records.
        for method_filter in ("--include-method", "--exclude-method"):
            arguments = ["-H", "Authorization: Bearer key", method_filter, "GET", *options.split()]
            run = subprocess.run([*command, *arguments], cwd=tmp_path, env=environment)
            assert run.returncode == 0
