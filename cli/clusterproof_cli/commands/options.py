"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from clusterproof_cli.client import Client

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8000
LOCAL_SERVER = f"http://{DEFAULT_HOST}:{DEFAULT_PORT}"

OutputDirectory = Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")]
Report = Annotated[bool, typer.Option(help="Also write the report, the figures and the workbook.")]
Server = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="CLUSTERPROOF_SERVER",
        help="The service to use. Its key is CLUSTERPROOF_API_KEY.",
    ),
]


def create_client(server: str | None) -> Client:
    from clusterproof_cli.client import Client

    return Client(server or LOCAL_SERVER)
