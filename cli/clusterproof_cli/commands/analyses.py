"""One command per kind of job, generated from its request class; and `check`."""

import inspect
import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from clusterproof.errors import InputError
from clusterproof.inputs.sources import InputResolver, list_input_paths
from clusterproof.jobs.output_directory import (
    RESULT_FILE,
    select_output_files,
    validate_output_directory,
)
from clusterproof.jobs.request import FileSource, JobRequest
from clusterproof.jobs.validation import accepts_list, accepts_type
from clusterproof.library.local import run_job
from clusterproof.library.writing import open_figure_pool, write_output
from clusterproof.numerics.cores import count_usable_cores
from clusterproof_cli import display
from clusterproof_cli.commands.options import Overwrite, Report, Server, create_client
from clusterproof_cli.fields import parse_metadata, resolve_field_value

OptionalOutputDirectory = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The output directory.")
]
DryRun = Annotated[
    bool,
    typer.Option(
        "--dry-run", help="Only validate the input and print what was inferred. Needs no --out."
    ),
]
Summary = Annotated[bool, typer.Option("--summary", help="Print the top results even when piped.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, help="The thread count of a local run. By default, one per core."),
]
Metadata = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Labels for a job on the service.")
]


def build_analysis_command(kind: type[JobRequest]) -> Callable[..., None]:
    def run_command(
        *,
        out: OptionalOutputDirectory = None,
        overwrite: Overwrite = False,
        report: Report = True,
        dry_run: DryRun = False,
        summary: Summary = False,
        server: Server = None,
        threads: Threads = None,
        metadata: Metadata = None,
        **values: Any,
    ) -> None:
        if dry_run:
            return _print_dry_run(kind, values, server)
        if out is None:
            raise InputError("--out is required: pass the output directory")
        request, resolver = _build_request(kind, values, metadata=parse_metadata(metadata or []))
        run_request(request, resolver, out, overwrite, report, server, threads)
        return display.show_result(json.loads((out / RESULT_FILE).read_bytes()), out, summary)

    return _add_request_options(kind, run_command, kind.__doc__)


def build_check_command(kind: type[JobRequest]) -> Callable[..., None]:
    def run_command(*, server: Server = None, **values: Any) -> None:
        _print_dry_run(kind, values, server)

    description = f"Print what {kind.command} would read and decide, as JSON, without running it."
    return _add_request_options(kind, run_command, description)


def run_request(
    request: JobRequest,
    resolver: InputResolver,
    out: Path,
    overwrite: bool,
    report: bool,
    server: str | None,
    threads: int | None,
) -> None:
    """Run `request` on `server`, or else on local `threads`, and write its files to `out`."""
    validate_output_directory(out, overwrite, inputs=list_input_paths(resolver.attachments))
    if server:
        _run_remotely(request, resolver, server, out, overwrite, report)
    else:
        _run_locally(request, resolver, threads, out, overwrite, report)


def _add_request_options(
    kind: type[JobRequest], run_command: Callable[..., None], description: str | None
) -> Callable[..., None]:
    """Replace `**values` in the signature of `run_command` by the fields of `kind`."""
    excluded = {*JobRequest.model_fields, *kind.hidden_fields}
    fields = {name: field for name, field in kind.model_fields.items() if name not in excluded}
    # The help lists the inputs first, and then the other required options.
    names = sorted(
        fields,
        key=lambda name: (
            not accepts_type(fields[name].annotation, FileSource),
            not fields[name].is_required(),
        ),
    )
    *common, _ = inspect.signature(run_command).parameters.values()
    parameters = [
        *(_build_parameter(name, fields[name], name in kind.positional_fields) for name in names),
        *common,
    ]
    vars(run_command).update(__signature__=inspect.Signature(parameters))
    run_command.__doc__ = description
    return run_command


def _build_parameter(name: str, field: FieldInfo, is_argument: bool) -> inspect.Parameter:
    annotation: Any = field.annotation
    default, metavar, is_list = field.default, None, accepts_list(annotation)
    if accepts_type(annotation, FileSource):
        default, metavar = None, "FILE|COLUMN" if accepts_type(annotation, str) else "FILE"
        annotation = list[str] | None if is_list else str | None
    elif scalar_types := [
        scalar for scalar in (str, int, float) if accepts_type(annotation, scalar)
    ]:
        # Strip pydantic's constraints, which typer does not support.
        annotation = GenericAlias(list, scalar_types[0]) if is_list else scalar_types[0] | None
    elif is_list:  # typer does not support the union of a choice and a list of choices.
        annotation = list[str] | None
    if is_argument:
        declaration = typer.Argument(help=field.description, metavar=name.upper() + "..." * is_list)
    else:
        declaration = typer.Option(help=field.description, metavar=metavar)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        annotation=Annotated[annotation, declaration],
        default=inspect.Parameter.empty if field.is_required() else default,
    )


def _build_request(
    kind: type[JobRequest], values: dict[str, Any], **extra_fields: object
) -> tuple[JobRequest, InputResolver]:
    resolver, fields = InputResolver(), kind.model_fields
    values = {
        name: resolve_field_value(fields[name], value, resolver)
        for name, value in values.items()
        if value is not None
    }
    return kind.checked(**values, **extra_fields), resolver


def _print_dry_run(kind: type[JobRequest], values: dict[str, Any], server: str | None) -> None:
    request, resolver = _build_request(kind, values, dry_run=True)
    if server:
        with (
            create_client(server) as client,
            client.upload_temporarily(resolver.list_files()) as ids,
        ):
            result = client.check(request.with_file_ids(ids))
    else:
        result = run_job(request, resolver.attachments).result
    print(json.dumps(result, indent=2))


def _run_locally(
    request: JobRequest,
    resolver: InputResolver,
    threads: int | None,
    out: Path,
    overwrite: bool,
    report: bool,
) -> None:
    is_parallel = report and (threads or count_usable_cores()) > 1
    with open_figure_pool() if is_parallel else nullcontext() as figure_pool:
        from clusterproof.numerics import compiled

        compiled.register_compile_callback(
            lambda: display.print_warning("Compiling kernels. This happens once after an install.")
        )
        with display.show_progress() as on_progress:
            output = run_job(request, resolver.attachments, threads, on_progress)
            on_progress("writing", 0.95)
            write_output(output, out, overwrite, report, threads, figure_pool)


def _run_remotely(
    request: JobRequest,
    resolver: InputResolver,
    server: str,
    out: Path,
    overwrite: bool,
    report: bool,
) -> None:
    with create_client(server) as client, display.show_progress() as on_progress:
        job = client.run(
            request,
            resolver.list_files(),
            lambda job: display.print_warning(f"Job {job.id}"),
            lambda job: on_progress(job.stage or job.status, job.progress),
        )
        on_progress("downloading", 0.95)
        names = select_output_files(job.artifacts, report)
        validate_output_directory(out, overwrite, names, list_input_paths(resolver.attachments))
        client.download(job, out, overwrite, report)
