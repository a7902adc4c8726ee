"""End-to-end tests of the web UI in Chromium, against a running `clusterproof serve`."""

import io
import json
import re
import zipfile

import openpyxl
from playwright.sync_api import expect

from clusterproof.calibration.request import CalibrationRequest
from pages.page_driver import COLUMN, CONTROL, MARKUP, TREATED, write_rows
from simulated_cohorts import simulate_cohort, thin_sample

DROP_FILES_SCRIPT = """(zone, files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
PROBE_SANDBOX_SCRIPT = """async (body, url) => {
    const isBlocked = (action) => Promise.resolve().then(action).then(() => false, () => true);
    return {
        origin: self.origin,
        cookie: await isBlocked(() => document.cookie),
        storage: await isBlocked(() => localStorage.length),
        parent: await isBlocked(() => parent.document.title),
        network: await isBlocked(() => fetch(url, { mode: "no-cors", credentials: "include" })),
    };
}"""
DOWNLOAD_SVG_SCRIPT = """async () => {
    const svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>';
    const href = URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
    Object.assign(document.createElement("a"), { href, download: "figure.svg" }).click();
}"""


def test_segregation_workflow_escapes_markup_in_inputs(ui, markup_experiment, service):
    page = ui.page
    ui.open_form("segregation")
    ui.upload_experiment(markup_experiment)
    expect(ui.sidebar).to_contain_text("sets.gmt: 100% of its genes found")
    for text in (f"{CONTROL} (5)", f"{TREATED} (5)", "Samples10", "Raw counts"):
        expect(ui.sidebar).to_contain_text(text)
    options = page.get_by_label("Test class").locator("option").all_inner_texts()
    assert sorted(options) == sorted(["Choose…", f"{CONTROL} (5)", f"{TREATED} (5)"])
    expect(page.get_by_label("Seed")).to_be_hidden()
    assert ui.has_no_horizontal_overflow()

    expect(ui.run_to_report()).to_contain_text(TREATED)
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{MARKUP}.csv: {TREATED} against")
    assert page.locator("main img, main b").count() == 0
    assert ui.has_no_horizontal_overflow()
    first = ui.get_request()
    assert (first["by"], first["reference"], first["test"]) == (COLUMN, CONTROL, TREATED)

    body = ui.report.locator("body")
    expected_isolation = {"origin": "null"} | dict.fromkeys(
        ["cookie", "storage", "parent", "network"], True
    )
    assert body.evaluate(PROBE_SANDBOX_SCRIPT, f"{service.url}/v1/jobs") == expected_isolation
    with page.expect_download() as download:
        body.evaluate(DOWNLOAD_SVG_SCRIPT)
    assert download.value.path().read_text().startswith("<svg")

    with page.expect_download() as download:
        ui.click_link("Save the report")
    assert download.value.path().read_text().lower().startswith("<!doctype html>")
    workbook = io.BytesIO(ui.download_file("Excel workbook").path().read_bytes())
    assert len(openpyxl.load_workbook(workbook).sheetnames) > 1
    with zipfile.ZipFile(ui.download_file("All results (zip)").path()) as archive:
        assert any(name.endswith("segregation.csv") for name in archive.namelist())

    ui.click_link("Run again with changes")
    ui.wait_until_ready()
    page.get_by_label("Pairs or batches").select_option(
        label="donor — donor0, donor1, donor2 and 2 more"
    )
    page.get_by_label("Name of this job").fill("Paired by donor")
    ui.click_button("Run")
    expect(page.get_by_role("heading", name="Paired by donor")).to_be_visible()
    second = ui.get_request()
    assert {name for name in first if first[name] != second[name]} == {"block", "metadata"}

    ui.click_link("Jobs")
    expect(page.locator("tbody tr")).to_have_count(2)
    assert ui.has_no_horizontal_overflow()
    page.get_by_label("Search jobs").fill("DONOR paired")
    expect(page.locator("tbody tr")).to_have_count(1)
    ui.click_link("Paired by donor")
    ui.click_button("Delete")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody")).to_contain_text(MARKUP)


def test_sign_in_and_example_study_are_keyboard_accessible(anonymous_ui, api_key):
    page = anonymous_ui.page

    def activate_with_keyboard(target):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("element => element === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        raise AssertionError(f"40 Tab presses did not focus {target}")

    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("The key is not valid")
    assert page.context.cookies() == []
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(api_key["key"] + "\n")
    activate_with_keyboard(page.get_by_role("link", name="try the simulated example"))
    expect(anonymous_ui.sidebar).to_contain_text("OrganismHuman")
    activate_with_keyboard(page.get_by_role("button", name="Run", exact=True))
    expect(anonymous_ui.report.locator("body")).to_contain_text("induced_1")
    assert page.evaluate("document.cookie") == ""


def test_saved_classifier_classifies_new_sample(ui, markup_experiment, tmp_path):
    page = ui.page
    ui.open_form("training")
    ui.upload_experiment(markup_experiment)
    page.get_by_label(f"{TREATED} (5)").check()
    page.get_by_label(f"{CONTROL} (5)").check()
    expect(ui.run_to_report()).to_contain_text(TREATED)
    assert ui.get_request()["classes"] == [TREATED, CONTROL]
    page.get_by_label("save this classifier as").fill("drug-response")
    ui.click_button("Save classifier")
    expect(page.get_by_text("Saved as drug-response, version 1")).to_be_visible()

    ui.click_link("Classifiers")
    expect(page.locator("tbody")).to_contain_text(f"{TREATED} (5)")
    assert ui.has_no_horizontal_overflow()
    with page.expect_download() as download:
        ui.click_link("Download")
    assert zipfile.is_zipfile(download.value.path())
    ui.click_link("Classify samples")
    rows = [line.split(",") for line in markup_experiment.matrix.read_text().splitlines()[1:]]
    new_rows = [["gene", f"patient {MARKUP}"], *([row[0], row[-1]] for row in rows)]
    ui.upload_file("matrix", write_rows(tmp_path / "new.csv", new_rows))
    expect(ui.run_to_report()).to_contain_text(f"patient {MARKUP}")
    calls = ui.get_json(f"/v1/jobs/{ui.get_job_id()}/artifacts/calls.json")
    assert calls["data"][0][calls["columns"].index("call")] == TREATED


def test_comparison_form_lists_columns_per_dataset(ui, tmp_path):
    ui.open_form("comparison")
    centers, labels = {MARKUP: (60, 10), "plain": (10, 60)}, ui.get_field("labels")
    for name in "abc":
        rows = [
            [f"{name}{x}_{n}", label, x + n % 3, y + n // 3]
            for label, (x, y) in centers.items()
            for n in range(9)
        ]
        table = [["item", f"type_{name}", "LINE", "SINE"], *rows]
        ui.upload_file("datasets", write_rows(tmp_path / f"{name}.csv", table))
        if name == "a":
            expect(ui.get_field("datasets").get_by_role("alert")).to_contain_text("two datasets")
    expect(ui.sidebar).to_contain_text(re.compile(r"c \(\d+ items, \d+ found clusters?\)"))
    labels.get_by_label("The column differs between datasets").check()
    for name in "abc":
        labels.get_by_label(f"{name}.csv").select_option(label=f"type_{name} — {MARKUP}, plain")
    expect(ui.run_to_report()).to_contain_text(MARKUP)
    assert ui.get_request()["labels"] == ["type_a", "type_b", "type_c"]


def test_running_job_can_be_canceled_and_resubmitted(ui):
    page = ui.page
    ui.open_form("calibration")
    page.get_by_label("Repeats").fill("1000")
    page.get_by_label("Covariances").fill("1, two")
    ui.click_button("Run")
    expect(ui.get_field("covariances").get_by_role("alert")).to_contain_text(
        "Must be a number, not 'two'"
    )
    expect(page.get_by_label("Covariances")).to_be_focused()
    page.get_by_label("Covariances").fill(", ".join(map(str, range(1, 31))))
    ui.click_button("Run")
    expect(page.locator(".badge")).to_have_text(re.compile(r"Running \d+%"))
    ui.click_button("Cancel job")
    expect(page.get_by_text("This job was canceled")).to_be_visible()

    ui.click_link("Run again with changes")
    expect(page.get_by_label("Repeats")).to_have_value("1000")
    page.get_by_label("Repeats").fill("1")
    page.get_by_label("Covariances").fill("2.5")
    expect(ui.run_to_report()).to_contain_text("threshold")
    assert ui.get_request()["covariances"] == [2.5]


def test_field_errors_are_shown_inline_and_persist_after_reload(ui, markup_experiment, tmp_path):
    page, sheet = ui.page, markup_experiment.samples.read_text()
    ui.open_form("segregation")
    ui.uncheck_collections()
    (image_path := tmp_path / "gel.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    ui.upload_file("samples", image_path)
    expect(ui.get_field("samples").get_by_role("alert")).to_contain_text("gel.png")
    lines = markup_experiment.matrix.read_text().splitlines()
    lines[7] = lines[7].rpartition(",")[0] + ",<b>many</b>"
    pair = [["sheet.csv", sheet], ["bad.csv", "\n".join(lines)]]
    ui.get_field("matrix").locator(".drop-zone").evaluate(DROP_FILES_SCRIPT, pair)
    expect(ui.get_field("samples")).to_contain_text("sheet.csv")
    ui.upload_file("gene_sets", markup_experiment.gene_sets)
    expect(ui.get_field("matrix").get_by_role("alert")).to_contain_text("<b>many</b>")

    page.get_by_text("More options").click()
    page.get_by_text("Thresholds").click()
    page.get_by_label("Maximum q-value").fill("7")
    error_message = ui.get_field("max_q").get_by_role("alert")
    expect(error_message).to_contain_text("Must be at most 1, not 7")
    page.reload()
    expect(error_message).to_be_visible()
    expect(page.get_by_label("Maximum q-value")).to_have_value("7")
    page.get_by_label("Maximum q-value").fill("0.1")
    ui.upload_file("matrix", markup_experiment.matrix)
    ui.wait_until_ready()
    expect(page.get_by_role("alert")).to_have_count(0)

    ui.click_link("Files")
    ui.click_button("Delete sheet.csv")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("tbody tr")).to_have_count(4)
    page.goto("/new/segregation")
    expect(ui.get_field("samples").get_by_role("alert")).to_contain_text("was deleted")


def test_directory_of_count_files_is_uploaded_as_one_matrix(ui, markup_experiment, tmp_path):
    header, *rows = (line.split(",") for line in markup_experiment.matrix.read_text().splitlines())
    (directory := tmp_path / "htseq").mkdir()
    for index, sample in enumerate(header[1:], 1):
        (directory / f"{sample}.txt").write_text("".join(f"{r[0]}\t{r[index]}\n" for r in rows))
    (directory / "reads.bam").write_bytes(bytes(10**6))
    ui.open_form("segregation")
    ui.upload_experiment(markup_experiment)
    ui.page.locator("input[name=matrix-directory]").set_input_files(directory)
    expect(ui.get_field("matrix")).to_contain_text("htseq.zip")
    ui.wait_until_ready()
    expect(ui.sidebar).to_contain_text("Samples10")
    latest_file = ui.get_json("/v1/files")["files"][0]
    assert (latest_file["name"], latest_file["size"] < 10**5) == ("htseq.zip", True)


def test_report_link_requires_sign_in_with_valid_key(anonymous_ui, operator, api_key):
    page = anonymous_ui.page
    headers = {"Authorization": f"Bearer {api_key['key']}", "Prefer": "wait=60"}
    example = CalibrationRequest.build_example().model_dump()
    job = operator.post("/v1/jobs", json=example, headers=headers).json()["id"]
    page.goto(f"/v1/jobs/{job}/artifacts/report.html#a-view")
    anonymous_ui.sign_in(api_key["key"])
    expect(page.locator("iframe")).to_have_attribute(
        "src", re.compile(r"\.html\?signature=\w+#a-view$")
    )
    with page.expect_popup() as popup:
        anonymous_ui.click_link("Open the report in its own tab")
    expect(popup.value.get_by_role("heading", level=1)).to_be_visible()
    assert popup.value.evaluate("self.origin") == "null"
    assert page.evaluate("localStorage.getItem('session-secret')") not in popup.value.url
    popup.value.reload()
    expect(popup.value.get_by_role("heading", level=1)).to_be_visible()
    assert popup.value.evaluate("self.origin") == "null"
    popup.value.goto(f"/v1/jobs/{job}/artifacts/report.html")
    expect(popup.value.frame_locator("iframe").get_by_role("heading", level=1)).to_be_visible()
    page.get_by_text("Tables and figures").click()
    with page.expect_download() as download:
        anonymous_ui.click_link("result.json")
    assert json.loads(download.value.path().read_text())["kind"] == "calibration"

    operator.delete(f"/v1/keys/{api_key['name']}").raise_for_status()
    anonymous_ui.click_button("Excel workbook")
    expect(page.get_by_label("Key")).to_be_visible()
    expect(page.locator("iframe")).to_have_count(0)


def test_time_course_needs_no_class_column(ui, markup_experiment, tmp_path):
    rows = [[f"s{n}<i>", f"Day{n // 4}", "xy"[n % 2]] for n in range(10)]
    ui.open_form("study")
    ui.upload_experiment(markup_experiment)
    ui.upload_file("samples", write_rows(tmp_path / "days.csv", [["sample", "day", "arm"], *rows]))
    ui.get_field("time").locator("select").select_option(label="day — Day0, Day1, Day2")
    ui.page.get_by_label("Class column").select_option(label="Not set")
    expect(ui.sidebar).to_contain_text("Model~ day")
    expect(ui.run_to_report()).to_contain_text("genes change over day")
    ui.report.locator("nav").get_by_role("link", name="Gene sets").click()
    expect(ui.report.get_by_role("table", name="sets")).to_contain_text(f"set 0 {MARKUP}")


def test_quality_control_runs_without_a_sample_sheet(ui, tmp_path):
    thin_sample(simulate_cohort()[0], "b1", 0.01).to_csv(tmp_path / "counts.csv")
    ui.open_form("qc")
    ui.upload_file("matrix", tmp_path / "counts.csv")
    ui.wait_until_ready()
    expect(ui.sidebar).to_contain_text("Failed quality control")
    expect(ui.run_to_report()).to_contain_text("7 of 8 samples pass")
