"""Parse gene sets from GMT (a set per line), GMX (a set per column), JSON or a mapping.

In each parser, `name` identifies the source in error messages.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof import limits
from clusterproof.errors import InputError, truncate_text
from clusterproof.inputs.expansion.tables import validate_table_size
from clusterproof.inputs.formats.text import iter_text_lines
from clusterproof.inputs.tabular.conversion import format_cell

QUOTED_FIELD = re.compile(r'(?<![^\t])"([^\t]*)"(?![^\t\n])')
# Enrichr appends a weight to each member, as in "GENE,1.0".
WEIGHT_SUFFIX = re.compile(r",[-+]?\d[\d.eE+-]*(?=\s|$)")
# Keys of a set's members in JSON. MSigDB uses the first.
MEMBER_KEYS = ["geneSymbols", "genes"]
STRING_LIST = pa.list_(pa.string())


@dataclass(frozen=True)
class ParsedSets:
    """Parallel sequences with one element per set. Gene IDs may be untrimmed or empty."""

    names: list[str]
    descriptions: list[str]
    genes: pa.ListArray


def parse_gmt(text: str, name: str, has_descriptions: bool) -> ParsedSets:
    """Parse tab-separated lines: the set name, a description if `has_descriptions`, the genes."""
    names, descriptions, members = [], [], []
    for number, line in enumerate(iter_text_lines(text), 1):
        if line.isspace() or (line.startswith("#") and "\t" not in line):
            continue
        if '"' in line:  # Spreadsheet exports quote the fields that contain a comma.
            line = QUOTED_FIELD.sub(lambda field: field[1].replace('""', '"'), line)
        fields = line.split("\t", 2)
        if len(fields) < 2 or not fields[0].strip():
            raise InputError(
                f'{name}, line {number}, is not GMT: "{truncate_text(line.strip())}". Each line '
                "must have a set name, a description and the genes, separated by tabs"
            )
        if not has_descriptions:
            fields = [fields[0], "", "\t".join(fields[1:])]
        names.append(fields[0].strip())
        descriptions.append(fields[1].strip())
        members.append(WEIGHT_SUFFIX.sub("", "".join(fields[2:])))
        limits.validate_count(limits.MAX_GENE_SETS, len(members), "or more gene sets", name)
    genes = pc.split_pattern(pa.array(members, pa.large_string()), "\t")
    return ParsedSets(names, descriptions, genes)


def parse_gmx(rows: list[list[str]], has_descriptions: bool, name: str) -> ParsedSets:
    """Parse columns of cells: the set name, a description if `has_descriptions`, the genes."""
    # Short rows are padded, so the cell count can be quadratic in the file size.
    validate_table_size(len(rows) * max(map(len, rows), default=0), 0, name, "gene_sets")
    columns = [list(cells) for cells in zip_longest(*rows, fillvalue="") if any(cells)]
    limits.validate_count(limits.MAX_GENE_SETS, len(columns), "gene sets", name)
    if unnamed_columns := [cells for cells in columns if not cells[0]]:
        excerpt = truncate_text(next(filter(None, unnamed_columns[0])))
        raise InputError(f'{name} has no set name in the first row of the column with "{excerpt}"')
    descriptions = ["".join(cells[1:2]) if has_descriptions else "" for cells in columns]
    members = [[g for g in cells[1 + has_descriptions :] if g != "NA"] for cells in columns]
    return ParsedSets([cells[0] for cells in columns], descriptions, pa.array(members, STRING_LIST))


def parse_json(text: str, name: str) -> ParsedSets:
    """Parse a JSON object that `parse_mapping` accepts, optionally nested under the key "sets"."""
    try:
        sets = json.loads(text)
        json.dumps(sets, ensure_ascii=False).encode()  # Rejects escaped lone surrogates.
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from None
    if isinstance(sets, dict) and list(sets) == ["sets"] and isinstance(sets["sets"], dict):
        sets = sets["sets"]
    return parse_mapping(sets, name)


def parse_mapping(sets: object, name: str) -> ParsedSets:
    """Parse a mapping from each set name to its genes, or to a record with one of `MEMBER_KEYS`."""
    if not isinstance(sets, Mapping):
        raise InputError(f"{name} must map each set name to a list of genes")
    members, descriptions = [], []
    for set_name, entry in sets.items():
        record = entry if isinstance(entry, Mapping) else {"genes": entry}
        genes = next((record[key] for key in MEMBER_KEYS if key in record), None)
        if isinstance(genes, str) or not isinstance(genes, Iterable):
            raise InputError(f'{name}: set "{set_name}" must be a list of genes')
        # Other iterables are sorted, because the iteration order of a set varies by process.
        members.append(genes if type(genes) is list else sorted(map(format_cell, genes)))
        descriptions.append(str(record.get("description", "")))
    try:
        member_lists = pa.array(members, STRING_LIST)
    except pa.ArrowException:  # Entrez IDs may be numbers.
        member_lists = pa.array([list(map(format_cell, genes)) for genes in members], STRING_LIST)
    return ParsedSets(list(map(str, sets)), descriptions, member_lists)
