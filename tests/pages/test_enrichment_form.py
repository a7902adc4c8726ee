"""The form of an enrichment, in Chromium."""

from playwright.sync_api import expect


def test_pasted_list_runs_to_a_report(ui):
    ui.open_form("enrichment")
    ui.page.get_by_label("Gene Ontology").uncheck()
    ui.page.get_by_label("Paste the genes").fill("CDKN1A, MDM2, BAX\nDDB2 SESN1 ZMAT3")
    ui.page.keyboard.press("Tab")
    ui.wait_until_ready()
    report = ui.run_to_report()
    expect(report).to_contain_text("The leading themes: Hallmark P53 pathway")
    expect(report).to_contain_text("6 genes were listed")
