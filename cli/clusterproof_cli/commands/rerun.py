"""`clusterproof rerun`: repeat a job from its result.json."""

import filecmp
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from clusterproof.errors import format_names
from clusterproof.jobs.output_directory import (
    RESULT_FILE,
    select_output_files,
    validate_output_directory,
)
from clusterproof_cli import display
from clusterproof_cli.commands.analyses import Threads, run_request
from clusterproof_cli.commands.options import (
    OutputDirectory,
    Overwrite,
    Report,
    Server,
    create_client,
)

ResultDirectory = Annotated[
    Path, typer.Argument(metavar="RESULT_DIRECTORY", help="The job's output, or its result.json.")
]
SearchPaths = Annotated[
    list[Path] | None,
    typer.Option(
        exists=True,
        metavar="PATH",
        help="An input, or a directory to search for the inputs. By default, the current one.",
    ),
]
LabelColumns = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="The label columns of a comparison before release 0.3."),
]


def rerun_job(
    result: ResultDirectory,
    out: OutputDirectory,
    inputs: SearchPaths = None,
    labels: LabelColumns = None,
    overwrite: Overwrite = False,
    report: Report = True,
    server: Server = None,
    threads: Threads = None,
) -> None:
    """Repeat a job on verified inputs, and name the versions and tables that differ."""
    from clusterproof_cli.rerun.inputs import InputFinder
    from clusterproof_cli.rerun.record import JobRecord

    path = result if result.is_file() else result / RESULT_FILE
    original = JobRecord.from_file(path)
    validate_output_directory(out, overwrite, inputs=[path])
    with create_client(server) if server else nullcontext() as client:
        finder = InputFinder(inputs or [Path.cwd()], client)
        request = original.build_request(finder.resolve_input, labels or [])
    run_request(request, finder.resolver, out, overwrite, report, server, threads)

    repeated = JobRecord.from_file(out / RESULT_FILE)
    version_changes = original.list_version_changes(repeated)
    file_changes = _list_file_changes(path.parent, out, repeated.artifacts)
    display.print_message(f"Versions: {'; '.join(version_changes) or 'unchanged'}.")
    display.print_message(f"Data files: {'; '.join(file_changes) or 'identical'}.")
    display.print_message(f"The results are in {out}")


def _list_file_changes(original: Path, repeated: Path, artifacts: list[str]) -> list[str]:
    """Describe which data files among `artifacts` differ between the two directories."""
    names = select_output_files(artifacts, report=False)
    names = [name for name in names if Path(name).name != RESULT_FILE]
    _, different, missing = filecmp.cmpfiles(original, repeated, names, shallow=False)
    groups = {"different": different, "not in the original": missing}
    return [f"{label} ({format_names(group, 20)})" for label, group in groups.items() if group]
