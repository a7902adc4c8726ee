"""The form of an assessment in Chromium, against a running `clusterproof serve`."""

from playwright.sync_api import expect

from pages.page_driver import MARKUP, write_rows


def test_several_label_columns_lead_to_a_report_with_escaped_labels(ui, tmp_path):
    rows = [[f"{MARKUP}{i // 20}", "all", i + 100 * (i >= 40), i * 7 % 5] for i in range(60)]
    write_rows(tmp_path / "items.csv", [["group", "coarse", "x", "y"], *rows])
    ui.open_form("assessment")
    ui.upload_file("dataset", tmp_path / "items.csv")
    for column in ("group", "coarse"):
        ui.get_field("labels").get_by_role("checkbox", name=column).check()
    expect(ui.run_to_report()).to_contain_text("The 3 clusters merge into 2")
    expect(ui.report.locator("main")).to_contain_text(f"{MARKUP}2")
    assert ui.get_request()["labels"] == ["group", "coarse"]
