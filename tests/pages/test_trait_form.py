"""Train on a continuous trait in the web form, save the classifier, and predict with it."""

from dataclasses import replace

from playwright.sync_api import expect

from pages.page_driver import COLUMN, write_rows


def test_saved_classifier_predicts_continuous_trait(ui, markup_experiment, tmp_path):
    rows = [[f"s{n}<i>", dose] for n, dose in enumerate([0, 1, 0, 1, 0, 9, 10, 9, 10, 9])]
    sheet = write_rows(tmp_path / "doses.csv", [["sample", COLUMN], *rows])
    ui.open_form("training")
    ui.upload_experiment(replace(markup_experiment, samples=sheet))
    ui.get_field("by").get_by_role("combobox").select_option(index=1)
    ui.get_field("continuous").get_by_label(COLUMN).check()
    expect(ui.sidebar).to_contain_text("Range0 to 10, in 4 values")
    expect(ui.sidebar).not_to_contain_text("Classes")
    expect(ui.run_to_report()).to_contain_text(f"the predicted {COLUMN} was off by")
    ui.page.get_by_label("save this classifier as").fill("dose")
    ui.click_button("Save classifier")
    expect(ui.page.get_by_text("Saved as dose, version 1")).to_be_visible()

    ui.click_link("Classifiers")
    expect(ui.page.locator("tbody")).to_contain_text(f"{COLUMN} 0 to 10Off by ")
    ui.click_link("Classify samples")
    ui.upload_file("matrix", markup_experiment.matrix)
    expect(ui.run_to_report()).to_contain_text(f"Predicted {COLUMN} for 10 samples")
