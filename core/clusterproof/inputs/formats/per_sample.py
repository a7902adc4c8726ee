"""Join per-sample count files, as HTSeq, STAR, Salmon and similar tools write, into one table."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.errors import InputError, format_names
from clusterproof.inputs.candidates import select_best_candidate
from clusterproof.inputs.count_files import find_count_files
from clusterproof.inputs.formats.delimited import read_delimited
from clusterproof.inputs.formats.read_options import Metadata, ReadOptions
from clusterproof.inputs.formats.text import read_utf8_bytes
from clusterproof.inputs.sources import File
from clusterproof.inputs.tabular.column_names import (
    ABUNDANCE_COLUMN,
    COUNT_COLUMN,
    EFFECTIVE_LENGTH_COLUMN,
    GENE_COLUMN,
    LENGTH_COLUMN,
    REPLICATE_COLUMN,
    SAMPLE_COLUMN,
    format_column_number,
    is_sample_candidate,
    split_words,
)
from clusterproof.inputs.tabular.numeric_columns import is_numeric_column, read_numbers
from clusterproof.inputs.tabular.table import Table, attach_effective_lengths

STAR_COLUMNS = ["unstranded", "stranded_first", "stranded_second"]
GENERIC_FILE_NAMES = ["quant.sf", "quant.genes.sf", "abundance.tsv", "ReadsPerGene.out.tab"]
ALIGNMENT_SUFFIXES = (".bam", ".sam", ".cram")
NUMERIC_FIELD = re.compile(rb"[\t, ;]\"?\d[\d.eE+-]*\"?[\s,;]")
# A library is stranded if one strand has more than this fraction of both strands' reads.
MIN_STRANDED_FRACTION = 0.8


@dataclass(frozen=True)
class SampleCounts:
    genes: pa.Array
    columns: dict[str, pa.Array]
    """The value columns by name: a single column, or the three `STAR_COLUMNS`."""
    effective_lengths: pa.Array | None


def read_per_sample(
    archive: zipfile.ZipFile, name: str, options: ReadOptions
) -> tuple[pa.Table, Metadata]:
    """Join the count files of `archive` by gene ID into a genes × samples table, with metadata."""
    paths = find_count_files(archive.namelist())
    limits.validate_count(limits.MAX_SAMPLES, len(paths), "files", name)
    by_size = sorted(paths, key=lambda path: archive.getinfo(path).file_size)
    # The first file is the reference for the others. One of median size is most likely a sample's.
    ordered = by_size[len(paths) // 2 :] + by_size[: len(paths) // 2]
    files = ((path, File(f"{path} in {name}", archive.read(path))) for path in ordered)
    table, metadata, joined = _join_files(files, name, archive.namelist(), options)
    return table, metadata | {"files_without_counts": [p for p in paths if p not in joined]}


def is_single_sample_file(data: bytes, name: str, options: ReadOptions) -> bool:
    """Detect a quantification tool's output for one sample, by its header or its lack of one."""
    head = data[: data.rfind(b"\n", 0, 2**13) + 1] if len(data) > 2**13 else data
    try:
        table = read_delimited(head, name, ReadOptions("matrix"), has_header=None)
    except InputError:  # The caller then reads it as a table, which reports the error.
        return False
    header = table.column_names
    if any(SAMPLE_COLUMN.fullmatch(name) or REPLICATE_COLUMN.fullmatch(name) for name in header):
        return False
    if options.value_column:
        return True
    if not any(header):
        return all(map(pa.types.is_string, table.schema.types[:-1])) or _is_star_output(table)
    return any(map(COUNT_COLUMN.fullmatch, header[1:])) or set(STAR_COLUMNS) <= set(header)


def read_single_sample(file: File, options: ReadOptions) -> tuple[pa.Table, Metadata]:
    """Read one sample's count file as a genes × 1 table, with metadata."""
    return _join_files([(file.name, file)], file.name, [file.name], options)[:2]


def _join_files(
    files: Iterable[tuple[str, File]], name: str, all_paths: list[str], options: ReadOptions
) -> tuple[pa.Table, Metadata, set[str]]:
    """Return the genes × samples table, its metadata, and the paths that contained counts."""
    samples: dict[str, SampleCounts] = {}
    lengths, reference = [], None
    for path, table in _iter_tables(files, name):
        reference = reference or table
        genes, reference_genes = table.read_strings(0), reference.read_strings(0)
        is_aligned = genes.equals(reference_genes)
        if not is_aligned and not pc.is_in(genes, reference_genes).true_count:
            continue
        named_genes = genes.filter(pc.not_equal(genes, ""))
        if (table is reference or not is_aligned) and len(named_genes) > len(named_genes.unique()):
            raise InputError(f"{table.name} has duplicate gene IDs; list each gene once per file")
        indices = _find_value_columns(table, options.value_column)
        columns = {key: table.columns[index].combine_chunks() for key, index in indices.items()}
        genes = reference_genes if is_aligned else genes
        samples[path] = SampleCounts(genes, columns, _read_effective_lengths(table, genes))
        for index in _find_columns(table, LENGTH_COLUMN)[:1]:
            column = pa.array(read_numbers(table, [index], genes)[0], pa.float32())
            column = column if is_aligned else column.take(pc.index_in(reference_genes, genes))
            lengths.append(column.to_numpy(zero_copy_only=False))
    if reference is None or len(samples) < (1 if options.allow_single_sample else 2):
        raise InputError(
            f"{name} must contain one count file per sample, but has {format_names(all_paths)}; "
            "pass a single table uncompressed or gzipped, not in a directory or zip archive"
        )
    samples = dict(sorted(samples.items()))
    value_names = list(next(iter(samples.values())).columns)
    expected_names = _normalize_names(value_names)
    if any(_normalize_names(counts.columns) != expected_names for counts in samples.values()):
        raise InputError(
            f"the files in {name} have different value columns: {format_names(samples)}; "
            "quantify all samples with the same tool"
        )

    genes = pa.chunked_array([counts.genes for counts in samples.values()]).unique()
    id_indices = _find_columns(reference, GENE_COLUMN) or _find_attribute_columns(reference)
    annotations = {reference.header[index]: reference.read_strings(index) for index in id_indices}
    # Average the lengths: in Salmon and RSEM they depend on each sample's isoform proportions.
    annotations |= {"length": pa.array(np.mean(lengths, axis=0, dtype=float))} if lengths else {}
    rows = pc.index_in(genes, reference.read_strings(0))
    value_name, values = _select_value_column(list(samples.values())), []
    for counts in samples.values():
        # A sample's classification must not depend on the other samples' strandedness.
        key = _select_value_column([counts]) if options.allow_single_sample else value_name
        index = value_names.index(key) if key in STAR_COLUMNS else 0
        values.append(list(counts.columns.values())[index].take(pc.index_in(genes, counts.genes)))
    sample_names = _derive_sample_names([*samples], name)
    table = pa.table(
        [genes, *(column.take(rows) for column in annotations.values()), *values],
        names=[reference.get_column_name(0), *annotations, *sample_names],
    )
    effective_lengths = {
        sample: counts.effective_lengths.take(pc.index_in(genes, counts.genes))
        for sample, counts in zip(sample_names, samples.values(), strict=True)
        if counts.effective_lengths is not None and COUNT_COLUMN.fullmatch(value_name)
    }
    table = attach_effective_lengths(table, effective_lengths)
    return table, {"format": "a file per sample", "counts_from": value_name}, set(samples)


def _read_effective_lengths(table: Table, genes: pa.Array) -> pa.Array | None:
    indices = [
        i for i in _find_columns(table, EFFECTIVE_LENGTH_COLUMN) if is_numeric_column(table, i)
    ]
    return pa.array(read_numbers(table, indices[:1], genes)[0], pa.float32()) if indices else None


def _derive_sample_names(paths: list[str], input_name: str) -> list[str]:
    """Name each sample by its path, or by its directory if all files have one name (Salmon)."""
    if len({PurePosixPath(path).name for path in paths}) == 1 and all("/" in p for p in paths):
        paths = [str(PurePosixPath(path).parent) for path in paths]
    return [input_name] if len(paths) == 1 and paths[0] in GENERIC_FILE_NAMES else paths


def _normalize_names(names: Iterable[str]) -> list[str]:
    return ["".join(split_words(name)).casefold() for name in names]


def _is_star_output(table: pa.Table) -> bool:
    return bool(table.num_columns == 4 and table[0][0].as_py() == "N_unmapped")


def _iter_tables(files: Iterable[tuple[str, File]], name: str) -> Iterator[tuple[str, Table]]:
    """Yield the path and the table of each file that has a numeric field."""
    total_bytes = 0
    has_header: bool | None = None
    id_column = None
    for path, file in files:
        data = read_utf8_bytes(file)
        limits.validate_unpacked_size(total_bytes := total_bytes + len(data), name)
        if not NUMERIC_FIELD.search(data[: 2**16]):
            continue
        parsed = read_delimited(data, file.name, ReadOptions("matrix"), has_header=has_header)
        if not any(parsed.column_names):
            has_header = False if id_column is None else has_header
            names = list(map(format_column_number, range(parsed.num_columns)))
            names = [names[0], *STAR_COLUMNS] if _is_star_output(parsed) else names
            parsed = parsed.rename_columns(names)
        table = _move_ids_first(Table.from_arrow(file.name, "delimited", parsed), id_column)
        id_column = table.header[0] if id_column is None else id_column
        yield path, table


def _move_ids_first(table: Table, id_column: str | None) -> Table:
    """Move the gene IDs to column 0: the reference file's `id_column`, or else a text column."""
    header, order = table.header, list(table.column_indices)
    is_first = GENE_COLUMN.fullmatch(header[0]) or header[0] == format_column_number(0)
    text_indices = [index for index in order if not is_numeric_column(table, index)]
    gene_indices = [index for index in text_indices if GENE_COLUMN.fullmatch(header[index])]
    if id_column and id_column in header:
        id_index = header.index(id_column)
    else:
        id_index = 0 if is_first or 0 in text_indices else [*gene_indices, *text_indices, 0][0]
    order.insert(0, order.pop(id_index))
    columns = [table.columns[index] for index in order]
    return replace(table, header=[header[index] for index in order], columns=columns)


def _find_columns(table: Table, pattern: re.Pattern[str]) -> list[int]:
    """Return the indices of the columns, after the first, whose names match `pattern`."""
    return [index for index in table.match_columns(pattern) if index]


def _find_attribute_columns(table: Table) -> list[int]:
    """Return the indices of the unnamed text columns that `htseq-count --additional-attr` adds."""
    indices = [i for i in table.column_indices[1:-1] if table.header[i] == format_column_number(i)]
    return [index for index in indices if not is_numeric_column(table, index)]


def _find_value_columns(table: Table, value_column: str | None) -> dict[str, int]:
    """Return the index of each value column by name: one column, or the three `STAR_COLUMNS`."""
    if value_column:
        index = table.find_column(value_column, "value_column")
        return {table.header[index]: index}
    if set(STAR_COLUMNS) <= set(table.header):
        return {name: table.header.index(name) for name in STAR_COLUMNS}
    # featureCounts names the count column after the alignment file.
    scores = {
        i: 4 if COUNT_COLUMN.fullmatch(name) or name.lower().endswith(ALIGNMENT_SUFFIXES) else 1
        for i, name in enumerate(table.header)
        if i and is_sample_candidate(name) and is_numeric_column(table, i)
    }
    # If no column is numeric, take the last: `read_numbers` later reports its invalid cell.
    scores = scores or {len(table.header) - 1: 1}
    decision = f"the count column of {table.name}"
    index = select_best_candidate(scores, decision, "value_column", table.get_column_name)
    # A nonstandard column name is the sample's name, which differs between files.
    name = table.header[index]
    is_standard = COUNT_COLUMN.fullmatch(name) or ABUNDANCE_COLUMN.fullmatch(name)
    return {name if is_standard else "count": index}


def _select_value_column(samples: list[SampleCounts]) -> str:
    """Return the only value column's name, or the STAR column for the libraries' strandedness."""
    if len(samples[0].columns) == 1:
        return next(iter(samples[0].columns))
    try:
        totals = np.array([_count_reads_by_strand(counts) for counts in samples])
    except pa.ArrowNotImplementedError:  # A non-numeric cell, which `read_numbers` reports later.
        return STAR_COLUMNS[0]
    is_stranded = (totals > MIN_STRANDED_FRACTION * totals.sum(axis=1, keepdims=True)).all(axis=0)
    return STAR_COLUMNS[1 + is_stranded.argmax()] if is_stranded.any() else STAR_COLUMNS[0]


def _count_reads_by_strand(counts: SampleCounts) -> list[float]:
    is_gene = pc.invert(pc.starts_with(counts.genes, "N_"))
    return [pc.sum(counts.columns[name].filter(is_gene)).as_py() or 0 for name in STAR_COLUMNS[1:]]
