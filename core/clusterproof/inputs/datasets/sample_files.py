"""Split a zipped directory that has a file of single cells for each sample."""

import io
import re
import zipfile
from collections.abc import Callable
from functools import partial

from clusterproof.inputs.count_files import find_cell_files, find_count_files, name_cell_files
from clusterproof.inputs.formats.archives import WORKBOOK_MEMBER, ZIP_MAGIC, open_zip
from clusterproof.inputs.formats.text import decompress_file
from clusterproof.inputs.sources import File

# A sample's table of bulk counts has a few columns, and its table of single cells at least these.
MIN_CELL_TABLE_COLUMNS = 40
# A sample of fewer cells is recognized by two barcodes in its header.
BARCODE_HEADER = re.compile(rb"[ACGT]{12}[^,;\t]*[,;\t].*[ACGT]{12}")


def list_sample_files(file: File) -> dict[str, Callable[[], File]]:
    """Map each sample's name to a function that extracts its cells from the archive `file`.

    Returns:
        An empty dictionary unless `file` is a zip archive with the cells of several samples.
    """
    if not file.starts_with(ZIP_MAGIC):
        return {}
    with open_zip(file) as archive:
        if WORKBOOK_MEMBER in (paths := archive.namelist()):
            return {}
        groups = find_cell_files(paths, file.name) or _find_cell_tables(archive)
    if len(groups) < 2:
        return {}
    names = name_cell_files(list(groups))
    members = zip(names, groups.items(), strict=True)
    return {name: partial(_extract_files, file, *member) for name, member in members}


def _find_cell_tables(archive: zipfile.ZipFile) -> dict[str, list[str]]:
    """Return the text tables that have cells as columns, if the largest table has."""

    def has_cells(path: str) -> bool:
        with decompress_file(File(path, archive.read(path))).open() as stream:
            header, line = stream.readline(2**24), stream.readline(2**16)
        is_wide = max(map(line.count, (b",", b"\t", b";"))) >= MIN_CELL_TABLE_COLUMNS
        return is_wide or BARCODE_HEADER.search(header[:200]) is not None

    paths = find_count_files(archive.namelist())
    if not paths or not has_cells(max(paths, key=lambda path: archive.getinfo(path).file_size)):
        return {}
    return {path: [path] for path in filter(has_cells, paths)}


def _extract_files(file: File, path: str, member_paths: list[str]) -> File:
    """Return one member of the archive `file`, or several as an archive of their own."""
    name, buffer = f"{path} in {file.name}", io.BytesIO()
    with open_zip(file) as archive:
        if len(member_paths) == 1:
            return File(name, archive.read(member_paths[0]))
        with zipfile.ZipFile(buffer, "w") as members:
            for member_path in member_paths:
                members.writestr(member_path, archive.read(member_path))
    return File(name, buffer.getvalue())
