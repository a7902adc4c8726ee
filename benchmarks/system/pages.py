"""Each kind of job from a browser's form to its report, against the same job over HTTP."""

import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Locator, Page, sync_playwright

from background import run_background_service
from clusterproof_cli.client import Client
from clusterproof_cli.key_file import KEY_VARIABLE
from system.interfaces import SIZES, Case, generate_analysis_cases
from timing import measure_interleaved

TIMEOUT_SECONDS = 120
# Variants that take the same path through the pages as another case.
SKIPPED_CASES = {
    "… in blocks",
    "… with report and workbook",
    "… of a time course",
    "Training on a trait",
    "… of five .h5ad",
}


def wait_until_visible(element: Locator) -> None:
    """Poll every 20 ms. Playwright's own polling backs off to 0.5 s, which would be timed."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not element.is_visible():
        if time.monotonic() > deadline:
            alerts = element.page.get_by_role("alert").all_inner_texts()
            raise TimeoutError(f"{element} did not appear; the page's alerts are {alerts}")
        time.sleep(0.02)


@contextmanager
def open_signed_in_page(executable: str, url: str, key: str) -> Iterator[Page]:
    arguments = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=executable, args=arguments).new_page(
            base_url=url
        )
        page.goto("/")
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        wait_until_visible(page.get_by_role("button", name="Sign out"))
        yield page


def fill_field(field: Locator, value: object) -> None:
    """Attach files, type a number, or select a column or class once its option appears."""
    if isinstance(value, list) and isinstance(value[0], str):
        wait_until_visible(checkbox := field.get_by_role("checkbox", name=value[0]))
        checkbox.check()
    elif isinstance(value, Path | list):
        field.locator("input[type=file]").first.set_input_files(value)
    elif isinstance(value, str):
        wait_until_visible(menu := field.locator("select"))
        option = menu.locator("option", has_text=re.compile(rf"^{re.escape(value)} "))
        menu.select_option(label=option.inner_text())
    else:
        field.locator("input").fill(str(value))


def time_in_browser(case: Case, page: Page) -> float:
    """Time a job from an empty form until the report's tables are visible."""
    page.goto(f"/new/{case.kind}{'?stratified' * ('stratify_by' in case.arguments)}")
    wait_until_visible(run := page.get_by_role("button", name="Run", exact=True))
    start = time.perf_counter()
    for name, value in case.arguments.items():
        if name == "reference":  # The form offers classes only once it has their column.
            fill_field(page.locator("[data-field=by]"), "class")
        fill_field(page.locator(f"[data-field={name}]"), value)
    # An event, since polling would take processor time from the job.
    with page.expect_event("frameattached", timeout=TIMEOUT_SECONDS * 1000):
        run.click()
    report = page.frame_locator("iframe")
    wait_until_visible(report.locator(".part:first-child .blocks:not([aria-busy])"))
    return time.perf_counter() - start


def time_http_job(case: Case, client: Client) -> float:
    """Time a job from the upload until report.html is downloaded."""
    start = time.perf_counter()
    request, resolver = case.build_request()
    job = client.run(request, resolver.list_files())
    b"".join(client.artifact(job.id, "report.html"))
    return time.perf_counter() - start


def measure_case(case: Case, page: Page, client: Client, repeats: int) -> str:
    timers = [partial(time_in_browser, case, page), partial(time_http_job, case, client)]
    browser, http = measure_interleaved(timers, repeats)
    return f"{browser:.2f} / {http:.2f} | {browser / http:.1f}×"


def measure_speed(data: Path | None) -> None:
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        print("\nThis benchmark needs chromium on PATH.")
        return
    rows: dict[str, list[str]] = {}
    key = secrets.token_urlsafe()
    with (
        TemporaryDirectory() as scratch,
        run_background_service(
            Path(scratch, "service"), 2, os.environ | {KEY_VARIABLE: key}
        ) as service,
        Client(service.url, key) as client,
        open_signed_in_page(chromium, service.url, key) as page,
    ):
        directory = Path(scratch)
        for size, repeats in zip(SIZES, (3, 1), strict=True):
            cases = list(generate_analysis_cases(directory, size))
            if not rows:  # Each worker's first report, and the browser's, also loads its code.
                measure_case(cases[0], page, client, 1)
            for case in cases:
                if case.name not in SKIPPED_CASES:
                    rows.setdefault(case.name, []).append(measure_case(case, page, client, repeats))
    print("\n| Seconds to the report: browser / HTTP | Small | Ratio | Large | Ratio |")
    print("|---|---|---|---|---|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")
