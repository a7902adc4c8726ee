"""`clusterproof jobs`: manage the jobs on a service."""

from itertools import islice
from typing import Annotated

import typer

from clusterproof.jobs.output_directory import validate_output_directory
from clusterproof.kinds import REQUESTS
from clusterproof_cli import display
from clusterproof_cli.commands.options import (
    LOCAL_SERVER,
    OutputDirectory,
    Overwrite,
    Report,
    Server,
    create_client,
)
from clusterproof_cli.fields import parse_metadata
from clusterproof_store.records import Status

KIND_WIDTH = max(map(len, REQUESTS))

JobId = Annotated[str, typer.Argument(metavar="ID")]
Key = Annotated[
    str | None, typer.Option(metavar="NAME", help="Select this key's jobs. Operator only.")
]
AllKeys = Annotated[
    bool, typer.Option("--all-keys", help="Select the jobs of all keys. Operator only.")
]

app = typer.Typer(help=f"The jobs on a service, by default {LOCAL_SERVER}.", no_args_is_help=True)


@app.command("list")
def list_jobs(
    status: Status | None = None,
    batch: Annotated[str | None, typer.Option(metavar="ID")] = None,
    metadata: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE")] = None,
    key: Key = None,
    all_keys: AllKeys = False,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    server: Server = None,
) -> None:
    """List the jobs, newest first."""
    with create_client(server) as client:
        pairs = parse_metadata(metadata or [])
        jobs = list(islice(client.jobs(status, batch, pairs, key=key, all_keys=all_keys), limit))
    if not jobs:
        display.print_message("No jobs.")
    for job in jobs:
        created = f"{job.created_at.astimezone():%Y-%m-%d %H:%M}"
        row = (
            f"{job.id}  {job.kind:<{KIND_WIDTH}}  {job.status:<9}  {job.progress:>4.0%}  {created}"
        )
        display.print_message(f"{row}  {job.key}" if all_keys else row)


@app.command("show")
def show_job(job_id: JobId, server: Server = None) -> None:
    """Print a job's record as JSON."""
    with create_client(server) as client:
        print(client.job(job_id).model_dump_json(indent=2))


@app.command("request")
def show_request(job_id: JobId, server: Server = None) -> None:
    """Print a job's request as JSON that can be submitted again."""
    with create_client(server) as client:
        print(client.request(job_id).model_dump_json(indent=2))


@app.command("download")
def download_results(
    job_id: JobId,
    out: OutputDirectory,
    overwrite: Overwrite = False,
    report: Report = True,
    server: Server = None,
) -> None:
    """Wait for a job to end, and save its results."""
    validate_output_directory(out, overwrite)
    with create_client(server) as client:
        client.download(client.wait(client.job(job_id)), out, overwrite, report)
    display.print_message(f"The results are in {out}")


@app.command("cancel")
def cancel_job(job_id: JobId, server: Server = None) -> None:
    """Stop a job."""
    with create_client(server) as client:
        display.print_message(f"Job {job_id}: {client.cancel(job_id).status}")


@app.command("delete")
def delete_job(job_id: JobId, server: Server = None) -> None:
    """Delete a job and its results."""
    with create_client(server) as client:
        client.delete(job_id)
    display.print_message(f"Job {job_id}: deleted")


@app.command("prune")
def prune_jobs(
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Days since they ended.")
    ],
    files: Annotated[
        bool, typer.Option("--files", help="Also the uploads that no job has used for as long.")
    ] = False,
    key: Key = None,
    all_keys: AllKeys = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Also jobs whose batch has not ended or whose webhook is due."
        ),
    ] = False,
    server: Server = None,
) -> None:
    """Delete the jobs and batches that ended over DAYS ago, with their results."""
    with create_client(server) as client:
        pruned = client.prune(older_than, files, all_keys, key=key, force=force)
    display.print_message(
        "Deleted: " + ", ".join(f"{resource} {count:,}" for resource, count in pruned)
    )
