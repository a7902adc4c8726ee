"""Read GEO's SOFT files: a DataSet, a series family, or a platform and its annotation.

A file is a sequence of entities. Each starts with a `^TYPE = accession` line, has `!label = value`
attribute lines, and may have a table between `!type_table_begin` and `!type_table_end`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.errors import InputError, format_names
from clusterproof.inputs.expansion.tables import validate_table_size
from clusterproof.inputs.formats.delimited import read_delimited
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.formats.text_tables.series_matrix import build_sample_sheet
from clusterproof.inputs.tabular.column_names import GENE_COLUMN
from clusterproof.inputs.tabular.table import Table

ENTITY_TYPES = rb"(database|dataset|subset|series|sample|platform|annotation)\b"
# A spreadsheet may have quoted a line, or padded it with separators.
SOFT_START = re.compile(rb'(?:[^\r\n]*+[\r\n]++){0,5}?"?\^' + ENTITY_TYPES, re.IGNORECASE)
ENTITY_LINE = re.compile(rb"\^(?<![^\r\n\"]\^)" + ENTITY_TYPES + rb" *=? *([\w.-]*)", re.IGNORECASE)
ATTRIBUTE_LINE = re.compile(r'[\r\n]"?!(\w+) *= *([^\r\n]*)')
TABLE_BEGIN = re.compile(rb"![a-z]+_table_begin[^\r\n]*[\r\n]+", re.IGNORECASE)
TABLE_END = re.compile(rb"![a-z]+_table_end", re.IGNORECASE)
# Affymetrix's gene_assignment is `accession // symbol // title // …`, repeated after `///`.
ASSIGNED_SYMBOL = r"^[^/]*// *(?P<symbol>[^/ ]+)"


@dataclass(frozen=True)
class Entity:
    type: str
    accession: str
    attributes: list[tuple[str, str]]
    table: memoryview | None
    line_offset: int
    """The number of lines of the file that precede `table`."""

    def get_attribute(self, label: str) -> str:
        """Return the first value of the attribute `label`, given in lowercase, or ""."""
        return next((value for key, value in self.attributes if key.lower() == label), "")

    def read_table(self, name: str, options: ReadOptions) -> pa.Table:
        return read_delimited(
            bytes(self.table or b""), name, options, "\t;,", True, self.line_offset
        )


def read_soft(data: bytes, name: str, options: ReadOptions) -> pa.Table:
    """Read the values, the sample annotations or the probe annotations, as `options` selects."""
    entities = list(_iter_entities(data, name))
    samples, subsets = ([e for e in entities if e.type == type] for type in ("sample", "subset"))
    limits.validate_count(limits.MAX_SAMPLES, len(samples), "samples", name)
    platforms = [e for e in entities if e.type in ("platform", "annotation") and e.table]
    dataset = next((e for e in entities if e.type == "dataset" and e.table), None)
    if options.role == "annotations" and not options.is_id_map:
        if samples:
            return build_sample_sheet(
                [s.accession for s in samples], [s.attributes for s in samples]
            )
        if subsets:
            return _build_subset_sheet(subsets)
    if len(platforms) > 1:
        raise InputError(
            f"{name} has several platforms ({format_names(p.accession for p in platforms)}); pass "
            "the series matrix of one as matrix, and its platform's annotation as id_map"
        )
    if options.role == "annotations" and (source := next(iter(platforms), dataset)):
        return _read_probe_annotations(source, name)
    if dataset:
        table = dataset.read_table(name, options)
        # The "full" file has further annotations, such as GI, which would be mistaken for samples.
        names = set(_build_subset_sheet(subsets)["sample"].to_pylist())
        is_kept = [
            not names or n in names or n.startswith("GSM") or _is_id(n) for n in table.column_names
        ]
        return table.select([i for i, is_selected in enumerate(is_kept) if is_selected or i < 2])
    if options.role != "annotations" and any(sample.table for sample in samples):
        return _join_samples([s for s in samples if s.table], platforms, name, options)
    raise InputError(
        f"{name} has no table of values. Pass a platform's file as id_map; for sequencing data, "
        "pass the series' supplementary count file as matrix, and the series' file as samples"
    )


def _iter_entities(data: bytes, name: str) -> Iterator[Entity]:
    starts = list(ENTITY_LINE.finditer(data))
    line_count = data.count(b"\n", 0, starts[0].start())
    for start, stop in zip(starts, [*(m.start() for m in starts[1:]), len(data)], strict=True):
        begin, table = TABLE_BEGIN.search(data, start.end(), stop), None
        if begin:
            if not (end := TABLE_END.search(data, begin.end(), stop)):
                raise InputError(f"{name} has a table with no end line; the file may be truncated")
            table = memoryview(data)[
                begin.end() : end.start() - (data[end.start() - 1] == ord('"'))
            ]
        preamble = data[start.start() : begin.end() if begin else stop].decode()
        attributes = [(k, v.rstrip('"\t\r ,;')) for k, v in ATTRIBUTE_LINE.findall(preamble)]
        offset = line_count + preamble.count("\n")
        yield Entity(start[1].decode().lower(), start[2].decode(), attributes, table, offset)
        line_count += data.count(b"\n", start.start(), stop)


def _build_subset_sheet(subsets: list[Entity]) -> pa.Table:
    """Build a DataSet's sample sheet, with a column per subset type, such as `disease state`."""
    columns: dict[str, dict[str, str]] = {}
    for subset in subsets:
        samples = map(str.strip, re.split("[,;\t]", subset.get_attribute("subset_sample_id")))
        column = columns.setdefault(subset.get_attribute("subset_type"), {})
        column |= dict.fromkeys(samples, subset.get_attribute("subset_description"))
    names = list(dict.fromkeys(sample for column in columns.values() for sample in column))
    cells = [names, *([column.get(name, "") for name in names] for column in columns.values())]
    return pa.table([pa.array(c, pa.string()) for c in cells], names=["sample", *columns])


def _is_id(column_name: str) -> bool:
    pattern = "identifier|orf|ilmn_gene|gb_acc|refseq.*|genbank accession"
    return bool(GENE_COLUMN.fullmatch(column_name) or re.fullmatch(pattern, column_name.lower()))


def _read_probe_annotations(entity: Entity, name: str) -> pa.Table:
    """Read the probe IDs and the gene ID columns. Coordinates would match Entrez IDs."""
    table = entity.read_table(name, ReadOptions("annotations"))
    if "gene_assignment" in table.column_names:
        symbols = pc.struct_field(pc.extract_regex(table["gene_assignment"], ASSIGNED_SYMBOL), 0)
        table = table.append_column("symbol", symbols)
    indices = [index for index, column in enumerate(table.column_names) if index and _is_id(column)]
    return table.select([0, *indices]) if indices else table


def _join_samples(
    samples: list[Entity], platforms: list[Entity], name: str, options: ReadOptions
) -> pa.Table:
    """Join each sample's column VALUE by probe ID, and add the platform's gene IDs."""
    tables = []
    for sample in samples:
        parsed = sample.read_table(name, replace(options, header_line=None))
        table = Table.from_arrow(f"{sample.accession} in {name}", "soft", parsed)
        index = table.find_column(options.value_column or "VALUE", "value_column")
        tables.append((table.read_strings(0), table.columns[index]))
    probes = pa.chunked_array([ids for ids, _ in tables]).unique()
    validate_table_size(len(probes) * len(samples), 0, name)
    names, columns = ["ID_REF"], [probes]
    for platform in platforms:
        annotations = _read_probe_annotations(platform, name)
        names += annotations.column_names[1:]
        columns += annotations.take(pc.index_in(probes, annotations[0].combine_chunks())).columns[
            1:
        ]
    columns += [values.take(pc.index_in(probes, ids)) for ids, values in tables]
    return pa.table(columns, names=[*names, *(sample.accession for sample in samples)])
