"""A Python client for the service."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import TYPE_CHECKING, Any, Concatenate, Self, cast
from urllib.parse import quote
from uuid import uuid4

from pydantic_core import to_json

from clusterproof.errors import InputError
from clusterproof.inputs.sources import File, SetFormat, compute_sha256, list_input_paths
from clusterproof.jobs.output_directory import (
    Artifact,
    is_rendered,
    select_output_files,
    write_artifacts,
    write_with_report,
)
from clusterproof.jobs.request import JobRequest
from clusterproof.kinds import REQUESTS
from clusterproof.library import functions
from clusterproof_cli.connection import Connection
from clusterproof_cli.errors import JobFailedError, ServiceError
from clusterproof_store.records import (
    Batch,
    ClassifierRecord,
    CollectionRecord,
    DeletedData,
    FileRecord,
    Job,
    Key,
    NewKey,
    Pruned,
    Status,
    Storage,
)

if TYPE_CHECKING:
    from clusterproof.library.results import Result

SPOOL_BYTES = 2**24


def _to_remote_method[**P, R](
    kind: str, function: Callable[P, R]
) -> Callable[Concatenate[Client, P], R]:
    """Return a method with the signature of the library's `function`, which runs on the service."""
    signature = inspect.signature(function)

    @wraps(function)
    def run_remotely(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> R:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return cast(R, self._run_analysis(kind, call.arguments))

    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    parameters = [receiver, *signature.parameters.values()]
    vars(run_remotely)["__signature__"] = signature.replace(parameters=parameters)
    return run_remotely


class Client:
    """The library's analyses, with the same arguments and results, and the API's routes.

    Methods raise InputError for invalid input, and ServiceError for any other failure. Every
    submission has an Idempotency-Key, so a retry never creates a second job. Pass your own
    `idempotency_key` to extend that guarantee across restarts of your program.

    Args:
        url: The service's base URL.
        api_key: By default, CLUSTERPROOF_API_KEY or the key of a local `serve`.
        patience: The timeout, in seconds, for retries during an outage or while the queue is full.
    """

    segregate = _to_remote_method("segregation", functions.segregate)
    study = _to_remote_method("study", functions.study)
    train = _to_remote_method("training", functions.train)
    classify = _to_remote_method("classification", functions.classify)
    compare = _to_remote_method("comparison", functions.compare)
    run_qc = _to_remote_method("qc", functions.run_qc)
    assess_clusters = _to_remote_method("assessment", functions.assess_clusters)
    enrich_genes = _to_remote_method("enrichment", functions.enrich_genes)
    calibrate = _to_remote_method("calibration", functions.calibrate)

    def __init__(self, url: str, api_key: str | None = None, patience: float = 300) -> None:
        self._connection = Connection(url, api_key, patience)
        self._send = self._connection.send_request

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the client's connections. Leaving a `with` block does the same."""
        self._connection.close()

    def upload(self, file: File, idempotency_key: str | None = None) -> str:
        """Upload `file`, and return the ID by which requests refer to it."""
        with file.open() as stream:
            response = self._send(
                "POST",
                "/v1/files",
                files={"file": (file.name, stream)},
                headers=_build_idempotency_header(idempotency_key),
            )
        return FileRecord.model_validate_json(response).id

    def files(self) -> Iterator[FileRecord]:
        """Iterate over the uploaded files, newest first."""
        return map(FileRecord.model_validate, self._iter_pages("files", {}))

    def upload_inputs(self, files: Iterable[tuple[str, File]]) -> dict[str, str]:
        """Upload `files` and return their IDs by name. A file that is sent again keeps its ID."""
        return {
            name: self.upload(file, compute_sha256([to_json([file.name, file.compute_checksum()])]))
            for name, file in files
        }

    @contextmanager
    def upload_temporarily(self, files: Iterable[tuple[str, File]]) -> Iterator[dict[str, str]]:
        """Upload `files` and yield their IDs by name. They are deleted when no job needs them."""
        with ExitStack() as uploads:
            ids = {}
            for name, file in files:
                ids[name] = self.upload(file)
                uploads.callback(self.delete_file, ids[name])
            yield ids

    def delete_file(self, file_id: str) -> None:
        """Delete an upload. Jobs that were already accepted with it still run."""
        self._send("DELETE", _build_path("files", file_id))

    def submit(
        self,
        request: JobRequest,
        wait: int = 0,
        *,
        idempotency_key: str | None = None,
        webhook: str | None = None,
        time_limit: int | None = None,
    ) -> Job:
        """Submit `request` and return its job, after waiting up to `wait` seconds for it to end."""
        body = request.model_dump() | {"webhook": webhook, "time_limit": time_limit}
        return Job.model_validate_json(self._submit("/v1/jobs", body, wait, idempotency_key))

    def job(self, job_id: str, wait: int = 0) -> Job:
        """Return a job's record, after waiting up to `wait` seconds for it to end."""
        response = self._send(
            "GET", _build_path("jobs", job_id), headers=_build_prefer_header(wait)
        )
        return Job.model_validate_json(response)

    def wait(self, job: Job, on_progress: Callable[[Job], None] = lambda job: None) -> Job:
        """Poll `job` until it succeeds and return it. Raise if it fails or is canceled."""
        while not job.has_ended:
            on_progress(job)
            job = self.job(job.id, wait=1)
        if job.error and job.error.type == "bad_input":
            raise InputError(job.error.detail)
        if job.status != "succeeded":
            outcome = f"failed: {job.error.detail}" if job.error else "was canceled"
            raise JobFailedError(f"job {job.id} {outcome}")
        return job

    def run(
        self,
        request: JobRequest,
        files: Iterable[tuple[str, File]],
        on_start: Callable[[Job], None] = lambda job: None,
        on_progress: Callable[[Job], None] = lambda job: None,
    ) -> Job:
        """Upload `files`, submit `request` and return the finished job. Ctrl-C cancels the job.

        The uploads stay on the service, so that the job can be submitted again.
        """
        job = self.submit(request.with_file_ids(self.upload_inputs(files)))
        try:
            on_start(job)
            return self.wait(job, on_progress)
        except KeyboardInterrupt:
            with suppress(ServiceError):
                self.cancel(job.id)
            raise

    def jobs(
        self,
        status: Status | None = None,
        batch: str | None = None,
        metadata: Mapping[str, str] | None = None,
        *,
        key: str | None = None,
        all_keys: bool = False,
    ) -> Iterator[Job]:
        """Iterate over the matching jobs, newest first. `key` and `all_keys` are operator-only."""
        pairs = [f"{name}={value}" for name, value in (metadata or {}).items()]
        filters = {"status": status, "batch": batch, "metadata": pairs}
        pages = self._iter_pages("jobs", filters | {"key": key, "all_keys": all_keys})
        return map(Job.model_validate, pages)

    def request(self, job_id: str, **changes: object) -> JobRequest:
        """Return a job's request with `changes` applied, ready to be submitted again."""
        fields = json.loads(self._send("GET", f"{_build_path('jobs', job_id)}/request"))
        del fields["webhook"], fields["time_limit"]
        return REQUESTS[fields["kind"]].checked(**fields | changes)

    def cancel(self, job_id: str) -> Job:
        """Cancel a job, unless it has ended, and return its record."""
        return Job.model_validate_json(self._send("POST", f"{_build_path('jobs', job_id)}/cancel"))

    def delete(self, job_id: str) -> None:
        """Delete a job and its results, but not its uploads."""
        self._send("DELETE", _build_path("jobs", job_id))

    def artifact(self, job_id: str, name: str) -> Iterator[bytes]:
        """Yield the content of a job's artifact `name` in chunks."""
        # The download is spooled, so that an interrupted transfer can be retried.
        with SpooledTemporaryFile(SPOOL_BYTES) as spool:
            self._send("GET", f"{_build_path('jobs', job_id)}/artifacts/{quote(name)}", sink=spool)
            spool.seek(0)
            yield from iter(partial(spool.read, SPOOL_BYTES), b"")

    def render(self, job_id: str) -> None:
        """Start rendering a job's report, figures and workbook ahead of their download."""
        self._send("POST", f"{_build_path('jobs', job_id)}/render")

    def download(
        self, job: Job, folder: Path, overwrite: bool = False, report: bool = True
    ) -> None:
        """Save a job's results in `folder`. `report` adds the report, figures and workbook."""

        def fetch_artifacts(are_rendered: bool) -> list[Artifact]:
            names = (
                name
                for name in select_output_files(job.artifacts, True)
                if is_rendered(name) == are_rendered
            )
            return [(name, self.artifact(job.id, name)) for name in names]

        if report:
            self.render(job.id)
            write_with_report(
                folder, partial(fetch_artifacts, False), partial(fetch_artifacts, True), overwrite
            )
        else:
            write_artifacts(folder, fetch_artifacts(False), overwrite)

    def check(self, request: JobRequest) -> Any:
        """Return the result.json of a dry run of `request`."""
        return json.loads(self._post("/v1/jobs?dry_run=true", request.model_dump()))

    def submit_batch(
        self,
        requests: Sequence[JobRequest],
        wait: int = 0,
        *,
        sweep: Mapping[str, Sequence[object]] | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
        webhook: str | None = None,
    ) -> Batch:
        """Submit `requests` as one batch, each once per combination of the values in `sweep`."""
        jobs = [request.model_dump() for request in requests]
        body = {"jobs": jobs, "sweep": sweep or {}, "metadata": metadata or {}, "webhook": webhook}
        return Batch.model_validate_json(self._submit("/v1/batches", body, wait, idempotency_key))

    def batch(self, batch_id: str, wait: int = 0) -> Batch:
        """Return a batch's record, after waiting up to `wait` seconds for it to end."""
        response = self._send(
            "GET", _build_path("batches", batch_id), headers=_build_prefer_header(wait)
        )
        return Batch.model_validate_json(response)

    def cancel_batch(self, batch_id: str) -> Batch:
        """Cancel a batch's unfinished jobs, and return its record."""
        return Batch.model_validate_json(
            self._send("POST", f"{_build_path('batches', batch_id)}/cancel")
        )

    def delete_batch(self, batch_id: str) -> None:
        """Delete a batch with its jobs and their results."""
        self._send("DELETE", _build_path("batches", batch_id))

    def keep_classifier(
        self, name: str, job_id: str, idempotency_key: str | None = None
    ) -> ClassifierRecord:
        """Save the classifier of the training job `job_id` as the next version of `name`."""
        response = self._post(
            "/v1/classifiers",
            {"name": name, "job": job_id},
            **_build_idempotency_header(idempotency_key),
        )
        return ClassifierRecord.model_validate_json(response)

    def classifiers(self, name: str | None = None) -> list[ClassifierRecord]:
        """List the newest version of each saved classifier, or all versions of `name`."""
        if name:
            records = self._get_field(_build_path("classifiers", name), "versions")
        else:
            records = self._get_field("/v1/classifiers", "classifiers")
        return list(map(ClassifierRecord.model_validate, records))

    def delete_classifier(self, name: str, version: int | None = None) -> None:
        """Delete one `version` of the classifier `name` or, by default, all versions."""
        self._delete_versions("classifiers", name, version)

    def save_gene_sets(
        self,
        name: str,
        path: str | Path,
        shared: bool = False,
        set_format: SetFormat | None = None,
        set_column: str | None = None,
        member_column: str | None = None,
    ) -> CollectionRecord:
        """Save the gene sets at `path` as the next version of `name`, for all keys if `shared`."""
        body = {
            "name": name,
            "shared": shared,
            "set_format": set_format,
            "set_column": set_column,
            "member_column": member_column,
        }
        with self.upload_temporarily([("file", File.at(path))]) as ids:
            response = self._post("/v1/gene-sets", body | ids, **_build_idempotency_header(None))
        return CollectionRecord.model_validate_json(response)

    def list_gene_sets(self, name: str | None = None) -> list[CollectionRecord]:
        """List the newest version of each saved collection, or all versions of `name`."""
        if name:
            records = self._get_field(_build_path("gene-sets", name), "versions")
        else:
            records = self._get_field("/v1/saved-gene-sets", "gene_sets")
        return list(map(CollectionRecord.model_validate, records))

    def delete_gene_sets(self, name: str, version: int | None = None) -> None:
        """Delete one `version` of the collection `name` or, by default, all versions."""
        self._delete_versions("gene-sets", name, version)

    def prune(
        self,
        older_than_days: float,
        files: bool = False,
        all_keys: bool = False,
        *,
        key: str | None = None,
        force: bool = False,
    ) -> Pruned:
        """Delete the jobs and batches that ended over `older_than_days` ago; return the counts."""
        body = {
            "older_than_days": older_than_days,
            "files": files,
            "all_keys": all_keys,
            "key": key,
            "force": force,
        }
        return Pruned.model_validate_json(self._post("/v1/prune", body))

    def webhook_secret(self) -> str:
        """Return the secret with which this key's webhooks are signed."""
        return str(self._get_field("/v1/webhook-secret", "secret"))

    def storage(self) -> Storage:
        """Return each key's storage use and any storage error. Operator only."""
        return Storage.model_validate_json(self._send("GET", "/v1/storage"))

    def create_key(self, name: str, take_over: bool = False) -> NewKey:
        """Create a key. To `take_over` a revoked key's data, pass its name or its owner ID."""
        body = {"name": name, "take_over": take_over}
        return NewKey.model_validate_json(self._post("/v1/keys", body))

    def rotate_key(self, name: str) -> NewKey:
        """Replace a named key and its webhook secret, and keep its data. Operator only."""
        return NewKey.model_validate_json(self._send("POST", f"{_build_path('keys', name)}/rotate"))

    def keys(self) -> list[Key]:
        """List the named keys. Operator only."""
        return [Key.model_validate(key) for key in json.loads(self._send("GET", "/v1/keys"))]

    def revoke_key(self, name: str) -> None:
        """Revoke a named key, and cancel its unfinished jobs. Operator only."""
        self._send("DELETE", _build_path("keys", name))

    def delete_owner_data(self, owner_id: str) -> DeletedData:
        """Delete all data of a revoked key, given its `owner` from `storage`; return the counts."""
        response = self._send("DELETE", f"{_build_path('keys', owner_id)}/data")
        return DeletedData.model_validate_json(response)

    def _run_analysis(self, kind: str, arguments: dict[str, Any]) -> Result:
        from clusterproof.library.arguments import build_request
        from clusterproof.library.result_kinds import build_result
        from clusterproof_cli.serialization import fetch_output, inline_gene_sets, iter_input_files

        request, attachments = build_request(kind, arguments)
        request = inline_gene_sets(request, attachments)
        with TemporaryDirectory() as directory:
            job = self.run(request, iter_input_files(request, attachments, Path(directory)))
        output = fetch_output(job.artifacts, partial(self.artifact, job.id))
        return build_result(replace(output, input_paths=list_input_paths(attachments)), job.id)

    def _get_field(self, path: str, name: str) -> Any:
        return json.loads(self._send("GET", path))[name]

    def _delete_versions(self, route: str, name: str, version: int | None) -> None:
        self._send(
            "DELETE", _build_path(route, name), params={"version": version} if version else {}
        )

    def _iter_pages(self, collection: str, filters: Mapping[str, object]) -> Iterator[Any]:
        query = {name: value for name, value in filters.items() if value} | {"limit": 200}
        while True:
            page = json.loads(self._send("GET", f"/v1/{collection}", params=query))
            yield from page[collection]
            if page["next_cursor"] is None:
                return
            query["cursor"] = page["next_cursor"]

    def _submit(self, path: str, body: object, wait: int, idempotency_key: str | None) -> bytes:
        return self._post(
            path, body, **_build_prefer_header(wait), **_build_idempotency_header(idempotency_key)
        )

    def _post(self, path: str, body: object, **headers: Any) -> bytes:
        headers["Content-Type"] = "application/json"
        return self._send("POST", path, content=to_json(body), headers=headers)


def _build_path(collection: str, identifier: str) -> str:
    return f"/v1/{collection}/{quote(identifier, safe='')}"


def _build_idempotency_header(idempotency_key: str | None) -> dict[str, bytes]:
    return {"Idempotency-Key": (idempotency_key or uuid4().hex).encode()}


def _build_prefer_header(wait: int) -> dict[str, str]:
    return {"Prefer": f"wait={wait}"}
