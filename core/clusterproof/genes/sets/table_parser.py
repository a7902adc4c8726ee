"""Parse gene sets from a table in long format, where a cell may list several genes or terms."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.errors import InputError, format_names
from clusterproof.genes.compound_ids import split_gene_lists
from clusterproof.genes.identifiers import estimate_gene_fraction
from clusterproof.genes.request import SetLayoutOptions
from clusterproof.genes.sets.gene_lists import build_single_set, is_term_column, split_joined_terms
from clusterproof.genes.sets.parsers import ParsedSets
from clusterproof.inputs.bulk.gene_matrix import is_mostly_numeric
from clusterproof.inputs.candidates import select_best_candidate
from clusterproof.inputs.tabular import column_names
from clusterproof.inputs.tabular.column_names import MEMBER_COLUMN, SET_COLUMNS, is_set_column
from clusterproof.inputs.tabular.missing_values import MISSING_GENE_IDS
from clusterproof.inputs.tabular.table import Table


def parse_set_table(table: Table, layout: SetLayoutOptions) -> ParsedSets:
    """Group the genes of `table` by set, detecting the columns that `layout` does not name.

    The header is optional in a table with two columns.
    """
    header = table.header
    indices = [index for index, name in enumerate(header) if name]
    if len(indices) == 1 and table.row_count and _is_gene_list(table, indices[0]):
        return build_single_set(table.read_strings(indices[0]).to_pylist(), table.name)
    if len(indices) < 2 or not len(table.columns[0]):
        raise InputError(
            f"{table.name} has the columns {format_names(header, 10)}; a table of gene sets needs "
            'at least one row and two columns, such as "gene_set" and "gene"'
        )
    has_known_name = any(is_set_column(name) or MEMBER_COLUMN.fullmatch(name) for name in header)
    has_header = len(indices) > 2 or layout.set_column or layout.member_column or has_known_name
    read_column = table.read_strings if has_header else table.read_strings_with_header
    set_index = table.find_column(layout.set_column, "set_column") if layout.set_column else None
    if layout.member_column:
        gene_index = table.find_column(layout.member_column, "member_column")
    else:
        gene_index = _detect_member_column(table, [i for i in indices if i != set_index])
    indices = [index for index in indices if index != gene_index]
    if set_index is None:
        set_index = _detect_set_column(table, indices, header[gene_index])

    indices = [index for index in indices if index != set_index]
    candidates = [i for i in indices if column_names.DESCRIPTION_COLUMN.fullmatch(header[i])] or [
        i for i in indices if is_set_column(header[i]) and _is_one_to_one(table, set_index, i)
    ]
    names = pc.replace_substring(read_column(set_index), "\N{NO-BREAK SPACE}", " ")
    descriptions = read_column(candidates[0]) if candidates else pa.repeat("", len(names))
    rows = pa.table({"set": names, "text": descriptions, "gene": read_column(gene_index)})
    if (terms := split_joined_terms(names, read_column(gene_index))) is not None:
        rows = _explode_column(rows.set_column(1, "text", pa.repeat("", len(rows))), "set", terms)
    missing_names = MISSING_GENE_IDS if terms is not None or is_term_column(names) else [""]
    rows = rows.filter(pc.invert(pc.is_in(rows["set"], pa.array(missing_names))))
    # Enrichment tools list all genes of a set in one cell.
    rows = _explode_column(rows, "gene", split_gene_lists(rows["gene"].combine_chunks()))
    sets = rows.group_by("set", use_threads=False).aggregate([("gene", "list"), ("text", "first")])
    members = sets["gene_list"].combine_chunks()
    return ParsedSets(sets["set"].to_pylist(), sets["text_first"].to_pylist(), members)


def _is_gene_list(table: Table, index: int) -> bool:
    """Return whether a table's only named column has genes, by its name or its content."""
    is_named = MEMBER_COLUMN.fullmatch(table.header[index]) is not None
    return is_named or estimate_gene_fraction(table.read_strings(index)) > 0.5


def _explode_column(rows: pa.Table, name: str, lists: pa.ListArray) -> pa.Table:
    """Repeat each row once per element of its list, which replaces the column `name`."""
    repeated = rows.drop_columns(name).take(pc.list_parent_indices(lists))
    return repeated.append_column(name, lists.flatten())


def _detect_member_column(table: Table, indices: list[int]) -> int:
    """Select the gene column by name, then by content, then as the second of two columns."""
    named = [index for index in indices if MEMBER_COLUMN.fullmatch(table.header[index])]
    # Of two equivalent columns the first is selected, and "target" may hold something else.
    named.sort(key=lambda index: table.header[index].lower().startswith("target"))
    scores: dict[int, float] = dict.fromkeys(named, 1)
    if not scores:
        candidates = [
            i
            for i in indices
            if not (is_set_column(table.header[i]) or is_term_column(table.read_strings(i)))
        ] or indices
        scores = {i: estimate_gene_fraction(table.read_strings(i)) > 0.5 for i in candidates}
        if len(scores) == 2 and len(set(scores.values())) == 1 and len(indices) == 2:
            return indices[1]
    return _select_column(table, scores, "contains the genes", "member_column")


def _detect_set_column(table: Table, indices: list[int], member_column_name: str) -> int:
    """Select the column of set names by its name, or else by its number of distinct values."""
    header = table.header
    ambiguous = [i for i in indices if column_names.AMBIGUOUS_SET_COLUMN.fullmatch(header[i])]
    # In an edge list, "target" pairs with "source" regardless of the other columns.
    is_edge_list = member_column_name.lower() == "target"

    def rank_column(index: int) -> int:
        ranks = (rank for rank, regex in enumerate(SET_COLUMNS) if regex.fullmatch(header[index]))
        return next(ranks, len(SET_COLUMNS))

    def score_column(index: int) -> float:
        if rank_column(index) < len(SET_COLUMNS):
            return 4
        if is_term_column(table.read_strings(index)):
            return 2
        if index in ambiguous:
            return 2 if is_edge_list and header[index].lower() == "source" else 1
        # A column that subdivides an ambiguous category column may contain the set names.
        cells = table.read_strings(index)
        if not ambiguous or is_mostly_numeric(cells):
            return 0
        category_count = len(table.read_strings(ambiguous[0]).unique())
        return category_count < len(cells.unique()) <= len(cells) / 2

    scores = {index: score_column(index) for index in sorted(indices, key=rank_column)}
    return _select_column(table, scores, "names the sets", "set_column")


def _select_column(table: Table, scores: dict[int, float], role: str, option: str) -> int:
    question = f"which column of {table.name} {role}"
    is_equivalent = partial(_is_one_to_one, table)
    return select_best_candidate(scores, question, option, table.get_column_name, is_equivalent)


def _is_one_to_one(table: Table, first: int, second: int) -> bool:
    """Return whether two columns map almost one-to-one, as IDs and names of the same items do."""
    pairs = pa.table({"first": table.read_strings(first), "second": table.read_strings(second)})
    pairs = pairs.filter(pc.and_(*(pc.not_equal(column, "") for column in pairs.columns)))
    pair_count = len(pairs.group_by(["first", "second"]).aggregate([]))
    return bool(pair_count <= 1.25 * min(len(column.unique()) for column in pairs.columns))
