"""Playwright helpers for the visible section of a report."""

import pandas as pd
from playwright.sync_api import expect


def locate(page, selector):
    return page.locator(".part:not([hidden])").locator(selector)


def wait_until_rendered(page):
    expect(locate(page, ".blocks[aria-busy]")).to_have_count(0)


def open_section(page, title):
    link = page.locator("nav").get_by_role("link", name=title, exact=True)
    link.click()
    expect(link).to_have_attribute("aria-current", "true")
    wait_until_rendered(page)


def locate_column(page, header, table=".explorer > .data-table"):
    return locate(page, f'{table} td[data-header="{header}"]')


def search_table(page, query):
    locate(page, ".explorer > .data-table input[type=search]").fill(query)


def read_chart(page, parent=".detail"):
    """Read the data of the first chart within `parent`."""
    return locate(page, f"{parent} report-chart").first.evaluate("(element) => element.chart")


def read_points(page, parent=".detail"):
    """Read the coordinates, color and legend label of each named point of a chart."""
    layers = read_chart(page, parent)["plots"][0]["layers"]
    return pd.concat(
        pd.DataFrame({key: layer[key] for key in ("x", "y", "color", "label")}, layer["names"])
        for layer in layers
        if layer["type"] == "points"
    )
