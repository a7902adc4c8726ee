"""Read a table from text or from a worksheet, dispatching on its first lines."""

import pyarrow as pa

from clusterproof.inputs.formats import per_sample
from clusterproof.inputs.formats.delimited import read_delimited
from clusterproof.inputs.formats.read_options import Metadata, ReadOptions
from clusterproof.inputs.formats.text_tables.gsea import CLS_START, GCT_START, read_cls, read_gct
from clusterproof.inputs.formats.text_tables.olink import is_olink_export, read_olink
from clusterproof.inputs.formats.text_tables.series_matrix import SERIES_START, read_series_matrix
from clusterproof.inputs.formats.text_tables.soft import SOFT_START, read_soft
from clusterproof.inputs.sources import File


def read_text_table(
    data: bytes, name: str, options: ReadOptions, is_worksheet: bool = False
) -> tuple[pa.Table, Metadata]:
    """Read a table and its metadata from UTF-8 text.

    Args:
        name: The file name, for error messages.
        is_worksheet: Whether `data` is a worksheet that was converted to TSV.
    """
    if match := GCT_START.match(data):
        return read_gct(data, match, name, options), {"format": "gct"}
    if SOFT_START.match(data):
        return read_soft(data, name, options), {"format": "soft"}
    if match := SERIES_START.match(data):
        return read_series_matrix(data, match, name, options), {"format": "series matrix"}
    if match := CLS_START.match(data):
        return read_cls(data, match, name), {"format": "cls"}
    if options.role == "matrix" and is_olink_export(data):
        return read_olink(data, name), {"format": "olink"}
    if is_worksheet:
        return read_delimited(data, name, options, "\t"), {"format": "delimited"}
    if options.allow_single_sample and per_sample.is_single_sample_file(data, name, options):
        return per_sample.read_single_sample(File(name, data), options)
    return read_delimited(data, name, options), {"format": "delimited"}
