"""Run a manifest's rows on a service, skipping those that an earlier invocation completed."""

import hashlib
from functools import cache
from itertools import batched
from pathlib import Path

from pydantic_core import to_json

from clusterproof.errors import InputError
from clusterproof.inputs.sources import File, expand_input_path
from clusterproof.jobs.output_directory import (
    RESULT_FILE,
    select_output_files,
    validate_output_directory,
)
from clusterproof_cli import display
from clusterproof_cli.batch.manifest import ManifestRow
from clusterproof_cli.batch.state import BatchState
from clusterproof_cli.client import Client
from clusterproof_cli.errors import JobFailedError
from clusterproof_store.format_1.requests import convert_to_format_1
from clusterproof_store.records import MAX_JOBS_PER_BATCH, Job
from clusterproof_store.resources.idempotency import hash_json, normalize_request

# The metadata keys by which a later invocation finds each row's job.
RUN_ID_KEY, ROW_NAME_KEY, FINGERPRINT_KEY = "manifest.run", "manifest.row", "manifest.fingerprint"


class BatchRunner:
    def __init__(
        self,
        client: Client,
        rows: list[ManifestRow],
        output_directory: Path,
        state: BatchState,
        report: bool,
    ) -> None:
        self._client, self._output_directory, self._state, self._report = (
            client,
            output_directory,
            state,
            report,
        )
        self._fingerprints = compute_fingerprints(rows, state.format)
        paths = {path for row in rows for path in row.request.get_file_ids()}
        self._inputs = [file for path in paths for file in expand_input_path(Path(path))]
        self.pending_rows = [row for row in rows if not self._is_done(row)]

    def validate_directories(self, overwrite: bool) -> None:
        for row in self.pending_rows:
            is_partially_written = self._state.fingerprints.get(row.name, "") is None
            validate_output_directory(
                self._output_directory / row.name,
                overwrite or is_partially_written,
                inputs=self._inputs,
            )

    def submit_rows(self, webhook: str | None) -> None:
        """Submit the rows that have no job yet, or one that failed or was canceled."""
        jobs = self._fetch_jobs()
        rows = [
            row
            for row in self.pending_rows
            if row.name not in jobs or jobs[row.name].status in ("failed", "canceled")
        ]
        paths = sorted({path for row in rows for path in row.request.get_file_ids()})
        ids = self._client.upload_inputs((path, File.at(path)) for path in paths)
        requests = [
            row.request.with_file_ids(ids).model_copy(
                update={"metadata": self._build_metadata(row)}
            )
            for row in rows
        ]
        for chunk in batched(requests, MAX_JOBS_PER_BATCH, strict=False):
            batch = self._client.submit_batch(chunk, webhook=webhook)
            display.print_warning(f"Batch {batch.id}: {len(chunk):,} of the rows")

    def download_results(self, overwrite: bool) -> list[Exception]:
        """Wait for each row and save its results. Return the errors of the failed rows."""
        jobs = self._fetch_jobs()
        failures: list[Exception] = []
        with display.show_progress() as on_progress:
            for index, row in enumerate(self.pending_rows):
                on_progress(
                    f"row {index + 1:,} of {len(self.pending_rows):,}",
                    index / len(self.pending_rows),
                )
                try:
                    if row.name not in jobs:
                        raise JobFailedError("the row's job was deleted from the service")
                    self._download_row(row, self._client.wait(jobs[row.name]), overwrite)
                except (InputError, JobFailedError) as error:
                    display.print_warning(f"{row.name}: {error}")
                    failures.append(error)
        return failures

    def _download_row(self, row: ManifestRow, job: Job, overwrite: bool) -> None:
        directory = self._output_directory / row.name
        names = select_output_files(job.artifacts, self._report)
        validate_output_directory(
            directory, overwrite or row.name in self._state.fingerprints, names, self._inputs
        )
        self._save_fingerprint(row, None)
        self._client.download(job, directory, overwrite=True, report=self._report)
        self._save_fingerprint(row, self._fingerprints[row.name])

    def _save_fingerprint(self, row: ManifestRow, fingerprint: str | None) -> None:
        self._state.fingerprints[row.name] = fingerprint
        self._state.write_file(self._output_directory)

    def _is_done(self, row: ManifestRow) -> bool:
        is_recorded = self._state.fingerprints.get(row.name) == self._fingerprints[row.name]
        return is_recorded and (self._output_directory / row.name / RESULT_FILE).exists()

    def _build_metadata(self, row: ManifestRow) -> dict[str, str]:
        identifiers = {
            RUN_ID_KEY: self._state.run,
            ROW_NAME_KEY: row.name,
            FINGERPRINT_KEY: self._fingerprints[row.name],
        }
        return row.request.metadata | identifiers

    def _fetch_jobs(self) -> dict[str, Job]:
        """Fetch each row's newest job. The local state may lack one whose response was lost."""
        jobs: dict[str, Job] = {}
        for job in self._client.jobs(metadata={RUN_ID_KEY: self._state.run}):
            name = job.metadata.get(ROW_NAME_KEY, "")
            if job.metadata.get(FINGERPRINT_KEY) == self._fingerprints.get(name):
                jobs.setdefault(name, job)
        return jobs


def compute_fingerprints(rows: list[ManifestRow], state_format: int) -> dict[str, str]:
    """Return, by row name, a hash of the row's options and of its files' names and contents."""

    @cache
    def hash_file(path: str) -> str:
        file = File.at(path)
        return f"{file.name} {file.compute_checksum()}"

    def hash_row(row: ManifestRow) -> str:
        ids = {path: hash_file(path) for path in row.request.get_file_ids()}
        request = row.request.with_file_ids(ids).model_copy(update={"metadata": {}})
        if state_format > 1:
            return hash_json(normalize_request(request))
        fields = {
            name: value
            for name, value in convert_to_format_1(request).items()
            if name != "metadata"
        }
        return hashlib.sha256(to_json(fields)).hexdigest()

    return {row.name: hash_row(row) for row in rows}
