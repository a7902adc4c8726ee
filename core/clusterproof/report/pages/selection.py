"""Build the page of any kind of job, with the parts that all kinds share."""

from dataclasses import replace
from pkgutil import resolve_name

from clusterproof.errors import format_names
from clusterproof.jobs.output import JobOutput
from clusterproof.jobs.upgrade import upgrade_output
from clusterproof.report.content import Page
from clusterproof.report.pages.qc import add_quality_control

# The inputs that describe or annotate a dataset, rather than being one.
AUXILIARY_FIELDS = ("samples", "gene_sets", "id_map", "control_genes")


def build_page(output: JobOutput) -> Page:
    """Build the report's content for `output`, which any release may have stored."""
    build_kind_page = resolve_name(f"clusterproof.report.pages.{output.result['kind']}:build_page")
    page = build_kind_page(output := upgrade_output(output))
    page = add_quality_control(page, output)
    names = [s["name"] for s in output.result["inputs"] if s["field"] not in AUXILIARY_FIELDS]
    parts = [f"Data: {format_names(names, 4)}"] * bool(names)
    if column := output.result["decisions"].get("by"):
        parts.append(f"Column: {column}")
    return replace(page, subtitle=page.subtitle or " · ".join(parts))
