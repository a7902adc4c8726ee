"""Read a file that R wrote with saveRDS."""

from typing import TYPE_CHECKING

import pyarrow as pa

from clusterproof.errors import InputError
from clusterproof.inputs.sources import File

if TYPE_CHECKING:
    from clusterproof.inputs.formats.containers.container import Container

RDS_MAGIC = (b"X\n\0\0\0\2", b"X\n\0\0\0\3")
WORKSPACE_MAGIC = (b"RDX2\n", b"RDX3\n")


def read_rds(file: File) -> pa.Table | Container:
    """Read a decompressed .rds file. A table's row names become its first column."""
    from clusterproof.inputs.formats.containers.r_objects import REMEDY, read_r_object

    if file.starts_with(*WORKSPACE_MAGIC):
        raise InputError(f"{file.name} is an R workspace (.RData); {REMEDY}")
    return read_r_object(file.read(), file.name)
