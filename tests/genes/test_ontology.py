import pytest

from clusterproof import InputError
from clusterproof.genes.sets.ontology import build_go_sets
from clusterproof.inputs.sources import File

OBO = """format-version: 1.2
data-version: releases/2026-01-01
ontology: go

[Term]
id: GO:1
name: root

[Term]
id: GO:2
name: child
alt_id: GO:20
is_a: GO:1 ! root

[Term]
id: GO:3
name: part
relationship: part_of GO:2 ! child

[Term]
id: GO:4
name: regulator
relationship: regulates GO:2 ! child

[Term]
id: GO:5
name: gone
is_obsolete: true
"""
ANNOTATIONS = [
    ("A", "involved_in", "GO:3", "IDA"),
    ("B", "", "GO:20", "IEA"),
    ("C", "NOT|involved_in", "GO:3", "IDA"),
    ("D", "", "GO:4", "IDA"),
    ("E", "", "GO:5", "IDA"),
    ("F", "", "GO:1", "IDA"),
]
GAF = "!gaf-version: 2.2\n" + "".join(
    f"DB\tid{gene}\t{gene}\t{qualifier}\t{term}\tREF\t{evidence}\t\tP\n"
    for gene, qualifier, term, evidence in ANNOTATIONS
)


def build_sets(id_type="symbol", sizes=range(1, 9), excluded_evidence=(), gaf=GAF):
    return build_go_sets(
        File("go.obo", OBO.encode()), File("a.gaf", gaf.encode()), id_type, sizes, excluded_evidence
    )


def test_annotations_propagate_along_is_a_and_part_of_only():
    go_sets = build_sets()
    assert go_sets.lines == [
        "GO:1\troot\tA\tB\tF\n",
        "GO:2\tchild\tA\tB\n",
        "GO:3\tpart\tA\n",
        "GO:4\tregulator\tD\n",
    ]
    assert (go_sets.release, go_sets.unknown_term_annotation_count) == ("releases/2026-01-01", 1)


def test_id_type_size_and_evidence_filters_are_applied():
    assert build_sets("accession", range(2, 3), {"IEA"}).lines == ["GO:1\troot\tidA\tidF\n"]


def test_malformed_gaf_error_has_line_number():
    with pytest.raises(InputError, match=r"a.gaf, line 8, is not GAF"):
        build_sets(gaf=GAF + "gene,term\n")
