"""Read the GSEA formats: GCT 1.2 and 1.3 for the matrix, and CLS for the class labels."""

import re
from itertools import islice

import pyarrow as pa

from clusterproof.errors import InputError, format_names
from clusterproof.inputs.formats.delimited import read_delimited
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.tabular.column_names import is_sample_candidate

GCT_START = re.compile(rb"#1\.[23]\s*[\r\n]\s*(\d+)[ \t]+(\d+)(?:[ \t]+(\d+)[ \t]+(\d+))?\s*[\r\n]")
CLS_START = re.compile(rb"\s*(\d+)[ \t]+\d+[ \t]+1\s*[\r\n]#")
LINE = re.compile(rb"[^\r\n]*[\r\n]*")


def read_gct(data: bytes, preamble: re.Match[bytes], name: str, options: ReadOptions) -> pa.Table:
    """Read the matrix or the sample annotations of a GCT file, given its `GCT_START` match."""
    gene_count, sample_count = int(preamble[1]), int(preamble[2])
    # Version 1.2 has one gene annotation column, Description, and no sample annotation rows.
    first_sample, annotation_count = 1 + int(preamble[3] or 1), int(preamble[4] or 0)
    lines = LINE.finditer(data, preamble.end())
    header, *annotations = islice(lines, min(annotation_count, len(data)) + 1)
    if options.role == "annotations":
        if not annotations:
            raise InputError(f"{name} has no sample annotations; pass a sample sheet or a CLS file")
        rows = [line[0].decode().rstrip("\r\n").split("\t") for line in [header, *annotations]]
        columns = [(row[first_sample:] + [""] * sample_count)[:sample_count] for row in rows]
        return pa.table(columns, names=["sample", *(row[0] for row in rows[1:])])

    body = header[0] + data[(annotations or [header])[-1].end() :]
    table = read_delimited(body, name, options, "\t", line_offset=2 + annotation_count)
    column_count = sum(map(bool, table.column_names[first_sample:]))
    if (table.num_rows, column_count) != (gene_count, sample_count):
        raise InputError(
            f"{name} declares {gene_count:,} genes and {sample_count:,} samples, but it has "
            f"{table.num_rows:,} and {column_count:,}; the file may be truncated"
        )
    # Drop the numeric gene annotations, which would be mistaken for samples.
    indices = [
        index
        for index, field in enumerate(table.schema)
        if index >= first_sample or field.type == pa.string() or not is_sample_candidate(field.name)
    ]
    return table.select(indices)


def read_cls(data: bytes, preamble: re.Match[bytes], name: str) -> pa.Table:
    """Read a CLS file as one column, `class`, in the order of the matrix's samples."""
    names_line, *code_lines = data[preamble.end() :].decode().splitlines() or [""]
    names, codes = names_line.split(), " ".join(code_lines).split()
    if len(codes) != (sample_count := int(preamble[1])):
        raise InputError(f"{name} declares {sample_count} samples, but lists {len(codes)} labels")
    # Match case-insensitively, unless two class names differ only in case.
    spellings = {label.casefold(): label for label in names}
    if len(spellings) == len(names):
        codes = [spellings.get(code.casefold(), code) for code in codes]
    levels = list(dict.fromkeys(codes))
    if set(levels) <= set(names):
        return pa.table({"class": pa.array(codes, pa.string())})
    # GSEA assigns names to codes in order of first appearance, and GenePattern in numeric order.
    is_unsorted = all(map(str.isdecimal, levels)) and levels != sorted(levels, key=int)
    if len(levels) != len(names) or is_unsorted or _has_order_conflict(levels, names):
        raise InputError(
            f"{name} has an ambiguous mapping from the codes {format_names(levels)} to the classes "
            f"{format_names(names)}; replace the codes on its last line with class names"
        )
    return pa.table({"class": [names[levels.index(code)] for code in codes]})


def _has_order_conflict(codes: list[str], names: list[str]) -> bool:
    """Detect a code that is another class's name or initial, such as T paired with `control`."""
    initials = {name[0].casefold() for name in names}
    return any(
        code in set(names) - {name} or code[0].casefold() in initials - {name[0].casefold()}
        for code, name in zip(codes, names, strict=True)
        if not code.isdecimal()
    )
