"""Match query gene IDs, such as those of a collection, to the rows of a matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clusterproof.genes import identifiers, organisms
from clusterproof.genes.id_map import IdMap
from clusterproof.genes.identifiers import SYMBOL, detect_id_type, map_to_entrez, normalize_ids
from clusterproof.inputs.names import find_indices
from clusterproof.inputs.sources import Organism
from clusterproof.numerics.arrays import BoolArray, Float64Array, Int64Array

type OrganismGetter = Callable[[], Organism | None]


@dataclass(frozen=True)
class GeneMatch:
    """The result of matching, with one array element per query gene."""

    rows: Int64Array
    """Index of the matched row, or -1."""
    is_normalized: BoolArray
    """Matched only after `normalize_ids`."""
    is_mapped: BoolArray
    """Matched through an ID map."""
    is_mapped_symbol: BoolArray
    """The query ID is a symbol that matched through an ID map, so it can label the row."""
    is_cross_species: bool = False
    alias_match_count: int = 0

    @property
    def match_count(self) -> int:
        return int((self.rows >= 0).sum())


def defer_organism_detection(ids: pa.Array, option: Organism | None) -> OrganismGetter:
    """Return a function that returns `option`, or else detects the organism of `ids` once."""
    return cache(lambda: option or organisms.detect_organism(ids))


def match_genes(
    query_ids: pa.Array,
    row_ids: pa.Array,
    means: Float64Array,
    id_map: IdMap | None,
    allow_mapping: bool,
    organism_getters: Sequence[OrganismGetter],
) -> GeneMatch:
    """Match each query ID to a row: directly, across ID types or species, or by a former symbol.

    Args:
        query_ids: IDs to search for.
        row_ids: IDs of the matrix's rows.
        means: Mean of each row. Of several matching rows, the highest mean is selected.
        id_map: The user's map, which replaces the built-in maps.
        allow_mapping: Whether the built-in maps may be used.
        organism_getters: For `query_ids` and `row_ids`, from `defer_organism_detection`.
    """
    match = _match_ids(query_ids, row_ids, means, id_map, allow_mapping)
    use_builtin_maps = allow_mapping and not id_map
    exact_count = match.match_count - int((match.is_normalized | match.is_mapped).sum())
    if use_builtin_maps and exact_count <= 0.5 * min(len(query_ids), len(row_ids)):
        query_organism, row_organism = (get() or "human" for get in organism_getters)
        if query_organism != row_organism:
            orthologs = _match_orthologs(query_ids, row_ids, means, (query_organism, row_organism))
            # Organism detection is unreliable for few genes, so orthologs must match clearly more.
            if orthologs.match_count >= max(2 * exact_count, 1):
                return orthologs
        elif row_organism != "human":
            query_symbols = organisms.map_to_current_symbols(query_ids, row_organism)
            row_symbols = organisms.map_to_current_symbols(row_ids, row_organism)
            rows = _match_ids(query_symbols, row_symbols, means, None, False).rows
            is_mapped = (match.rows < 0) & (rows >= 0)
            match = replace(match, rows=np.where(is_mapped, rows, match.rows), is_mapped=is_mapped)

    collides = find_case_collisions(query_ids, row_ids, match.rows, organism_getters[1])
    match.rows[collides] = -1
    match.is_normalized[collides] = match.is_mapped[collides] = False
    if use_builtin_maps and match.match_count < len(query_ids) and organisms.is_human(row_ids):
        return _match_aliases(match, query_ids, row_ids, means)
    return match


def find_case_collisions(
    query_ids: pa.Array,
    row_ids: pa.Array,
    rows: Int64Array,
    detect_organism: OrganismGetter,
) -> BoolArray:
    """Find the matches between distinct genes whose IDs differ only in case, such as fly Dl and dl.

    If case-insensitive matches are at least as frequent as exact ones, none is a collision: the
    case of one list has been altered.

    Args:
        query_ids: IDs that were searched for.
        row_ids: IDs of the matrix's rows.
        rows: Matched row of each query ID, or -1.
        detect_organism: Returns the organism of `row_ids`; called on demand.

    Returns:
        A mask over `query_ids`.
    """
    matched, is_collision = np.flatnonzero(rows >= 0), np.zeros(len(query_ids), np.bool_)
    queries, targets = query_ids.take(matched), row_ids.take(rows[matched])
    is_exact = np.asarray(pc.equal(queries, targets))
    case_differs = np.asarray(pc.equal(*map(pc.ascii_upper, (queries, targets)))) & ~is_exact
    organism = detect_organism() if 0 < case_differs.sum() < is_exact.sum() else None
    if organism == "fly":
        is_collision[matched[case_differs]] = True
    elif organism == "human":  # Human symbols are unique ignoring case, so only other IDs collide.
        queries, targets = queries.filter(case_differs), targets.filter(case_differs)
        uppercase = pc.ascii_upper(queries)
        is_upper = np.asarray(pc.or_(pc.equal(queries, uppercase), pc.equal(targets, uppercase)))
        is_collision[matched[case_differs]] = ~is_upper & (map_to_entrez(uppercase, SYMBOL) < 0)
    return is_collision


def _match_aliases(
    match: GeneMatch, query_ids: pa.Array, row_ids: pa.Array, means: Float64Array
) -> GeneMatch:
    """Extend `match` by former symbols in either list. Rows with a current ID take precedence."""

    def map_current_ids(ids: pa.Array) -> Int64Array:
        return map_to_entrez(normalize_ids(ids), detect_id_type(ids))

    def map_aliases(ids: pa.Array) -> Int64Array:
        is_symbol = detect_id_type(ids) == SYMBOL
        return identifiers.map_aliases_to_entrez(ids) if is_symbol else np.full(len(ids), -1)

    def assign_rows(query_genes: Int64Array, candidates: Int64Array, row_genes: Int64Array) -> None:
        ranks = find_indices(pa.array(query_genes), pa.array(row_genes))
        is_new = (query_genes >= 0) & (ranks >= 0) & (rows[unmatched] < 0)
        rows[unmatched[is_new]] = candidates[ranks[is_new]]

    rows, unmatched = match.rows.copy(), np.flatnonzero(match.rows < 0)
    unmatched_ids, by_mean = query_ids.take(unmatched), np.argsort(-means, kind="stable")
    if ((query_genes := map_aliases(unmatched_ids)) >= 0).any():
        assign_rows(query_genes, by_mean, map_current_ids(row_ids.take(by_mean)))
    unused_rows = by_mean[np.isin(by_mean, match.rows, invert=True)]
    if len(unused_rows) and ((row_genes := map_aliases(row_ids.take(unused_rows))) >= 0).any():
        assign_rows(np.maximum(map_current_ids(unmatched_ids), query_genes), unused_rows, row_genes)
    is_alias = rows != match.rows
    is_mapped = match.is_mapped | is_alias
    return replace(match, rows=rows, is_mapped=is_mapped, alias_match_count=int(is_alias.sum()))


def _match_orthologs(
    query_ids: pa.Array, row_ids: pa.Array, means: Float64Array, species: tuple[Organism, Organism]
) -> GeneMatch:
    """Match through human orthologs. `species` has the organisms of the query and of the rows."""
    query_means = np.zeros(len(query_ids))
    queries, query_symbols = organisms.find_human_orthologs(query_ids, species[0], query_means)
    targets, row_symbols = organisms.find_human_orthologs(row_ids, species[1], means)
    rows, all_false = np.full(len(query_ids), -1), np.zeros(len(query_ids), np.bool_)
    if len(queries) and len(targets):
        matches = _match_ids(query_symbols, row_symbols, np.zeros(len(targets)), None, True).rows
        queries, first_indices = np.unique(queries[matches >= 0], return_index=True)
        rows[queries] = targets[matches[matches >= 0][first_indices]]
    return GeneMatch(rows, all_false, rows >= 0, all_false, is_cross_species=True)


def _match_ids(
    query_ids: pa.Array,
    row_ids: pa.Array,
    means: Float64Array,
    id_map: IdMap | None,
    allow_mapping: bool,
) -> GeneMatch:
    """Match exactly, then after normalization, then through `id_map` or the human ID map.

    Query IDs of the same type as the rows never use the built-in map, because a transcript ID
    must not match another transcript of its gene.
    """
    # In descending order of mean, the first match is the best. The last element maps -1 to -1.
    by_mean = np.append(np.argsort(-means, kind="stable"), -1)
    row_ids = row_ids.take(by_mean[:-1])
    ranks = find_indices(query_ids, row_ids)
    is_normalized, is_mapped, is_mapped_symbol = np.zeros((3, len(query_ids)), np.bool_)
    if len(pending := np.flatnonzero(ranks < 0)):
        queries, targets = normalize_ids(query_ids.take(pending)), normalize_ids(row_ids)
        ranks[pending] = find_indices(queries, targets)
        is_normalized[pending] = ranks[pending] >= 0

        row_type, query_types = detect_id_type(row_ids), identifiers.classify_ids(queries)
        needs_map = (ranks[pending] < 0) & ((query_types != row_type) | (id_map is not None))
        if id_map and needs_map.any():
            ranks[pending[needs_map]] = id_map.find_indices(queries.filter(needs_map), targets)
        elif allow_mapping and needs_map.any():
            row_genes = pa.array(map_to_entrez(targets, row_type))
            for id_type in np.unique(query_types[needs_map]):
                has_type = needs_map & (query_types == id_type)
                genes = map_to_entrez(queries.filter(has_type), id_type)
                ranks[pending[has_type]] = np.where(genes < 0, -1, find_indices(genes, row_genes))
        is_mapped[pending] = needs_map & (ranks[pending] >= 0)
        is_mapped_symbol[pending] = is_mapped[pending] & (query_types == SYMBOL)
    return GeneMatch(by_mean[ranks], is_normalized, is_mapped, is_mapped_symbol)
