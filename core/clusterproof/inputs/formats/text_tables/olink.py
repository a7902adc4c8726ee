"""Read Olink's wide export: header rows on each assay, a row per sample, and then summary rows."""

import re

import pyarrow as pa

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.inputs.formats.records import detect_separator, iter_lines, split_records
from clusterproof.inputs.tabular.table import attach_measure

ASSAY_ROW, ID_ROW = (
    re.compile(rb'(?im)^[ "]*%s[ "]*[\t,;]' % label) for label in (b"Assay", b"Olink ?ID")
)
DATA_TYPE = re.compile(rb'(?im)^[ "]*(NPX|Ct) data')
ANNOTATION_LABEL = re.compile("assay|uniprot ?(id)?|olink ?id", re.IGNORECASE)
SUMMARY_LABEL = re.compile(
    r"unit|(max|plate)? ?lod|[lu]loq|missing data freq\.?|normali[sz]ation|assay warning"
    r"|lowest quantifiable level",
    re.IGNORECASE,
)
CONTROL_ASSAY = re.compile(r"(inc|det|ext|amp)\w* (ctrl|control).*", re.IGNORECASE)
MAX_HEADER_BYTES = 2**20


def is_olink_export(data: bytes) -> bool:
    """Return whether the first lines include the rows `Assay` and, below it, `OlinkID`."""
    assay_row = ASSAY_ROW.search(data, 0, MAX_HEADER_BYTES)
    return bool(assay_row and ID_ROW.search(data, assay_row.end(), MAX_HEADER_BYTES))


def read_olink(data: bytes, name: str) -> pa.Table:
    """Read the export as assays × samples, without its plate, QC and control columns."""
    lines = list(iter_lines(data))
    limits.validate_count(2 * limits.MAX_SAMPLES, len(lines), "lines", name)
    records = split_records(lines, detect_separator(lines))
    rows = [[field.strip() for field in fields] for _, fields in records]
    annotations = [row for row in rows if ANNOTATION_LABEL.fullmatch(row[0])]
    id_rows = [row for row in annotations if row[0].lower().startswith("olink")]
    if not id_rows:
        raise InputError(f"{name} has an unclosed quote in its header rows; close or remove it")
    samples = [row for row in rows[rows.index(id_rows[0]) + 1 :] if row not in annotations]
    samples = [row for row in samples if row[0] and not SUMMARY_LABEL.fullmatch(row[0])]
    indices = [
        index
        for index, (assay, olink_id) in enumerate(zip(annotations[0], id_rows[0], strict=False))
        if olink_id.upper().startswith("OID") and not CONTROL_ASSAY.fullmatch(assay)
    ]
    rows = [*annotations, *samples]
    if short_row := next((row for row in rows if len(row) <= max(indices, default=0)), None):
        raise InputError(f'{name} has too few fields in row "{short_row[0]}"; it may be truncated')
    columns = [pa.array([row[index] for index in indices], pa.string()) for row in rows]
    data_type = DATA_TYPE.search(data, 0, MAX_HEADER_BYTES)
    table = pa.table(columns, names=[row[0] for row in rows])
    return attach_measure(table, data_type[1].decode() if data_type else "")
