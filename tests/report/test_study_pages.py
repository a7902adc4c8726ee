"""Ordinary readings of the reports of studies and segregations, on simulated data in Chromium."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from report.jobs import run_job, run_study, simulate_search_cases
from report.locators import (
    locate,
    locate_column,
    open_section,
    read_chart,
    read_points,
    search_table,
)
from support import simulate_counts, simulate_experiment

# The Ensembl IDs of CCN2 (formerly CTGF), CXCL8 (formerly IL8) and TP53.
CCN2, CXCL8, TP53 = "ENSG00000118523", "ENSG00000169429", "ENSG00000141510"
SET_GENES = ".detail .data-table"


@cache
def run_human_study():
    """The first three genes are real, and in the responding set. The second is in two sets."""
    experiment = simulate_counts(sets=30, size=12)
    experiment.matrix = experiment.matrix.rename({"G0": f"{CCN2}.6", "G1": CXCL8, "G2": TP53})
    experiment.sets["set0"][:3] = [f"{CCN2}.6", CXCL8, TP53]
    experiment.sets["set5"].append(CXCL8)
    return run_study(experiment)


def read_numbers(page, header, table):
    return list(map(float, locate_column(page, header, table).all_inner_texts()))


def test_sex_linked_genes_give_one_account_that_names_them(write_report, open_report):
    """As in a cohort by sex: three genes differ, and one is a set's only expressed gene."""
    experiment = simulate_counts(controls=20, treated=20, sets=60, size=12, effect=0)
    matrix = experiment.matrix.rename({"G0": "RPS4Y1", "G12": "UTY", "G24": "DDX3Y"})
    matrix.loc[["RPS4Y1", "UTY", "DDX3Y"], matrix.columns[:20]] = 0
    matrix.loc["SILENT"] = np.random.default_rng(0).poisson(1, 40)
    experiment.matrix, sets = matrix, experiment.sets
    sets["set0"][0], sets["set2"][0], sets["set1"] = "RPS4Y1", "DDX3Y", ["UTY", "SILENT"]
    page = open_report(write_report(run_study(experiment)._output))
    findings = locate(page, "> .findings").inner_text()
    assert all(gene in findings for gene in ("RPS4Y1", "UTY", "DDX3Y"))
    assert "beyond chance" not in findings
    open_section(page, "Gene sets")
    search_table(page, "UTY")
    expect(locate_column(page, "Verdict")).to_have_text(["not tested"])
    expect(locate(page, ".verdict")).to_have_text(
        "Not tested: under two of its genes are expressed."
    )
    open_section(page, "Segregation")
    expect(locate(page, "> .findings")).to_contain_text("set1 (through UTY)")
    expect(locate(page, "> .findings")).not_to_contain_text("within chance")


def test_small_unpaired_design_says_that_there_are_too_few_samples(write_report, open_report):
    experiment = simulate_experiment(sets=40, size=30)
    experiment.matrix.iloc[30:300, 4:] += 3
    result = experiment.run_segregation(values="log", normalization="none")
    page = open_report(write_report(result._output))
    expect(locate(page, ".remarks")).to_contain_text("too few samples for the segregation test")
    open_section(page, "Segregation")
    perfect_count = (result.segregation.v_score == 1).sum()
    assert perfect_count >= 10
    expect(locate(page, "> .findings")).to_contain_text(
        re.compile(f"too few samples.* {perfect_count} of 40 sets do split the samples perfectly")
    )
    assert "none splits" not in page.locator("main").text_content().lower()


@pytest.mark.parametrize(("effect", "is_shown"), [(1.5, False), (20, True)])
def test_gamma_heatmap_is_shown_only_where_samples_are_near_a_class(
    write_report, open_report, effect, is_shown
):
    experiment = simulate_experiment(sets=1, size=60, effect=effect)
    result = experiment.run_segregation(values="log", normalization="none")
    gammas = np.minimum(result.gamma_reference, result.gamma_test)
    assert ((gammas < 0.45) == is_shown).all(axis=None)
    page = open_report(write_report(result._output), "#section=Segregation")
    expect(locate(page, 'figure[data-name="alpha_heatmap"]')).to_have_count(1)
    expect(locate(page, 'figure[data-name="gamma_heatmap"]')).to_have_count(int(is_shown))


@pytest.mark.parametrize("section", ["Genes", "Gene sets"])
def test_search_accepts_aliases_ids_and_lists(write_report, open_report, section):
    page = open_report(write_report(run_human_study()._output))
    open_section(page, section)
    for query, genes, sets, note in [
        ("CTGF", ["CCN2"], ["set0"], "CTGF is CCN2."),
        ("il8", ["CXCL8"], ["set0", "set5"], "il8 is CXCL8."),
        (f"{TP53}.18", ["TP53"], ["set0"], "is TP53."),
        ("IL8, ccn2 NOSUCH", ["CXCL8", "CCN2"], ["set0", "set5"], "No match for NOSUCH."),
        ("NOSUCH", [], [], "No match"),
    ]:
        search_table(page, query)
        header, expected = ("Gene", genes) if section == "Genes" else ("Gene set", sets)
        expect(locate_column(page, header)).to_have_text(expected)
        expect(locate(page, ".explorer > .data-table .search-note")).to_contain_text(note)


def test_set_has_one_table_of_genes_with_statistics_and_links(write_report, open_report):
    result = run_human_study()
    page = open_report(write_report(result._output), "#set=set0")
    genes = result.contrasts["treated_vs_control"].differential
    expected = genes[genes.row <= 12][:10]
    expect(locate(page, ".detail table")).to_have_count(1)
    expect(locate_column(page, "Gene", SET_GENES)).to_have_text(list(expected.symbol))
    changes, p_values = (read_numbers(page, name, SET_GENES) for name in ("Log2 fold change", "p"))
    np.testing.assert_allclose(changes, expected.log2_fold_change, atol=0.0056)
    np.testing.assert_allclose(p_values, expected.p_value, rtol=0.051)
    assert read_chart(page)["plots"][0]["y"]["categories"] == list(expected.symbol)

    locate(page, SET_GENES).get_by_role("link").nth(3).click()
    expect(locate(page, ".detail > h3")).to_have_text(expected.symbol.iloc[3])
    values = result.normalized.loc[expected.index[3]]
    np.testing.assert_allclose(read_points(page).y[values.index], values, atol=0.03)


@pytest.mark.parametrize(
    ("section", "header", "query"), [("Genes", "Gene", "G17"), ("Gene sets", "Gene set", "set17")]
)
def test_picture_follows_search_sort_and_paging(write_report, open_report, section, header, query):
    page = open_report(write_report(run_human_study()._output))
    open_section(page, section)
    table, names = locate(page, ".explorer > .data-table"), []
    for change_list in (
        lambda: table.locator("tbody tr").nth(2).click(),
        lambda: search_table(page, query),
        lambda: search_table(page, ""),
        lambda: table.get_by_role("button", name=header, exact=True).dblclick(),
        lambda: table.get_by_role("button", name="Next").click(),
    ):
        change_list()
        names.append(table.locator('tr[aria-selected="true"] td').first.inner_text())
        expect(locate(page, ".detail > h3")).to_have_text(names[-1])
        expect(locate(page, ".detail figure h3")).to_contain_text(names[-1])
    assert names[1] == query
    assert len(set(names)) == len(names)
    search_table(page, "NOSUCH")
    expect(locate(page, ".detail figure")).to_have_count(0)


def test_set_search_by_gene_lists_its_sets_with_the_untested(write_output, open_report):
    page = open_report(write_output("segregation"), "#section=Gene+sets&sets=shared")
    expect(locate(page, ".search-note").first).to_have_text("SHARED is in 41 sets.")
    page.get_by_label("Verdict").select_option("not tested")
    expect(locate_column(page, "Gene set")).to_have_text(["too small"])
    expect(locate(page, ".verdict")).to_contain_text("1 of its genes found")
    search_table(page, "ORPHAN")
    expect(locate(page, ".search-note").first).to_have_text("ORPHAN is in 0 sets.")


def test_segregation_gene_p_values_match_those_of_a_study(write_report, open_report):
    experiment = simulate_experiment(controls=5, treated=7, untested=1)
    result = experiment.run_segregation(values="log", normalization="none")
    page = open_report(write_report(result._output), "#section=Genes")
    study = experiment.run_study(values="log", normalization="none")
    genes = study.contrasts["treated_vs_control"].differential
    expected = genes.p_value[locate_column(page, "Gene").all_inner_texts()]
    # The table shows two digits, of p-values from values that are rounded to 256 levels.
    actual = read_numbers(page, "p", ".explorer > .data-table")
    np.testing.assert_allclose(actual, expected, rtol=0.1)


def test_browser_projection_matches_alpha_and_beta_tables(write_output, open_report):
    directory = write_output("segregation")
    alpha, beta = (pd.read_csv(directory / f"{n}.csv", index_col=0) for n in ("alpha", "beta"))
    page = open_report(directory, f"#set={(name := alpha.index[429])}")
    locate(page, ".detail summary").click()
    points = read_points(page, ".detail details").loc[alpha.columns]
    np.testing.assert_allclose(points.x, alpha.loc[name], atol=0.02 * alpha.loc[name].std())
    np.testing.assert_allclose(points.y, beta.loc[name], atol=0.01)
    genes = locate_column(page, "Gene", SET_GENES).all_inner_texts()
    assert set(genes) == set(simulate_search_cases().sets[name])


def test_misplaced_samples_are_named(write_report, open_report):
    page = open_report(write_report(run_job("unexpressed set")._output), "#set=set0")
    locate(page, ".detail summary").click()
    expect(locate(page, ".misplaced")).to_contain_text("5 samples: s30, s31, s32, s33, s34.")


def test_samples_table_matches_sample_calls_csv(write_output, open_report):
    page = open_report(write_output("segregation"), "#section=Samples")
    calls = pd.read_csv(write_output("segregation") / "sample_calls.csv")
    for name in ("sample", "class", "call", "reason"):
        expect(locate_column(page, name.title(), "table")).to_have_text(list(calls[name]))
    texts = locate_column(page, "Probability", "table").all_inner_texts()
    np.testing.assert_allclose([float(t[:-1]) for t in texts], 100 * calls.probability, atol=0.056)


def test_numbered_classes_have_natural_order_and_stable_colors(write_output, open_report):
    directory, days = write_output("brief study"), [f"Day{day}" for day in range(1, 13)]
    page, colors = open_report(directory, "#gene=G0"), []
    for contrast in ("Day10 against Day2", "Day12 against Day1"):
        page.get_by_label("Show").select_option(contrast)
        expect(locate(page, "> h2")).to_have_text(contrast)
        by_day = read_points(page).groupby("label")
        colors.append(by_day.color.first().to_dict())
    assert list(by_day.x.mean().sort_values().index) == days
    assert by_day.y.median()[days].is_monotonic_increasing
    assert colors[0] == colors[1]
    assert len(set(colors[0].values())) == 12
    legend = (directory / "pca.svg").read_text()
    assert re.findall(r">(Day\d+)<", legend) == days
    assert all(color in legend for color in colors[0].values())


def test_contrast_without_significant_sets_warns_in_its_figures(write_output, open_report):
    page = open_report(write_output("study"), "#part=sham+against+control&section=Segregation")
    expect(locate(page, 'figure[data-name$="alpha_heatmap"] .warning')).to_contain_text("No set is")
    saved = (write_output("study") / "sham_vs_control/alpha_heatmap.svg").read_text()
    assert "No set is significant" in saved
