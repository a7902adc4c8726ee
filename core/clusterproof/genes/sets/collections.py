"""Load a gene set collection from a file, a mapping, the request, the service or built-in data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clusterproof import limits
from clusterproof.errors import InputError
from clusterproof.genes.builtin import get_builtin_path, read_provenance
from clusterproof.genes.request import SetLayoutOptions
from clusterproof.genes.sets import parsers
from clusterproof.genes.sets.format_detection import (
    detect_format,
    has_gmt_descriptions,
    has_gmx_descriptions,
    parse_rows,
)
from clusterproof.genes.sets.gene_lists import parse_gene_list, parse_gene_to_go
from clusterproof.genes.sets.memberships import Memberships
from clusterproof.genes.sets.parsers import ParsedSets
from clusterproof.genes.sets.table_parser import parse_set_table
from clusterproof.inputs.formats.archives import ZIP_MAGIC
from clusterproof.inputs.formats.parquet import PARQUET_MAGIC
from clusterproof.inputs.formats.rds import RDS_MAGIC
from clusterproof.inputs.formats.read_options import ReadOptions
from clusterproof.inputs.formats.records import detect_separator
from clusterproof.inputs.formats.text import decompress_file, read_text
from clusterproof.inputs.formats.workbook import is_workbook, read_worksheet_as_tsv
from clusterproof.inputs.saved_sources import SavedCollection
from clusterproof.inputs.sources import (
    BUILTIN_NAMES,
    Attachments,
    BuiltinSource,
    File,
    GeneSetSource,
    InlineSets,
    compute_sha256,
)
from clusterproof.inputs.table_loader import read_table_file
from clusterproof.inputs.tabular.table import Table
from clusterproof.jobs.diagnostics import Diagnostics

REQUEST_FIELD = "gene_sets"


@dataclass(frozen=True)
class Collection:
    """The gene sets of one source, before they are matched to a matrix."""

    name: str
    sha256: str
    set_names: list[str]
    descriptions: list[str]
    ids: pa.Array
    """The distinct gene IDs, which `memberships` indexes."""
    memberships: Memberships
    is_builtin: bool = False


def load_collections(
    sources: Sequence[GeneSetSource],
    layout: SetLayoutOptions,
    attachments: Attachments,
    diagnostics: Diagnostics,
) -> list[Collection]:
    """Load the option `gene_sets`, and record each source's checksum in `diagnostics`.

    Raises:
        InputError: A source is invalid, or the sets together exceed `limits.MAX_GENE_SETS`.
    """
    collections = [_load_collection(each, layout, attachments, diagnostics) for each in sources]
    limits.validate_count(limits.MAX_GENE_SETS, count_sets(collections), "gene sets", "the job")
    return collections


def count_sets(collections: list[Collection]) -> int:
    """Return the total number of sets in `collections`."""
    return sum(len(collection.set_names) for collection in collections)


def _load_collection(
    source: GeneSetSource,
    layout: SetLayoutOptions,
    attachments: Attachments,
    diagnostics: Diagnostics,
) -> Collection:
    provenance: Mapping[str, str | int | None] = {}
    if isinstance(source, BuiltinSource):
        collection, provenance = _load_builtin(source.builtin), read_provenance(source.builtin)
    elif isinstance(source, SavedCollection):
        collection, provenance = _load_saved(source, attachments), {"version": source.version}
    else:
        content = source.sets if isinstance(source, InlineSets) else attachments[source.file]
        if isinstance(content, File):
            collection = parse_collection_file(content, layout)
        else:
            collection = _load_mapping(content)
    entry = {"field": REQUEST_FIELD, "name": collection.name, "sha256": collection.sha256}
    diagnostics.sources.append({**entry, **provenance})
    return collection


def parse_collection_file(file: File, layout: SetLayoutOptions) -> Collection:
    """Parse a file of gene sets in any supported format, or raise InputError."""
    sets = _parse_file(decompress_file(file), layout)
    return _build_collection(file.name, file.compute_checksum(), sets)


def serialize_collection(collection: Collection) -> bytes:
    """Return `collection` as a Parquet file with the columns of the built-in collections."""
    memberships, buffer = collection.memberships, pa.BufferOutputStream()
    genes = pa.ListArray.from_arrays(memberships.offsets, collection.ids.take(memberships.genes))
    columns = {"name": collection.set_names, "description": collection.descriptions, "genes": genes}
    pq.write_table(pa.table(columns), buffer, compression="zstd")
    return bytes(buffer.getvalue())


def _deserialize_collection(name: str, sha256: str, data: bytes) -> Collection:
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    set_names, descriptions, genes = (column.combine_chunks() for column in table.columns)
    sets = ParsedSets(set_names.to_pylist(), descriptions.to_pylist(), genes)
    return _build_collection(name, sha256, sets)


@cache
def _load_builtin(name: str) -> Collection:
    data = get_builtin_path(name).read_bytes()
    return replace(_deserialize_collection(name, compute_sha256([data]), data), is_builtin=True)


def _load_saved(source: SavedCollection, attachments: Attachments) -> Collection:
    if not isinstance(file := attachments.get(source.attachment_key), File):
        raise InputError(
            f'{REQUEST_FIELD}: "{source.label}" is neither a file nor a built-in collection '
            f"({', '.join(BUILTIN_NAMES)}); the name of a saved collection requires --server"
        )
    return _deserialize_collection(source.label, file.compute_checksum(), file.read())


def _load_mapping(mapping: object) -> Collection:
    sets = parsers.parse_mapping(mapping, REQUEST_FIELD)
    buffers = [memoryview(buffer) for buffer in sets.genes.buffers() if buffer is not None]
    sha256 = compute_sha256(["\n".join(sets.names).encode(), *buffers])
    return _build_collection(REQUEST_FIELD, sha256, sets)


def _parse_file(file: File, layout: SetLayoutOptions) -> ParsedSets:
    options = ReadOptions("annotations", layout.set_column)
    if is_workbook(file):
        file = File(file.name, read_worksheet_as_tsv(file, options)[0])
    if not file.starts_with(ZIP_MAGIC, PARQUET_MAGIC, *RDS_MAGIC):
        if (text := read_text(file)).lstrip()[:1] == "{" or file.name.lower().endswith(".json"):
            return parsers.parse_json(text, file.name)
        has_layout = layout.set_format or layout.set_column or layout.member_column
        is_inferred = not has_layout and ".gmt" not in file.name.lower()
        for parse in (parse_gene_list, parse_gene_to_go) if is_inferred else ():
            if sets := parse(text, file.name):
                return sets
        set_format = layout.set_format or detect_format(text, file.name)
        if set_format == "gmx":
            rows = parse_rows(text)
            return parsers.parse_gmx(rows, has_gmx_descriptions(rows), file.name)
        if set_format == "gmt":
            # A .gmt file must use tabs. Other files may be spreadsheet exports, which use commas.
            if detect_separator(text, is_ragged=True) != "\t" and ".gmt" not in file.name.lower():
                text = "\n".join(map("\t".join, parse_rows(text)))
            has_descriptions = bool(layout.set_format) or has_gmt_descriptions(text)
            return parsers.parse_gmt(text, file.name, has_descriptions)
    table = Table.from_arrow(file.name, "table", read_table_file(file, options)[0])
    return parse_set_table(table, layout)


def _build_collection(name: str, sha256: str, sets: ParsedSets) -> Collection:
    """Dictionary-encode the members of `sets`, trimming whitespace and dropping empty IDs."""
    encoded = sets.genes.values.dictionary_encode(null_encoding="encode")
    trimmed_ids = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()))
    ids = pc.unique(trimmed_ids.filter(pc.not_equal(trimmed_ids, "")))
    if len(ids) == 0:
        raise InputError(
            f"{name} has no set with any genes; in a GMT file, the genes follow the set's name "
            "and description"
        )
    offsets = sets.genes.offsets.to_numpy().astype(np.int64)
    memberships = Memberships(offsets, encoded.indices.to_numpy().astype(np.int64))
    if len(ids) < len(trimmed_ids):
        new_indices = pc.index_in(trimmed_ids, ids).fill_null(-1).to_numpy().astype(np.int64)
        memberships = memberships.reindex_genes(new_indices)
    return Collection(name, sha256, sets.names, sets.descriptions, ids, memberships)
