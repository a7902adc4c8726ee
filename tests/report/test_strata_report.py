"""The report of a stratified study opens each level's own study."""

import pytest
from playwright.sync_api import expect

import clusterproof
from clusterproof.kinds import build_report_page
from multi_sample_cells import SETS, simulate_donor_cells
from report.locators import locate, open_section, read_points

LEVELS = {"B <b>cells</b>": 15, "T & NK": 15}


@pytest.mark.filterwarnings("ignore::clusterproof.ResultWarning")
def test_overview_links_to_each_level_with_its_own_values(open_report, write_report):
    cells = simulate_donor_cells(LEVELS, donor_count=3)
    output = clusterproof.study(cells, None, SETS, by="condition", stratify_by="cell_type")._output
    page_content = build_report_page(output)
    for name in output.result["artifacts"]:
        assert not name.endswith(".svg") or page_content.find_figure(name.removesuffix(".svg"))
    page, values = open_report(write_report(output), "#section=Overview&gene=gene12"), []
    for level in LEVELS:
        open_section(page, "Overview")
        locate(page, "table").get_by_role("link", name=level).click()
        expect(locate(page, "> h2")).to_have_text(level)
        open_section(page, "Genes")
        expect(locate(page, ".detail > h3")).to_have_text("gene12")
        values.append(read_points(page).y.tolist())
    assert values[0] != values[1]
    open_section(page, "Sets by level")
    expect(locate(page, "tbody tr").first).to_contain_text("set0")
