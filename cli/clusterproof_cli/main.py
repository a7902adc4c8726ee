"""The root command. Each subcommand imports its dependencies lazily, for a fast start-up."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from clusterproof import InputError, __version__
from clusterproof.jobs.output_directory import write_artifacts
from clusterproof.kinds import REQUESTS
from clusterproof.numerics.cores import count_usable_cores
from clusterproof_cli import display
from clusterproof_cli.commands import batch, classifiers, files, gene_sets, jobs, keys, rerun
from clusterproof_cli.commands.analyses import build_analysis_command, build_check_command
from clusterproof_cli.commands.options import (
    DEFAULT_HOST,
    DEFAULT_PORT,
    Overwrite,
    Server,
    create_client,
)
from clusterproof_cli.commands.root_group import RootGroup
from clusterproof_cli.errors import ServiceError
from clusterproof_cli.server.memory_limits import report_memory_limits
from clusterproof_store.errors import StartupError

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Worker processes. By default, one per core.")
]

app = typer.Typer(
    cls=RootGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for kind in REQUESTS.values():
    app.command(kind.command, no_args_is_help=bool(kind.positional_fields))(
        build_analysis_command(kind)
    )
app.command("check", no_args_is_help=True)(build_check_command(REQUESTS["segregation"]))
app.command("rerun", no_args_is_help=True)(rerun.rerun_job)
app.add_typer(gene_sets.app, name="gene-sets")
app.add_typer(jobs.app, name="jobs")
app.add_typer(files.app, name="files")
app.add_typer(classifiers.app, name="classifiers")
app.add_typer(keys.app, name="keys")
app.command("batch", no_args_is_help=True)(batch.run_batch)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        display.print_message(f"clusterproof {__version__}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Tells biologists whether their clusters mean anything."""


@app.command("example")
def write_example(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    cells: Annotated[
        bool, typer.Option("--cells", help="Write two single-cell datasets instead, as .h5ad.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write simulated data: counts, samples, pilot, genes, a and b as CSV, and sets.gmt."""
    from clusterproof.example import generate_cell_example_files, generate_example_files

    files = generate_cell_example_files() if cells else generate_example_files()
    write_artifacts(directory, files, overwrite)
    analysis = (
        "assess cells.h5ad --labels cluster"
        if cells
        else "study counts.csv --samples pilot.csv --by condition"
    )
    display.print_message(f"Wrote simulated data. In {directory}, try:")
    display.print_message(f"clusterproof {analysis} --gene-sets sets.gmt --out results")


@app.command(no_args_is_help=True)
def annotate(
    file: Annotated[
        Path, typer.Argument(metavar="H5AD", help="The input file, which is not modified.")
    ],
    results: Annotated[
        Path, typer.Option(metavar="DIR", help="The output directory of compare or assess.")
    ],
    out: Annotated[Path, typer.Option(metavar="H5AD", help="The new file.")],
    dataset: Annotated[
        str | None, typer.Option(help="The file's dataset name, if its cell names are ambiguous.")
    ] = None,
) -> None:
    """Copy an .h5ad file, with the labels from compare or assess added to its obs."""
    from clusterproof.library.annotation import write_annotated_copy

    write_annotated_copy(file, results, out, dataset)
    display.print_message(f"Wrote {out}")


@app.command("storage")
def show_storage(server: Server = None) -> None:
    """Show each key's storage use, and whether storage is full. Needs the operator's key."""
    with create_client(server) as client:
        storage = client.storage()
    display.print_message(
        f"Storage error: {storage.trouble}" if storage.trouble else "Storage has free space."
    )
    limit = f" of {storage.redis_max_bytes:,}" if storage.redis_max_bytes else ""
    display.print_message(f"Redis uses {storage.redis_used_bytes:,}{limit} bytes.")
    if storage.keys:
        display.show_table([key.model_dump() for key in storage.keys])


@app.command()
@report_memory_limits()
def serve(
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    data_dir: Annotated[
        Path,
        typer.Option(envvar="CLUSTERPROOF_DATA_DIR", help="Stores the jobs, files and API key."),
    ] = Path("~/.local/share/clusterproof"),
    workers: Workers = None,
    redis_memory: Annotated[
        str | None,
        typer.Option(
            envvar="CLUSTERPROOF_REDIS_MEMORY",
            metavar="SIZE",
            help="Redis's memory limit, such as 8GiB. By default, half of the RAM.",
        ),
    ] = None,
) -> None:
    """Run the whole service: a private Redis, the workers and the API."""
    from clusterproof_cli.server.serve import run_service

    run_service(host, port, data_dir.expanduser(), workers or count_usable_cores(), redis_memory)


@app.command("api")
@report_memory_limits()
def start_api(host: Host = DEFAULT_HOST, port: Port = DEFAULT_PORT) -> None:
    """Run only the API, on CLUSTERPROOF_REDIS_URL and with CLUSTERPROOF_API_KEY."""
    from clusterproof_api.app import run_api

    run_api(host, port)


@app.command("worker")
@report_memory_limits()
def start_worker(
    workers: Workers = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Only test this host's worker: exit with 0 if it is ready."),
    ] = False,
) -> None:
    """Run only workers, on CLUSTERPROOF_REDIS_URL."""
    from clusterproof_worker.main import is_local_worker_ready, run_worker

    if check:
        raise typer.Exit(0 if is_local_worker_ready() else 1)
    raise typer.Exit(run_worker(workers or count_usable_cores()))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may not encode users' text.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="clusterproof")
    except (InputError, ServiceError, StartupError, OSError) as error:
        display.print_warning(f"Error: {error}")
        for note in getattr(error, "__notes__", []):
            display.print_warning(note)
        sys.exit(2 if isinstance(error, InputError) else 1)
