"""The study form offers the cell types of the matrix, and the labels of an earlier job."""

from playwright.sync_api import expect

from multi_sample_cells import simulate_donor_cells, sum_by_library


def test_cell_types_come_from_the_matrix_or_from_an_earlier_job(ui, tmp_path):
    cells = simulate_donor_cells({"B cells": 15, "T cells": 15}, donor_count=3)
    sum_by_library(cells)[1].to_csv(sheet := tmp_path / "samples.csv")
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    ui.open_form("study?stratified")
    ui.upload_file("matrix", path)
    ui.upload_file("samples", sheet)
    expect(ui.sidebar).to_contain_text("Still needed: cell types or tissues")
    select = ui.get_field("stratify_by").locator("select")
    select.select_option(label="cell_type — B cells, T cells")
    ui.wait_until_ready()
    expect(ui.run_to_report()).to_contain_text("2 of 2 levels of cell_type respond")
    expect(ui.page.get_by_text("Design: ")).to_contain_text(
        "subjects by “donor”; separately for each “cell_type”"
    )

    ui.page.goto(f"/new/study?labels={(job_id := ui.get_job_id())}&stratify_by=merged_cluster")
    expect(ui.get_field("labels")).to_contain_text(f"From job {job_id}")
    expect(ui.get_field("stratify_by").locator("input")).to_have_value("merged_cluster")
