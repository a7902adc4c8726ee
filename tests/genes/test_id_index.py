"""The fast paths for long arrays of IDs agree with plain Python."""

import numpy as np
import pyarrow as pa
import pytest

from clusterproof.genes.id_index import IdIndex
from clusterproof.genes.identifiers import ID_TYPES, classify_ids, find_first_occurrences

EXAMPLES = {
    "ENSG00000171428": "ensembl",
    "ENSMUST00000000001": "transcript",
    "NM_000662": "refseq",
    "9": "entrez",
    "FBGN0037250": "flybase",
    "WBGENE00000001": "wormbase",
    "1007_S_AT": "probe",
    "ENSG00000171428_AT": "probe",
    "ILMN_1343291": "probe",
    "NAT1": "symbol",
    "7SK": "symbol",
    "XENSG00000171428": "symbol",
    "": "symbol",
}


def simulate_ids(count: int, seed: int) -> list[str]:
    """Draw short, non-ASCII and repeated IDs, and long ones that differ only in the middle."""
    random = np.random.default_rng(seed)
    patterns = random.choice(["{}", "é{}", "ENSMUSG{:011}", "same_head_{:05}_same_tail"], count)
    return [p.format(n) for p, n in zip(patterns, random.integers(900, size=count), strict=True)]


@pytest.mark.parametrize("key_count", [0, 1, 3000])
@pytest.mark.parametrize("query_count", [0, 2000])
def test_index_finds_the_first_occurrence_like_a_dictionary(key_count, query_count):
    keys = [None, "", *simulate_ids(key_count, 1)][: 2 * key_count]
    queries = [None, "", *simulate_ids(query_count, 2)][:query_count]
    first_indices = {key: index for index, key in reversed(list(enumerate(keys)))} | {None: -1}
    # A slice has an offset into its buffers.
    key_array, query_array = (pa.array(["skipped", *ids])[1:] for ids in (keys, queries))
    actual = IdIndex(key_array).find_indices(query_array)
    assert actual.tolist() == [first_indices.get(query, -1) for query in queries]


def test_first_occurrences_are_exact_when_hashes_collide():
    ids = simulate_ids(1500, 3)
    assert find_first_occurrences(pa.array(ids)).tolist() == list(map(ids.index, ids))


@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.parametrize("main_id", ["ENSG00000171428", "9", "1007_S_AT", "NAT1"])
def test_id_types_do_not_depend_on_the_other_ids(main_id, repeats):
    ids = [*EXAMPLES, *[main_id] * 10] * repeats
    actual = [ID_TYPES[id_type] for id_type in classify_ids(pa.array(ids))]
    assert actual == [EXAMPLES[gene] for gene in ids]
