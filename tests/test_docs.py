import os
import re
from pathlib import Path

import pandas as pd
import pytest

from tutorials import run_tutorial

ROOT = Path(__file__).parents[1]
RESPONDING_SETS = {f"induced_{n}" for n in range(1, 6)} | {f"repressed_{n}" for n in range(1, 4)}


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_significant_sets(path):
    return set(pd.read_csv(path).query("significant").gene_set)


def test_bulk_study_tutorial_finds_the_simulated_sets():
    run_tutorial("bulk-study")

    assert read_significant_sets("study/treated_vs_control/gene_sets.csv") == RESPONDING_SETS
    differential = pd.read_csv("study/treated_vs_control/differential.csv").differential
    assert differential.sum() == pytest.approx(125, abs=5)
    sets = pd.read_csv("full/treated_vs_control/gene_sets.csv")
    assert set(sets.query("segregates").gene_set) == RESPONDING_SETS
    calls = pd.read_csv("full/treated_vs_control/sample_calls.csv").query("`class` == 'unknown'")
    assert list(calls.call) == ["control", "indeterminate", "treated"]


def test_quality_control_tutorial_finds_the_introduced_faults():
    run_tutorial("quality-control")

    assert set(pd.read_csv("clean/sample_qc.csv").status) == {"pass"}
    statuses = pd.read_csv("qc/sample_qc.csv", index_col=0).query("status != 'pass'").status
    assert dict(statuses) == {
        "control_2": "warning",
        "treated_3": "warning",
        "treated_4": "excluded",
    }
    swaps = pd.read_csv("qc/suspected_swaps.csv", index_col=0)
    assert dict(swaps.proposed_label) == {"control_2": "control", "treated_3": "treated"}
    assert read_significant_sets("study/treated_vs_control/gene_sets.csv") == RESPONDING_SETS


def test_classifier_tutorial_predicts_the_simulated_classes():
    run_tutorial("classifier")

    expected = ["control"] * 8 + ["treated"] * 8 + ["control", "indeterminate", "treated"]
    assert list(pd.read_csv("calls/calls.csv").call) == expected


def test_single_cell_tutorial_recovers_the_simulated_types_and_response():
    run_tutorial("single-cells")

    clusters = pd.read_csv("clusters/clusters.csv")
    assert list(clusters.merged_cluster) == ["c1+c2", "c1+c2", "c3", "c4"]
    assert list(clusters.query("has_valley").cluster) == ["c4"]
    matches = pd.read_csv("matches/pairs.csv").query("match").set_index("cluster_a").cluster_b
    assert dict(matches) == {"c1+c2": "T cell", "c3": "B cell", "c4": "Monocyte"}
    assert list(pd.read_csv("responses/strata.csv").query("responds").stratum) == ["c4"]
    assert read_significant_sets("responses/c4/treated_vs_control/gene_sets.csv") == RESPONDING_SETS
    assert not pd.read_csv("responses/proportions.csv").significant.any()


def test_gene_table_tutorial_finds_the_simulated_sets():
    run_tutorial("gene-table")

    assert read_significant_sets("pathways/gene_sets.csv") == RESPONDING_SETS
    induced_sets = {name for name in RESPONDING_SETS if name.startswith("induced")}
    assert read_significant_sets("listed/gene_sets.csv") == induced_sets


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def list_anchors(page):
    """List the anchors that GitHub derives from the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def iter_links(page):
    """Yield the target and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        yield Path(os.path.normpath(page.parent / path)) if path else page, anchor


def test_every_link_has_a_target():
    broken_links = [
        f"{page.relative_to(ROOT)}: {target.relative_to(ROOT)}#{anchor}"
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
        for target, anchor in iter_links(page)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]
    assert not broken_links, "\n".join(broken_links)


def test_index_lists_every_page():
    index = ROOT / "docs/README.md"
    linked_pages = {index, *(target for target, _ in iter_links(index))}
    assert set(ROOT.glob("docs/**/*.md")) <= linked_pages
