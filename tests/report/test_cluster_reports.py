"""The reports of a comparison and of an assessment, in Chromium, on simulated cells."""

import pytest
from playwright.sync_api import expect

from cells import simulate_cells
from clusterproof import assess_clusters, compare
from report.locators import locate


def locate_row(page, table_title, text):
    table = locate(page, ".data-table").filter(has=page.get_by_role("heading", name=table_title))
    return table.locator("tbody tr", has_text=text)


@pytest.mark.parametrize("dataset_count", [2, 3])
def test_comparison_shows_markers_cell_counts_and_reasons(open_output, dataset_count):
    datasets = [simulate_cells("t0 t1 t2 t3 t4", 0, size=37)]
    datasets += [simulate_cells("t0 t1 t2 t3", seed, size=41) for seed in range(1, dataset_count)]
    result = compare(datasets, labels="cell_type")
    page, unmatched = open_output(result._output), result.clusters.dropna(subset="reason")
    assert unmatched.cluster.tolist() == ["t4"]
    marker = result.markers.query("cluster == 't4'").gene.iloc[0]
    row = locate_row(page, "Without a match", "t4")
    expect(row.locator('[data-header="Cells"]')).to_have_text("37")
    expect(row.locator('[data-header="Reason"]')).to_have_text(unmatched.reason.item())
    expect(row.locator('[data-header="Markers"]')).to_contain_text(marker)
    match = locate_row(page, "Matches" if dataset_count == 2 else "Groups", "t0")
    expect(match).to_contain_text("41" if dataset_count == 2 else f"{37 + 2 * 41}")

    row.get_by_role("link").click()
    expect(locate(page, ".detail")).to_contain_text("It has 37 cells, and no match")
    expect(locate(page, ".detail svg")).to_contain_text(marker)


def test_assessment_explains_each_pair_with_its_histogram(open_output):
    cells = simulate_cells("t0 t1 t2", 0, size=60)
    labels = cells.obs.cell_type.astype(str)
    labels[labels == "t0"] = ["left", "right"] * 30
    page = open_output(assess_clusters(cells, labels)._output, "#section=Pairs")
    expect(locate(page, ".detail > h3")).to_have_text("left and right are merged")
    expect(locate(page, ".detail svg")).to_contain_text("cluster left")
    locate_row(page, "Neighbouring clusters", "t1").first.click()
    expect(locate(page, ".detail > h3")).to_contain_text("are distinct")
