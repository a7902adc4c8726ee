import pandas as pd
import pyarrow as pa
import pytest

from clusterproof import segregate
from clusterproof.genes.compound_ids import (
    split_compound_ids,
    split_gene_lists,
    split_multi_gene_ids,
)
from clusterproof.genes.id_map import IdMap
from clusterproof.genes.request import SetLayoutOptions
from clusterproof.genes.sets.collections import load_collections
from clusterproof.inputs.sources import InputResolver
from clusterproof.jobs.diagnostics import Diagnostics
from input_cases import CLASSES, COUNTS, SETS, SHEET

GENE_TO_GO = {"GO:0000001": ["NAT1", "ACTA2"], "GO:0000002": ["NAT1", "ADD2"]}


def load_sets(directory, text, name="signature.txt"):
    (directory / name).write_text(text)
    resolver = InputResolver()
    source = resolver.resolve_gene_sets(directory / name)
    [collection] = load_collections(
        [source], SetLayoutOptions(), resolver.attachments, Diagnostics()
    )
    members = (collection.ids.take(genes) for genes in collection.memberships.split_by_set())
    return dict(zip(collection.set_names, (genes.to_pylist() for genes in members), strict=True))


@pytest.mark.parametrize(
    ("raw_id", "expected"),
    [
        ("gene-NAT1", "NAT1"),
        ("gene:ENSG00000171428", "ENSG00000171428"),
        ("GRCh38_HLA-A", "HLA-A"),
        ("mm10___Actb", "Actb"),
        ("hg19-NAT1", "NAT1"),
        ("AT1G10000.1", "AT1G10000"),
        ("Solyc01g005000.2.1", "Solyc01g005000"),
        ("Zm00001eb000010_T001", "Zm00001eb000010"),
        ("AC012345.1", None),
        ("gene-7", None),
        ("RN7SL1", None),
    ],
)
def test_affixes_are_removed(raw_id, expected):
    parts = split_compound_ids(pa.array([raw_id]))
    assert [part[0].as_py() for part in parts] == ([expected] if expected else [])


@pytest.mark.parametrize("side", ["matrix", "sets"])
def test_prefixed_ids_match_plain_ids(side):
    matrix = COUNTS.rename("gene-{}".format) if side == "matrix" else COUNTS
    prefix = "gene-" if side == "sets" else ""
    sets = {name: [prefix + gene for gene in genes] for name, genes in SETS.items()}
    expected = segregate(COUNTS, SHEET, SETS, **CLASSES).segregation
    pd.testing.assert_frame_equal(segregate(matrix, SHEET, sets, **CLASSES).segregation, expected)


def test_subfamily_symbols_are_not_split():
    cells = pa.array(["PIP1;2", "PIP1;2;CYCD3;1, NAT1", "9;10", "HBA1;HBA2"])
    expected = [["PIP1;2"], ["PIP1;2", "CYCD3;1", "NAT1"], ["9", "10"], ["HBA1", "HBA2"]]
    assert split_gene_lists(cells).to_pylist() == expected
    assert 0 not in split_multi_gene_ids(cells)[1]


def test_probes_of_one_gene_are_not_summed_by_accession():
    names = ["NAT1", "ACTA2", "ADD2", "CD45RA", "CD45R0"]
    accessions = ["NM_000662.1", "NM_001141945.1", "NM_001185054.1", "NM_002838.4", "NM_080921.3"]
    panel = COUNTS[:5].set_axis(
        pd.MultiIndex.from_arrays([names, accessions], names=["Name", "Accession"])
    )
    result = segregate(panel.reset_index(), SHEET, {"set": [*names[:3], "PTPRC"]}, **CLASSES)
    genes = result.details["decisions"]["genes"]
    assert (genes["id_column"], genes["rows_summed_into_others"]) == ("Name", 0)


@pytest.mark.parametrize(
    "text",
    [
        "NAT1\tGO:0000001, GO:0000002\nACTA2\tGO:0000001\nADD2\tGO:0000002\nAKT2\t\n",
        "NAT1\tGO:0000001\tGO:0000002\nACTA2\tGO:0000001\nADD2\tGO:0000002\n",
        'My terms\ngene,GOs\nNAT1,"GO:0000001;GO:0000002"\n\nACTA2,GO:0000001\nADD2,GO:0000002\n',
        "## emapper\n#query\tscore\tGOs\tPreferred_name\nq1\t5\tGO:0000001,GO:0000002\tNAT1\n"
        "q2\t6\tGO:0000001\tACTA2\nq3\t7\tGO:0000002\tADD2\nq4\t8\t-\tAKT2\n",
    ],
)
def test_joined_go_terms_are_separate_sets(tmp_path, text):
    assert load_sets(tmp_path, text) == GENE_TO_GO


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["map00010,map00020", "map00010", "-"],
            {"map00010": ["NAT1", "ACTA2"], "map00020": ["NAT1"]},
        ),
        (["a, b; c", "a, b", "c"], {"a, b": ["NAT1", "ACTA2"], "c": ["NAT1", "ADD2"]}),
        (["a|up", "a|down", "a|up"], {"a|up": ["NAT1", "ADD2"], "a|down": ["ACTA2"]}),
    ],
)
def test_only_lists_of_terms_are_split(tmp_path, cells, expected):
    rows = map("{}\t{}\n".format, ["NAT1", "ACTA2", "ADD2"], cells, strict=True)
    assert load_sets(tmp_path, "gene\tpathway\n" + "".join(rows)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "NAT1\nACTA2\nADD2",
        "Gene symbol\r\nNAT1\r\n\r\nACTA2\r\nADD2\r\n",
        "My signature\ngene\nNAT1,\nACTA2,\nADD2,\n",
        "HALLMARK_P53\n# a description\nNAT1\nACTA2\nADD2\n",
        '"","x"\n"1","NAT1"\n"2","ACTA2"\n"3","ADD2"\n',
    ],
)
def test_gene_per_line_is_one_set(tmp_path, text):
    assert load_sets(tmp_path, text) == {"signature": ["NAT1", "ACTA2", "ADD2"]}


@pytest.mark.parametrize(
    "text", ["PIP1;2\nPIP1;3\n", "set\tgene\nsignature\tPIP1;2\nsignature\tPIP1;3\n"]
)
def test_set_files_keep_subfamily_symbols(tmp_path, text):
    assert load_sets(tmp_path, text) == {"signature": ["PIP1;2", "PIP1;3"]}


def test_id_map_cell_with_several_genes_matches_those_without_their_own_cell():
    probes, genes = ["1_at", "2_at", "3_at"], ["HBA1 /// HBA2", "HBA2", "TP53"]
    columns = [pa.array(probes), pa.array(genes)]
    indices = IdMap("map", columns, columns).find_indices(
        pa.array(["HBA1", "HBA2", "TP53", "BAX"]), pa.array(probes)
    )
    assert indices.tolist() == [0, 1, 2, -1]
