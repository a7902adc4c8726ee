"""`clusterproof files`: manage the uploads on a service."""

from itertools import islice
from typing import Annotated

import typer

from clusterproof_cli import display
from clusterproof_cli.commands.options import Server, create_client

app = typer.Typer(help="The uploads on a service.", no_args_is_help=True)


@app.command("list")
def list_files(limit: Annotated[int, typer.Option(min=1)] = 20, server: Server = None) -> None:
    """List the uploads, newest first."""
    with create_client(server) as client:
        files = list(islice(client.files(), limit))
    if not files:
        display.print_message("No files.")
    for file in files:
        display.print_message(f"{file.id}  {file.size:>14,}  {file.name}")


@app.command("delete")
def delete_file(
    file_id: Annotated[str, typer.Argument(metavar="ID")], server: Server = None
) -> None:
    """Delete an upload. Jobs that were already accepted with it still run."""
    with create_client(server) as client:
        client.delete_file(file_id)
    display.print_message(f"File {file_id}: deleted")
