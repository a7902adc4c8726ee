"""`clusterproof batch`: run a table of jobs on a service."""

from pathlib import Path
from typing import Annotated

import typer

from clusterproof.errors import InputError
from clusterproof.jobs.output_directory import validate_output_directory
from clusterproof_cli import display
from clusterproof_cli.commands.options import (
    OutputDirectory,
    Overwrite,
    Report,
    Server,
    create_client,
)
from clusterproof_cli.errors import ServiceError


def run_batch(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A column `name`, and one for each option.")
    ],
    out: OutputDirectory,
    overwrite: Overwrite = False,
    report: Report = True,
    wait: Annotated[bool, typer.Option(help="With --no-wait, run it again to download.")] = True,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="A URL to call when the batch ends.")
    ] = None,
    server: Server = None,
) -> None:
    """Run a job for each row of a table on a service. Run it again to resume."""
    from clusterproof_cli.batch.manifest import read_manifest
    from clusterproof_cli.batch.runner import BatchRunner
    from clusterproof_cli.batch.state import open_batch_state

    validate_output_directory(out, overwrite, [])
    rows = read_manifest(manifest)
    with create_client(server) as client, open_batch_state(out) as state:
        runner = BatchRunner(client, rows, out, state, report)
        runner.validate_directories(overwrite)
        runner.submit_rows(webhook)
        if not wait:
            display.print_message(
                f"{len(runner.pending_rows):,} of {len(rows):,} rows are submitted"
            )
            return
        failures = runner.download_results(overwrite)
    display.print_message(
        f"The results of {len(rows) - len(failures):,} of {len(rows):,} rows are in {out}"
    )
    if failures:
        error_class = (
            InputError
            if all(isinstance(failure, InputError) for failure in failures)
            else ServiceError
        )
        raise error_class(f"{len(failures):,} rows failed; rerun the command to retry only those")
