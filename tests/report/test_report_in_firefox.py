"""The main path through a study's report, in Firefox."""

import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from pages.page_driver import TIMEOUT_SECONDS
from pages.test_firefox import firefox  # noqa: F401
from report.jobs import run_job


# Selenium never closes the 405 response to its geckodriver shutdown request.
@pytest.mark.filterwarnings("ignore:Implicitly cleaning up <HTTPError 405:ResourceWarning")
def test_reader_goes_from_a_theme_to_a_gene_and_saves_its_figure(firefox, write_report, tmp_path):  # noqa: F811
    wait = WebDriverWait(firefox, TIMEOUT_SECONDS, 0.05, [WebDriverException])

    def wait_for_element(selector, text=""):
        def find_match(_):
            elements = firefox.find_elements(By.CSS_SELECTOR, f".part:not([hidden]) {selector}")
            return next((element for element in elements if text in element.text), None)

        return wait.until(find_match, f"no {selector} has {text!r}")

    firefox.get((write_report(run_job("segregation")._output) / "report.html").as_uri())
    wait_for_element("report-chart text", "log2 fold change")
    theme = wait_for_element("td a")
    name = theme.text
    theme.click()
    wait_for_element(".detail > h3", name)
    wait_for_element(".detail td a", "G").click()
    wait_for_element(".detail figure h3", "by class")
    wait_for_element("input[type=search]").send_keys("orphan")
    wait_for_element(".detail figure h3", "ORPHAN by class")
    wait_for_element(".detail button", "PNG").click()
    path = tmp_path / "ORPHAN_by_class.png"
    wait.until(lambda _: path.exists() and path.read_bytes().startswith(b"\x89PNG"))
