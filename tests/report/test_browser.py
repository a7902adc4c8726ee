"""The navigation, tables and figures that all reports share, tested in Chromium."""

import re
from dataclasses import replace
from urllib.parse import urlencode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

import clusterproof
from report.jobs import (
    JOBS,
    SPECIAL_CLASS,
    SPECIAL_GENE,
    SPECIAL_SAMPLE,
    SPECIAL_SET_NAMES,
    run_job,
)
from report.locators import (
    locate,
    locate_column,
    open_section,
    read_points,
    search_table,
    wait_until_rendered,
)
from support import simulate_counts

SPECIAL_CONTRAST = f"{SPECIAL_CLASS} against control"
PCA = 'figure[data-name="pca"]'


def build_fragment(**parameters):
    return f"#{urlencode(parameters)}"


def download_file(page, parent, button_name):
    with page.expect_download() as download:
        parent.get_by_role("button", name=button_name).click()
    assert re.fullmatch(r"\w+\.(svg|png|csv)", download.value.suggested_filename)
    return download.value.path()


@pytest.mark.parametrize("job", JOBS)
def test_every_section_loads_offline_and_fits_a_phone(write_report, open_report, job):
    page = open_report(write_report(run_job(job)._output), as_file=True)
    page.set_viewport_size({"width": 380, "height": 800})
    first_screen = locate(page, "> .findings").inner_text()
    assert not re.search(r"\b(V|q|specificity|thesis|tpr)\b|~", first_screen)
    for link in page.locator("nav a:not([hidden])").element_handles():
        link.click()
        page.wait_for_function("(link) => link.ariaCurrent === 'true'", arg=link)
        wait_until_rendered(page)
        expect(locate(page, "report-chart:not(:has(svg))")).to_have_count(0)
        page.wait_for_function("() => document.documentElement.scrollWidth <= 380")
    expect(page.locator(".methods")).to_contain_text(f"clusterproof {clusterproof.__version__}")


def test_first_screen_has_the_finding_and_a_figure_below_a_fixed_navigation(
    write_report, open_report
):
    page = open_report(write_report(run_job("null study")._output))
    titles = ["Summary", "Quality", "Genes", "Gene sets", "Samples", "Segregation", "Methods"]
    expect(page.locator("nav a")).to_have_text(titles)
    expect(locate(page, "> .findings")).to_contain_text("with no pairs or batches")
    expect(locate(page, "report-chart").first).to_be_in_viewport(ratio=0.5)
    open_section(page, "Quality")
    page.evaluate("scrollTo(0, 1e4)")
    expect(page.get_by_role("heading", level=1)).not_to_be_in_viewport()
    expect(page.locator("nav")).to_be_in_viewport(ratio=1)


def test_pca_takes_the_colors_of_any_column_and_names_a_sample_on_hover(write_report, open_report):
    experiment = simulate_counts(sets=30)
    sheet = experiment.sheet.assign(**{"<b>site": list("xyxyxyyx")}).rename({"s0": SPECIAL_SAMPLE})
    matrix = experiment.matrix.rename(columns={"s0": SPECIAL_SAMPLE})
    page = open_report(write_report(clusterproof.run_qc(matrix, sheet, by="condition")._output))
    page.get_by_label("Colour by").select_option("<b>site")
    expected_names = {f"{name} ({site})" for name, site in sheet["<b>site"].items()}
    assert set(read_points(page, PCA).index) == expected_names
    # The last path of a color is in the legend, or a later sample.
    tooltips = []
    for dot in locate(page, f'{PCA} path[fill="#0072B2"][stroke="white"]').element_handles():
        dot.hover(force=True)
        tooltips.append(locate(page, f"{PCA} report-chart > div").last.text_content())
    assert any(text.startswith(f"{SPECIAL_SAMPLE} (x)\nPC1: ") for text in tooltips)


def test_export_has_the_filtered_rows_and_no_formula(write_output, open_report):
    directory = write_output("segregation")
    page = open_report(directory, build_fragment(section="Gene sets"))
    page.get_by_label("Verdict").select_option("significant")
    table = locate(page, ".explorer > .data-table")
    actual = pd.read_csv(download_file(page, table, "Export CSV"), index_col="ID")
    expected = pd.read_csv(directory / "segregation.csv", index_col=0).query("significant")
    assert list(actual.index) == list(expected.index)
    assert "'=1+1" in actual.index
    np.testing.assert_allclose(actual.FDR, expected.q_specific, rtol=1e-3)
    np.testing.assert_allclose(actual["V-score"], expected.v_score, rtol=1e-3)


def test_saved_figure_stands_alone(write_output, open_report):
    page = open_report(write_output("study"), build_fragment(part=SPECIAL_CONTRAST))
    volcano = locate(page, 'figure[data-name$="volcano"]')
    text = " ".join(ElementTree.parse(download_file(page, volcano, "SVG")).getroot().itertext())
    expected_texts = ["Volcano plot", SPECIAL_CONTRAST, "Data: matrix", "log2 fold change"]
    for expected in [*expected_texts, f"higher in {SPECIAL_CLASS}"]:
        assert expected in " ".join(text.split())
    open_section(page, "Gene sets")
    with download_file(page, locate(page, ".detail figure"), "PNG").open("rb") as file:
        assert imread(file).std() > 0.05


def test_methods_are_copied_with_their_references(write_output, open_report):
    page = open_report(write_output("segregation"), build_fragment(section="Methods"))
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copied")).to_have_text("Copied.")
    open_section(page, "Genes")
    (search := page.get_by_role("searchbox", name="Search the genes")).focus()
    page.keyboard.press("Control+v")
    expect(search).to_have_value(re.compile("The analysis used.*doi:10.1186/s12859-019-2697-5"))


def test_arrow_keys_move_the_selection_across_pages(write_output, open_report):
    directory = write_output("segregation")
    page = open_report(directory, build_fragment(section="Gene sets"))
    locate_column(page, "Gene set").last.click()
    page.keyboard.press("ArrowDown")
    expected = pd.read_csv(directory / "segregation.csv").gene_set[15].removeprefix("'")
    expect(locate(page, ".detail > h3")).to_have_text(expected)
    expect(locate_column(page, "Gene set").first).to_have_text(expected)


def test_contrast_warning_appears_only_in_its_sections(write_report, open_report):
    output = run_job("brief study")._output
    result = output.result | {"warnings": ["Day3 against Day1: <b>Mind</b> this."]}
    page = open_report(write_report(replace(output, result=result)))
    expect(locate(page, ".notes")).to_have_count(0)
    page.get_by_role("link", name="Day3 against Day1").click()
    expect(locate(page, ".notes li")).to_have_text(["<b>Mind</b> this."])


def test_url_fragment_and_back_button_restore_the_view(write_output, open_report):
    page = open_report(write_output("study"), build_fragment(gene=SPECIAL_GENE))
    page.get_by_label("Show").select_option(SPECIAL_CONTRAST)
    open_section(page, "Gene sets")
    search_table(page, "set1")
    locate(page, ".explorer").get_by_role("cell", name="set17").click()
    fragment = page.evaluate("location.hash")
    open_section(page, "Overview")
    for navigate in (page.go_back, lambda: open_report(write_output("study"), fragment)):
        navigate()
        expect(locate(page, "> h2")).to_have_text(SPECIAL_CONTRAST)
        expect(locate(page, ".detail > h3")).to_have_text("set17")
        expect(page.get_by_role("searchbox", name="Search the sets")).to_have_value("set1")
    open_section(page, "Genes")
    expect(locate(page, ".detail > h3")).to_have_text(SPECIAL_GENE)


def test_click_on_a_theme_opens_its_set(write_output, open_report):
    page = open_report(write_output("segregation"))
    dots = locate(page, 'figure[data-name="enrichment"] path[stroke="white"][fill^="#"]')
    name = read_points(page, 'figure[data-name="enrichment"]').index[0].partition("\n")[0]
    dots.first.click(force=True)
    expect(locate(page, ".detail > h3")).to_have_text(name)
    for name in SPECIAL_SET_NAMES:
        search_table(page, name)
        expect(locate(page, ".detail > h3")).to_have_text(name)
