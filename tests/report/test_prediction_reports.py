"""The reports of a training and of a classification, in Chromium, on simulated data."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from clusterproof import classify, train
from report.locators import locate
from support import simulate_correlated_classes

COHORT = simulate_correlated_classes()
MEANS = COHORT.matrix.T.groupby(COHORT.sheet.condition).mean()


@pytest.fixture(scope="module")
def training():
    return train(COHORT.matrix, COHORT.sheet, COHORT.sets, values="log", normalization="none")


def read_detail_plot(page, title):
    expect(locate(page, ".detail > h3")).to_contain_text(title)
    return locate(page, ".detail report-chart").evaluate("(element) => element.chart.plots[0]")


def read_cells(page, header):
    cells = locate(page, f'td[data-header="{header}"]')
    expect(cells.first).to_be_visible()
    return cells.all_inner_texts()


def test_deciding_genes_show_the_samples_values_on_the_side_of_its_call(training, open_output):
    result = classify(COHORT.matrix, training)
    page = open_output(result._output, "#section=Samples")
    borderline_calls = result.calls.sort_values("probability").groupby("best_class").head(2)
    for sample, call in borderline_calls.iterrows():
        page.evaluate("(sample) => (location.hash = `sample=${sample}`)", sample)
        plot = read_detail_plot(page, f"{sample}: {call.call}")
        genes = [label.split(",")[0] for label in plot["y"]["categories"]]
        x = {layer["label"]: np.array(layer["x"]) for layer in plot["layers"] if layer.get("label")}
        expected = COHORT.matrix.loc[genes, sample] - MEANS[genes].mean()
        np.testing.assert_allclose(x[sample], expected, atol=1e-3)
        best, other = (x[f"{name}, mean ± SD"] for name in (call.best_class, call.runner_up))
        is_nearer = abs(x[sample] - best) < abs(x[sample] - other)
        assert is_nearer.tolist() == [True] * 10 + [False] * 3


def test_report_of_one_sample_opens_with_its_genes_and_prints_on_one_sheet(training, open_output):
    page = open_output(classify(COHORT.matrix[["s39"]], training)._output)
    expect(page.get_by_role("heading", level=1)).to_have_text("s39: treated")
    assert read_cells(page, "Speaks for")[0] == "treated"
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


def test_training_says_which_class_each_gene_is_higher_in_and_plots_it(training, open_output):
    page = open_output(training._output, "#section=Genes")
    genes = read_cells(page, "Gene")
    assert read_cells(page, "Higher in") == MEANS[genes].idxmax().tolist()
    assert 0 < sum(float(text.rstrip("%")) for text in read_cells(page, "Share")) <= 100
    page.get_by_role("cell", name=genes[3], exact=True).click()
    points = read_detail_plot(page, genes[3])["layers"][0]
    expected = COHORT.matrix.loc[genes[3], points["names"]]
    np.testing.assert_allclose(points["y"], expected, atol=1e-3)


def test_results_of_release_0_2_open_without_the_tables_that_it_lacked(training, open_output):
    def drop_table(output, name):
        return replace(output, tables={k: v for k, v in output.tables.items() if k != name})

    stored = drop_table(training._output, "leading_values")
    stored.tables["leading_genes"] = stored.tables["leading_genes"].drop_columns("higher_in")
    page = open_output(stored, "#section=Genes")
    assert read_cells(page, "Higher in") == MEANS[read_cells(page, "Gene")].idxmax().tolist()
    expect(locate(page, "tbody")).not_to_contain_text("%")
    stored = drop_table(classify(COHORT.matrix, training)._output, "deciding_genes")
    expect(locate(open_output(stored, "#sample=s39"), ".detail")).to_contain_text("Called treated")
