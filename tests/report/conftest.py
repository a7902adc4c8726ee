from functools import cache

import pytest

from clusterproof.kinds import build_report_page
from clusterproof.report.rendering import Renderer
from report.jobs import run_job
from report.locators import wait_until_rendered

# Playwright intercepts this URL, so no request reaches the network.
REPORT_URL = "http://report.test/report.html"
SANDBOX_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads allow-modals"}


@pytest.fixture(scope="session")
def write_output(tmp_path_factory):
    """Run a job of `JOBS` once per session, and return its output directory."""

    @cache
    def write_job(job):
        run_job(job).write(directory := tmp_path_factory.mktemp("report"))
        return directory

    return write_job


@pytest.fixture
def write_report(tmp_path):
    """Write only the report of a `JobOutput`, and return its directory."""

    def write_html(output):
        html = Renderer(output, build_report_page(output)).render("report.html")
        (tmp_path / "report.html").write_bytes(html)
        return tmp_path

    return write_html


@pytest.fixture
def open_report(chromium):
    """Open a report. Teardown asserts that it made no request, log entry, error or dialog."""
    page, unexpected_events = chromium.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda details: unexpected_events.append(details))

    def record_request(request):
        if "/report.html" not in request.url and not request.url.startswith("data:"):
            unexpected_events.append(request)

    page.on("request", record_request)

    def open_page(directory, fragment="", as_file=False):
        """Load the report, by default in a sandbox with an opaque origin, as the service does."""
        path = directory / "report.html"
        page.route(REPORT_URL, lambda route: route.fulfill(path=path, headers=SANDBOX_HEADERS))
        page.goto("about:blank")
        page.goto((path.as_uri() if as_file else REPORT_URL) + fragment)
        wait_until_rendered(page)
        return page

    yield open_page
    page.close()
    assert unexpected_events == []


@pytest.fixture
def open_output(open_report, write_report):
    """Open the report of a `JobOutput`, without rendering its other files."""
    return lambda output, fragment="": open_report(write_report(output), fragment)
