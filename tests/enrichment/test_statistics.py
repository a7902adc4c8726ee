import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, hypergeom, norm

from clusterproof import enrich_genes

GENES = np.array([f"G{number}" for number in range(3000)])
TARGETS = ["CDKN1A", "MDM2", "BAX", "BBC3", "DDB2", "SESN1", "RRM2B", "ZMAT3", "FDXR", "CCNG1"]


def draw_sets(random, count, genes=GENES):
    sizes = np.geomspace(5, 300, count).astype(int)
    return {f"set{n}": random.choice(genes, size, False).tolist() for n, size in enumerate(sizes)}


def simulate_table(random):
    z = random.normal(size=len(GENES))
    changes = z * random.lognormal(-1, 0.7, len(GENES))
    return pd.DataFrame({"logFC": changes, "pvalue": 2 * norm.sf(abs(z))}, GENES)


def test_over_representation_equals_hypergeometric_test():
    random = np.random.default_rng(0)
    sets, listed = draw_sets(random, 60) | {"planted": GENES[:90].tolist()}, set(GENES[:150])
    actual = enrich_genes(listed, sets, background=GENES).gene_sets.loc[list(sets)]
    hits = np.array([len(listed.intersection(members)) for members in sets.values()])
    expected = hypergeom.sf(hits - 1, 3000, actual.genes, 150)
    np.testing.assert_allclose(actual.p_value, expected, rtol=1e-6)
    np.testing.assert_allclose(actual.q_value, false_discovery_control(expected), rtol=1e-3)
    assert actual.listed_genes.tolist() == hits.tolist()
    assert actual.fold_enrichment["planted"] == 3000 / 150
    assert set(actual.leading_genes["planted"].split(";")) == set(GENES[:90])
    assert actual.significant.tolist() == (false_discovery_control(expected) <= 0.05).tolist()


def test_lengths_in_the_background_explain_a_set_of_long_genes():
    random = np.random.default_rng(0)
    lengths = pd.DataFrame({"length": np.arange(3000) + 500}, GENES)
    listed = GENES[random.random(3000) < np.linspace(0, 0.6, 3000) ** 2]
    sets = {"long": GENES[-300:].tolist()}
    assert enrich_genes(listed, sets, background=GENES).gene_sets.p_value["long"] < 1e-10
    assert enrich_genes(listed, sets, background=lengths).gene_sets.p_value["long"] > 0.05


def test_competitive_p_is_calibrated_for_random_sets():
    random = np.random.default_rng(1)
    p = enrich_genes(simulate_table(random), draw_sets(random, 2000)).gene_sets.p_value
    assert 0.035 < (p <= 0.05).mean() < 0.065
    assert p.is_monotonic_increasing


def test_leading_genes_are_those_beyond_the_mean_in_the_sets_direction():
    scores = pd.Series(np.random.default_rng(0).normal(size=3000), GENES)
    scores[:10] = [-9, -12, -4, 1, -7, 9, -8, 10, -11, 0]
    sets = {"down": GENES[:5].tolist(), "mixed": GENES[5:10].tolist(), "part": GENES[2:5].tolist()}
    actual = enrich_genes(scores, sets).gene_sets
    columns = ["direction", "mean_change", "leading_genes", "theme"]
    assert actual.loc["down", columns].tolist() == ["down", -6.2, "G1;G0;G4", "down"]
    assert actual.loc["mixed", columns].tolist() == ["mixed", 0, "G8;G7;G5;G6", "mixed"]
    assert actual.theme["part"] == "down"


@pytest.mark.parametrize(
    ("column", "count", "q", "expected"),
    [
        ("adj.P.Val", 9, 0.01, False),
        ("adj.P.Val", 10, 0.05, True),
        ("padj", 299, 0.01, False),
        ("padj", 300, 0.05, True),
        ("padj", 14, 1e-20, False),
        ("padj", 15, 1e-10, True),
        ("padj", 99, 1e-9, False),
        ("padj", 100, 1e-4, True),
    ],
)
def test_sets_are_significant_only_with_enough_differential_genes(column, count, q, expected):
    table = simulate_table(np.random.default_rng(0))
    table.iloc[:100] = [2, 0.001]
    table[column] = np.where(np.arange(3000) < count, q, 0.9)
    sets = enrich_genes(table, {"planted": GENES[:100].tolist()}).gene_sets
    assert sets.q_value["planted"] < 1e-10
    assert sets.significant["planted"] == expected


@pytest.mark.parametrize(
    ("organism", "genes"), [("human", TARGETS), ("mouse", [g.capitalize() for g in TARGETS])]
)
def test_list_without_background_states_the_assumption(organism, genes):
    result = enrich_genes(genes, "hallmark")
    assert result.gene_sets.index[0] == "HALLMARK_P53_PATHWAY"
    assert result.gene_sets.significant.iloc[0]
    assert f"assumed to be all protein-coding {organism} genes" in repr(result)
    assert 19_000 < result.summary.contrasts[0].background_genes < 23_000


def test_list_matches_a_background_of_another_id_type():
    background = ["ENSG00000141510", "ENSG00000135679", "ENSG00000087088", "ENSG00000075624"]
    result = enrich_genes([7157, 4193, 2597], {"p53": ["TP53", "MDM2"]}, background=background)
    assert result.gene_sets.p_value["p53"] == pytest.approx(1 / 6)
    assert result.genes.symbol.tolist() == ["TP53", "MDM2"]
    assert "1 of the 3 genes of genes are not in the background" in result.warnings[0]


def test_report_of_several_contrasts_keeps_their_names_as_text(tmp_path):
    table = simulate_table(np.random.default_rng(0))
    tables = pd.concat({"<b>../a": table, "Overview": table}, names=["contrast", "gene"])
    enrich_genes(tables.reset_index(), {"a": GENES[:20].tolist()}).write(tmp_path)
    report = (tmp_path / "report.html").read_text()
    assert "<h2>&lt;b&gt;../a</h2>" in report
    assert "In 2, the sets are ranked but unconfirmed" in report
    assert (tmp_path / "themes_2.svg").exists()
