"""Select the size limit of each input file by its role in the request and by its format."""

import re
from collections import ChainMap
from dataclasses import replace
from typing import Any, cast

from clusterproof.inputs.sources import Attachments, File
from clusterproof.inputs.tabular.column_names import MEMBER_COLUMN, is_set_column
from clusterproof.jobs.request import FileSource, JobRequest
from clusterproof.limits import FileRole

ROLE_BY_FIELD: dict[str, FileRole] = {
    "samples": "sheet",
    "gene_sets": "gene_sets",
    "id_map": "id_map",
    "classifier": "classifier",
}
# HDF5, GCT, GEO series matrix and SOFT files hold a matrix besides their annotations.
ANNOTATED_MATRIX_START = re.compile(rb'\x89HDF|#1\.[23]|\s*"?!(Series|Sample)_|\^[A-Z]+ = ')
# Parquet and .rds.
BINARY_TABLE_START = re.compile(rb"PAR1|X\n\0")


def assign_roles(request: JobRequest, attachments: Attachments) -> Attachments:
    """Return `attachments` with `File.role` set. A file that has several roles gets none."""
    roles: dict[str, FileRole | None] = {}
    for field, value in request:
        role = ROLE_BY_FIELD.get(field)
        for source in value if isinstance(value, list) else [value]:
            if isinstance(source, FileSource):
                roles[source.file] = role if roles.get(source.file, role) == role else None
    files = {
        key: replace(file, role=role)
        for key, role in roles.items()
        if role and isinstance(file := attachments[key], File)
    }
    # A worker fetches each attachment on first use, so the mapping must not be copied.
    return ChainMap(files, cast("Any", attachments))


def resolve_role(role: FileRole | None, head: bytes) -> FileRole | None:
    """Return `role`, or None if the file that starts with `head` is exempt from its limit."""
    if role == "gene_sets":
        # A long table repeats each set's description in every row: 2 GB for msigdbr's MSigDB.
        names = re.split(r'[\t,;"\r]+', head.partition(b"\n")[0].decode("utf-8-sig", "ignore"))
        has_header = any(map(is_set_column, names)) and any(map(MEMBER_COLUMN.fullmatch, names))
        return None if has_header or BINARY_TABLE_START.match(head) else role
    return None if role != "classifier" and ANNOTATED_MATRIX_START.match(head) else role
