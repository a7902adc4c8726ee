"""Render report.html as one self-contained file with its data, styles and script."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from clusterproof.report.content import Page, Section, Table, View
from clusterproof.report.text.decisions import format_decisions
from clusterproof.report.text.references import find_references


def render_html(page: Page, result: dict[str, Any], render_part: Callable[[str], bytes]) -> bytes:
    """Render `page` as UTF-8 HTML.

    Args:
        page: The report's content.
        result: The stored result.json, for its warnings, decisions, inputs and options.
        render_part: Returns the serialized data of a section or of `Page.shared_data`, given its
            name in `list_part_names`.
    """
    html = _load_template().render(
        page=page,
        result=result,
        groups=list(dict.fromkeys(section.group for section in page.sections if section.group)),
        other_warnings=page.list_unshown(result["warnings"]),
        decisions=format_decisions(result["decisions"], result["parameters"].get("continuous", ())),
        references=find_references(page.methods),
        list_keys=_list_keys,
        parts=[(key, render_part(name).decode()) for name, key in list_part_names(page).items()],
        script=(files("clusterproof.report") / "assets/bundle.js").read_text("utf-8"),
    )
    return html.encode()


def list_part_names(page: Page) -> dict[str, int | str]:
    """Map the file name of each part of the embedded data to a section's index or a shared key."""
    indices = [index for index, section in enumerate(page.sections) if section.blocks]
    keys: list[int | str] = [*indices, *page.shared_data]
    return {f"data-{key}.part": key for key in keys}


def _list_keys(section: Section) -> list[str]:
    """List the URL parameters that select a row in `section`."""
    keys = [block.key for block in section.blocks if isinstance(block, Table) and block.key]
    return [*keys, *(block.name for block in section.blocks if isinstance(block, View))]


@cache
def _load_template() -> Template:
    loader = PackageLoader("clusterproof.report", "assets")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_option"] = _format_option
    return environment.get_template("report.html")


def _format_option(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_format_option, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
